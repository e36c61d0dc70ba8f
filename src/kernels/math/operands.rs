//! Reading the integer inputs that say where values go.

use std::borrow::Cow;

use millrace_exec::Context;
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::scalar;
use millrace_kernels_core::widen::convert;
use millrace_tensor::{DType, Dim, Result, Tensor, ensure};

/// Integers of any type as `int64`.
pub(crate) fn as_i64<'a>(cx: &Context<'_>, tensor: &'a Tensor) -> Result<Cow<'a, Tensor>> {
    convert(cx, Cow::Borrowed(tensor), DType::I64)
}

/// A scalar that gives a size of the output.
pub(crate) fn size(operand: &Tensor, what: &str) -> Result<usize> {
    let size = scalar(operand, what)?;
    ensure!(size >= 0, "{what} ({size}) must be non-negative");
    Ok(size as usize)
}

/// The [`size`] in an input, if that is constant.
pub(crate) fn known_size(cx: &ShapeContext<'_>, input: usize, what: &str) -> Result<Dim> {
    cx.shape(input).with_rank::<0>()?;
    cx.constant(input)
        .map(|operand| size(&operand, what))
        .transpose()
}
