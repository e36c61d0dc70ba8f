//! Cutting a window out of each image, with noise where it passes the edges.

use std::f32::consts::TAU;
use std::hash::{BuildHasher, RandomState};

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_tensor::{DType, PartialShape, Result, Tensor, bail, ensure, to_size};

pub(crate) fn register(registry: &mut Registry) {
    for op in ["ExtractGlimpse", "ExtractGlimpseV2"] {
        registry.op(op).shape(glimpse_shape).kernel(glimpse);
    }
}

fn glimpse_size(size: &Tensor) -> Result<[usize; 2]> {
    ensure!(
        **size.shape() == [2],
        "size must be a vector of two elements, not {}",
        size.shape()
    );
    let size = size.ints()?;
    Ok([to_size(size[0])?, to_size(size[1])?])
}

fn glimpse_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let ([batch, _, _, channels], [count, _]) =
        (cx.shape(0).with_rank()?, cx.shape(2).with_rank()?);
    let size = cx.constant(1).map(|size| glimpse_size(&size)).transpose()?;
    let [height, width] = size.map_or([None; 2], |size| size.map(Some));
    Ok(vec![PartialShape::new([
        PartialShape::merge_dims(batch, count)?,
        height,
        width,
        channels,
    ])])
}

#[derive(Clone, Copy)]
enum Noise {
    Zero,
    /// Between the image's least and greatest value.
    Uniform,
    /// With each channel's mean and deviation, and within its range.
    Gaussian,
}

impl Noise {
    fn new(attrs: &Attrs) -> Result<Self> {
        Ok(
            match (attrs.string("noise")?, attrs.bool("uniform_noise")?) {
                ("uniform", _) | ("", true) => Self::Uniform,
                ("gaussian" | "", false) => Self::Gaussian,
                ("zero", false) => Self::Zero,
                (noise, uniform) => bail!(
                    InvalidArgument,
                    "the noise {noise:?} is unknown, or does not go with uniform_noise={uniform}"
                ),
            },
        )
    }

    fn fill(self, image: &[f32], channels: usize, glimpse: &mut [f32]) {
        // The op has no seed, so a freshly keyed hash of the position is as good as any generator.
        let key = RandomState::new();
        let uniform =
            |at: usize, draw: u8| (key.hash_one((at, draw)) >> 40) as f32 / (1 << 24) as f32;
        let widen = |(low, high): (f32, f32), &value: &f32| (low.min(value), high.max(value));
        match (self, image.first()) {
            (Self::Zero, _) | (_, None) => glimpse.fill(0.0),
            (Self::Uniform, Some(&first)) => {
                let (low, high) = image.iter().fold((first, first), widen);
                (glimpse.iter_mut().enumerate())
                    .for_each(|(at, to)| *to = low + uniform(at, 0) * (high - low));
            }
            (Self::Gaussian, _) => {
                for channel in 0..channels {
                    let values = || image[channel..].iter().step_by(channels);
                    let (low, high) = values().fold((image[channel], image[channel]), widen);
                    let count = (image.len() / channels) as f64;
                    let mean =
                        (values().map(|&value| f64::from(value)).sum::<f64>() / count) as f32;
                    let variance = values()
                        .map(|value| f64::from(value - mean).powi(2))
                        .sum::<f64>()
                        / count;
                    for at in (channel..glimpse.len()).step_by(channels) {
                        let normal = (-2.0 * (1.0 - uniform(at, 0)).ln()).sqrt()
                            * (TAU * uniform(at, 1)).cos();
                        glimpse[at] = (mean + normal * variance.sqrt() as f32).min(high).max(low);
                    }
                }
            }
        }
    }
}

fn glimpse(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (attrs, is_first_version) = (setup.attrs(), setup.op() == "ExtractGlimpse");
    let (centered, normalized, noise) = (
        attrs.bool("centered")?,
        attrs.bool("normalized")?,
        Noise::new(attrs)?,
    );
    // Otherwise an offset names the window's corner, in whole pixels.
    let names_middle = is_first_version || centered && normalized;
    let start = move |offset: f32, image: usize, window: usize| {
        let mut place = if normalized {
            offset * image as f32
        } else {
            offset
        };
        if centered {
            place = if names_middle { place / 2.0 } else { place } + image as f32 / 2.0;
        }
        (if names_middle {
            place - window as f32 / 2.0
        } else {
            place
        }) as i64
    };
    kernel(move |cx, inputs| {
        let ([batch, height, width, channels], [rows, columns]) =
            (inputs[0].dims("the images")?, glimpse_size(&inputs[1])?);
        ensure!(
            **inputs[2].shape() == [batch, 2],
            "offsets must have shape [{batch},2], not {}",
            inputs[2].shape()
        );
        let mut output = cx.alloc(DType::F32, &[batch, rows, columns, channels])?;
        if output.is_empty() {
            return Ok(output.into());
        }
        let (images, offsets) = (inputs[0].values::<f32>()?, inputs[2].values::<f32>()?);
        let image_len = images.len() / batch;
        for (index, glimpse) in output
            .values_mut::<f32>()?
            .chunks_mut(rows * columns * channels)
            .enumerate()
        {
            let image = &images[index * image_len..][..image_len];
            let (top, left) = (
                start(offsets[2 * index], height, rows),
                start(offsets[2 * index + 1], width, columns),
            );
            let inside = |start: i64, window: usize, image: usize| {
                start.max(0)..start.saturating_add(window as i64).min(image as i64)
            };
            let (ys, xs) = (inside(top, rows, height), inside(left, columns, width));
            let len = xs.end.saturating_sub(xs.start).max(0) as usize * channels;
            if ys.end.saturating_sub(ys.start) < rows as i64 || len < columns * channels {
                noise.fill(image, channels, glimpse);
            }
            for y in ys.filter(|_| len > 0) {
                let from = (y as usize * width + xs.start as usize) * channels;
                let to = ((y - top) as usize * columns + (xs.start - left) as usize) * channels;
                glimpse[to..][..len].copy_from_slice(&image[from..][..len]);
            }
        }
        Ok(output.into())
    })
}
