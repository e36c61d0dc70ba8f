//! Conversions between floats and quantised types that are described by a scale and a zero point.

use std::borrow::Cow::Borrowed;

use millrace_exec::{Inputs, Kernel, Registry, Setup, kernel};
use millrace_kernels_core::shapes;
use millrace_kernels_core::widen::{convert, narrow};
use millrace_tensor::{DType, Result, ensure};

use super::channels::{Channels, axis_attr, derive, limit};

const TYPES: &[DType] = &[DType::QI8, DType::QU8, DType::QI32];

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("UniformQuantize")
        .types("Tout", TYPES)
        .shape(shapes::unchanged)
        .kernel(quantize);
    registry
        .op("UniformDequantize")
        .types("Tin", TYPES)
        .shape(shapes::unchanged)
        .kernel(dequantize);
}

/// The channels of the first input, and `each` of their scales and zero points.
fn parameters<P>(
    inputs: &Inputs<'_>,
    axis: Option<usize>,
    each: impl Fn(f32, i32) -> P,
) -> Result<(Channels, Vec<P>)> {
    let channels = Channels::new(&inputs[0], axis)?;
    let (scales, zeros) = (
        channels.parameter(&inputs[1], "scales")?,
        channels.parameter(&inputs[2], "zero_points")?,
    );
    let parameters = derive(scales, zeros, |scale: f32, zero| {
        ensure!(scale > 0.0, "scales must be positive, but one is {scale}");
        Ok(each(scale, zero))
    })?;
    Ok((channels, parameters))
}

fn quantize(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let (axis, dtype) = (axis_attr(attrs, "quantization_axis")?, attrs.dtype("Tout")?);
    let [first, last] = [
        attrs.int("quantization_min_val")?,
        attrs.int("quantization_max_val")?,
    ]
    .map(|level| level as f32);
    kernel(move |cx, inputs| {
        let (channels, parameters) =
            parameters(inputs, axis, |scale, zero| (1.0 / scale, zero as f32))?;
        let levels = channels.map(
            cx,
            &inputs[0],
            &parameters,
            |value: f32, (inverse_scale, zero)| {
                limit((value * inverse_scale + 0.5).floor() + zero, first, last)
            },
        )?;
        Ok(narrow(cx, levels, dtype)?.into())
    })
}

/// The attributes that limit the levels only describe the input.
fn dequantize(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let axis = axis_attr(setup.attrs(), "quantization_axis")?;
    kernel(move |cx, inputs| {
        let (channels, parameters) = parameters(inputs, axis, |scale, zero| (scale, zero))?;
        let levels = convert(cx, Borrowed(&inputs[0]), DType::I32)?;
        let value = |level: i32, (scale, zero): (f32, i32)| level.wrapping_sub(zero) as f32 * scale;
        Ok(channels.map(cx, &levels, &parameters, value)?.into())
    })
}
