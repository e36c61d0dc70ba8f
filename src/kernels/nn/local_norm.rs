//! Local response normalisation across channels, and its gradient.

use millrace_compute::Rows;
use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::Attrs;
use millrace_kernels_core::widen::{narrow, widen};
use millrace_tensor::DType::{F16, F32};
use millrace_tensor::{Result, to_size};

use crate::{ensure_shape, like};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("LRN")
        .types("T", &[F16, F32])
        .shape(like::<0, 4>)
        .kernel(forward);
    registry
        .op("LRNGrad")
        .types("T", &[F16, F32])
        .shape(like::<0, 4>)
        .kernel(gradient);
}

/// Each value is divided by `(bias + alpha * its neighbours' squares) ^ beta`.
#[derive(Clone, Copy)]
struct Response {
    radius: usize,
    bias: f32,
    alpha: f32,
    beta: f32,
}

impl Response {
    fn new(attrs: &Attrs) -> Result<Self> {
        Ok(Self {
            radius: to_size(attrs.int("depth_radius")?)
                .map_err(|error| error.within("depth_radius"))?,
            bias: attrs.float("bias")?,
            alpha: attrs.float("alpha")?,
            beta: attrs.float("beta")?,
        })
    }

    fn cost(self, channels: usize) -> usize {
        channels.saturating_mul(self.radius.min(channels) + 12)
    }

    /// The sum of `term` over each channel's neighbours and itself. A running sum would be
    /// shorter, but would keep the rounding error of a large value after leaving it behind.
    #[inline]
    fn sum_around(self, values: &[f32], sums: &mut [f32], term: impl Fn(f32) -> f32) {
        sums.iter_mut()
            .zip(values)
            .for_each(|(sum, &value)| *sum = term(value));
        for distance in 1..=self.radius.min(values.len()) {
            sums.iter_mut()
                .zip(&values[distance..])
                .for_each(|(sum, &value)| *sum += term(value));
            sums[distance..]
                .iter_mut()
                .zip(values)
                .for_each(|(sum, &value)| *sum += term(value));
        }
    }

    fn norms(self, pixel: &[f32], norms: &mut [f32]) {
        self.sum_around(pixel, norms, |value| value * value);
        norms
            .iter_mut()
            .for_each(|sum| *sum = self.bias + self.alpha * *sum);
    }

    /// Replaces each norm by a value over its power. The usual powers need only square roots.
    fn divide(self, values: &[f32], norms: &mut [f32]) {
        let pairs = norms.iter_mut().zip(values);
        match self.beta {
            0.5 => pairs.for_each(|(norm, value)| *norm = value / norm.sqrt()),
            0.75 => {
                pairs.for_each(|(norm, value)| *norm = value / (norm.sqrt() * norm.sqrt().sqrt()))
            }
            1.0 => pairs.for_each(|(norm, value)| *norm = value / *norm),
            beta => pairs.for_each(|(norm, value)| *norm = value * norm.powf(-beta)),
        }
    }
}

fn forward(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let response = Response::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let dims @ [_, _, _, channels] = inputs[0].dims("the input")?;
        let (input, mut output) = (widen(cx, &inputs[0])?, cx.alloc(F32, &dims)?);
        let values = input.values::<f32>()?;
        cx.pool().split_rows(
            output.values_mut()?,
            channels,
            response.cost(channels),
            |pixels, output| {
                for (to, pixel) in output
                    .chunks_mut(channels)
                    .zip(values[pixels.start * channels..].chunks(channels))
                {
                    response.norms(pixel, to);
                    response.divide(pixel, to);
                }
            },
        );
        Ok(narrow(cx, output, inputs[0].dtype())?.into())
    })
}

fn gradient(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let response = Response::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let dims @ [_, _, _, channels] = inputs[0].dims("input_grads")?;
        ensure_shape(&inputs[1], "input_image", &dims)?;
        ensure_shape(&inputs[2], "output_image", &dims)?;
        if inputs[0].is_empty() {
            return Ok(inputs[0].clone().into());
        }
        let wide = [
            widen(cx, &inputs[0])?,
            widen(cx, &inputs[1])?,
            widen(cx, &inputs[2])?,
        ];
        let operands: [&[f32]; 3] = [wide[0].values()?, wide[1].values()?, wide[2].values()?];
        let (mut output, mut scratch) = (
            cx.alloc(F32, &dims)?,
            cx.scratch::<f32>(2 * channels * cx.pool().threads())?,
        );
        let (count, rows) = (
            output.len() / channels,
            Rows::new(output.values_mut::<f32>()?, channels),
        );
        cx.pool().split_with_scratch(
            count,
            response.cost(2 * channels),
            rows,
            &mut scratch,
            |pixels, output, scratch| {
                let (shares, sums) = scratch.split_at_mut(channels);
                for (pixel, to) in pixels.zip(output.chunks_mut(channels)) {
                    let [dy, x, y] = operands.map(|values| &values[pixel * channels..][..channels]);
                    response.norms(x, to);
                    (0..channels).for_each(|at| shares[at] = dy[at] * y[at] / to[at]);
                    response.sum_around(shares, sums, |share| share);
                    response.divide(dy, to);
                    (0..channels).for_each(|at| {
                        to[at] -= 2.0 * response.alpha * response.beta * x[at] * sums[at]
                    });
                }
            },
        );
        Ok(narrow(cx, output, inputs[0].dtype())?.into())
    })
}
