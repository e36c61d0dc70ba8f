//! The ops that make, read or move the position in a stream, and draw nothing.

use millrace_exec::{Inputs, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::shapes;
use millrace_tensor::{PartialShape, Result};

use crate::Philox;
use crate::stream::{PHILOX, Stream, from_seed};

pub(crate) fn register(registry: &mut Registry) {
    for op in [
        "StatelessRandomGetKeyCounter",
        "StatelessRandomGetKeyCounterAlg",
    ] {
        registry
            .op(op)
            .shape(key_and_counter_shapes)
            .kernel(key_and_counter);
    }
    registry
        .op("StatelessRandomGetAlg")
        .shape(shapes::scalars)
        .kernel(|_| kernel(|cx, _| Ok(cx.tensor(&[], &[PHILOX])?.into())))
        .only_reads();
    registry
        .op("RngSkip")
        .shape(shapes::scalars)
        .kernel(|_| kernel(|_, inputs| skip(inputs).map(|_| Outputs::none())));
    registry
        .op("RngReadAndSkip")
        .shape(|_| Ok(vec![PartialShape::new([Some(3)])]))
        .kernel(read_and_skip);
}

fn key_and_counter_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let vector = |len| PartialShape::new([Some(len)]);
    cx.shape(0).merge(&vector(2))?;
    let mut shapes = vec![vector(1), vector(2), PartialShape::scalar()];
    shapes.truncate(cx.output_count());
    Ok(shapes)
}

fn key_and_counter(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let output_count = setup.outputs().len();
    kernel(move |cx, inputs| {
        let [low, high, key] = from_seed(&inputs[0])?.state();
        let outputs = [
            cx.tensor(&[1], &[key])?,
            cx.tensor(&[2], &[low, high])?,
            cx.tensor(&[], &[PHILOX])?,
        ];
        Ok(outputs.into_iter().take(output_count).collect())
    })
}

/// Moves a generator past `delta` numbers, and returns where it was.
fn skip(inputs: &Inputs<'_>) -> Result<Philox> {
    let delta = &inputs[2];
    delta.dims::<0>("delta")?;
    Stream::Generator.reserve_outputs(inputs, delta.cells()?[0])
}

fn read_and_skip(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let state = skip(inputs)?.state().map(|word| word as i64);
        Ok(cx.tensor(&[3], &state)?.into())
    })
}
