//! Fused batch normalisation and its gradient, in training and in inference.

use std::borrow::Cow;

use millrace_compute::batch_norm::{gradient_sums, input_gradient, moments, scale_shift};
use millrace_compute::broadcast::Broadcast;
use millrace_compute::elementwise::{Binary, Operand, binary};
use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup};
use millrace_graph::{Attrs, ShapeContext};
use millrace_tensor::{DType, PartialShape, Result, Shape, Tensor, ensure};

use crate::in_place::{overwrite, owned_or, recycle};
use crate::widen::{convert, narrow};
use crate::window::Format;

pub(crate) fn register(registry: &mut Registry) {
    const TYPES: &[DType] = &[DType::F16, DType::BF16, DType::F32];
    for op in ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"] {
        registry
            .op(op)
            .types("T", TYPES)
            .shape(forward_shapes)
            .kernel(Forward::prepare);
    }
    for op in [
        "FusedBatchNormGrad",
        "FusedBatchNormGradV2",
        "FusedBatchNormGradV3",
    ] {
        registry
            .op(op)
            .types("T", TYPES)
            .shape(backward_shapes)
            .kernel(Backward::prepare);
    }
}

/// The attributes that all of these ops have.
#[derive(Clone, Copy)]
struct Settings {
    channels_first: bool,
    training: bool,
    epsilon: f32,
}

impl Settings {
    fn new(attrs: &Attrs) -> Result<Self> {
        Ok(Self {
            channels_first: attrs.string("data_format")?.starts_with("NC"),
            training: attrs.bool("is_training")?,
            epsilon: attrs.float("epsilon")?,
        })
    }

    fn channel_axis(self, rank: usize) -> Result<usize> {
        ensure!(
            rank == 4 || rank == 5,
            "input must be 4 or 5-dimensional, but has rank {rank}"
        );
        Ok(if self.channels_first { 1 } else { rank - 1 })
    }

    /// The images' shape and that of a per-channel vector, from what is known of each.
    fn shapes(self, images: &PartialShape, vector: &PartialShape) -> Result<[PartialShape; 2]> {
        let axis = images
            .rank()
            .map(|rank| self.channel_axis(rank))
            .transpose()?;
        let channels = PartialShape::new([axis.and_then(|axis| images.dim(axis))]);
        Ok([images.clone(), channels.merge(vector)?])
    }

    /// The images as `f32`, with the channels last.
    fn to_rows<'a>(self, cx: &Context<'_>, images: Cow<'a, Tensor>) -> Result<Cow<'a, Tensor>> {
        let images = convert(cx, images, DType::F32)?;
        if !self.channels_first {
            return Ok(images);
        }
        let shape = images.shape();
        let dims = [shape[0], shape[1], shape[2..].iter().product(), 1];
        Format::Nchw.tensor_to_nhwc(cx, Cow::Owned(images.into_owned().reshaped(&dims)?))
    }

    /// Undoes [`Self::to_rows`] for images of this type and shape.
    fn to_images(
        self,
        cx: &Context<'_>,
        mut rows: Tensor,
        dtype: DType,
        shape: &Shape,
    ) -> Result<Tensor> {
        if self.channels_first {
            rows = Format::Nchw.arrange_tensor(cx, rows)?.reshaped(shape)?;
        }
        narrow(cx, rows, dtype)
    }

    fn inverse_deviation(self, variance: f32) -> f32 {
        1.0 / (variance + self.epsilon).sqrt()
    }
}

fn per_channel<'a>(tensor: &'a Tensor, what: &str, channels: usize) -> Result<&'a [f32]> {
    let [len] = tensor.dims(what)?;
    ensure!(
        len == channels,
        "{what} must have as many elements as x has channels, got {len} and {channels}"
    );
    tensor.values()
}

fn vector(cx: &Context<'_>, channels: usize, value: impl Fn(usize) -> f32) -> Result<Tensor> {
    let mut vector = cx.alloc(DType::F32, &[channels])?;
    vector
        .values_mut()?
        .iter_mut()
        .enumerate()
        .for_each(|(channel, to)| *to = value(channel));
    Ok(vector)
}

fn forward_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let [images, vector] = Settings::new(cx.attrs())?.shapes(cx.shape(0), cx.shape(1))?;
    let mut shapes = vec![images];
    shapes.resize(5, vector);
    shapes.resize(cx.output_count(), PartialShape::scalar());
    Ok(shapes)
}

struct Forward {
    settings: Settings,
    /// The batch's weight in the running moments.
    weight: f32,
    has_spare_output: bool,
}

