//! Volume convolution and pooling, morphology, normalisation and recurrent cells.

#![forbid(unsafe_code)]

mod conv3d;
mod dilation;
mod global_norm;
mod local_norm;
mod padded_conv;
mod patches;
mod pool3d;
mod recurrent;
mod volume;

use millrace_exec::Registry;
use millrace_graph::ShapeContext;
use millrace_tensor::{PartialShape, Result, Tensor, ensure};

/// Adds this crate's ops.
pub fn register(registry: &mut Registry) {
    conv3d::register(registry);
    dilation::register(registry);
    global_norm::register(registry);
    local_norm::register(registry);
    padded_conv::register(registry);
    patches::register(registry);
    pool3d::register(registry);
    recurrent::register(registry);
}

fn ensure_shape(tensor: &Tensor, what: &str, wanted: &[usize]) -> Result<()> {
    let shape = tensor.shape();
    ensure!(
        **shape == *wanted,
        "Expected the shape of {what} to be {wanted:?}, but got {shape}"
    );
    Ok(())
}

/// The shape rule of an op whose output is like input `INPUT`, which has rank `RANK`.
fn like<const INPUT: usize, const RANK: usize>(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![PartialShape::new(
        cx.shape(INPUT).with_rank::<RANK>()?,
    )])
}
