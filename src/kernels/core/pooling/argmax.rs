//! The pooling ops that deal in the position of each window's greatest value.

use millrace_compute::conv::ConvGeometry;
use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{
    Cell, DType, Element, PartialShape, Result, Tensor, ensure, with_cell, with_element,
};

use super::{Pooling, like_input, pooled_shape, windowed};
use crate::types::{INDICES, REALS};
use crate::widen::{narrow, widen};
use crate::window::{covered, input_dims, output_dims};

/// The winner of a window that holds nothing but padding.
const NOWHERE: i64 = -1;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("MaxPoolWithArgmax")
        .types("T", REALS)
        .types("Targmax", INDICES)
        .shape(|cx: &ShapeContext<'_>| Ok(vec![pooled_shape(cx)?.remove(0); 2]))
        .kernel(with_argmax);
    registry
        .op("MaxPoolGradWithArgmax")
        .types("T", REALS)
        .types("Targmax", &[DType::I64])
        .shape(like_input)
        .kernel(gradient);
    for op in ["MaxPoolGradGrad", "MaxPoolGradGradV2"] {
        registry
            .op(op)
            .types("T", REALS)
            .shape(|cx| {
                Ok(vec![PartialShape::merge(
                    &pooled_shape(cx)?[0],
                    cx.shape(1),
                )?])
            })
            .kernel(second_gradient);
    }
}

/// The flat index of the first greatest input in each window of NHWC images.
pub(super) fn winners(
    cx: &Context<'_>,
    geometry: &ConvGeometry,
    images: &Tensor,
) -> Result<Tensor> {
    let (images, mut winners) = (
        widen(cx, images)?,
        cx.alloc(DType::I64, &output_dims(geometry))?,
    );
    with_element!(images.dtype(), [f32, f64, i32, i64, u64], T => {
        find::<T>(cx, geometry, images.values()?, winners.values_mut()?);
        Ok(())
    })?;
    Ok(winners)
}

fn find<T: Element + PartialOrd>(
    cx: &Context<'_>,
    geometry: &ConvGeometry,
    values: &[T],
    winners: &mut [i64],
) {
    let ([_, height, width, channels], [rows, columns]) = (input_dims(geometry), geometry.output);
    let cost = (geometry.window.into_iter()).fold(2 * channels, usize::saturating_mul);
    cx.pool()
        .split_rows(winners, channels, cost, |pixels, winners| {
            winners.fill(NOWHERE);
            for (pixel, winners) in pixels.zip(winners.chunks_mut(channels)) {
                let top = pixel / columns / rows * height;
                for y in covered(geometry, 0, pixel / columns % rows) {
                    for x in covered(geometry, 1, pixel % columns) {
                        for (best, at) in
                            winners.iter_mut().zip(((top + y) * width + x) * channels..)
                        {
                            if values
                                .get(*best as usize)
                                .is_none_or(|best| values[at] > *best)
                            {
                                *best = at as i64;
                            }
                        }
                    }
                }
            }
        });
}

/// A tensor of the sizes `dims` in which each gradient is added at its winner.
pub(super) fn spread(
    cx: &Context<'_>,
    gradient: &Tensor,
    winners: &[i64],
    dims: &[usize],
) -> Result<Tensor> {
    fn add<T: Element + Copy>(
        from: &Tensor,
        winners: &[i64],
        to: &mut Tensor,
        sum: impl Fn(T, T) -> T,
    ) -> Result<()> {
        let sums = to.values_mut::<T>()?;
        for (&term, &winner) in from.values::<T>()?.iter().zip(winners) {
            if let Some(to) = sums.get_mut(winner as usize) {
                *to = sum(*to, term);
            }
        }
        Ok(())
    }
    let wide = widen(cx, gradient)?;
    let mut sums = cx.zeros(wide.dtype(), dims)?;
    match wide.dtype() {
        DType::F32 => add::<f32>(&wide, winners, &mut sums, |a, b| a + b),
        DType::F64 => add::<f64>(&wide, winners, &mut sums, |a, b| a + b),
        integer => {
            with_element!(integer, [i32, i64, u64], T => add(&wide, winners, &mut sums, T::wrapping_add))
        }
    }?;
    narrow(cx, sums, gradient.dtype())
}

/// The element of `source` at each winner.
fn pick(cx: &Context<'_>, source: &Tensor, winners: &Tensor) -> Result<Tensor> {
    let mut picked = cx.zeros(source.dtype(), winners.shape())?;
    with_cell!(source.dtype(), T => {
        let cells = source.cells::<T>()?;
        for (to, &winner) in picked.cells_mut::<T>()?.iter_mut().zip(winners.values::<i64>()?) {
            if let Some(cell) = cells.get(winner as usize) {
                to.assign(cell)?;
            }
        }
    });
    Ok(picked)
}

fn with_argmax(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let pooling = Pooling::new(setup.attrs())?;
    let counts_batch = setup.attrs().bool("include_batch_in_index")?;
    let index_type = setup.attrs().dtype("Targmax")?;
    kernel(move |cx, inputs| {
        let images = &inputs[0];
        let geometry = pooling.geometry(images.dims("the images")?)?;
        let mut winners = winners(cx, &geometry, images)?;
        let pooled = pick(cx, images, &winners)?;
        if !counts_batch && !images.is_empty() {
            let image_len = (images.len() / geometry.batch) as i64;
            (winners.values_mut::<i64>()?.iter_mut()).for_each(|winner| *winner %= image_len);
        }
        Ok([pooled, narrow(cx, winners, index_type)?].into())
    })
}

fn gradient(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let pooling = Pooling::new(setup.attrs())?;
    let counts_batch = setup.attrs().bool("include_batch_in_index")?;
    kernel(move |cx, inputs| {
        let dims = inputs[0].dims("the images")?;
        let geometry = pooling.geometry(dims)?;
        pooling.ensure_pooled(&geometry, &inputs[1], "grad")?;
        pooling.ensure_pooled(&geometry, &inputs[2], "argmax")?;
        let [image_len, pooled_len] = [0, 2].map(|input| inputs[input].len() / dims[0].max(1));
        let mut winners = cx.scratch::<i64>(inputs[2].len())?;
        for (at, (winner, &given)) in winners
            .iter_mut()
            .zip(inputs[2].values::<i64>()?)
            .enumerate()
        {
            let start = (at / pooled_len * image_len) as i64;
            *winner = given.saturating_add(if counts_batch { 0 } else { start });
            ensure!(
                (start..start + image_len as i64).contains(winner),
                "argmax holds {given}, which is outside its image of {image_len} values"
            );
        }
        Ok(spread(cx, &inputs[1], &winners, &dims)?.into())
    })
}

fn second_gradient(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    windowed(setup, Pooling::new, |pooling, cx, inputs| {
        let (images, gradient) = (&inputs[0], &inputs[2]);
        let geometry = &pooling.geometry(images.dims("orig_input")?)?;
        pooling.ensure_pooled(geometry, &inputs[1], "orig_output")?;
        ensure!(
            gradient.shape() == images.shape(),
            "Expected the shape of grad to be {}, but got {}",
            images.shape(),
            gradient.shape()
        );
        pooling.run(
            cx,
            [images, gradient],
            output_dims(geometry),
            |[images, gradient], output| {
                *output = pick(cx, gradient, &winners(cx, geometry, images)?)?;
                Ok(())
            },
        )
    })
}
