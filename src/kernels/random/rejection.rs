//! The gamma, Poisson and binomial distributions. A number may take any count of tries, so each has
//! a stretch of the stream to itself.

use std::borrow::Cow;
use std::f64::consts::TAU;

use libm::lgamma;
use millrace_exec::{Context, Inputs, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::types::FLOATS;
use millrace_kernels_core::widen::{convert, narrow};
use millrace_tensor::DType::{self, *};
use millrace_tensor::{PartialShape, Result, Shape, Tensor, f16};

use crate::Philox;
use crate::bits::Draw;
use crate::shape::{as_requested, parameters, requested, spread};
use crate::stream::{BLOCKS_PER_OUTPUT, Stream};
use crate::truncated::TYPES as RATES;

const COUNTS: &[DType] = &[F16, F32, F64, I32, I64];

/// Rough cycles for one number.
const COST: usize = 300;

/// From this mean on, counting events one by one is slower than transformed rejection.
const LARGE_MEAN: f64 = 10.0;

/// The stretch of a binomial number with a small mean.
const BLOCKS_PER_COUNT: u64 = 42;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("RandomGamma")
        .types("T", FLOATS)
        .shape(samples_of_each)
        .kernel(gamma_op)
        .only_reads();
    for op in ["StatelessRandomGammaV2", "StatelessRandomGammaV3"] {
        registry
            .op(op)
            .types("dtype", FLOATS)
            .shape(as_requested)
            .kernel(gamma_op);
    }
    registry
        .op("RandomPoisson")
        .types("dtype", RATES)
        .shape(samples_of_each)
        .kernel(poisson_op)
        .only_reads();
    registry
        .op("RandomPoissonV2")
        .types("R", COUNTS)
        .types("dtype", COUNTS)
        .shape(samples_of_each)
        .kernel(poisson_op)
        .only_reads();
    registry
        .op("StatelessRandomPoisson")
        .types("Rtype", COUNTS)
        .types("dtype", COUNTS)
        .shape(as_requested)
        .kernel(poisson_op);
    for op in ["StatelessRandomBinomial", "StatefulRandomBinomial"] {
        registry
            .op(op)
            .types("T", RATES)
            .types("dtype", COUNTS)
            .shape(as_requested)
            .kernel(binomial_op);
    }
}

/// The ops with a stream of their own are asked for the shape of each parameter's samples.
fn samples_of_each(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let samples = &as_requested(cx)?[0];
    Ok(vec![match (samples.dims(), cx.shape(1).dims()) {
        (Some(samples), Some(each)) => PartialShape::new(samples.iter().chain(each).copied()),
        _ => PartialShape::unknown(),
    }])
}

/// One number, from the parameters, the start of the op's stream and the index of its stretch.
type Sampler<'a, const N: usize> = &'a (dyn Fn([f64; N], &Philox, usize) -> f64 + Sync);

fn sample<const N: usize>(
    cx: &Context<'_>,
    stream: &Stream,
    inputs: &Inputs<'_>,
    sampler: Sampler<'_, N>,
) -> Result<Tensor> {
    let parameters = parameters::<N>(inputs);
    let mut shape = requested(inputs)?;
    if let Stream::Own(_) = stream {
        shape = Shape::new(&[&*shape, &**parameters[0].shape()].concat())?;
    }
    stream.check(inputs)?;
    let mut output = cx.alloc(F64, &shape)?;
    if output.is_empty() {
        return Ok(output);
    }
    let layout = spread(&shape, parameters)?;
    let distributions = layout.shape.elements();
    let samples = output.len() / distributions;
    let allowance = match stream {
        // Only the binomial has a generator, and an allowance of its own.
        Stream::Generator => (distributions as u64 * (samples as u64 + 3)).wrapping_mul(50),
        _ => output.len() as u64,
    };
    let start = stream.reserve_outputs(inputs, allowance)?;
    let wide = (parameters.iter())
        .map(|parameter| convert(cx, Cow::Borrowed(parameter), F64))
        .collect::<Result<Vec<_>>>()?;
    let values = wide
        .iter()
        .map(|wide| wide.values())
        .collect::<Result<Vec<&[f64]>>>()?;
    (cx.pool()).split_rows(
        output.values_mut::<f64>()?,
        1,
        COST,
        |positions, numbers| {
            for (position, number) in positions.zip(numbers) {
                // In the stream, all samples of one distribution come before those of the next.
                let (sample, distribution) = (position / distributions, position % distributions);
                let own =
                    std::array::from_fn(|at| values[at][layout.inputs[at].index(distribution)]);
                *number = sampler(own, &start, distribution * samples + sample);
            }
        },
    );
    Ok(output)
}