impl Forward {
    fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(Self {
            settings: Settings::new(setup.attrs())?,
            weight: setup.attrs().float("exponential_avg_factor")?,
            has_spare_output: setup.outputs().len() > 5,
        }))
    }

    /// The running moment after this batch, whose own moment is multiplied by `correction`.
    fn running(
        &self,
        cx: &Context<'_>,
        before: &Tensor,
        batch: &Tensor,
        correction: f32,
    ) -> Result<Tensor> {
        if !self.settings.training {
            return Ok(batch.clone());
        }
        let (before, batch) = (before.values::<f32>()?, batch.values::<f32>()?);
        vector(cx, batch.len(), |channel| {
            let kept = if self.weight == 1.0 {
                0.0
            } else {
                (1.0 - self.weight) * before[channel]
            };
            kept + self.weight * correction * batch[channel]
        })
    }
}

impl Kernel for Forward {
    fn run(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
        let (settings, x) = (
            self.settings,
            owned_or(inputs.take_unique(0), || &inputs[0]),
        );
        let (dtype, shape) = (x.dtype(), x.shape().clone());
        let channels = shape[settings.channel_axis(shape.rank())?];
        let scale = per_channel(&inputs[1], "scale", channels)?;
        let offset = per_channel(&inputs[2], "offset", channels)?;
        for (estimate, what) in [(&inputs[3], "mean"), (&inputs[4], "variance")] {
            let unused = settings.training && self.weight == 1.0;
            per_channel(
                estimate,
                what,
                if unused { estimate.len() } else { channels },
            )?;
        }

        let x = settings.to_rows(cx, x)?;
        // Like TensorFlow, this gives an empty input NaN moments even in inference.
        let (mean, variance) = if settings.training || x.is_empty() {
            let (mut mean, mut variance) = (
                cx.alloc(DType::F32, &[channels])?,
                cx.alloc(DType::F32, &[channels])?,
            );
            moments(
                cx.pool(),
                x.values()?,
                mean.values_mut()?,
                variance.values_mut()?,
            );
            (mean, variance)
        } else {
            (inputs[3].clone(), inputs[4].clone())
        };
        let rows = x.len() / channels.max(1);
        let running_mean = self.running(cx, &inputs[3], &mean, 1.0)?;
        let running_variance = self.running(
            cx,
            &inputs[4],
            &variance,
            rows as f32 / (rows.max(2) - 1) as f32,
        )?;

        let mut factors = cx.scratch::<f32>(channels)?;
        for (factor, (scale, &variance)) in
            factors.iter_mut().zip(scale.iter().zip(variance.values()?))
        {
            *factor = scale * settings.inverse_deviation(variance);
        }
        let terms = [mean.values()?, &factors, offset];
        let y = overwrite(cx, x, |source, y| scale_shift(cx.pool(), source, terms, y))?;
        let spare = self
            .has_spare_output
            .then(|| cx.zeros(DType::F32, &[]))
            .transpose()?;
        let outputs = [
            settings.to_images(cx, y, dtype, &shape)?,
            running_mean,
            running_variance,
            mean,
            variance,
        ];
        Ok(outputs.into_iter().chain(spare).collect())
    }
}

fn backward_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let [images, vector] =
        Settings::new(cx.attrs())?.shapes(&cx.shape(0).merge(cx.shape(1))?, cx.shape(2))?;
    let empty = PartialShape::from(&Shape::new(&[0])?);
    Ok(vec![images, vector.clone(), vector, empty.clone(), empty])
}

struct Backward(Settings);

impl Backward {
    fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(Self(Settings::new(setup.attrs())?)))
    }
}

