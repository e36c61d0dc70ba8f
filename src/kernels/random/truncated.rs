//! Normal numbers between any two bounds, by Robert's choice of proposals.
//!
//! Each number starts where the last one stopped in the stream, so one thread draws them all.

use millrace_exec::{Context, Inputs, Kernel, Registry, Setup, kernel};
use millrace_tensor::DType::{self, *};
use millrace_tensor::{Result, Tensor, bail, ensure, f16};

use crate::Philox;
use crate::bits::Draw;
use crate::shape::{as_requested, parameters, requested, spread};
use crate::stream::Stream;

/// The types of the parameters.
pub(crate) const TYPES: &[DType] = &[F16, F32, F64];

/// The most tries for one number.
const MOST_TRIES: usize = 1000;

/// A result with one set of parameters is drawn in runs of this length.
const RUN: usize = 100;

/// Plain normal numbers are proposed if the mean and so many deviations beside it are in bounds.
const WIDE: f64 = 1.3;

pub(crate) fn register(registry: &mut Registry) {
    for op in [
        "ParameterizedTruncatedNormal",
        "StatelessParameterizedTruncatedNormal",
    ] {
        registry
            .op(op)
            .types("dtype", TYPES)
            .shape(as_requested)
            .kernel(prepare)
            .only_reads();
    }
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let stream = Stream::new(setup)?;
    let run = match (&stream, setup.outputs()[0].dtype) {
        (Stream::Own(_), F16) => by_first_axis::<f16, 4>,
        (Stream::Own(_), F32) => by_first_axis::<f32, 4>,
        (Stream::Own(_), _) => by_first_axis::<f64, 2>,
        (_, F16) => by_last_axes::<f16, 4>,
        (_, F32) => by_last_axes::<f32, 4>,
        _ => by_last_axes::<f64, 2>,
    };
    kernel(move |cx, inputs| Ok(run(cx, &stream, inputs)?.into()))
}

/// The stateful op, whose parameters are scalars or have an entry for each row.
fn by_first_axis<T: Draw<N>, const N: usize>(
    cx: &Context<'_>,
    stream: &Stream,
    inputs: &Inputs<'_>,
) -> Result<Tensor> {
    let (shape, parameters) = (requested(inputs)?, parameters::<4>(inputs));
    let Some(&rows) = shape.first() else {
        bail!(InvalidArgument, "the shape needs at least one axis");
    };
    for parameter in parameters {
        ensure!(
            parameter.rank() <= 1 && (parameter.len() == 1 || parameter.len() == rows),
            "a parameter must have shape [], [1] or [{rows}], but has {}",
            parameter.shape()
        );
    }
    let mut output = cx.alloc(T::DTYPE, &shape)?;
    if output.is_empty() {
        return Ok(output);
    }
    let [means, deviations, lows, highs] = parameters;
    let is_shared = means.len() == 1 && deviations.len() == 1 && lows.rank() + highs.rank() == 0;
    let run = if is_shared { RUN } else { output.len() / rows };
    let blocks = output.len().div_ceil(run) * (run + 3) * (MOST_TRIES / 2);
    let mut philox = stream.reserve(inputs, blocks as u64)?;
    let values = values_of::<T, N>(parameters)?;
    for (row, numbers) in output.values_mut()?.chunks_mut(run).enumerate() {
        let own = values.map(|values| values[row.min(values.len() - 1)]);
        fill(own, &mut philox, numbers, 1)?;
    }
    Ok(output)
}

/// The stateless op, whose parameters broadcast to the last axes.
fn by_last_axes<T: Draw<N>, const N: usize>(
    cx: &Context<'_>,
    stream: &Stream,
    inputs: &Inputs<'_>,
) -> Result<Tensor> {
    let (shape, parameters) = (requested(inputs)?, parameters::<4>(inputs));
    let layout = spread(&shape, parameters)?;
    let mut philox = stream.reserve(inputs, 0)?;
    let mut output = cx.alloc(T::DTYPE, &shape)?;
    let (values, numbers) = (values_of::<T, N>(parameters)?, output.values_mut()?);
    let distributions = layout.shape.elements().min(numbers.len());
    for first in 0..distributions {
        let own = std::array::from_fn(|at| values[at][layout.inputs[at].index(first)]);
        fill(own, &mut philox, &mut numbers[first..], distributions)?;
    }
    Ok(output)
}

