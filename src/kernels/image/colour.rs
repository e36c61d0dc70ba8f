//! Colour spaces, and adjustments of contrast, hue and saturation.

use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_kernels_core::shapes::unchanged;
use millrace_kernels_core::types::FLOATS;
use millrace_kernels_core::widen::{narrow, widen};
use millrace_tensor::DType::{F32, F64, I8, I16, I32, U8};
use millrace_tensor::{Code, Element, Error, Result, Tensor, bail, ensure, with_element};
use num_traits::Float;

use crate::{floats, scalar};

pub(crate) fn register(registry: &mut Registry) {
    macro_rules! conversion {
        ($op:literal, $function:ident) => {
            registry.op($op).types("T", FLOATS).shape(unchanged).kernel(|_| {
                kernel(|cx, inputs| {
                    let wide = widen(cx, &inputs[0])?;
                    let result = with_element!(wide.dtype(), [f32, f64], T => map_pixels(cx, &wide, CONVERSION, $function::<T>))?;
                    Ok(narrow(cx, result, inputs[0].dtype())?.into())
                })
            });
        };
    }
    conversion!("RGBToHSV", to_hsv);
    conversion!("HSVToRGB", to_rgb);
    registry
        .op("AdjustHue")
        .types("T", &[F32])
        .shape(unchanged)
        .kernel(hue);
    registry
        .op("AdjustSaturation")
        .types("T", &[F32])
        .shape(unchanged)
        .kernel(saturation);
    registry
        .op("AdjustContrastv2")
        .types("T", &[F32])
        .shape(unchanged)
        .kernel(contrast);
    registry
        .op("AdjustContrast")
        .types("T", &[F32, F64, I8, I16, I32, U8])
        .shape(unchanged)
        .kernel(contrast);
}

/// The least rank of an op's input, and the status when that has not three channels.
type Demands = (usize, Code);
const CONVERSION: Demands = (1, Code::FailedPrecondition);
const ADJUSTMENT: Demands = (3, Code::InvalidArgument);

/// A function of each pixel of three channels.
fn map_pixels<T: Element + Copy>(
    cx: &Context<'_>,
    images: &Tensor,
    (least_rank, code): Demands,
    function: impl Fn([T; 3]) -> [T; 3] + Sync,
) -> Result<Tensor> {
    let shape = images.shape();
    ensure!(
        images.rank() >= least_rank,
        "input must be at least {least_rank}-D, got shape {shape}"
    );
    if shape.last() != Some(&3) {
        return Err(Error::new(
            code,
            format!("input must have 3 channels, but has shape {shape}"),
        ));
    }
    let (pixels, mut output) = (
        images.values()?.as_chunks().0,
        cx.alloc(T::DTYPE, images.shape())?,
    );
    cx.pool().split_rows(
        output.values_mut()?.as_chunks_mut().0,
        1,
        30,
        |range, output| {
            (output.iter_mut().zip(&pixels[range])).for_each(|(to, &pixel)| *to = function(pixel));
        },
    );
    Ok(output)
}

/// The hue in sixths of a turn from 0 to 6, and the least and the greatest channel.
#[inline]
fn hue_and_range<T: Float + From<u8>>([red, green, blue]: [T; 3]) -> [T; 3] {
    let (low, high) = (red.min(green).min(blue), red.max(green).max(blue));
    let (rise, base): (T, u8) = if high == red {
        (green - blue, if green < blue { 6 } else { 0 })
    } else if high == green {
        (blue - red, 2)
    } else {
        (red - green, 4)
    };
    [
        if high > low {
            rise / (high - low) + base.into()
        } else {
            T::zero()
        },
        low,
        high,
    ]
}

/// The colour with this hue, in sixths of a turn, whose channels reach from `low` to `high`.
#[inline]
fn from_hue<T: Float + From<u8>>(hue: T, low: T, high: T) -> [T; 3] {
    let [zero, one, two, three, four]: [T; 5] = [0, 1, 2, 3, 4].map(u8::into);
    let shares = [
        (hue - three).abs() - one,
        two - (hue - two).abs(),
        two - (hue - four).abs(),
    ];
    shares.map(|share| low + (high - low) * share.max(zero).min(one))
}

#[inline]
fn to_hsv<T: Float + From<u8>>(rgb: [T; 3]) -> [T; 3] {
    let [hue, low, high] = hue_and_range(rgb);
    let saturation = if high > T::zero() {
        (high - low) / high
    } else {
        T::zero()
    };
    [hue / 6.into(), saturation, high]
}

#[inline]
fn to_rgb<T: Float + From<u8>>([hue, saturation, value]: [T; 3]) -> [T; 3] {
    from_hue(hue * 6.into(), (T::one() - saturation) * value, value)
}

fn hue(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let turn = scalar(cx, &inputs[1], "delta")?.rem_euclid(1.0) * 6.0;
        let adjusted = map_pixels(cx, &inputs[0], ADJUSTMENT, |rgb: [f32; 3]| {
            let [hue, low, high] = hue_and_range(rgb);
            let hue = hue + turn;
            from_hue(if hue < 6.0 { hue } else { hue - 6.0 }, low, high)
        });
        Ok(adjusted?.into())
    })
}

fn saturation(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let factor = scalar(cx, &inputs[1], "scale")?;
        let adjusted = map_pixels(cx, &inputs[0], ADJUSTMENT, |rgb: [f32; 3]| {
            let [hue, saturation, value] = to_hsv(rgb);
            to_rgb([hue, (saturation * factor).clamp(0.0, 1.0), value])
        });
        Ok(adjusted?.into())
    })
}

/// Scales each channel's distance from its mean over the image. The first version also clamps.
fn contrast(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let (images, factor) = (
            floats(cx, &inputs[0])?,
            scalar(cx, &inputs[1], "contrast_factor")?,
        );
        let [.., height, width, channels] = images.shape()[..] else {
            bail!(
                InvalidArgument,
                "input must be at least 3-D, got shape {}",
                images.shape()
            );
        };
        let mut output = cx.alloc(F32, images.shape())?;
        if output.is_empty() {
            return Ok(output.into());
        }
        let (mut means, len) = (cx.scratch::<f64>(channels)?, height * width * channels);
        for (to, from) in output
            .values_mut::<f32>()?
            .chunks_mut(len)
            .zip(images.values::<f32>()?.chunks(len))
        {
            let means = &mut *means;
            means.fill(0.0);
            for pixel in from.chunks_exact(channels) {
                (means.iter_mut().zip(pixel)).for_each(|(sum, &level)| *sum += f64::from(level));
            }
            means
                .iter_mut()
                .for_each(|sum| *sum /= (height * width) as f64);
            for ((to, level), &mean) in to.iter_mut().zip(from).zip(means.iter().cycle()) {
                *to = (level - mean as f32) * factor + mean as f32;
            }
        }
        if inputs.count() > 2 {
            let (low, high) = (
                scalar(cx, &inputs[2], "min_value")?,
                scalar(cx, &inputs[3], "max_value")?,
            );
            (output.values_mut::<f32>()?.iter_mut())
                .for_each(|level| *level = level.min(high).max(low));
        }
        Ok(output.into())
    })
}
