//! Conversions between floats and quantised types that are described by a range.

use std::borrow::Cow::Borrowed;

use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::shapes;
use millrace_kernels_core::widen::{convert, narrow};
use millrace_tensor::{DType, PartialShape, Result, Tensor, ensure};

use super::channels::{Channels, axis_attr, derive, limit, parameter_shape};
use super::range::{Levels, QUANTIZED, Range, same_with_range};

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("QuantizeV2")
        .types("T", QUANTIZED)
        .shape(quantize_shapes)
        .kernel(quantize);
    registry
        .op("Dequantize")
        .types("T", QUANTIZED)
        .shape(shapes::unchanged)
        .kernel(dequantize);
    registry
        .op("RequantizationRange")
        .types("Tinput", &[DType::QI32])
        .shape(shapes::scalars)
        .kernel(|_| kernel(used_range));
    registry
        .op("Requantize")
        .types("Tinput", &[DType::QI32])
        .types("out_type", &[DType::QU8, DType::QI8])
        .shape(same_with_range)
        .kernel(|setup| match setup.attrs().dtype("out_type")? {
            DType::QU8 => kernel(requantize),
            _ => kernel(requantize_signed),
        });
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// The range's ends are the first and the last level.
    MinCombined,
    /// The same, but moved so that zero is a level.
    MinFirst,
    /// Level 0 is zero.
    Scaled,
}

/// The attributes that quantising and dequantising share.
#[derive(Clone, Copy)]
struct Scheme {
    mode: Mode,
    levels: Levels,
    narrow: bool,
    axis: Option<usize>,
}

/// Quantising: `round((limit(x) - origin) * scale + before) + after`.
#[derive(Clone, Copy)]
struct Encoding {
    /// The range that the result stands for.
    range: Range,
    limits: [f32; 2],
    origin: f32,
    scale: f32,
    before: f32,
    after: f32,
}

impl Scheme {
    fn new(attrs: &Attrs) -> Result<Self> {
        Ok(Self {
            mode: match attrs.string("mode")? {
                "MIN_COMBINED" => Mode::MinCombined,
                "MIN_FIRST" => Mode::MinFirst,
                _ => Mode::Scaled,
            },
            levels: Levels::of(attrs.dtype("T")?)?,
            narrow: attrs.bool("narrow_range")?,
            axis: axis_attr(attrs, "axis")?,
        })
    }

    /// The channels of the first input, and their ranges' ends, which may be of any shape if there is one channel.
    fn ranges<'a>(self, inputs: &'a Inputs<'_>) -> Result<(Channels, [&'a [f32]; 2])> {
        let channels = Channels::new(&inputs[0], self.axis)?;
        let ends = |input: usize, what| match self.axis {
            None => inputs[input].item(what).map(std::slice::from_ref),
            Some(_) => channels.parameter(&inputs[input], what),
        };
        Ok((channels, [ends(1, "min_range")?, ends(2, "max_range")?]))
    }

    /// The levels that [`Mode::Scaled`] uses.
    fn scaled_levels(self) -> [f32; 2] {
        [
            (self.levels.first + f64::from(self.narrow)) as f32,
            self.levels.last as f32,
        ]
    }

    fn encoding(self, range: Range) -> Encoding {
        let (Range { min, max }, first) = (range, self.levels.first as f32);
        let scale = (self.levels.steps() / f64::from(max - min)) as f32;
        let plain = Encoding {
            range,
            limits: [min, max],
            origin: 0.0,
            scale,
            before: 0.0,
            after: 0.0,
        };
        match self.mode {
            Mode::MinCombined => Encoding {
                origin: min,
                before: first,
                ..plain
            },
            Mode::MinFirst => {
                let scale = if max == min { 0.0 } else { scale };
                let limits = [f32::NEG_INFINITY, f32::INFINITY];
                Encoding {
                    limits,
                    scale,
                    after: first - (min * scale).round(),
                    ..plain
                }
            }
            Mode::Scaled => {
                let [first, last] = self.scaled_levels();
                let scale = |level: f32, end: f32| {
                    if level * end > 0.0 {
                        level / end
                    } else {
                        f32::MAX
                    }
                };
                let scale = scale(first, min).min(scale(last, max));
                let (min, max) = (first / scale, last / scale);
                Encoding {
                    range: Range { min, max },
                    limits: [min, max],
                    scale,
                    ..plain
                }
            }
        }
    }

    /// Dequantising is `(level + shift) * step + start`; this gives those three.
    fn decoding(self, min: f32, max: f32) -> [f32; 3] {
        let (first, step) = (
            self.levels.first as f32,
            (f64::from(max - min) / self.levels.steps()) as f32,
        );
        match self.mode {
            Mode::MinCombined => [-first, step, min],
            Mode::MinFirst if max == min => [0.0, 0.0, min],
            Mode::MinFirst => [0.0, step, (min / step).round() * step - first * step],
            Mode::Scaled => {
                let [lowest, last] = self.scaled_levels();
                [
                    0.0,
                    if first == 0.0 {
                        max / last
                    } else {
                        (min / lowest).max(max / last)
                    },
                    0.0,
                ]
            }
        }
    }
}

fn quantize_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let range = parameter_shape(cx)?;
    Ok(vec![cx.shape(0).clone(), range.clone(), range])
}

