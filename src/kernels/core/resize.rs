//! Resizing NHWC images.

use std::borrow::Cow;

use millrace_compute::resize::{Between, bilinear};
use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_tensor::{DType, Dim, PartialShape, Result, Tensor, ensure};

use crate::types::REALS;
use crate::widen::convert;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("ResizeBilinear")
        .types("T", REALS)
        .shape(resized_shape)
        .kernel(resize_bilinear);
    registry
        .op("ResizeNearestNeighbor")
        .types("T", REALS)
        .shape(resized_shape)
        .kernel(resize_nearest);
}

/// Which points of the input and the output coincide.
#[derive(Clone, Copy, PartialEq)]
pub enum Alignment {
    /// The centres of the first pixels.
    Origin,
    /// The centres of the first pixels, and those of the last.
    Corners,
    /// The outer edges.
    Edges,
}

impl Alignment {
    /// From the `align_corners` attribute, and `half_pixel_centers` if the op has it.
    pub fn new(attrs: &Attrs) -> Result<Self> {
        let (corners, edges) = (
            attrs.bool("align_corners")?,
            attrs.bool("half_pixel_centers") == Ok(true),
        );
        ensure!(
            !(corners && edges),
            "If half_pixel_centers is True, align_corners must be False"
        );
        Ok(match (corners, edges) {
            (true, _) => Self::Corners,
            (_, true) => Self::Edges,
            _ => Self::Origin,
        })
    }

    /// Input pixels for each output pixel. Positions are `f32`, since TensorFlow's rounding shows.
    pub fn scale(self, input: usize, output: usize) -> f32 {
        let less = usize::from(self == Self::Corners && input > 1 && output > 1);
        (input - less) as f32 / (output - less) as f32
    }

    /// Where an output position lies in the input.
    pub fn place(self, scale: f32, position: usize) -> f32 {
        if self == Self::Edges {
            (position as f32 + 0.5) * scale - 0.5
        } else {
            position as f32 * scale
        }
    }

    /// The two input positions around an output position.
    pub fn between(self, scale: f32, input: usize, position: usize) -> Between {
        let place = self.place(scale, position);
        let [lower, upper] =
            [place.floor(), place.ceil()].map(|index| (index as usize).min(input - 1));
        Between {
            lower,
            upper,
            fraction: place - place.floor(),
        }
    }

    /// The input position that an output position copies.
    pub fn nearest(self, scale: f32, input: usize, position: usize) -> usize {
        let place = match self {
            Self::Origin => position as f32 * scale,
            Self::Corners => (position as f32 * scale).round(),
            Self::Edges => (position as f32 + 0.5) * scale,
        };
        (place as usize).min(input - 1)
    }
}

/// The height and width in a `size` input.
pub fn output_size(size: &Tensor) -> Result<[usize; 2]> {
    ensure!(
        **size.shape() == [2],
        "size must be a vector of two elements, not {}",
        size.shape()
    );
    let size = size.values::<i32>()?;
    ensure!(
        size.iter().all(|&side| side > 0),
        "output dimensions must be positive, not {size:?}"
    );
    Ok([size[0] as usize, size[1] as usize])
}

/// The sizes of a batch of images, which must have pixels and channels.
pub fn input_dims(images: &Tensor) -> Result<[usize; 4]> {
    let dims = images.dims("the images")?;
    ensure!(
        !dims[1..].contains(&0),
        "images must have pixels and channels, but their shape is {}",
        images.shape()
    );
    Ok(dims)
}

/// The [`output_size`] in an input, if that is constant.
pub fn known_output_size(cx: &ShapeContext<'_>, input: usize) -> Result<[Dim; 2]> {
    match cx.constant(input) {
        Some(size) => Ok(output_size(&size)?.map(Some)),
        None => Ok([None; 2]),
    }
}

