//! A run to be made on any library, and Millrace's way of making it.

use std::sync::Arc;

use anyhow::Result;
use millrace_exec::RunControl;
use millrace_graph::{Graph, ImportOptions, Output};
use millrace_proto::{ConfigProto, decode};
use millrace_session::{Request, Session, SessionOptions, load_saved_model};
use millrace_tensor::Tensor;
use parking_lot::RwLock;

use crate::model::read_graph_def;

/// What to load, feed and fetch. It is a message, so that it can go to another process.
#[derive(Clone, prost::Message)]
pub struct Job {
    /// A SavedModel's folder, or a GraphDef's file.
    #[prost(bytes, tag = 1)]
    pub location: Vec<u8>,
    #[prost(bool, tag = 2)]
    pub is_graph_def: bool,
    #[prost(string, repeated, tag = 3)]
    pub tags: Vec<String>,
    #[prost(int32, tag = 4)]
    pub threads: i32,
    /// Tensors of the graph, as `node:index`.
    #[prost(string, repeated, tag = 5)]
    pub feeds: Vec<String>,
    #[prost(string, repeated, tag = 6)]
    pub fetches: Vec<String>,
}

impl Job {
    pub fn config(&self) -> ConfigProto {
        ConfigProto {
            intra_op_parallelism_threads: self.threads,
            inter_op_parallelism_threads: self.threads,
            // A model that was saved on a GPU names it.
            allow_soft_placement: true,
            ..Default::default()
        }
    }
}

/// A job that a library has loaded, with its inputs.
pub trait Engine {
    /// Runs it, and returns the outputs.
    fn outputs(&self) -> Result<Vec<Tensor>>;

    /// Runs it, and frees the outputs.
    fn run(&self) -> Result<()>;
}

/// The engine that is built into this program.
pub struct Millrace<'a> {
    session: Session,
    feeds: Vec<Output>,
    values: Vec<&'a Tensor>,
    fetches: Vec<Output>,
}

impl<'a> Millrace<'a> {
    pub fn load(job: &Job, values: &'a [Tensor]) -> Result<Self> {
        let registry = millrace_kernels::registry().clone();
        let graph = Arc::new(RwLock::new(Graph::new(registry.ops().clone())));
        let options = SessionOptions {
            config: job.config(),
            ..Default::default()
        };
        let session = if job.is_graph_def {
            let definition = decode(read_graph_def(&job.location)?)?;
            graph
                .write()
                .import_graph_def(&definition, &ImportOptions::default())?;
            Session::new(registry, graph.clone(), &options)?
        } else {
            let tags: Vec<_> = job.tags.iter().map(String::as_str).collect();
            load_saved_model(
                registry,
                graph.clone(),
                &options,
                None,
                &job.location,
                &tags,
            )?
            .session
        };
        let find = |names: &[String]| {
            let outputs = names.iter().map(|name| graph.read().find_output(name));
            outputs.collect::<Result<_, _>>()
        };
        Ok(Self {
            session,
            feeds: find(&job.feeds)?,
            values: values.iter().collect(),
            fetches: find(&job.fetches)?,
        })
    }

    pub fn run_controlled(&self, control: &RunControl, mut take: impl FnMut(Tensor)) -> Result<()> {
        let request = Request {
            feeds: &self.feeds,
            values: &self.values,
            fetches: &self.fetches,
            targets: &[],
        };
        Ok(self
            .session
            .run_controlled(request, control, |_, output| take(output))?)
    }
}

impl Engine for Millrace<'_> {
    fn outputs(&self) -> Result<Vec<Tensor>> {
        let mut outputs = Vec::new();
        self.run_controlled(&RunControl::default(), |output| outputs.push(output))?;
        Ok(outputs)
    }

    fn run(&self) -> Result<()> {
        self.run_controlled(&RunControl::default(), drop)
    }
}
