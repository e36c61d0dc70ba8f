//! Reusing an input's buffer for the output.
//!
//! Kernels pass such inputs around as `Cow<Tensor>`: one that is owned is unique, and may be overwritten.

use std::borrow::Cow;

use millrace_compute::Source;
use millrace_exec::Context;
use millrace_tensor::{DType, Result, Tensor};

/// An input: the tensor itself if it was taken to be overwritten, and otherwise a borrow of it.
#[inline]
pub fn owned_or<'a>(taken: Option<Tensor>, borrow: impl FnOnce() -> &'a Tensor) -> Cow<'a, Tensor> {
    taken.map_or_else(|| Cow::Borrowed(borrow()), Cow::Owned)
}

/// Has `routine` make an `f32` tensor of the input's shape, in place if it can.
#[inline]
pub fn overwrite(
    cx: &Context<'_>,
    input: Cow<'_, Tensor>,
    routine: impl FnOnce(Source<'_>, &mut [f32]),
) -> Result<Tensor> {
    let (source, mut output) = match input {
        Cow::Owned(tensor) => (Source::Output, tensor),
        Cow::Borrowed(tensor) => (
            Source::Slice(tensor.values()?),
            cx.alloc(DType::F32, tensor.shape())?,
        ),
    };
    routine(source, output.values_mut()?);
    Ok(output)
}

/// Gives back the buffer of an input that did not become the output after all.
#[inline]
pub fn recycle(cx: &Context<'_>, input: Cow<'_, Tensor>) {
    if let Cow::Owned(tensor) = input {
        cx.recycle(tensor);
    }
}
