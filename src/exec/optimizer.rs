//! The optimiser that a plugin supplies, which sees each graph and function before the planner.

use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use millrace_graph::Excerpt;
use millrace_proto::rewriter_config::{Iterations, Toggle};
use millrace_proto::{Bytes, ConfigProto, GraphDef, GraphOptions, Message, decode};
use millrace_tensor::Result;

use crate::Device;
use crate::log::{self, Severity};

/// Smaller graphs are not worth a call, unless the options say otherwise.
const DEFAULT_FEWEST_NODES: usize = 4;

/// Takes an excerpt and its encoded `GraphDef`, and returns another `GraphDef`.
pub type OptimizerPass = Box<dyn FnMut(&Arc<Excerpt>, &[u8]) -> Result<Bytes>>;

/// A plugin's optimiser for the CPU.
pub struct Optimizer {
    /// Makes what will be given one graph, once or twice.
    pub start: Box<dyn Fn() -> OptimizerPass + Send + Sync>,
    /// Whether the planner may still fold constants, on which its other stages rest.
    pub allows_folding: bool,
    /// Whether the planner may still fuse nodes.
    pub allows_fusion: bool,
}

static INSTALLED: OnceLock<Optimizer> = OnceLock::new();

impl Optimizer {
    /// Makes this the optimiser of the process, unless there is one.
    pub fn install(self) {
        _ = INSTALLED.set(self);
    }
}

/// What a `ConfigProto` says about plugins' optimisers.
#[derive(Clone, Copy)]
pub(crate) struct Switches {
    iterations: usize,
    fewest_nodes: usize,
}

impl Switches {
    /// `None` if it turns them off.
    pub(crate) fn of(config: &ConfigProto) -> Result<Option<Self>> {
        let options: GraphOptions = decode(config.graph_options.clone().unwrap_or_default())?;
        let options = options.rewrite_options.unwrap_or_default();
        let is_off =
            options.disable_meta_optimizer || options.use_plugin_optimizers() == Toggle::Off;
        Ok((!is_off).then(|| Self {
            iterations: match options.meta_optimizer_iterations() {
                Iterations::One => 1,
                _ => 2,
            },
            fewest_nodes: match options.min_graph_nodes {
                0 => DEFAULT_FEWEST_NODES,
                given => given.try_into().unwrap_or(0),
            },
        }))
    }

    pub(crate) fn optimizer(self) -> Option<&'static Optimizer> {
        INSTALLED.get()
    }

    /// What the optimiser makes of `subject`, which has `node_count` nodes. `None` if there is no
    /// optimiser, or it is not to be called, or it fails.
    pub(crate) fn apply(
        self,
        subject: &dyn Display,
        node_count: usize,
        excerpt: &dyn Fn() -> Result<Excerpt>,
    ) -> Option<Excerpt> {
        let optimizer = self
            .optimizer()
            .filter(|_| node_count >= self.fewest_nodes)?;
        let outcome = excerpt().and_then(|excerpt| self.iterate(optimizer, excerpt));
        let warn = |error: &millrace_tensor::Error| {
            let cause = error.message();
            let message = format_args!("The plugin's optimiser is skipped for {subject}: {cause}");
            log::write(Severity::Warning, message);
        };
        outcome.inspect_err(warn).ok()
    }

    fn iterate(self, optimizer: &Optimizer, excerpt: Excerpt) -> Result<Excerpt> {
        let (mut pass, mut excerpt) = ((optimizer.start)(), Arc::new(excerpt));
        let device = Device::host().name().to_string_lossy();
        for _ in 0..self.iterations {
            let answer = pass(&excerpt, &excerpt.to_graph_def(&device)?.encode_to_vec())?;
            excerpt = Arc::new(excerpt.replaced_by(decode::<GraphDef>(answer)?.node)?);
            if excerpt.graph().nodes().len() < self.fewest_nodes {
                break;
            }
        }
        Ok(Arc::unwrap_or_clone(excerpt))
    }
}
