//! Convolution of an image that is first mirrored at its edges, and perhaps resized before that.

use millrace_compute::resize::Between;
use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::array::geometry::{add, one};
use millrace_kernels_core::conv::{Pass, convolve};
use millrace_kernels_core::resize::{Alignment, input_dims, known_output_size, output_size};
use millrace_kernels_core::types::FLOATS;
use millrace_kernels_core::widen::{narrow, widen};
use millrace_kernels_core::window::{Margins, Window, output_dims};
use millrace_tensor::DType::{F16, F32, F64};
use millrace_tensor::{
    Element, PartialShape, Result, Tensor, bail, ensure, to_size, try_vec, with_element,
};
use num_traits::Float;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("FusedPadConv2D")
        .types("T", FLOATS)
        .shape(convolved_shape)
        .kernel(prepare);
    registry
        .op("FusedResizeAndPadConv2D")
        .types("T", &[F16, F32, F64])
        .shape(convolved_shape)
        .kernel(prepare);
}

fn margins(paddings: &Tensor) -> Result<Margins> {
    let (&[0, 0, top, bottom, left, right, 0, 0], [4, 2]) =
        (&paddings.ints()?[..], &paddings.shape()[..])
    else {
        bail!(
            InvalidArgument,
            "paddings must be a 4 by 2 matrix with zeros for the batch and the channels"
        );
    };
    Ok([
        [to_size(top)?, to_size(bottom)?],
        [to_size(left)?, to_size(right)?],
    ])
}

/// The inputs end with the paddings and the filter. A size may come before them.
fn convolved_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let (window, last) = (Window::new(cx.attrs())?, cx.input_count() - 1);
    let ([batch, height, width, _], filter) =
        (cx.shape(0).with_rank()?, cx.shape(last).with_rank::<4>()?);
    let size = match last {
        2 => [height, width],
        _ => known_output_size(cx, 1)?,
    };
    let margins = cx
        .constant(last - 1)
        .map(|paddings| margins(&paddings))
        .transpose()?;
    let side = |axis: usize| {
        let padded = add(
            size[axis],
            margins.map(|margins| margins[axis][0] + margins[axis][1]),
        )?;
        window.output_dim(axis, padded, filter[axis])
    };
    one(&[batch, side(0)?, side(1)?, filter[3]])
}

#[derive(Clone, Copy)]
struct Sampling {
    alignment: Alignment,
    /// 1 if the pixel at an edge is not repeated, and otherwise 0.
    skip: usize,
}

impl Sampling {
    fn new(attrs: &Attrs) -> Result<Self> {
        let corners = attrs.bool("resize_align_corners") == Ok(true);
        Ok(Self {
            alignment: if corners {
                Alignment::Corners
            } else {
                Alignment::Origin
            },
            skip: usize::from(attrs.string("mode")? == "REFLECT"),
        })
    }

    /// Where each position along an axis lies in the input, once that is resized and padded.
    fn places(
        self,
        input: usize,
        size: usize,
        [before, after]: [usize; 2],
    ) -> Result<Vec<Between>> {
        ensure!(
            before.max(after) + self.skip <= size,
            "paddings of {before} and {after} are too large to mirror {size} pixels"
        );
        let (scale, mut places) = (
            self.alignment.scale(input, size),
            try_vec(before + size + after)?,
        );
        let mirrored = (self.skip..before + self.skip)
            .rev()
            .chain(0..size)
            .chain((0..size - self.skip).rev().take(after));
        places.extend(mirrored.map(|position| self.alignment.between(scale, input, position)));
        Ok(places)
    }
}

fn sample<T: Element + Float + From<f32>>(
    images: &Tensor,
    [rows, columns]: &[Vec<Between>; 2],
    output: &mut Tensor,
) -> Result<()> {
    let ([_, height, width, channels], values) =
        (images.dims("the images")?, images.values::<T>()?);
    let mix = |from: T, to: T, fraction: f32| {
        if fraction == 0.0 {
            from
        } else {
            from + (to - from) * fraction.into()
        }
    };
    for (row, output) in output
        .values_mut::<T>()?
        .chunks_mut(columns.len() * channels)
        .enumerate()
    {
        let (top, y) = (row / rows.len() * height, rows[row % rows.len()]);
        for (pixel, x) in output.chunks_mut(channels).zip(columns) {
            let [a, b, c, d] = [
                (y.lower, x.lower),
                (y.lower, x.upper),
                (y.upper, x.lower),
                (y.upper, x.upper),
            ]
            .map(|(y, x)| &values[((top + y) * width + x) * channels..][..channels]);
            for (at, to) in pixel.iter_mut().enumerate() {
                *to = mix(
                    mix(a[at], b[at], x.fraction),
                    mix(c[at], d[at], x.fraction),
                    y.fraction,
                );
            }
        }
    }
    Ok(())
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (window, sampling, last) = (
        Window::new(setup.attrs())?,
        Sampling::new(setup.attrs())?,
        setup.input_count() - 1,
    );
    kernel(move |cx, inputs| {
        let ([batch, height, width, channels], filter) = (input_dims(&inputs[0])?, &inputs[last]);
        let size = if last == 2 {
            [height, width]
        } else {
            output_size(&inputs[1])?
        };
        let ([down, across, depth, outputs], margins) =
            (filter.dims("the filter")?, margins(&inputs[last - 1])?);
        ensure!(
            depth == channels && down > 0 && across > 0,
            "a filter of shape {} does not fit an input of depth {channels}",
            filter.shape()
        );
        let dims = [
            batch,
            size[0] + margins[0][0] + margins[0][1],
            size[1] + margins[1][0] + margins[1][1],
            channels,
        ];
        let (images, geometry) = (
            widen(cx, &inputs[0])?,
            window.geometry(dims, [down, across], outputs, 1)?,
        );
        let mut padded = cx.alloc(images.dtype(), &dims)?;
        let places = [
            sampling.places(height, size[0], margins[0])?,
            sampling.places(width, size[1], margins[1])?,
        ];
        with_element!(images.dtype(), [f32, f64], T => sample::<T>(&images, &places, &mut padded))?;
        let mut output = cx.alloc(images.dtype(), &output_dims(&geometry))?;
        convolve(
            cx,
            Pass::Forward,
            &geometry,
            [&padded, &*widen(cx, filter)?],
            &mut output,
        )?;
        cx.recycle(padded);
        Ok(narrow(cx, output, filter.dtype())?.into())
    })
}