fn quantize(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let (scheme, dtype) = (Scheme::new(attrs)?, attrs.dtype("T")?);
    let (to_even, least_width) = (
        attrs.string("round_mode")? == "HALF_TO_EVEN",
        attrs.float("ensure_minimum_range")?,
    );
    ensure!(
        !to_even || scheme.mode == Mode::Scaled,
        "Round mode 'HALF_TO_EVEN' is only supported for mode 'SCALED'"
    );
    kernel(move |cx, inputs| {
        let (channels, [mins, maxes]) = scheme.ranges(inputs)?;
        let encodings = derive(mins, maxes, |min, max| {
            ensure!(
                max >= min,
                "input_max_range must be larger than input_min_range, but they are {max} and {min}"
            );
            let width = min.abs().max(max.abs()).max(1.0) * least_width;
            let min = min.min(0.0);
            Ok(scheme.encoding(Range {
                min,
                max: max.max(min + width).max(0.0),
            }))
        })?;
        let levels = channels.map(cx, &inputs[0], &encodings, |value: f32, by| {
            let scaled =
                (limit(value, by.limits[0], by.limits[1]) - by.origin) * by.scale + by.before;
            by.after
                + if to_even {
                    scaled.round_ties_even()
                } else {
                    scaled.round()
                }
        })?;
        let ends = |end: fn(Range) -> f32| -> Result<Tensor> {
            let mut ends = cx.alloc(DType::F32, channels.dims())?;
            ends.values_mut()?
                .iter_mut()
                .zip(&encodings)
                .for_each(|(to, encoding)| *to = end(encoding.range));
            Ok(ends)
        };
        // The cast saturates.
        Ok([
            narrow(cx, levels, dtype)?,
            ends(|range| range.min)?,
            ends(|range| range.max)?,
        ]
        .into())
    })
}

fn dequantize(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (scheme, dtype) = (Scheme::new(setup.attrs())?, setup.attrs().dtype("dtype")?);
    kernel(move |cx, inputs| {
        let (channels, [mins, maxes]) = scheme.ranges(inputs)?;
        let decodings = derive(mins, maxes, |min, max| Ok(scheme.decoding(min, max)))?;
        let levels = convert(cx, Borrowed(&inputs[0]), DType::F32)?;
        let values = channels.map(
            cx,
            &levels,
            &decodings,
            |level: f32, [shift, step, start]| (level + shift) * step + start,
        )?;
        Ok(narrow(cx, values, dtype)?.into())
    })
}

/// The part of its range that a tensor uses, and at least from zero up.
fn used_range(cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
    let range = Range {
        min: *inputs[1].item("input_min")?,
        max: *inputs[2].item("input_max")?,
    };
    let (values, levels) = (
        inputs[0].cells::<i32>()?.iter().copied(),
        Levels::of(DType::QI32)?,
    );
    let value = |level: i32| range.value(levels, level.into());
    let (min, max) = (
        value(values.clone().fold(i32::MAX, i32::min)),
        value(values.fold(i32::MIN, i32::max)),
    );
    Ok(Range {
        min: min.min(0.0),
        max,
    }
    .tensors(cx)?
    .into())
}

/// From `qint32` to `quint8`, in fixed point with 16 bits of fraction.
fn requantize(cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
    const ONE: i64 = 1 << 16;
    let (from, to) = (Range::read(inputs, 1)?, requested_range(inputs)?);
    let width = f64::from(to.max - to.min);
    let per_width = |value: f64| {
        if width == 0.0 {
            0.0
        } else {
            value * 255.0 / width
        }
    };
    let scale = per_width(f64::from(from.max - from.min) * ONE as f64) as i64;
    let middle = ((from.min + from.max) / 2.0 * per_width(1.0) as f32 * ONE as f32) as i64;
    let offset = middle
        .saturating_sub(per_width(f64::from(to.min) * ONE as f64) as i64)
        .saturating_add(ONE / 2);
    let mut output = cx.alloc(DType::QU8, inputs[0].shape())?;
    for (result, &level) in output
        .cells_mut::<u8>()?
        .iter_mut()
        .zip(inputs[0].cells::<i32>()?)
    {
        let scaled = (i128::from(level) * i128::from(scale) / (1 << 32)) as i64;
        *result = (scaled.saturating_add(offset) / ONE).clamp(0, 255) as u8;
    }
    to.outputs(cx, output)
}

/// Signed levels go through floats, as in TensorFlow.
fn requantize_signed(cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
    let (from, to) = (Range::read(inputs, 1)?, requested_range(inputs)?);
    let step = f64::from(from.max - from.min) / f64::from(u32::MAX);
    let per_unit = if to.max > to.min {
        255.0 / f64::from(to.max - to.min)
    } else {
        0.0
    };
    let lowest = (f64::from(to.min) * per_unit).round() + 128.0;
    let mut output = cx.alloc(DType::QI8, inputs[0].shape())?;
    for (result, &level) in (output.cells_mut::<i8>()?.iter_mut()).zip(inputs[0].cells::<i32>()?) {
        let value = f64::from(from.min) + (f64::from(level) - f64::from(i32::MIN)) * step;
        *result = ((value * per_unit).round() - lowest) as i8;
    }
    to.outputs(cx, output)
}

fn requested_range(inputs: &Inputs<'_>) -> Result<Range> {
    let range = Range::read(inputs, 3)?;
    ensure!(
        range.min <= 0.0 && range.max >= range.min,
        "requested_output_min must be at most 0 and at most requested_output_max, but they are {} and {}",
        range.min,
        range.max
    );
    Ok(range)
}