fn values_of<T: Draw<N>, const N: usize>([a, b, c, d]: [&Tensor; 4]) -> Result<[&[T]; 4]> {
    Ok([a.values()?, b.values()?, c.values()?, d.values()?])
}

/// Draws every `step`th number. What the last blocks have left over is dropped.
fn fill<T: Draw<N>, const N: usize>(
    [mean, mut deviation, mut low, mut high]: [T; 4],
    philox: &mut Philox,
    numbers: &mut [T],
    step: usize,
) -> Result<()> {
    ensure!(
        deviation > T::zero() && low < high && (low.is_finite() || high.is_finite()),
        "the deviation must be positive, and minval below maxval with one of them finite"
    );
    // Mirror the distribution so that a lone bound, or the nearer one of a tail, is the lower.
    if low.is_infinite() || high < mean {
        (low, high, deviation) = (high, low, -deviation);
    }
    let proposer = Proposer::new((low - mean) / deviation, (high - mean) / deviation);
    let mut tries = std::iter::repeat_with(|| proposer.tries(philox)).flatten();
    for number in numbers.iter_mut().step_by(step) {
        let Some(standard) = tries.by_ref().take(MOST_TRIES).flatten().next() else {
            bail!(
                Internal,
                "no number fell between the bounds in {MOST_TRIES} tries"
            );
        };
        *number = standard * deviation + mean;
    }
    Ok(())
}

enum Proposal<T> {
    Normal,
    Uniform,
    Exponential { rate: T },
}

/// Tries for a standard normal number between `low` and `high`.
struct Proposer<T, const N: usize> {
    low: T,
    high: T,
    proposal: Proposal<T>,
}

impl<T: Draw<N>, const N: usize> Proposer<T, N> {
    fn new(low: T, high: T) -> Self {
        let (zero, two) = (T::zero(), T::one() + T::one());
        let (wide, four) = (T::from(WIDE).unwrap_or(two), two + two);
        let root = (low * low + four).sqrt();
        let narrow = two * (two.recip() + low * (low - root) / four).exp() / (low + root);
        let proposal = if low < -wide && high >= zero || high > wide && low <= zero {
            Proposal::Normal
        } else if high - low < narrow {
            Proposal::Uniform
        } else {
            Proposal::Exponential {
                rate: (low + root) / two,
            }
        };
        Self {
            low,
            high,
            proposal,
        }
    }

    /// The outcomes of the next `N` tries or fewer; `None` is a rejection.
    fn tries(&self, philox: &mut Philox) -> impl Iterator<Item = Option<T>> + use<T, N> {
        let (low, high, two) = (self.low, self.high, T::one() + T::one());
        let (outcomes, count) = match self.proposal {
            Proposal::Normal => {
                let is_inside = |number| low <= number && number <= high;
                (T::normal(philox).map(|x| is_inside(x).then_some(x)), N)
            }
            Proposal::Uniform => {
                let (places, heights) = (T::uniform(philox), T::uniform(philox));
                let nearest = low.max(T::zero());
                let outcome = |index: usize| {
                    let number = places[index] * (high - low) + low;
                    let chance = ((nearest * nearest - number * number) / two).exp();
                    (heights[index] <= chance).then_some(number)
                };
                (std::array::from_fn(outcome), N)
            }
            Proposal::Exponential { rate } => {
                let uniforms = T::uniform(philox);
                let outcome = |index: usize| {
                    let (&[place, height], _) = uniforms.get(2 * index..)?.split_first_chunk()?;
                    let number = -place.ln() / rate + low;
                    let distance = if low < rate {
                        rate - number
                    } else {
                        low - rate
                    };
                    let chance = (-distance * distance / two).exp();
                    (height <= chance && number < high).then_some(number)
                };
                (std::array::from_fn(outcome), N / 2)
            }
        };
        outcomes.into_iter().take(count)
    }
}
