//! Summaries of images and sounds.

use std::borrow::Cow;

use millrace_exec::Context;
use millrace_kernels_core::widen::convert;
use millrace_kernels_signal::encode_wav;
use millrace_tensor::{DType, Result, Tensor, bail, ensure, error, f16, try_vec};

use super::messages::{Audio, Image, Summary, Value};

/// An image whose largest magnitude is below this is taken to be blank.
const FAINTEST: f32 = 1e-6;

/// A value for each of the first `most` items of a batch, under a tag that says which it is.
fn each_item(
    tag: &[u8],
    kind: &str,
    batch: &Tensor,
    most: usize,
    describe: impl Fn(Value, Tensor) -> Result<Value>,
) -> Result<Summary> {
    // A batch of empty sounds can be of any length.
    const MOST_ITEMS: usize = 1 << 20;
    let count = batch.shape()[0];
    ensure!(
        count.min(most) <= MOST_ITEMS,
        "a summary would have {} items; the limit is {MOST_ITEMS}",
        count.min(most)
    );
    Summary::of((0..count.min(most)).map(|index| {
        let suffix = if most > 1 {
            format!("/{kind}/{index}")
        } else {
            format!("/{kind}")
        };
        let item = batch.view(index * (batch.len() / count), &batch.shape()[1..])?;
        describe(Value::tagged(&[tag, suffix.as_bytes()].concat())?, item)
    }))
}

pub(super) fn images(
    cx: &Context<'_>,
    tag: &[u8],
    batch: &Tensor,
    most: usize,
    bad_color: &Tensor,
) -> Result<Summary> {
    let (&[_, height, width, depth], Some(color)) = (&batch.shape()[..], color_type(batch)) else {
        bail!(
            InvalidArgument,
            "Tensor must be 4-D with last dim 1, 3, or 4, not {}",
            batch.shape()
        );
    };
    ensure!(
        (1..1 << 29).contains(&(height * width)),
        "an image of {height} by {width} pixels is empty or too large for a summary"
    );
    let ([known], bad_color) = (bad_color.dims("bad_color")?, bad_color.values::<u8>()?);
    ensure!(
        batch.dtype() == DType::U8 || known >= depth,
        "bad_color has {known} channels, but the images have {depth}"
    );
    let (height, width) = (height as u32, width as u32);
    each_item(tag, "image", batch, most, |value, image| {
        let pixels = match image.dtype() {
            DType::U8 => Cow::Borrowed(image.bytes()?),
            _ => normalize(cx, &image, &bad_color[..depth])?.into(),
        };
        let mut png = Vec::new();
        let mut encoder = png::Encoder::new(&mut png, width, height);
        encoder.set_color(color);
        (encoder.write_header())
            .and_then(|mut writer| {
                writer
                    .write_image_data(&pixels)
                    .and_then(|()| writer.finish())
            })
            .map_err(|cause| error!(Internal, "an image cannot be encoded: {cause}"))?;
        let image = Image {
            height,
            width,
            colorspace: depth as u32,
            png: png.into(),
        };
        Ok(Value {
            image: Some(image),
            ..value
        })
    })
}

fn color_type(batch: &Tensor) -> Option<png::ColorType> {
    match batch.shape().last()? {
        1 => Some(png::ColorType::Grayscale),
        3 => Some(png::ColorType::Rgb),
        4 => Some(png::ColorType::Rgba),
        _ => None,
    }
}

/// Stretches an image over a byte's range, with zero in the middle if anything is negative.
/// Pixels that are not finite become `bad_color`.
fn normalize(cx: &Context<'_>, image: &Tensor, bad_color: &[u8]) -> Result<Vec<u8>> {
    // Each step is rounded to the image's own type, since the result is truncated.
    let round: fn(f64) -> f64 = match image.dtype() {
        DType::F16 => |x| f16::from_f64(x).into(),
        DType::F32 => |x| (x as f32).into(),
        _ => |x| x,
    };
    let image = convert(cx, Cow::Borrowed(image), DType::F64)?;
    let pixels = image.values::<f64>()?.chunks_exact(bad_color.len());
    let is_good = |pixel: &&[f64]| pixel.iter().all(|sample| sample.is_finite());
    let (least, greatest) = (pixels.clone().filter(is_good).flatten())
        .fold((0.0f32, 0.0f32), |(low, high), &x| {
            (low.min(x as f32), high.max(x as f32))
        });
    let (range, offset) = if least < 0.0 {
        (127.0, 128.0)
    } else {
        (255.0, 0.0)
    };
    let largest = greatest.max(-least);
    let scale = if largest < FAINTEST {
        0.0
    } else {
        round((range / largest).into())
    };
    let mut bytes = try_vec(image.len())?;
    for pixel in pixels {
        match is_good(&pixel) {
            true => bytes.extend(pixel.iter().map(|x| round(round(x * scale) + offset) as u8)),
            false => bytes.extend(bad_color),
        }
    }
    Ok(bytes)
}

pub(super) fn sounds(tag: &[u8], batch: &Tensor, most: usize, sample_rate: f32) -> Result<Summary> {
    let (frames, channels) = match batch.shape()[..] {
        [_, frames] => (frames, 1),
        [_, frames, channels] => (frames, channels),
        _ => bail!(
            InvalidArgument,
            "Tensor must be 3-D or 2-D, got: {}",
            batch.shape()
        ),
    };
    ensure!(
        sample_rate > 0.0,
        "sample_rate must be > 0, but is {sample_rate}"
    );
    let whole_rate = (sample_rate.round_ties_even() as i64).max(1);
    each_item(tag, "audio", batch, most, |value, sound| {
        let audio = Audio {
            sample_rate,
            channels: channels as u64,
            frames: frames as u64,
            encoded: encode_wav(sound.values()?, channels, whole_rate)?.into(),
            content_type: "audio/wav".into(),
        };
        Ok(Value {
            audio: Some(audio),
            ..value
        })
    })
}