/// The shape rule of an op whose first inputs are images and their new size.
pub fn resized_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let [batch, _, _, channels] = cx.shape(0).with_rank()?;
    let [height, width] = known_output_size(cx, 1)?;
    Ok(vec![PartialShape::new([batch, height, width, channels])])
}

fn resize_bilinear(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let alignment = Alignment::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let ([batch, height, width, channels], size) =
            (input_dims(&inputs[0])?, output_size(&inputs[1])?);
        let (images, from) = (
            convert(cx, Cow::Borrowed(&inputs[0]), DType::F32)?,
            [height, width],
        );
        if size == from {
            return Ok(images.into_owned().into());
        }
        let scales = [0, 1].map(|axis| alignment.scale(from[axis], size[axis]));
        let locate = |axis: usize, position| alignment.between(scales[axis], from[axis], position);
        let mut output = cx.alloc(DType::F32, &[batch, size[0], size[1], channels])?;
        bilinear(
            cx.pool(),
            images.values()?,
            [height, width, channels],
            size,
            &locate,
            output.values_mut()?,
        );
        Ok(output.into())
    })
}

fn resize_nearest(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let alignment = Alignment::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let ([batch, height, width, channels], size) =
            (input_dims(&inputs[0])?, output_size(&inputs[1])?);
        let mut output = cx.alloc(inputs[0].dtype(), &[batch, size[0], size[1], channels])?;
        if output.is_empty() {
            return Ok(output.into());
        }
        let (down, across) = (
            alignment.scale(height, size[0]),
            alignment.scale(width, size[1]),
        );
        let images = inputs[0].bytes()?;
        let pixel_len = images.len() / (batch * height * width);
        let row_len = size[1] * pixel_len;
        cx.pool().split_rows(
            output.bytes_mut()?,
            row_len,
            row_len / 4 + 8 * size[1],
            |rows, output| {
                for (row, output) in rows.zip(output.chunks_mut(row_len)) {
                    let y = row / size[0] * height + alignment.nearest(down, height, row % size[0]);
                    for (column, pixel) in output.chunks_mut(pixel_len).enumerate() {
                        let x = alignment.nearest(across, width, column);
                        pixel.copy_from_slice(&images[(y * width + x) * pixel_len..][..pixel_len]);
                    }
                }
            },
        );
        Ok(output.into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, floats, run};

    #[test]
    fn each_alignment_places_the_pixels_its_own_way() {
        let inputs = [
            floats(&[1, 1, 2, 1], &[0.0, 12.0]),
            Tensor::from_slice(&[2], &[1, 4]).unwrap(),
        ];
        let cases = [
            ("ResizeBilinear", None, [0.0, 6.0, 12.0, 12.0]),
            (
                "ResizeBilinear",
                Some("align_corners"),
                [0.0, 4.0, 8.0, 12.0],
            ),
            (
                "ResizeBilinear",
                Some("half_pixel_centers"),
                [0.0, 3.0, 9.0, 12.0],
            ),
            ("ResizeNearestNeighbor", None, [0.0, 0.0, 12.0, 12.0]),
        ];
        for (op, flag, want) in cases {
            let attrs = flag.map(|flag| (flag, true.into()));
            assert_close(
                &run(op, attrs.as_slice(), &inputs).unwrap()[0],
                &floats(&[1, 1, 4, 1], &want),
            );
        }
    }

    #[test]
    fn shrinking_picks_the_nearest_pixel() {
        let bytes = |values: &[u8]| Tensor::from_slice(&[1, values.len(), 1, 1], values).unwrap();
        let inputs = [
            bytes(&[0, 1, 2, 3, 4]),
            Tensor::from_slice(&[2], &[2, 1]).unwrap(),
        ];
        for (flag, want) in [("align_corners", [0, 4]), ("half_pixel_centers", [1, 3])] {
            assert_close(
                &run("ResizeNearestNeighbor", &[(flag, true.into())], &inputs).unwrap()[0],
                &bytes(&want),
            );
        }
    }
}
