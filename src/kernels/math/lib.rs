//! Element-wise and special functions, scans, segments, counting and quantisation.

#![forbid(unsafe_code)]

mod counting;
mod cross;
mod elementwise;
mod fold;
mod intervals;
mod norm;
mod operands;
mod quantization;
mod scan;
mod segment;
mod special;

use millrace_exec::{Context, Registry};
use millrace_kernels_core::elementwise::binary::ensure_same_shape;
use millrace_kernels_core::elementwise::broadcasting::PLAIN_COST;
use millrace_tensor::{DType, Element, Result, Tensor};

/// The floats of the ops that take no halves.
const WIDE_FLOATS: &[DType] = &[DType::F32, DType::F64];

/// Adds this crate's ops.
pub fn register(registry: &mut Registry) {
    counting::register(registry);
    cross::register(registry);
    elementwise::register(registry);
    intervals::register(registry);
    norm::register(registry);
    quantization::register(registry);
    scan::register(registry);
    segment::register(registry);
    special::register(registry);
}

/// A function of the elements of two tensors, which must have the same shape.
fn zip_same<T: Element + Copy, U: Element>(
    cx: &Context<'_>,
    a: &Tensor,
    b: &Tensor,
    function: impl Fn(T, T) -> U + Sync,
) -> Result<Tensor> {
    ensure_same_shape(a, b)?;
    let mut output = cx.alloc(U::DTYPE, a.shape())?;
    let (a, b) = (a.values()?, b.values()?);
    cx.pool()
        .split_rows(output.values_mut()?, 1, PLAIN_COST, |range, results| {
            for (result, (&a, &b)) in results
                .iter_mut()
                .zip(a[range.clone()].iter().zip(&b[range]))
            {
                *result = function(a, b);
            }
        });
    Ok(output)
}
