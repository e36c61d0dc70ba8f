//! Image codecs, colour, resampling and boxes.

#![forbid(unsafe_code)]

mod codec;
mod colour;
mod crop;
mod draw;
mod glimpse;
mod resample;
mod suppression;
mod warp;
mod weights;

use std::borrow::Cow;

use millrace_exec::{Context, Registry};
use millrace_kernels_core::widen::convert;
use millrace_tensor::{DType, Result, Tensor};

/// Adds this crate's ops.
pub fn register(registry: &mut Registry) {
    codec::register(registry);
    colour::register(registry);
    crop::register(registry);
    draw::register(registry);
    glimpse::register(registry);
    resample::register(registry);
    suppression::register(registry);
    warp::register(registry);
}

/// The tensor as `f32`, in which nearly all of these ops compute.
fn floats<'a>(cx: &Context<'_>, tensor: &'a Tensor) -> Result<Cow<'a, Tensor>> {
    convert(cx, Cow::Borrowed(tensor), DType::F32)
}

/// The value of a float tensor of rank 0.
fn scalar(cx: &Context<'_>, tensor: &Tensor, what: &str) -> Result<f32> {
    tensor.dims::<0>(what)?;
    floats(cx, tensor)?.item(what).copied()
}
