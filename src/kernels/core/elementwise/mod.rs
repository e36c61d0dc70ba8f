//! Ops in which each output element depends on one element of each (broadcast) input.
//!
//! A new op is a line in the table of `unary` or `binary`: its formula for each wide type, and if
//! `compute` has one, its vector function for `f32`.

mod bias;
mod binary;
pub mod broadcasting;
mod formulas;
mod select;
#[cfg(test)]
mod tests;
mod unary;

pub(crate) use binary::{BinaryOp, binary_function, power_function};
pub(crate) use broadcasting::{Layout, broadcast_shapes, spread};
pub(crate) use formulas::{maximum, minimum};
use millrace_exec::Registry;
use millrace_tensor::{DType, Result, error};
pub(crate) use unary::unary_function;

use crate::widen::wide_type;

pub(crate) fn register(registry: &mut Registry) {
    bias::register(registry);
    binary::register(registry);
    select::register(registry);
    unary::register(registry);
}

/// The entry that serves `dtype`: its own, or else that of its wide type.
pub(crate) fn for_type<T: Copy>(
    op: &str,
    entries: &[(DType, T)],
    dtype: DType,
) -> Result<(DType, T)> {
    let find = |wanted| entries.iter().copied().find(|(dtype, _)| *dtype == wanted);
    let entry = find(dtype).or_else(|| find(wide_type(dtype)));
    entry.ok_or_else(|| {
        error!(
            InvalidArgument,
            "No OpKernel was registered to support Op '{op}' with the type {dtype}"
        )
    })
}
