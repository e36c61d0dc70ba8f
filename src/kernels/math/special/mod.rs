//! Special functions. All are computed in `f64`, by series and continued fractions of bounded length.

mod bessel;
mod gamma;
mod incomplete;
mod integrals;
mod quantile;

use std::borrow::Cow;

use millrace_exec::{Context, Inputs, Outputs, Registry, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::elementwise::{binary, unary};
use millrace_kernels_core::types::FLOATS;
use millrace_kernels_core::widen::{convert, narrow};
use millrace_kernels_core::{binary_op, unary_op};
use millrace_tensor::{DType, PartialShape, Result, ensure};

use crate::WIDE_FLOATS;

/// Rough cycles for one value.
const COST: usize = 200;

pub(crate) fn register(registry: &mut Registry) {
    unary::register_table(registry, UNARY, |setup| {
        unary::prepare_formula(UNARY, setup)
    });
    binary::register_table(registry, BINARY, |setup| binary::prepare(BINARY, setup));
    registry
        .op("Betainc")
        .types("T", WIDE_FLOATS)
        .shape(beta_shape)
        .kernel(|_| kernel(beta));
}

/// A table from each op's function, which may be followed by another for `f32` and the halves.
macro_rules! of_one {
    ($($name:literal => $function:expr $(; $floats:expr)?,)+) => {
        &[$(unary_op!($name, FLOATS, |x| [f32] of_one!(@first $($floats,)? $function)(x.into()) as f32; [f64] $function(x))
            .cost(COST)),+]
    };
    (@first $first:expr $(, $other:expr)?) => {
        $first
    };
}

macro_rules! of_two {
    ($($name:literal => $function:expr,)+) => {
        &[$(binary_op!($name, FLOATS, |a, b| [f32] $function(a.into(), b.into()) as f32; [f64] $function(a, b)).cost(COST)),+]
    };
}

static UNARY: &[unary::Entry] = of_one! {
    "Lgamma" => libm::lgamma,
    "Digamma" => gamma::digamma,
    "Erfinv" => quantile::erf_inverse,
    "Ndtri" => quantile::normal,
    "BesselI0" => bessel::i::<0>,
    "BesselI1" => bessel::i::<1>,
    "BesselI0e" => bessel::i_scaled::<0>,
    "BesselI1e" => bessel::i_scaled::<1>,
    "BesselK0" => bessel::k::<0>,
    "BesselK1" => bessel::k::<1>,
    "BesselK0e" => bessel::k_scaled::<0>,
    "BesselK1e" => bessel::k_scaled::<1>,
    "BesselJ0" => bessel::j::<0>,
    "BesselJ1" => bessel::j::<1>,
    "BesselY0" => bessel::y::<0>,
    "BesselY1" => bessel::y::<1>; bessel::y1_for_floats,
    "Dawsn" => integrals::dawson,
    "Expint" => integrals::exponential,
    "FresnelCos" => integrals::fresnel_cosine,
    "FresnelSin" => integrals::fresnel_sine,
    "Spence" => integrals::spence,
};

static BINARY: &[binary::Entry] = of_two! {
    "Zeta" => gamma::zeta,
    "Polygamma" => gamma::polygamma,
    "Igamma" => incomplete::lower_gamma,
    "Igammac" => incomplete::upper_gamma,
    "IgammaGradA" => incomplete::lower_gamma_slope,
    "RandomGammaGrad" => incomplete::sample_slope,
};

/// Inputs that may be scalars say nothing of the result.
fn beta_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let mut shapes = (0..3).map(|input| cx.shape(input));
    if shapes.clone().all(|shape| shape.rank() == Some(0)) {
        return Ok(vec![PartialShape::scalar()]);
    }
    let merged = shapes.try_fold(PartialShape::unknown(), |all, shape| {
        if shape.rank() == Some(0) {
            Ok(all)
        } else {
            all.merge(shape)
        }
    });
    Ok(vec![merged?])
}

/// Each input is a scalar or has the result's shape.
fn beta(cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
    let shape = inputs
        .iter()
        .find(|input| input.rank() > 0)
        .unwrap_or(&inputs[0])
        .shape();
    for input in inputs.iter().filter(|input| input.rank() > 0) {
        ensure!(
            input.shape() == shape,
            "Shapes of a, b and x are inconsistent: {shape} vs. {}",
            input.shape()
        );
    }
    let doubles = |input: usize| convert(cx, Cow::Borrowed(&inputs[input]), DType::F64);
    let (a, b, x) = (doubles(0)?, doubles(1)?, doubles(2)?);
    let operands: [&[f64]; 3] = [a.values()?, b.values()?, x.values()?];
    let mut output = cx.alloc(DType::F64, shape)?;
    cx.pool()
        .split_rows(output.values_mut()?, 1, COST, |range, results| {
            for (at, result) in range.zip(results) {
                let [a, b, x] = operands.map(|values| values[at.min(values.len() - 1)]);
                *result = incomplete::beta(a, b, x);
            }
        });
    Ok(narrow(cx, output, inputs[0].dtype())?.into())
}

/// The most terms of a series of one variable. None needs as many where it is used.
const MAX_TERMS: u32 = 400;

/// Sums `term(1)`, `term(2)` and so on onto `sum`, until one makes no difference.
fn series(mut sum: f64, mut term: impl FnMut(f64) -> f64) -> f64 {
    for k in 1..MAX_TERMS {
        let next = sum + term(k.into());
        if next == sum || next.is_nan() {
            return next;
        }
        sum = next;
    }
    sum
}

/// The series that starts with 1, and in which term `k` is `ratio(k)` times the one before.
fn ratio_series(ratio: impl Fn(f64) -> f64) -> f64 {
    let mut term = 1.0;
    series(1.0, |k| {
        term *= ratio(k);
        term
    })
}

/// `coefficients[0] * x + coefficients[1] * x^2` and so on.
fn powers(x: f64, coefficients: impl DoubleEndedIterator<Item = f64>) -> f64 {
    coefficients
        .rev()
        .fold(0.0, |sum, coefficient| (sum + coefficient) * x)
}

/// The Bernoulli numbers B(2), B(4) and so on.
const BERNOULLI: [f64; 9] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
    -3617.0 / 510.0,
    43867.0 / 798.0,
];

/// Euler's constant.
const EULER: f64 = 0.577_215_664_901_532_9;
