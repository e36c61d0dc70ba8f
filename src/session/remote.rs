//! Sessions whose graph runs on a master in another process.

use millrace_compute::host::ProcessBound;
use millrace_exec::Device;
use millrace_exec::fork::left_behind;
use millrace_graph::{Graph, NodeId, Output};
use millrace_proto::{GraphDef, RunMetadata, RunOptions};
use millrace_tensor::{Result, Tensor};
use parking_lot::Mutex;

use crate::{Request, Session, SessionOptions};

/// Finds the master at the options' target; `None` if the target is not of its kind.
pub type Connect = fn(&SessionOptions) -> Result<Option<Box<dyn Master>>>;

/// A request as a master is told it.
pub struct Names {
    /// The tensors whose values the caller supplies.
    pub feeds: Vec<String>,
    /// The tensors to return.
    pub fetches: Vec<String>,
    /// Nodes to run for their effects.
    pub targets: Vec<String>,
}

/// One session's view of its master.
pub trait Master: Send + Sync {
    /// Adds nodes to the master's copy of the graph. The first call opens the session there.
    fn extend(&self, graph: GraphDef) -> Result<()>;

    /// Starts a partial run, and returns its handle.
    fn start_partial_run(&self, names: Names) -> Result<String>;

    /// Makes a whole run or, if there is a handle, a part of that partial run.
    fn run(
        &self,
        names: Names,
        values: &[&Tensor],
        options: Option<&RunOptions>,
        partial_handle: &str,
    ) -> Result<(Vec<Tensor>, RunMetadata)>;

    /// The devices that the session may use.
    fn devices(&self) -> Result<Vec<&'static Device>>;

    /// Ends the session there, if it is open.
    fn close(&self);

    /// Closes all the master's sessions, and empties these containers in its cluster.
    fn reset(&self, containers: Vec<String>) -> Result<()>;
}

pub(crate) struct Remote {
    master: ProcessBound<Box<dyn Master>>,
    /// How many of the graph's nodes the master has, once the session is open there.
    sent: Mutex<Option<usize>>,
}

impl Remote {
    pub(crate) fn new(master: Box<dyn Master>) -> Box<Self> {
        let (master, sent) = (ProcessBound::new(master), Mutex::default());
        Box::new(Self { master, sent })
    }

    pub(crate) fn master(&self) -> Result<&dyn Master> {
        (self.master.get().map(Box::as_ref)).ok_or_else(|| left_behind("a remote session"))
    }

    /// Gives the master the nodes that it lacks.
    pub(crate) fn extend(&self, session: &Session) -> Result<()> {
        let master = self.master()?;
        let mut sent = self.sent.lock();
        session.runtime.cancellation().check()?;
        if *sent == Some(session.graph.read().nodes().len()) {
            return Ok(());
        }
        let first = sent.unwrap_or(0);
        let news = session.with_graph(|graph| nodes_from(graph, first))?;
        let count = first + news.node.len();
        master.extend(news)?;
        *sent = Some(count);
        Ok(())
    }

    pub(crate) fn names(
        &self,
        session: &Session,
        feeds: &[Output],
        fetches: &[Output],
        targets: &[NodeId],
    ) -> Result<Names> {
        self.extend(session)?;
        let graph = session.graph.read();
        let node = |&id: &NodeId| graph.node(id).name().to_string();
        let tensor = |output: &Output| format!("{}:{}", node(&output.node), output.index);
        Ok(Names {
            feeds: feeds.iter().map(tensor).collect(),
            fetches: fetches.iter().map(tensor).collect(),
            targets: targets.iter().map(node).collect(),
        })
    }

    #[cold]
    pub(crate) fn run(
        &self,
        session: &Session,
        request: Request<'_>,
        options: Option<&RunOptions>,
        partial_handle: &str,
    ) -> Result<(Vec<Tensor>, RunMetadata)> {
        let names = self.names(session, request.feeds, request.fetches, request.targets)?;
        (self.master()?).run(names, request.values, options, partial_handle)
    }
}

fn nodes_from(graph: &Graph, first: usize) -> Result<GraphDef> {
    let nodes = graph.nodes().iter().skip(first);
    let node: Vec<_> = (nodes.map(|node| graph.to_node_def(node.id()))).collect::<Result<_>>()?;
    Ok(GraphDef {
        // TensorFlow holds a session to its first version, which an import may yet lower.
        versions: (!node.is_empty()).then(|| graph.versions()),
        node,
        library: Some(graph.functions().to_proto()),
        ..GraphDef::default()
    })
}
