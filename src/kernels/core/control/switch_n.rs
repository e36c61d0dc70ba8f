//! `_SwitchN`, with which TensorFlow turns a `Case` into dataflow.

use millrace_exec::{Flow, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{PartialShape, Result};

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("_SwitchN")
        .flow(Flow::Irregular)
        .shape(shapes)
        .kernel(prepare);
}

fn shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    cx.shape(1).with_rank::<0>()?;
    Ok(vec![cx.shape(0).clone(); cx.output_count()])
}

/// An index out of range chooses the last output, which is a `Case`'s default branch.
fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let last = setup.outputs().len() - 1;
    kernel(move |_, inputs| {
        inputs[1].dims::<0>("the output index")?;
        let index = *inputs[1].item::<i32>("the output index")?;
        let taken = usize::try_from(index).map_or(last, |index| index.min(last));
        Ok(Outputs::only(taken, inputs.take(0)))
    })
}
