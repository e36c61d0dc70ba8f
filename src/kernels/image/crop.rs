//! Resizing boxes of images to one size, and the gradients of that.

use millrace_compute::resize::Between;
use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::resize::{known_output_size, output_size};
use millrace_kernels_core::types::REALS;
use millrace_kernels_core::widen::{narrow, wide_type};
use millrace_tensor::DType::{F16, F32, F64};
use millrace_tensor::{
    Element, PartialShape, Result, Shape, Tensor, bail, ensure, try_vec, with_element,
};
use num_traits::Float;

use crate::floats;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("CropAndResize")
        .types("T", REALS)
        .shape(crops_shape)
        .kernel(crop);
    registry
        .op("CropAndResizeGradImage")
        .types("T", &[F16, F32, F64])
        .shape(|cx| {
            Ok(vec![match cx.constant(3) {
                Some(sizes) => PartialShape::from(&image_shape(&sizes)?),
                None => cx.as_shape(3).merge(&PartialShape::of_rank(4)?)?,
            }])
        })
        .kernel(image_gradient);
    registry
        .op("CropAndResizeGradBoxes")
        .types("T", REALS)
        .shape(|cx| Ok(vec![PartialShape::new([cx.shape(2).dim(0), Some(4)])]))
        .kernel(box_gradient);
}

fn crops_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let [.., channels] = cx.shape(0).with_rank::<4>()?;
    let ([count, _], [indices]) = (cx.shape(1).with_rank()?, cx.shape(2).with_rank()?);
    let [height, width] = known_output_size(cx, 3)?;
    Ok(vec![PartialShape::new([
        PartialShape::merge_dims(count, indices)?,
        height,
        width,
        channels,
    ])])
}

fn image_shape(sizes: &Tensor) -> Result<Shape> {
    ensure!(
        **sizes.shape() == [4],
        "image_size must be a vector of 4 elements, not {}",
        sizes.shape()
    );
    Shape::from_i64(&sizes.ints()?)
}

/// Boxes that have been checked against their images.
struct Crops<'a> {
    /// Top, left, bottom and right, as fractions of the image.
    boxes: &'a [[f32; 4]],
    owners: &'a [i32],
    /// The height and width of an image.
    image: [usize; 2],
    /// Those of a crop.
    size: [usize; 2],
    channels: usize,
    nearest: bool,
}

fn is_nearest(attrs: &Attrs) -> Result<bool> {
    Ok(attrs.string("method")? == "nearest")
}

impl<'a> Crops<'a> {
    fn new(
        boxes: &'a Tensor,
        owners: &'a Tensor,
        images: [usize; 4],
        size: [usize; 2],
        nearest: bool,
    ) -> Result<Self> {
        let [batch, height, width, channels] = images;
        ensure!(
            height > 0 && width > 0,
            "image dimensions must be positive, not {images:?}"
        );
        ensure!(
            !size.contains(&0),
            "crop dimensions must be positive, not {size:?}"
        );
        ensure!(
            boxes.is_empty() && owners.is_empty()
                || owners.rank() == 1 && **boxes.shape() == [owners.len(), 4],
            "boxes and box_index must have shapes [n,4] and [n], not {} and {}",
            boxes.shape(),
            owners.shape()
        );
        let (corners, owners) = (boxes.values::<f32>()?, owners.values::<i32>()?);
        if let Some(owner) = owners.iter().find(|&&owner| owner as usize >= batch) {
            bail!(
                OutOfRange,
                "box_index has values outside [0, batch_size): {owner} of {batch}"
            );
        }
        ensure!(
            corners.iter().all(|corner| corner.is_finite()),
            "boxes holds a value that is not finite"
        );
        Ok(Self {
            boxes: corners.as_chunks().0,
            owners,
            image: [height, width],
            size,
            channels,
            nearest,
        })
    }

    /// The crops that have this gradient.
    fn of_gradient(
        gradient: &Tensor,
        boxes: &'a Tensor,
        owners: &'a Tensor,
        images: [usize; 4],
        nearest: bool,
    ) -> Result<Self> {
        let [count, height, width, channels] = gradient.dims("grads")?;
        let crops = Self::new(boxes, owners, images, [height, width], nearest)?;
        ensure!(
            count == crops.boxes.len() && channels == crops.channels,
            "grads of shape {} do not belong to {} boxes of {} channels",
            gradient.shape(),
            crops.boxes.len(),
            crops.channels
        );
        Ok(crops)
    }

    /// Where a position along `axis` of a crop lies in the image, unless outside it.
    #[inline]
    fn locate(&self, index: usize, axis: usize, position: usize) -> Option<Between> {
        let (start, end, last) = (
            self.boxes[index][axis],
            self.boxes[index][axis + 2],
            (self.image[axis] - 1) as f32,
        );
        let place = match self.size[axis] - 1 {
            0 => 0.5 * (start + end) * last,
            steps => start * last + position as f32 * ((end - start) * last / steps as f32),
        };
        (0.0..=last).contains(&place).then(|| {
            let place = if self.nearest { place.round() } else { place };
            let lower = (place as usize).min(self.image[axis] - 1);
            let fraction = place - lower as f32;
            Between {
                lower,
                upper: (lower + usize::from(fraction > 0.0)).min(self.image[axis] - 1),
                fraction,
            }
        })
    }

    /// Where the four pixels around a point start, in reading order.
    #[inline]
    fn corners(&self, index: usize, y: Between, x: Between) -> [usize; 4] {
        let top = self.owners[index] as usize * self.image[0];
        [
            (y.lower, x.lower),
            (y.lower, x.upper),
            (y.upper, x.lower),
            (y.upper, x.upper),
        ]
        .map(|(y, x)| ((top + y) * self.image[1] + x) * self.channels)
    }

