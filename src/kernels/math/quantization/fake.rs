//! `FakeQuant*`: floats rounded to evenly spaced levels, and the gradients that ignore the rounding.

use millrace_exec::{Context, Inputs, Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::elementwise::binary::ensure_same_shape;
use millrace_kernels_core::shapes;
use millrace_tensor::{DType, PartialShape, Result, Tensor, ensure};

use super::channels::{Channels, derive, limit};

pub(super) fn register(registry: &mut Registry) {
    for op in [
        "FakeQuantWithMinMaxArgs",
        "FakeQuantWithMinMaxVars",
        "FakeQuantWithMinMaxVarsPerChannel",
    ] {
        registry.op(op).shape(shapes::unchanged).kernel(forward);
    }
    for op in [
        "FakeQuantWithMinMaxArgsGradient",
        "FakeQuantWithMinMaxVarsGradient",
        "FakeQuantWithMinMaxVarsPerChannelGradient",
    ] {
        registry.op(op).shape(gradient_shapes).kernel(gradient);
    }
}

/// A range, moved so that zero is one of its levels.
#[derive(Clone, Copy)]
struct Grid {
    low: f32,
    high: f32,
    step: f32,
    inverse_step: f32,
    /// The level of zero, counted from `low`.
    zero: f32,
}

impl Grid {
    fn new(min: f32, max: f32, [first, last]: [f32; 2]) -> Self {
        let (step, inverse_step) = ((max - min) / (last - first), (last - first) / (max - min));
        let zero = limit(first - min / step, first, last).round();
        let low = (first - zero) * step;
        Self {
            low,
            high: (last - zero) * step,
            step,
            inverse_step,
            zero: (-low * inverse_step + 0.5).floor(),
        }
    }

    #[inline(always)]
    fn round(self, value: f32) -> f32 {
        let above = limit(value, self.low, self.high) - self.low;
        (above * self.inverse_step - self.zero + 0.5).floor() * self.step
    }
}

/// Where an op finds its ranges.
#[derive(Clone, Copy)]
struct Ranges {
    /// The numbers of the first and the last level.
    levels: [f32; 2],
    /// From the attributes; the other ops have ranges as their last two inputs.
    fixed: Option<Grid>,
    per_channel: bool,
}

impl Ranges {
    fn new(op: &str, attrs: &Attrs) -> Result<Self> {
        let bits = attrs.int("num_bits")?;
        ensure!(
            (2..=16).contains(&bits),
            "num_bits must be between 2 and 16, inclusive, but is {bits}"
        );
        let levels = [attrs.bool("narrow_range")?.into(), ((1 << bits) - 1) as f32];
        let mut fixed = None;
        if op.contains("Args") {
            let (min, max) = (attrs.float("min")?, attrs.float("max")?);
            ensure!(
                min < max,
                "min has to be smaller than max, but they are {min} and {max}"
            );
            fixed = Some(Grid::new(min, max, levels));
        }
        Ok(Self {
            levels,
            fixed,
            per_channel: op.contains("PerChannel"),
        })
    }

    /// Each channel's grid. A range from zero to zero, as in a variable not yet trained, has none.
    fn grids(self, input: &Tensor, inputs: &Inputs<'_>) -> Result<(Channels, Vec<Option<Grid>>)> {
        let channels = Channels::new(
            input,
            self.per_channel.then(|| input.rank().saturating_sub(1)),
        )?;
        if self.fixed.is_some() {
            return Ok((channels, vec![self.fixed]));
        }
        let mins = channels.parameter::<f32>(&inputs[inputs.count() - 2], "min")?;
        let maxes = channels.parameter::<f32>(&inputs[inputs.count() - 1], "max")?;
        let grids = derive(mins, maxes, |min, max| {
            Ok((min != 0.0 || max != 0.0).then(|| Grid::new(min, max, self.levels)))
        })?;
        Ok((channels, grids))
    }
}

fn forward(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let ranges = Ranges::new(setup.op(), setup.attrs())?;
    kernel(move |cx, inputs| {
        let (channels, grids) = ranges.grids(&inputs[0], inputs)?;
        let round = |value, grid: Option<Grid>| grid.map_or(0.0, |grid| grid.round(value));
        Ok(channels.map(cx, &inputs[0], &grids, round)?.into())
    })
}

fn gradient_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let mut shapes = vec![cx.shape(0).merge(cx.shape(1))?];
    if cx.output_count() > 1 {
        shapes.resize(3, cx.shape(2).merge(cx.shape(3))?);
    }
    Ok(shapes)
}

/// A value's gradient goes to the value if that is in range, and otherwise to the limit that it passed.
fn gradient(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let ranges = Ranges::new(setup.op(), setup.attrs())?;
    kernel(move |cx, inputs| {
        let (gradients, input) = (&inputs[0], &inputs[1]);
        ensure_same_shape(gradients, input)?;
        let (channels, grids) = ranges.grids(input, inputs)?;
        let mut passed = channels.map(cx, input, &grids, |value: f32, grid| {
            f32::from(grid.is_none_or(|grid| value >= grid.low && value <= grid.high))
        })?;
        let gradients = gradients.values::<f32>()?;
        passed
            .values_mut::<f32>()?
            .iter_mut()
            .zip(gradients)
            .for_each(|(share, gradient)| *share *= gradient);
        if ranges.fixed.is_some() {
            return Ok(passed.into());
        }
        let [low, high] = limit_gradients(cx, channels, &grids, input.values()?, gradients)?;
        Ok([passed, low, high].into())
    })
}

fn limit_gradients(
    cx: &Context<'_>,
    channels: Channels,
    grids: &[Option<Grid>],
    values: &[f32],
    gradients: &[f32],
) -> Result<[Tensor; 2]> {
    let (mut low, mut high) = (
        cx.zeros(DType::F32, channels.dims())?,
        cx.zeros(DType::F32, channels.dims())?,
    );
    let (lows, highs) = (low.values_mut::<f32>()?, high.values_mut::<f32>()?);
    for ((channel, values), (_, gradients)) in channels.runs(values).zip(channels.runs(gradients)) {
        let Some(grid) = grids[channel] else { continue };
        let (mut below, mut above) = (0.0, 0.0);
        for (&value, &gradient) in values.iter().zip(gradients) {
            below += f64::from(gradient) * f64::from(value < grid.low);
            above += f64::from(gradient) * f64::from(value > grid.high);
        }
        lows[channel] += below as f32;
        highs[channel] += above as f32;
    }
    Ok([low, high])
}
