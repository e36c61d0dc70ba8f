//! `_SwitchN`, with which TensorFlow turns a `Case` into dataflow.

use millrace_exec::{Flow, Kernel, Outputs, Registry, Setup, kernel};
use millrace_tensor::Result;

use super::dataflow::switch_shape;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("_SwitchN")
        .flow(Flow::Irregular)
        .shape(switch_shape)
        .kernel(prepare);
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