    /// Calls `visit(box, [row, column], its place in the image, its gradient)` for each pixel of
    /// each crop that lies inside its image.
    fn for_each(
        &self,
        gradient: &[f32],
        mut visit: impl FnMut(usize, [usize; 2], [Between; 2], &[f32]),
    ) {
        for (pixel, gradient) in gradient.chunks(self.channels.max(1)).enumerate() {
            let (row, column) = (pixel / self.size[1], pixel % self.size[1]);
            let (index, row) = (row / self.size[0], row % self.size[0]);
            if let Some((y, x)) = self
                .locate(index, 0, row)
                .zip(self.locate(index, 1, column))
            {
                visit(index, [row, column], [y, x], gradient);
            }
        }
    }
}

fn crop(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (nearest, outside) = (
        is_nearest(setup.attrs())?,
        setup.attrs().float("extrapolation_value")?,
    );
    kernel(move |cx, inputs| {
        let size @ [height, width] = output_size(&inputs[3])?;
        let crops = Crops::new(
            &inputs[1],
            &inputs[2],
            inputs[0].dims("the images")?,
            size,
            nearest,
        )?;
        let (count, channels) = (crops.boxes.len(), crops.channels);
        let mut output = cx.alloc(F32, &[count, height, width, channels])?;
        if output.is_empty() {
            return Ok(output.into());
        }
        let mut columns = try_vec(count * width)?;
        columns.extend((0..count * width).map(|at| crops.locate(at / width, 1, at % width)));
        let (images, row_len) = (floats(cx, &inputs[0])?, width * channels);
        let values = images.values::<f32>()?;
        cx.pool().split_rows(
            output.values_mut::<f32>()?,
            row_len,
            2 * row_len + 10 * width,
            |rows, output| {
                for (row, output) in rows.zip(output.chunks_mut(row_len)) {
                    let (index, y) = (row / height, crops.locate(row / height, 0, row % height));
                    for (pixel, x) in output
                        .chunks_exact_mut(channels)
                        .zip(&columns[index * width..])
                    {
                        let Some((y, x)) = y.zip(*x) else {
                            pixel.fill(outside);
                            continue;
                        };
                        let [a, b, c, d] = crops
                            .corners(index, y, x)
                            .map(|start| &values[start..][..pixel.len()]);
                        if nearest {
                            pixel.copy_from_slice(a);
                            continue;
                        }
                        for (at, to) in pixel.iter_mut().enumerate() {
                            let top = a[at] + (b[at] - a[at]) * x.fraction;
                            let bottom = c[at] + (d[at] - c[at]) * x.fraction;
                            *to = top + (bottom - top) * y.fraction;
                        }
                    }
                }
            },
        );
        Ok(output.into())
    })
}

fn image_gradient(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    fn spread<T: Element + Float + From<f32>>(crops: &Crops<'_>, gradient: &[f32], sums: &mut [T]) {
        crops.for_each(gradient, |index, _, [y, x], gradient| {
            let shares = [1.0 - y.fraction, y.fraction]
                .map(|down| [(down, 1.0 - x.fraction), (down, x.fraction)]);
            let corners = crops
                .corners(index, y, x)
                .into_iter()
                .zip(shares.as_flattened());
            for (start, &(down, across)) in corners.take(if crops.nearest { 1 } else { 4 }) {
                for (sum, gradient) in sums[start..].iter_mut().zip(gradient) {
                    *sum = *sum + (down * gradient * across).into();
                }
            }
        });
    }
    let (nearest, dtype) = (is_nearest(setup.attrs())?, setup.outputs()[0].dtype);
    kernel(move |cx, inputs| {
        let mut sums = cx.zeros(wide_type(dtype), &image_shape(&inputs[3])?)?;
        let crops = Crops::of_gradient(
            &inputs[0],
            &inputs[1],
            &inputs[2],
            sums.dims("the images")?,
            nearest,
        )?;
        with_element!(sums.dtype(), [f32, f64], T => {
            spread::<T>(&crops, inputs[0].values()?, sums.values_mut()?);
            Ok(())
        })?;
        Ok(narrow(cx, sums, dtype)?.into())
    })
}

fn box_gradient(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let crops = Crops::of_gradient(
            &inputs[0],
            &inputs[2],
            &inputs[3],
            inputs[1].dims("the images")?,
            false,
        )?;
        let (images, mut output) = (
            floats(cx, &inputs[1])?,
            cx.zeros(F32, &[crops.boxes.len(), 4])?,
        );
        let (values, sums) = (images.values::<f32>()?, output.values_mut::<f32>()?);
        crops.for_each(inputs[0].values()?, |index, position, [y, x], gradient| {
            let (corners, mut slopes) = (crops.corners(index, y, x), [0.0; 2]);
            for (channel, gradient) in gradient.iter().enumerate() {
                let [a, b, c, d] = corners.map(|start| values[start + channel]);
                slopes[0] += gradient * ((1.0 - x.fraction) * (c - a) + x.fraction * (d - b));
                slopes[1] += gradient * ((1.0 - y.fraction) * (b - a) + y.fraction * (d - c));
            }
            for (axis, slope) in slopes.into_iter().enumerate() {
                let along = match crops.size[axis] - 1 {
                    0 => 0.5,
                    steps => position[axis] as f32 / steps as f32,
                };
                let slope = slope * (crops.image[axis] - 1) as f32;
                sums[4 * index + axis] += slope * (1.0 - along);
                sums[4 * index + axis + 2] += slope * along;
            }
        });
        Ok(output.into())
    })
}
