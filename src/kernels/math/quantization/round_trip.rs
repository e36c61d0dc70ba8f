//! `QuantizeAndDequantize*`: floats rounded to the multiples of a step, which a range decides.

use millrace_exec::{Context, Inputs, Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::array::geometry::scalar;
use millrace_kernels_core::elementwise::binary::ensure_same_shape;
use millrace_kernels_core::shapes;
use millrace_tensor::{Element, PartialShape, Result, Tensor, ensure, try_vec, with_element};
use num_traits::{AsPrimitive, Float, One};

use super::channels::{Channels, axis_attr, derive, limit, parameter_shape};
use crate::WIDE_FLOATS;

pub(super) fn register(registry: &mut Registry) {
    for op in [
        "QuantizeAndDequantize",
        "QuantizeAndDequantizeV2",
        "QuantizeAndDequantizeV3",
        "QuantizeAndDequantizeV4",
    ] {
        registry
            .op(op)
            .types("T", WIDE_FLOATS)
            .shape(shapes::unchanged)
            .kernel(prepare);
    }
    registry
        .op("QuantizeAndDequantizeV4Grad")
        .types("T", WIDE_FLOATS)
        .shape(gradient_shapes)
        .kernel(gradient);
}

/// The attributes, of which each version of the op has only some.
#[derive(Clone, Copy)]
struct Options {
    signed: bool,
    narrow: bool,
    range_given: bool,
    halves_up: bool,
    axis: Option<usize>,
    /// `None` if it is the fourth input.
    bits: Option<i64>,
    /// `None` if it is in the second and third inputs.
    range: Option<[f32; 2]>,
}

impl Options {
    fn new(attrs: &Attrs) -> Result<Self> {
        let has = |name| attrs.get(name).is_some();
        Ok(Self {
            signed: attrs.bool("signed_input")?,
            narrow: has("narrow_range") && attrs.bool("narrow_range")?,
            range_given: attrs.bool("range_given")?,
            halves_up: has("round_mode") && attrs.string("round_mode")? == "HALF_UP",
            axis: if has("axis") {
                axis_attr(attrs, "axis")?
            } else {
                None
            },
            bits: attrs.int("num_bits").ok(),
            range: attrs
                .float("input_min")
                .ok()
                .zip(attrs.float("input_max").ok())
                .map(Into::into),
        })
    }

    /// The least and the greatest multiple of the step.
    fn levels(self, inputs: &Inputs<'_>) -> Result<[i64; 2]> {
        let bits = self
            .bits
            .map_or_else(|| scalar(&inputs[3], "num_bits"), Ok)?;
        ensure!(
            bits > 0 && bits < 63 - i64::from(self.signed),
            "num_bits is out of range: {bits}"
        );
        let last = (1 << (bits - i64::from(self.signed))) - 1;
        Ok([
            if self.signed {
                i64::from(self.narrow) - last - 1
            } else {
                0
            },
            last,
        ])
    }
}

#[derive(Clone, Copy)]
struct Grid<T> {
    low: T,
    high: T,
    scale: T,
    step: T,
}

impl<T: Float> Grid<T> {
    /// The finest grid that covers the range. The end that does not decide it is moved out.
    fn new(min: T, max: T, [first, last]: [T; 2]) -> Self {
        let scale = |level: T, end: T| {
            if level * end > T::zero() {
                level / end
            } else {
                T::max_value()
            }
        };
        let (below, above) = (scale(first, min), scale(last, max));
        if below < above {
            Self {
                low: min,
                high: last * (min / first),
                scale: below,
                step: min / first,
            }
        } else {
            Self {
                low: first * (max / last),
                high: max,
                scale: above,
                step: max / last,
            }
        }
    }
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let options = Options::new(setup.attrs())?;
    // As in TensorFlow, only V3 can be given a range for each channel.
    ensure!(
        !options.range_given || options.axis.is_none() || setup.op() == "QuantizeAndDequantizeV3",
        "input_min must be a scalar, so a given range cannot have an axis"
    );
    kernel(move |cx, inputs| {
        let output = with_element!(inputs[0].dtype(), [f32, f64], T => round::<T>(cx, inputs, options, T::round_ties_even))?;
        Ok(output.into())
    })
}

fn round<T>(
    cx: &Context<'_>,
    inputs: &Inputs<'_>,
    options: Options,
    to_even: impl Fn(T) -> T + Sync,
) -> Result<Tensor>
where
    T: Element + Float + From<f32>,
    i64: AsPrimitive<T>,
{
    let (input, levels) = (&inputs[0], options.levels(inputs)?.map(AsPrimitive::as_));
    let channels = Channels::new(input, options.axis)?;
    let given = |min: T, max: T| {
        ensure!(
            min <= max,
            "Invalid range: input_min is not at most input_max"
        );
        Ok(Grid::new(min, max, levels))
    };
    let grids = match options.range {
        _ if !options.range_given => {
            let (mins, maxes) = extremes(channels, input.values()?)?;
            let (low, high) = (T::neg_infinity(), T::infinity());
            derive(&mins, &maxes, |min, max| {
                Ok(Grid {
                    low,
                    high,
                    ..Grid::new(min, max, levels)
                })
            })?
        }
        Some([min, max]) => vec![given(min.into(), max.into())?],
        None => derive(
            channels.parameter(&inputs[1], "input_min")?,
            channels.parameter(&inputs[2], "input_max")?,
            given,
        )?,
    };
    channels.map(cx, input, &grids, |value: T, grid| {
        let scaled = limit(value, grid.low, grid.high) * grid.scale;
        grid.step
            * if options.halves_up {
                (scaled + 0.5.into()).floor()
            } else {
                to_even(scaled)
            }
    })
}

/// Each channel's least value, and each one's greatest.
fn extremes<T: Float>(channels: Channels, values: &[T]) -> Result<(Vec<T>, Vec<T>)> {
    let count = if values.is_empty() {
        0
    } else {
        channels.dims().iter().product()
    };
    let (mut mins, mut maxes) = (try_vec(count)?, try_vec(count)?);
    mins.resize(count, T::infinity());
    maxes.resize(count, T::neg_infinity());
    for (channel, run) in channels.runs(values) {
        mins[channel] = run.iter().copied().fold(mins[channel], T::min);
        maxes[channel] = run.iter().copied().fold(maxes[channel], T::max);
    }
    Ok((mins, maxes))
}

fn gradient_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let range = parameter_shape(cx)?
        .merge(cx.shape(2))?
        .merge(cx.shape(3))?;
    Ok(vec![cx.shape(0).merge(cx.shape(1))?, range.clone(), range])
}

/// The gradient passes where the input is in range, and none goes to the range.
fn gradient(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let axis = axis_attr(setup.attrs(), "axis")?;
    kernel(move |cx, inputs| {
        let (gradients, input) = (&inputs[0], &inputs[1]);
        ensure_same_shape(gradients, input)?;
        let channels = Channels::new(input, axis)?;
        let passed = with_element!(input.dtype(), [f32, f64], T => {
            let mins = channels.parameter::<T>(&inputs[2], "input_min")?;
            let ranges = derive(mins, channels.parameter::<T>(&inputs[3], "input_max")?, |min, max| Ok((min, max)))?;
            let mut passed = channels.map(cx, input, &ranges, |value: T, (min, max)| if value >= min && value <= max { T::one() } else { 0.0 })?;
            passed.values_mut::<T>()?.iter_mut().zip(gradients.values::<T>()?).for_each(|(share, gradient)| *share *= gradient);
            Ok(passed)
        })?;
        let zeros = cx.zeros(input.dtype(), channels.dims())?;
        Ok([passed, zeros.clone(), zeros].into())
    })
}
