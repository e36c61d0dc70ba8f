//! One task's part of a step, as a master hands it over.

use std::sync::Arc;

use millrace_exec::{
    Callable, Iteration, Lanes, Rendezvous, Resources, RunControl, Runtime, Workspace,
};
use millrace_graph::{AttrValue, Graph, ImportOptions, Node, NodeId, Output};
use millrace_proto::GraphDef;
use millrace_tensor::{DType, Result, Tensor, ensure, error};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::messages::NamedTensorProto;
use crate::tensors;

/// The master's feeds and fetches come as `_Recv` and `_Send` nodes. Here they become a plan's
/// arguments and results, so a part that needs no other task is optimised as a local graph is.
pub(super) struct Registered {
    graph: Graph,
    runtime: Runtime,
    feeds: Vec<(Arc<str>, Output)>,
    fetches: Vec<(Arc<str>, Output)>,
    targets: Vec<NodeId>,
    planned: Mutex<Option<Arc<Callable>>>,
    workspaces: Lanes<Workspace>,
}

impl Registered {
    pub(super) fn new(runtime: Runtime, definition: &GraphDef) -> Result<Self> {
        let mut graph = Graph::new(runtime.registry().ops().clone());
        let options = ImportOptions {
            allow_any_name: true,
            allow_unknown_colocation: true,
            ..ImportOptions::default()
        };
        graph.import_graph_def(definition, &options)?;
        keep_unnamed_state_private(&mut graph)?;

        let used: FxHashSet<_> = graph.nodes().iter().flat_map(|n| n.sources()).collect();
        let (mut feeds, mut fetches, mut targets) = (Vec::new(), Vec::new(), Vec::new());
        for node in graph.nodes() {
            match (client_key(node)?, node.inputs().first()) {
                (Some(key), None) => feeds.push((key, node.id().output(0))),
                (Some(key), Some(&value)) => {
                    fetches.push((key, value));
                    targets.extend(node.control_inputs());
                }
                (None, _) if used.contains(&node.id()) => {}
                (None, _) => targets.push(node.id()),
            }
        }
        let registered = Self {
            graph,
            runtime,
            feeds,
            fetches,
            targets,
            planned: Mutex::default(),
            workspaces: Lanes::new(),
        };
        registered.callable()?;
        Ok(registered)
    }

    fn callable(&self) -> Result<Arc<Callable>> {
        let mut planned = self.planned.lock();
        if let Some(callable) = planned.as_ref().filter(|c| c.is_current(&self.runtime)) {
            return Ok(callable.clone());
        }
        let [feeds, fetches] = [&self.feeds, &self.fetches]
            .map(|ends| ends.iter().map(|end| end.1).collect::<Vec<_>>());
        let callable =
            Callable::from_graph(&self.runtime, &self.graph, &feeds, &fetches, &self.targets)?;
        Ok(planned.insert(Arc::new(callable)).clone())
    }

    /// Plans hold the handles of resources, which a reset has made stale.
    pub(super) fn forget_plans(&self) {
        *self.planned.lock() = None;
        self.runtime.forget_plans();
    }

    pub(super) fn definition(&self) -> Result<GraphDef> {
        self.graph.to_graph_def()
    }

    /// Runs it all, and returns the tensors under the keys that are `wanted`.
    pub(super) fn run(
        &self,
        control: &RunControl,
        sent: &[NamedTensorProto],
        wanted: Vec<String>,
    ) -> Result<Vec<NamedTensorProto>> {
        let sent: FxHashMap<_, _> = sent.iter().map(|feed| (&*feed.name, feed)).collect();
        let argument = |(key, _): &(Arc<str>, _)| match sent.get(&**key) {
            Some(feed) => feed.to_tensor(),
            None => Err(error!(InvalidArgument, "nothing is fed for {key}")),
        };
        let arguments: Vec<_> = self.feeds.iter().map(argument).collect::<Result<_>>()?;
        let (callable, mut results) = (self.callable()?, Vec::new());
        self.workspaces.with(|workspace| {
            let arguments: Vec<_> = arguments.iter().collect();
            callable.run(&self.runtime, control, workspace, &arguments, &mut results)
        })?;
        let keys = self.fetches.iter().map(|(key, _)| &**key);
        let results: FxHashMap<_, _> = keys.zip(results).collect();
        let result = |key: String| match results.get(&*key) {
            Some(tensor) => NamedTensorProto::new(key, tensor),
            None => Err(error!(InvalidArgument, "the graph does not send {key}")),
        };
        wanted.into_iter().map(result).collect()
    }

    /// Runs it all as it is written, with feeds and fetches passing through the rendezvous.
    pub(super) fn run_piecemeal(&self, control: &RunControl) -> Result<()> {
        let all: Vec<_> = self.graph.nodes().iter().map(|node| node.id()).collect();
        let callable = Callable::from_graph(&self.runtime, &self.graph, &[], &[], &all)?;
        let mut workspace = Workspace::default();
        callable.run(&self.runtime, control, &mut workspace, &[], &mut Vec::new())
    }

    /// Refuses a key that nothing would ever be sent under.
    pub(super) fn check_sends(&self, key: &str) -> Result<()> {
        let sends = self.fetches.iter().any(|(sent, _)| **sent == *key);
        ensure!(sends, "the graph does not send {key}");
        Ok(())
    }
}

impl NamedTensorProto {
    pub(crate) fn new(name: String, tensor: &Tensor) -> Result<Self> {
        let tensor = Some(tensors::to_proto(tensor)?);
        Ok(Self { name, tensor })
    }

    pub(crate) fn to_tensor(&self) -> Result<Tensor> {
        let absent = || error!(InvalidArgument, "no tensor is given for {}", self.name);
        tensors::from_proto(self.tensor.as_ref().ok_or_else(absent)?)
    }
}

/// The key of a node that stands for a feed or a fetch.
fn client_key(node: &Node) -> Result<Option<Arc<str>>> {
    let is_transfer = matches!(node.op(), "_Send" | "_Recv" | "_HostSend" | "_HostRecv");
    if !(is_transfer && node.attrs().bool("client_terminated")?) {
        return Ok(None);
    }
    Rendezvous::key_of_node(node.attrs(), Iteration::default()).map(Some)
}

/// A variable without a `shared_name` is shared under its node's name. A queue, a table or an
/// iterator without one belongs to its session.
fn keep_unnamed_state_private(graph: &mut Graph) -> Result<()> {
    let is_private = |node: &&Arc<Node>| {
        let attrs = node.attrs();
        let first = node.output_types().first();
        first.is_some_and(|&dtype| dtype == DType::Resource || node.output_is_ref(0))
            && !matches!(node.op(), "Variable" | "VariableV2" | "VarHandleOp")
            && attrs.string("shared_name") == Ok("")
            && attrs.get("container").is_some()
            && attrs.bool("use_node_name_sharing") != Ok(true)
    };
    let private: Vec<_> = (graph.nodes().iter().filter(is_private).map(|n| n.id())).collect();
    let container = AttrValue::from(Resources::KERNEL_STATE);
    (private.into_iter())
        .try_for_each(|id| graph.set_attr(id, "container", Some(container.clone())))
}