fn gamma_op(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (stream, dtype) = (Stream::new(setup)?, setup.outputs()[0].dtype);
    kernel(move |cx, inputs| {
        let wide = sample(cx, &stream, inputs, &|[alpha], start, index| {
            gamma(alpha, Source::new(start.stretch(index, BLOCKS_PER_OUTPUT)))
        })?;
        Ok(narrow(cx, wide, dtype)?.into())
    })
}

fn poisson_op(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (stream, dtype) = (Stream::new(setup)?, setup.outputs()[0].dtype);
    let greatest = match dtype {
        F16 => f16::MAX.into(),
        F32 => f32::MAX.into(),
        I32 => i32::MAX.into(),
        I64 => i64::MAX as f64,
        _ => f64::MAX,
    };
    kernel(move |cx, inputs| {
        let wide = sample(cx, &stream, inputs, &|[rate], start, index| {
            poisson(
                rate,
                greatest,
                Source::new(start.stretch(index, BLOCKS_PER_OUTPUT)),
            )
        })?;
        Ok(narrow(cx, wide, dtype)?.into())
    })
}

fn binomial_op(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (stream, dtype) = (Stream::new(setup)?, setup.outputs()[0].dtype);
    // The mean that chooses the method is a product in the parameters' own type.
    let round: fn(f64) -> f64 = match setup.attrs().dtype("T")? {
        F16 => |mean| f16::from_f64(mean).into(),
        F32 => |mean| (mean as f32).into(),
        _ => |mean| mean,
    };
    kernel(move |cx, inputs| {
        let wide = sample(cx, &stream, inputs, &|[trials, chance], start, index| {
            if trials <= 0.0 || chance <= 0.0 {
                return 0.0;
            } else if chance >= 1.0 {
                return trials;
            } else if trials.is_nan() || chance.is_nan() {
                return f64::NAN;
            }
            let rarer = chance.min(1.0 - chance);
            let source = |blocks| Source::new(start.stretch(index, blocks));
            let count = match round(trials * rarer) >= LARGE_MEAN {
                true => large_binomial(trials, rarer, source(BLOCKS_PER_OUTPUT)),
                false => small_binomial(trials, rarer, source(BLOCKS_PER_COUNT)),
            };
            if chance <= 0.5 { count } else { trials - count }
        })?;
        Ok(narrow(cx, wide, dtype)?.into())
    })
}

/// Single numbers. Of the two that a block gives, the second is used first.
struct Source {
    philox: Philox,
    spare_uniform: Option<f64>,
    spare_normal: Option<f64>,
}

impl Source {
    fn new(philox: Philox) -> Self {
        Self {
            philox,
            spare_uniform: None,
            spare_normal: None,
        }
    }

    fn uniform(&mut self) -> f64 {
        Self::next(&mut self.spare_uniform, || f64::uniform(&mut self.philox))
    }

    fn normal(&mut self) -> f64 {
        Self::next(&mut self.spare_normal, || f64::normal(&mut self.philox))
    }

    fn next(spare: &mut Option<f64>, draw: impl FnOnce() -> [f64; 2]) -> f64 {
        spare.take().unwrap_or_else(|| {
            let [later, now] = draw();
            *spare = Some(later);
            now
        })
    }
}

