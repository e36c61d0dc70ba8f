//! Morphological dilation of grey-level images, and its gradients.

use millrace_compute::conv::ConvGeometry;
use millrace_exec::{Context, Inputs, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::one;
use millrace_kernels_core::conv::Pass;
use millrace_kernels_core::types::REALS;
use millrace_kernels_core::window::output_dims;
use millrace_tensor::{Element, PartialShape, Result, Tensor, bf16, ensure, f16, with_element};

use crate::patches::rated_window;
use crate::{ensure_shape, like};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("Dilation2D")
        .types("T", REALS)
        .shape(dilated_shape)
        .kernel(|setup| prepare(setup, Pass::Forward));
    registry
        .op("Dilation2DBackpropInput")
        .types("T", REALS)
        .shape(like::<0, 4>)
        .kernel(|setup| prepare(setup, Pass::InputGradient));
    registry
        .op("Dilation2DBackpropFilter")
        .types("T", REALS)
        .shape(like::<1, 3>)
        .kernel(|setup| prepare(setup, Pass::FilterGradient));
}

/// A pixel's type. Each is computed as itself, because the sums wrap or round before they are compared.
trait Level: Element + Copy + PartialOrd {
    const LOWEST: Self;
    fn plus(self, other: Self) -> Self;
}

macro_rules! levels {
    ($sum:expr; $($type:ty),+) => {
        $(impl Level for $type {
            const LOWEST: Self = Self::MIN;
            #[inline]
            fn plus(self, other: Self) -> Self {
                $sum(self, other)
            }
        })+
    };
}
levels!(std::ops::Add::add; f16, bf16, f32, f64);
levels!(Self::wrapping_add; i8, i16, i32, i64, u8, u16, u32, u64);

fn dilated_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let ([batch, height, width, channels], [down, across, depth]) =
        (cx.shape(0).with_rank()?, cx.shape(1).with_rank()?);
    let window = rated_window(cx.attrs())?;
    one(&[
        batch,
        window.output_dim(0, height, down)?,
        window.output_dim(1, width, across)?,
        PartialShape::merge_dims(channels, depth)?,
    ])
}

/// Where the image's pixel and the filter's start, for each tap of an output pixel that meets the image.
fn taps(geometry: &ConvGeometry, pixel: usize, found: &mut Vec<[usize; 2]>) {
    let ([rows, columns], [height, width], [down, across]) =
        (geometry.output, geometry.input, geometry.window);
    let (row, channels) = (pixel / columns, geometry.input_channels);
    found.clear();
    // An empty filter can have billions of rows.
    if across == 0 {
        return;
    }
    for tap_y in 0..down {
        let Some(y) = geometry.source(0, row % rows, tap_y) else {
            continue;
        };
        found.extend((0..across).filter_map(|tap_x| {
            let x = geometry.source(1, pixel % columns, tap_x)?;
            Some([
                ((row / rows * height + y) * width + x) * channels,
                (tap_y * across + tap_x) * channels,
            ])
        }));
    }
}

fn dilate<T: Level>(
    cx: &Context<'_>,
    geometry: &ConvGeometry,
    images: &[T],
    filter: &[T],
    output: &mut [T],
) {
    let channels = geometry.input_channels;
    cx.pool()
        .split_rows(output, channels, 4 * filter.len(), |pixels, output| {
            let mut found = Vec::new();
            output.fill(T::LOWEST);
            for (pixel, output) in pixels.zip(output.chunks_mut(channels)) {
                taps(geometry, pixel, &mut found);
                for &[source, tap] in &found {
                    for ((best, value), &term) in
                        output.iter_mut().zip(&images[source..]).zip(&filter[tap..])
                    {
                        let sum = value.plus(term);
                        *best = if sum > *best { sum } else { *best };
                    }
                }
            }
        });
}

/// Adds each gradient at the first tap that gave the maximum: in the images if `side` is 0, else in the filter.
fn spread<T: Level>(
    geometry: &ConvGeometry,
    [images, filter, gradient]: [&[T]; 3],
    side: usize,
    sums: &mut [T],
) {
    let mut found = Vec::new();
    for (pixel, gradient) in gradient.chunks(geometry.input_channels).enumerate() {
        taps(geometry, pixel, &mut found);
        for (channel, &gradient) in gradient.iter().enumerate() {
            let sum =
                |[source, tap]: [usize; 2]| images[source + channel].plus(filter[tap + channel]);
            if let Some(best) = found
                .iter()
                .copied()
                .reduce(|best, next| if sum(next) > sum(best) { next } else { best })
            {
                sums[best[side] + channel] = sums[best[side] + channel].plus(gradient);
            }
        }
    }
}

fn run<T: Level>(
    cx: &Context<'_>,
    pass: Pass,
    geometry: &ConvGeometry,
    inputs: &Inputs<'_>,
    output: &mut Tensor,
) -> Result<()> {
    let (images, filter, output) = (
        inputs[0].values::<T>()?,
        inputs[1].values()?,
        output.values_mut()?,
    );
    match pass {
        Pass::Forward => dilate(cx, geometry, images, filter, output),
        _ => spread(
            geometry,
            [images, filter, inputs[2].values()?],
            usize::from(pass == Pass::FilterGradient),
            output,
        ),
    }
    Ok(())
}

fn prepare(setup: &mut Setup<'_>, pass: Pass) -> Result<Box<dyn Kernel>> {
    let window = rated_window(setup.attrs())?;
    kernel(move |cx, inputs| {
        let (dims, [down, across, channels]) = (
            inputs[0].dims::<4>("the input")?,
            inputs[1].dims("the filter")?,
        );
        ensure!(
            dims[3] == channels,
            "input and filter must have the same depth: {} vs {channels}",
            dims[3]
        );
        let geometry = window.geometry(dims, [down, across], channels, 1)?;
        let (dtype, dilated) = (inputs[0].dtype(), output_dims(&geometry));
        let mut output = if pass == Pass::Forward {
            cx.alloc(dtype, &dilated)?
        } else {
            ensure_shape(&inputs[2], "out_backprop", &dilated)?;
            cx.zeros(
                dtype,
                inputs[usize::from(pass == Pass::FilterGradient)].shape(),
            )?
        };
        if !output.is_empty() {
            with_element!(dtype, [f16, bf16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64], T => {
                run::<T>(cx, pass, &geometry, inputs, &mut output)
            })?;
        }
        Ok(output.into())
    })
}
