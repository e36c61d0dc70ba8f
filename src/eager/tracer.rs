//! The `RunMetadata` that a context gathers on request.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use millrace_exec::{RunControl, Runtime};
use millrace_graph::{FunctionBody, FunctionRef, GRAPH_DEF_VERSION, Output};
use millrace_proto::{FunctionGraphs, GraphDef, Message, NodeDef, RunMetadata, VersionDef};
use millrace_tensor::Result;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::Context;
use crate::engine::Call;

/// What can be gathered, each on its own.
#[derive(Clone, Copy, Debug)]
pub enum Tracing {
    /// The time of each step, and the graphs of the functions that are called.
    Steps = 1,
    /// Only the graphs.
    Graphs = 2,
}

#[derive(Default)]
struct Gathered {
    metadata: RunMetadata,
    /// The functions whose graphs are in it.
    functions: FxHashSet<FunctionRef>,
    /// The ops of the steps in it that ran inside functions.
    function_ops: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Tracer {
    /// A bit for each [`Tracing`].
    enabled: AtomicU8,
    gathered: Mutex<Gathered>,
}

impl Tracer {
    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        self.enabled.load(Relaxed) != 0
    }

    pub(crate) fn begin(&self, control: &mut RunControl) {
        if self.enabled.load(Relaxed) & Tracing::Steps as u8 != 0 {
            control.start_profile();
        }
    }

    pub(crate) fn end(
        &self,
        runtime: &Runtime,
        call: &Call<'_>,
        control: &RunControl,
    ) -> Result<()> {
        if !self.is_on() {
            return Ok(());
        }
        let (mut gathered, callee) = (self.gathered.lock(), call.kernel.callee());
        if let Some(profile) = control.profile() {
            let stats = profile.device_stats(call.device);
            let all = &mut gathered
                .metadata
                .step_stats
                .get_or_insert_default()
                .dev_stats;
            match all.iter_mut().find(|known| known.device == stats.device) {
                Some(known) => known.node_stats.extend(stats.node_stats),
                None => all.push(stats),
            }
            if callee.is_some() {
                let steps = profile.records();
                (gathered.function_ops).extend(steps.iter().map(|step| step.op.clone()));
            }
        }
        let library = runtime.library();
        if let Some(callee) = callee
            && let Some(function) = library.get(&callee.name)
            && gathered.functions.insert(callee.clone())
        {
            let body = function.instantiate(&callee.attrs, runtime.registry().ops(), &library)?;
            let graphs = FunctionGraphs {
                pre_optimization_graph: Some(graph_def(&body)?),
            };
            (gathered.metadata.function_graphs).push(graphs.encode_to_vec().into());
        }
        Ok(())
    }
}

fn graph_def(body: &FunctionBody) -> Result<GraphDef> {
    let name = |output: &Output| body.nodes[output.node.index()].name();
    let mut graph = GraphDef {
        versions: Some(VersionDef {
            producer: GRAPH_DEF_VERSION,
            ..VersionDef::default()
        }),
        ..GraphDef::default()
    };
    for node in &body.nodes {
        let data = (node.inputs().iter()).map(|input| format!("{}:{}", name(input), input.index));
        let control = (node.control_inputs().iter()).map(|id| format!("^{}", name(&id.output(0))));
        graph.node.push(NodeDef {
            name: node.name().to_string(),
            op: node.op().to_owned(),
            input: data.chain(control).collect(),
            device: node.device().to_owned(),
            attr: node.attrs().encode()?,
            ..NodeDef::default()
        });
    }
    Ok(graph)
}

impl Context {
    /// Starts or stops gathering. What has been gathered stays until it is taken.
    pub fn set_tracing(&self, what: Tracing, enable: bool) {
        let enabled = &self.engine.tracer.enabled;
        match enable {
            true => enabled.fetch_or(what as u8, Relaxed),
            false => enabled.fetch_and(!(what as u8), Relaxed),
        };
    }

    /// Waits for this thread's executor, and hands over what has been gathered.
    pub fn take_run_metadata(&self) -> Result<RunMetadata> {
        self.executor().wait()?;
        Ok(std::mem::take(&mut *self.engine.tracer.gathered.lock()).metadata)
    }

    /// The ops of the gathered steps that ran inside functions, in order.
    pub fn traced_function_ops(&self) -> Vec<String> {
        self.engine.tracer.gathered.lock().function_ops.clone()
    }
}