/// Marsaglia and Tsang's method. The squeeze does not look at `alpha`, so any value ends the loop.
fn gamma(alpha: f64, mut source: Source) -> f64 {
    if alpha == 1.0 {
        return -(-source.uniform()).ln_1p();
    }
    let is_boosted = alpha < 1.0;
    let shift = alpha + if is_boosted { 2.0 / 3.0 } else { -1.0 / 3.0 };
    let slope = 1.0 / 3.0 / shift.sqrt();
    loop {
        let normal = source.normal();
        let root = 1.0 + slope * normal;
        if root <= 0.0 {
            continue;
        }
        let (cube, square, uniform) = (root * root * root, normal * normal, source.uniform());
        if uniform < 1.0 - 0.0331 * square * square
            || uniform.ln() < 0.5 * square + shift * (1.0 - cube + cube.ln())
        {
            return match is_boosted {
                true => shift * cube * source.uniform().powf(alpha.recip()),
                false => shift * cube,
            };
        }
    }
}

/// A count of at most `greatest`: by a product of uniform numbers, or by Hörmann's PTRS method.
fn poisson(rate: f64, greatest: f64, mut source: Source) -> f64 {
    if rate < LARGE_MEAN {
        let (bound, mut product, mut count) = ((-rate).exp(), source.uniform(), 0.0);
        while product > bound {
            product *= source.uniform();
            count += 1.0;
        }
        return count;
    } else if rate.is_nan() || rate > greatest {
        // Few tries would be accepted, or none.
        return rate;
    }
    let width = 0.931 + 2.53 * rate.sqrt();
    let tail = -0.059 + 0.02483 * width;
    loop {
        let (offset, height) = (source.uniform() - 0.5, source.uniform());
        let margin = 0.5 - offset.abs();
        let count = ((2.0 * tail / margin + width) * offset + rate + 0.43).floor();
        if count > greatest {
            continue;
        } else if margin >= 0.07 && height <= 0.9277 - 3.6224 / (width - 2.0) {
            return count;
        } else if count < 0.0 || margin < 0.013 && height > margin {
            continue;
        }
        let scale = 1.1239 + 1.1328 / (width - 3.4);
        let density = height * scale / (tail / (margin * margin) + width);
        if density.ln() <= count * rate.ln() - rate - lgamma(count + 1.0) {
            return count;
        }
    }
}

/// Counts the geometric waits for a success that fit into the trials.
fn small_binomial(trials: f64, chance: f64, mut source: Source) -> f64 {
    let (log_failure, mut used, mut successes) = ((-chance).ln_1p(), 0.0, 0.0);
    loop {
        used += (source.uniform().ln() / log_failure).ceil();
        if used > trials {
            return successes;
        }
        successes += 1.0;
    }
}

/// Hörmann's BTRS method.
fn large_binomial(trials: f64, chance: f64, mut source: Source) -> f64 {
    let deviation = (trials * chance * (1.0 - chance)).sqrt();
    let width = 1.15 + 2.53 * deviation;
    let tail = -0.0873 + 0.0248 * width + 0.01 * chance;
    let (odds, mode) = (chance / (1.0 - chance), ((trials + 1.0) * chance).floor());
    loop {
        let (offset, height) = (source.uniform() - 0.5, source.uniform());
        let margin = 0.5 - offset.abs();
        let count = ((2.0 * tail / margin + width) * offset + (trials * chance + 0.5)).floor();
        if margin >= 0.07 && height <= 0.92 - 4.2 / width {
            return count;
        } else if count < 0.0 || count > trials {
            continue;
        }
        let scale = (2.83 + 5.1 / width) * deviation;
        let density = height * scale / (tail / (margin * margin) + width);
        let (past_mode, past_count) = (trials - mode + 1.0, trials - count + 1.0);
        let log_ratio = (mode + 0.5) * ((mode + 1.0) / (odds * past_mode)).ln()
            + (trials + 1.0) * (past_mode / past_count).ln()
            + (count + 0.5) * (odds * past_count / (count + 1.0)).ln()
            + (stirling_error(mode) + stirling_error(trials - mode))
            - (stirling_error(count) + stirling_error(trials - count));
        if density.ln() <= log_ratio {
            return count;
        }
    }
}

/// What Stirling's formula misses of the logarithm of `count!`.
fn stirling_error(count: f64) -> f64 {
    if count <= 9.0 {
        let next = count.trunc() + 1.0;
        return lgamma(next) - (next - 0.5) * next.ln() + next - 0.5 * TAU.ln();
    }
    let next = count + 1.0;
    let square = next * next;
    (1.0 / 12.0 - (1.0 / 360.0 - 1.0 / 1260.0 / square) / square) / next
}
