//! Constant values for a graph's shape inference, from the same kernels that run it.

use std::sync::Arc;

use millrace_compute::FlushDenormals;
use millrace_graph::{self as graph, ConstantEvaluator};
use millrace_tensor::{Code, PartialShape, Result, Tensor};

use crate::plan::evaluate;
use crate::{
    Context, Fact, Node, Program, Registry, RunControl, Runtime, RuntimeOptions, Workspace,
};

const OPTIONS: RuntimeOptions = RuntimeOptions {
    threads: 1,
    optimize: false,
};

/// No session has said yet whether the graph is trusted, and what a file holds is no constant.
fn without_files(kernels: Arc<Registry>) -> Runtime {
    Runtime::new(kernels, OPTIONS).confined_to(Some(Arc::default()))
}

pub(crate) struct Evaluator(Arc<Registry>, Runtime);

impl Evaluator {
    pub(crate) fn new(kernels: Registry) -> Self {
        let kernels = Arc::new(kernels);
        Self(kernels.clone(), without_files(kernels))
    }
}

impl ConstantEvaluator for Evaluator {
    fn evaluate(&self, source: &graph::Node, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (name, attrs) = (source.name().clone(), source.attrs().clone());
        let mut node = Node::written(&self.0, name, source.signature().clone(), attrs);
        if node.is_plugin() && node.flow().is_some() {
            // It may wait, so its value stays unknown.
            return Ok(Vec::new());
        }
        // A plugin's kernel lives as long as its runtime, and ours is never dropped.
        let own = (node.is_plugin()).then(|| without_files(self.0.clone()));
        let runtime = own.as_ref().unwrap_or(&self.1);
        let mut program = Program::default();
        node.inputs.extend(
            inputs
                .iter()
                .map(|input| program.add_argument(&Fact::of(input.clone().into()))),
        );
        node.outputs.extend(
            source
                .output_types()
                .iter()
                .map(|&t| Fact::new(t, PartialShape::unknown())),
        );
        let _mode = FlushDenormals::new();
        evaluate(
            &Context::new(runtime, &RunControl::default(), &Workspace::default()),
            &program,
            &node,
        )
        .or_else(|error| match error.code() {
            Code::PermissionDenied => Ok(Vec::new()),
            _ => Err(error),
        })
    }
}