impl Kernel for Backward {
    fn run(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
        let (settings, dy) = (self.0, owned_or(inputs.take_unique(0), || &inputs[0]));
        let (dtype, shape) = (dy.dtype(), inputs[1].shape());
        ensure!(
            dy.shape() == shape,
            "x and y_backprop must have the same shape, not {shape} and {}",
            dy.shape()
        );
        let channels = shape[settings.channel_axis(shape.rank())?];
        let scale = per_channel(&inputs[2], "scale", channels)?;
        let mean = per_channel(&inputs[3], "the saved mean", channels)?;
        let variance = per_channel(&inputs[4], "the saved variance", channels)?;

        let (dy, x) = (
            settings.to_rows(cx, dy)?,
            settings.to_rows(cx, Cow::Borrowed(&inputs[1]))?,
        );
        let (mut sums, mut products) = (cx.scratch::<f32>(channels)?, cx.scratch::<f32>(channels)?);
        gradient_sums(
            cx.pool(),
            dy.values()?,
            x.values()?,
            mean,
            &mut sums,
            &mut products,
        );
        let inverse = |channel: usize| {
            if x.is_empty() {
                0.0
            } else {
                settings.inverse_deviation(variance[channel])
            }
        };
        let scale_gradient = vector(cx, channels, |channel| products[channel] * inverse(channel))?;
        let offset_gradient = cx.tensor(&[channels], &sums)?;

        let mut factors = cx.scratch::<f32>(channels)?;
        let (mut slopes, mut shifts, rows) = (products, sums, (x.len() / channels.max(1)) as f32);
        for (channel, factor) in factors.iter_mut().enumerate() {
            *factor = scale[channel] * inverse(channel);
            // In training the moments depend on x too, which adds these two terms.
            slopes[channel] *= -*factor * inverse(channel).powi(2) / rows;
            shifts[channel] *= -*factor / rows;
        }
        let values = x.values()?;
        let dx = overwrite(cx, dy, |dy, dx| {
            if settings.training {
                input_gradient(
                    cx.pool(),
                    dy,
                    values,
                    [&factors, mean, &slopes, &shifts],
                    dx,
                );
            } else {
                let columns = Broadcast::periodic(channels, 1);
                binary(
                    cx.pool(),
                    Binary::Mul,
                    dy.into(),
                    Operand::Array(&factors, &columns),
                    dx,
                );
            }
        })?;
        recycle(cx, x);
        let empty = cx.alloc(DType::F32, &[0])?;
        Ok([
            settings.to_images(cx, dx, dtype, shape)?,
            scale_gradient,
            offset_gradient,
            empty.clone(),
            empty,
        ]
        .into())
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_close, floats, run};

    #[test]
    fn training_uses_the_batch_and_updates_the_running_moments() {
        // The channels hold 1, 3 and 10, 30: means 2 and 20, variances 1 and 100.
        let vectors =
            [[2.0, 1.0], [0.0, 5.0], [0.0, 0.0], [4.0, 4.0]].map(|values| floats(&[2], &values));
        let cases = [
            (
                "NHWC",
                [1, 1, 2, 2],
                [1.0, 10.0, 3.0, 30.0],
                [-2.0, 4.0, 2.0, 6.0],
            ),
            (
                "NCHW",
                [1, 2, 1, 2],
                [1.0, 3.0, 10.0, 30.0],
                [-2.0, 2.0, 4.0, 6.0],
            ),
        ];
        for (format, dims, x, y) in cases {
            let attrs = [
                ("data_format", format.into()),
                ("exponential_avg_factor", 0.5f32.into()),
            ];
            let outputs = run(
                "FusedBatchNormV3",
                &attrs,
                &[&[floats(&dims, &x)][..], &vectors].concat(),
            )
            .unwrap();
            assert_close(&outputs[0], &floats(&dims, &y));
            let moments = [[1.0, 10.0], [3.0, 102.0], [2.0, 20.0], [1.0, 100.0]];
            outputs[1..]
                .iter()
                .zip(moments)
                .for_each(|(got, want)| assert_close(got, &floats(&[2], &want)));
        }
    }

    #[test]
    fn inference_uses_the_estimates() {
        let [scale, offset, mean, variance] =
            [3.0, 1.0, 2.0, 4.0].map(|value| floats(&[1], &[value]));
        let inputs = [
            floats(&[2, 1, 1, 1], &[2.0, 6.0]),
            scale,
            offset,
            mean,
            variance,
        ];
        let outputs = run("FusedBatchNorm", &[("is_training", false.into())], &inputs).unwrap();
        assert_close(&outputs[0], &floats(&[2, 1, 1, 1], &[1.0, 7.0]));
    }

    #[test]
    fn the_gradient_goes_through_the_moments_only_in_training() {
        // x has mean 0 and variance 1; dy has mean 1, and so has dy * x.
        let images = |values: [f32; 4]| floats(&[4, 1, 1, 1], &values);
        let [scale, mean, variance] = [2.0, 0.0, 1.0].map(|value| floats(&[1], &[value]));
        let inputs = [
            images([4.0, 0.0, 0.0, 0.0]),
            images([1.0, 1.0, -1.0, -1.0]),
            scale,
            mean,
            variance,
        ];
        for (training, dx) in [(true, [4.0, -4.0, 0.0, 0.0]), (false, [8.0, 0.0, 0.0, 0.0])] {
            let outputs = run(
                "FusedBatchNormGrad",
                &[("is_training", training.into())],
                &inputs,
            )
            .unwrap();
            assert_close(&outputs[0], &images(dx));
            outputs[1..3]
                .iter()
                .for_each(|got| assert_close(got, &floats(&[1], &[4.0])));
        }
    }
}
