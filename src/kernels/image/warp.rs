//! Projective transformations of images.

use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::resize::{known_output_size, output_size};
use millrace_kernels_core::widen::narrow;
use millrace_tensor::DType::{BF16, F16, F32, F64, I32, I64, U8};
use millrace_tensor::{PartialShape, Result, Tensor, bail, ensure};

use crate::{floats, scalar};

pub(crate) fn register(registry: &mut Registry) {
    for op in ["ImageProjectiveTransformV2", "ImageProjectiveTransformV3"] {
        registry
            .op(op)
            .types("dtype", &[F16, BF16, F32, F64, U8, I32, I64])
            .shape(warped_shape)
            .kernel(warp);
    }
}

fn warped_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let [batch, _, _, channels] = cx.shape(0).with_rank()?;
    let [height, width] = known_output_size(cx, 2)?;
    Ok(vec![PartialShape::new([batch, height, width, channels])])
}

/// What lies beyond an image's edges.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Beyond {
    Constant,
    Nearest,
    Reflect,
    Wrap,
}

impl Beyond {
    /// The place that stands for `place` along an axis of `len` pixels.
    #[inline]
    fn resolve(self, place: f32, len: usize) -> f32 {
        let (len, last) = (len as f32, len as f32 - 1.0);
        let moved = match self {
            Self::Constant => return place,
            _ if (0.0..=last).contains(&place) => return place,
            Self::Nearest => place,
            Self::Reflect => match place % (2.0 * len) {
                folded if folded < -len => folded + 2.0 * len,
                folded if place < 0.0 => -folded - 1.0,
                folded if folded >= len => 2.0 * len - folded - 1.0,
                folded => folded,
            },
            // TensorFlow counts the periods in units of one pixel less than it then moves by.
            Self::Wrap if place < 0.0 => place + len * ((-place / last).trunc() + 1.0),
            Self::Wrap => place - len * (place / last).trunc(),
        };
        moved.min(last).max(0.0)
    }
}

/// The map from the pixels of the result to places in the images.
struct Projection<'a> {
    transforms: &'a [[f32; 8]],
    beyond: Beyond,
    image: [usize; 2],
    size: [usize; 2],
}

impl Projection<'_> {
    /// Calls `paint(image, [y, x], pixel)` for each pixel of `output`, which has `pixel_len` values in one.
    fn paint<T: Send>(
        &self,
        cx: &Context<'_>,
        output: &mut [T],
        pixel_len: usize,
        paint: impl Fn(usize, [f32; 2], &mut [T]) + Sync,
    ) {
        let ([height, width], row_len) = (self.size, self.size[1] * pixel_len);
        cx.pool()
            .split_rows(output, row_len, 40 * width + row_len, |rows, output| {
                for (row, output) in rows.zip(output.chunks_mut(row_len)) {
                    let (image, y) = (row / height, (row % height) as f32);
                    let m = self.transforms[image % self.transforms.len()];
                    for (x, pixel) in output.chunks_exact_mut(pixel_len).enumerate() {
                        let x = x as f32;
                        let (depth, place) = (
                            m[6] * x + m[7] * y + 1.0,
                            [m[3] * x + m[4] * y + m[5], m[0] * x + m[1] * y + m[2]],
                        );
                        // A point at infinity gets the fill value in every mode.
                        let resolve = |axis: usize| match depth {
                            0.0 => -2.0,
                            _ => self.beyond.resolve(place[axis] / depth, self.image[axis]),
                        };
                        paint(image, [resolve(0), resolve(1)], pixel);
                    }
                }
            });
    }

    /// The pixel at a whole-numbered place, or `fill` if there is none.
    #[inline]
    fn pixel<'a, T>(
        &self,
        images: &'a [T],
        image: usize,
        [y, x]: [f32; 2],
        fill: &'a [T],
    ) -> &'a [T] {
        let [height, width] = self.image;
        if y >= 0.0 && x >= 0.0 && (y as usize) < height && (x as usize) < width {
            &images[((image * height + y as usize) * width + x as usize) * fill.len()..]
                [..fill.len()]
        } else {
            fill
        }
    }
}

fn warp(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let nearest = match setup.attrs().string("interpolation")? {
        "NEAREST" => true,
        "BILINEAR" => false,
        other => bail!(
            InvalidArgument,
            "interpolation must be NEAREST or BILINEAR, not {other}"
        ),
    };
    let beyond = match setup.attrs().string("fill_mode")? {
        "CONSTANT" => Beyond::Constant,
        "NEAREST" => Beyond::Nearest,
        "REFLECT" => Beyond::Reflect,
        "WRAP" => Beyond::Wrap,
        other => bail!(
            InvalidArgument,
            "fill_mode must be CONSTANT, NEAREST, REFLECT or WRAP, not {other}"
        ),
    };
    kernel(move |cx, inputs| {
        let (images, transforms, dtype) = (&inputs[0], &inputs[1], inputs[0].dtype());
        let ([batch, height, width, channels], size) =
            (images.dims("the images")?, output_size(&inputs[2])?);
        ensure!(
            matches!(transforms.shape()[..], [count, 8] if count == 1 || count == batch),
            "Input transform should be num_images x 8 or 1 x 8, not {}",
            transforms.shape()
        );
        let fill_value = inputs
            .get(3)
            .map_or(Ok(0.0), |value| scalar(cx, value, "fill_value"))?;
        let mut output = cx.alloc(
            if nearest { dtype } else { F32 },
            &[batch, size[0], size[1], channels],
        )?;
        if output.is_empty() {
            return Ok(narrow(cx, output, dtype)?.into());
        }
        let mut fill = cx.alloc(F32, &[channels])?;
        fill.values_mut()?.fill(fill_value);
        let fill: Tensor = narrow(cx, fill, dtype)?;
        let projection = Projection {
            transforms: transforms.values()?.as_chunks().0,
            beyond,
            image: [height, width],
            size,
        };
        if nearest {
            let (images, fill) = (images.bytes()?, fill.bytes()?);
            projection.paint(
                cx,
                output.bytes_mut()?,
                fill.len(),
                |image, place, pixel| {
                    pixel.copy_from_slice(projection.pixel(
                        images,
                        image,
                        place.map(f32::round),
                        fill,
                    ));
                },
            );
            return Ok(output.into());
        }
        let (images, fill) = (floats(cx, images)?, floats(cx, &fill)?);
        let (images, fill) = (images.values::<f32>()?, fill.values::<f32>()?);
        projection.paint(
            cx,
            output.values_mut::<f32>()?,
            channels,
            |image, [y, x], pixel| {
                let (top, left) = (y.floor(), x.floor());
                let (bottom, right) = (top + 1.0, left + 1.0);
                let [a, b, c, d] = [[top, left], [top, right], [bottom, left], [bottom, right]]
                    .map(|place| projection.pixel(images, image, place, fill));
                for (at, to) in pixel.iter_mut().enumerate() {
                    let across = |first: &[f32], second: &[f32]| {
                        (right - x) * first[at] + (x - left) * second[at]
                    };
                    *to = (bottom - y) * across(a, b) + (y - top) * across(c, d);
                }
            },
        );
        Ok(narrow(cx, output, dtype)?.into())
    })
}
