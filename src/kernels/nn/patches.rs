//! Copying each window of an image or a volume into the channels of one pixel.

use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::array::geometry::{exact, multiply, one};
use millrace_kernels_core::types::{NUMBERS, REALS};
use millrace_kernels_core::window::{Format, Window, spatial};
use millrace_tensor::{Dim, PartialShape, Result, Tensor};

use crate::volume::{Volume, triple};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("ExtractImagePatches")
        .types("T", NUMBERS)
        .shape(image_shape)
        .kernel(of_images);
    registry
        .op("ExtractVolumePatches")
        .types("T", REALS)
        .shape(|cx| one(&Patches::of_volumes(cx.attrs())?.output_dims(cx.shape(0).with_rank()?)?))
        .kernel(|setup| {
            let patches = Patches::of_volumes(setup.attrs())?;
            kernel(move |cx, inputs| Ok(patches.extract(cx, &inputs[0])?.into()))
        });
}

/// The window of an op that calls its dilations `rates`.
pub(crate) fn rated_window(attrs: &Attrs) -> Result<Window> {
    Ok(Window {
        dilations: spatial("rates", attrs.ints("rates")?, Format::Nhwc)?,
        ..Window::new(attrs)?
    })
}

struct Patches {
    volume: Volume,
    taps: [usize; 3],
}

impl Patches {
    fn of_volumes(attrs: &Attrs) -> Result<Self> {
        Ok(Self {
            volume: Volume::new(attrs)?,
            taps: triple("ksizes", attrs.ints("ksizes")?, Format::Nhwc)?,
        })
    }

    fn of_images(attrs: &Attrs) -> Result<Self> {
        let [down, across] = spatial("ksizes", attrs.ints("ksizes")?, Format::Nhwc)?;
        Ok(Self {
            volume: Volume::flat(rated_window(attrs)?),
            taps: [1, down, across],
        })
    }

    fn output_dims(&self, input: [Dim; 5]) -> Result<[Dim; 5]> {
        let mut dims = self.volume.output_dims(input, self.taps.map(Some))?;
        dims[4] = self
            .taps
            .iter()
            .try_fold(dims[4], |len, &taps| multiply(len, Some(taps)))?;
        Ok(dims)
    }

    fn extract(&self, cx: &Context<'_>, input: &Tensor) -> Result<Tensor> {
        let dims @ [_, _, height, width, channels] = input.dims("the input")?;
        let mut output = cx.alloc(input.dtype(), &exact(&self.output_dims(dims.map(Some))?)?)?;
        if output.is_empty() {
            return Ok(output);
        }
        let (geometry, [deep, down, across]) = (self.volume.geometry(dims, self.taps)?, self.taps);
        let (plane, source, pixel_len) = (
            &geometry.plane,
            input.bytes()?,
            output.byte_len() / output.len() * channels,
        );
        let ([rows, columns], patch_len) = (plane.output, deep * down * across * pixel_len);
        cx.pool().split_rows(
            output.bytes_mut()?,
            patch_len,
            patch_len / 4 + 10 * deep * down,
            |patches, output| {
                for (patch, output) in patches.zip(output.chunks_mut(patch_len)) {
                    let (row, column) = (patch / columns, patch % columns);
                    let whole = plane
                        .source(1, column, 0)
                        .filter(|x| plane.dilations[1] == 1 && x + across <= width);
                    for (tap, line) in output.chunks_mut(across * pixel_len).enumerate() {
                        let Some((z, y)) = geometry
                            .source_plane(row / rows, tap / down)
                            .zip(plane.source(0, row % rows, tap % down))
                        else {
                            line.fill(0);
                            continue;
                        };
                        let copy = |x: usize, to: &mut [u8]| {
                            to.copy_from_slice(
                                &source[((z * height + y) * width + x) * pixel_len..][..to.len()],
                            )
                        };
                        if let Some(x) = whole {
                            copy(x, line);
                            continue;
                        }
                        for (tap, pixel) in line.chunks_mut(pixel_len).enumerate() {
                            match plane.source(1, column, tap) {
                                Some(x) => copy(x, pixel),
                                None => pixel.fill(0),
                            }
                        }
                    }
                }
            },
        );
        Ok(output)
    }
}

fn image_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let [batch, height, width, channels] = cx.shape(0).with_rank()?;
    let [batch, _, height, width, len] =
        Patches::of_images(cx.attrs())?.output_dims([batch, Some(1), height, width, channels])?;
    one(&[batch, height, width, len])
}

fn of_images(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let patches = Patches::of_images(setup.attrs())?;
    kernel(move |cx, inputs| {
        let [batch, height, width, channels] = inputs[0].dims("the images")?;
        let output = patches.extract(
            cx,
            &inputs[0].view(0, &[batch, 1, height, width, channels])?,
        )?;
        let [_, _, height, width, len] = output.dims("the patches")?;
        Ok(output.reshaped(&[batch, height, width, len])?.into())
    })
}
