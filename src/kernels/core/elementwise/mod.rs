//! Ops in which each output element depends on one element of each (broadcast) input.
//!
//! A new op is a line in the table of `unary` or `binary`: its formula for each wide type, and if
//! `compute` has one, its vector function for `f32`. The ops that no rewrite or other kernel needs
//! are in tables of the same kind in the `math` crate.

mod bias;
pub mod binary;
pub mod broadcasting;
pub mod formulas;
mod select;
#[cfg(test)]
mod tests;
pub mod unary;

pub(crate) use binary::{BinaryOp, binary_function, power_function};
pub(crate) use broadcasting::{Layout, broadcast_shapes, spread};
pub(crate) use formulas::{maximum, minimum};
use millrace_compute::simd::{Routine, Simd, dispatch};
use millrace_exec::Registry;
use millrace_tensor::{DType, Element, Result, error};
pub(crate) use unary::unary_function;

use crate::widen::wide_type;

pub(crate) fn register(registry: &mut Registry) {
    bias::register(registry);
    binary::register(registry);
    select::register(registry);
    unary::register(registry);
}

/// Runs a plain loop, compiled for the processor's widest vectors. Mark it `#[inline(always)]`.
#[inline]
pub fn vectorized(body: impl FnOnce()) {
    struct Loop<F>(F);

    impl<F: FnOnce()> Routine for Loop<F> {
        type Output = ();

        #[inline(always)]
        fn run<S: Simd>(self, _: S) {
            self.0()
        }
    }

    dispatch(Loop(body));
}

/// [`vectorized`] if `T` is `f32`. The other types are not worth a copy for each instruction set.
#[inline]
pub fn vectorized_for<T: Element>(body: impl FnOnce()) {
    if const { matches!(T::DTYPE, DType::F32) } {
        vectorized(body);
    } else {
        body();
    }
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
