//! `f32` forms without branches or calls, so that they vectorise, of the functions that networks use.

use std::f64::consts::{FRAC_1_PI, PI};

use millrace_compute::Source;
use millrace_compute::elementwise::{Unary, unary};
use millrace_exec::Context;
use millrace_kernels_core::elementwise::unary::map;
use millrace_kernels_core::elementwise::vectorized;
use millrace_tensor::{DType, Result, Tensor};

/// Beyond this, the rounding of π to an `f64` would show in a sine.
const LARGEST_REDUCED: f32 = 1e6;
/// Adding this rounds to an integer, and leaves that in the lowest bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// The sine, or the cosine.
pub(super) fn sine<const COSINE: bool>(
    cx: &Context<'_>,
    input: &Tensor,
    cost: usize,
) -> Result<Tensor> {
    map::<f32, f32>(cx, input, cost, |values, results| {
        let mut any_large = false;
        vectorized(
            #[inline(always)]
            || {
                let mut large = false;
                for (result, &x) in results.iter_mut().zip(values) {
                    *result = reduced_sine::<COSINE>(x);
                    large |= x.abs() > LARGEST_REDUCED;
                }
                any_large = large;
            },
        );
        if any_large {
            for (result, &x) in results.iter_mut().zip(values) {
                if x.abs() > LARGEST_REDUCED {
                    *result = if COSINE { x.cos() } else { x.sin() };
                }
            }
        }
    })
}

/// Takes away whole half turns, and sums Taylor's series of what is left.
#[inline(always)]
fn reduced_sine<const COSINE: bool>(x: f32) -> f32 {
    let (x, phase) = (f64::from(x), if COSINE { 0.5 } else { 0.0 });
    let rounded = x * FRAC_1_PI + phase + ROUNDER;
    let rest = x - (rounded - ROUNDER - phase) * PI;
    let square = rest * rest;
    let terms = [
        -1.0 / 6.0,
        1.0 / 120.0,
        -1.0 / 5040.0,
        1.0 / 362_880.0,
        -1.0 / 39_916_800.0,
        1.0 / 6_227_020_800.0,
    ];
    let sine = rest
        * (1.0
            + terms
                .iter()
                .rev()
                .fold(0.0, |sum, term| (sum + term) * square));
    f64::from_bits(sine.to_bits() ^ rounded.to_bits() << 63) as f32
}

pub(super) fn exp_m1(cx: &Context<'_>, input: &Tensor, _: usize) -> Result<Tensor> {
    let (values, mut output) = (input.values()?, cx.alloc(DType::F32, input.shape())?);
    unary(
        cx.pool(),
        Unary::Exp,
        Source::Slice(values),
        output.values_mut()?,
    );
    update(cx, values, output.values_mut()?, |x, power| {
        // Near zero the subtraction cancels, and Taylor's series is short.
        let terms = [
            1.0 / 2.0,
            1.0 / 6.0,
            1.0 / 24.0,
            1.0 / 120.0,
            1.0 / 720.0,
            1.0 / 5040.0,
            1.0 / 40_320.0,
        ];
        let series = x * (1.0 + terms.iter().rev().fold(0.0, |sum, term| (sum + term) * x));
        if x.abs() < 0.5 { series } else { power - 1.0 }
    });
    Ok(output)
}

pub(super) fn ln_1p(cx: &Context<'_>, input: &Tensor, _: usize) -> Result<Tensor> {
    let (values, mut output) = (input.values()?, cx.alloc(DType::F32, input.shape())?);
    let results = output.values_mut()?;
    update(cx, values, results, |x, _| 1.0 + x);
    unary(cx.pool(), Unary::Log, Source::Output, results);
    update(cx, values, results, |x, logarithm| {
        // The factor makes up for the rounding of the sum.
        let kept = (1.0 + x) - 1.0;
        if kept == 0.0 || x == f32::INFINITY {
            x
        } else {
            logarithm * (x / kept)
        }
    });
    Ok(output)
}

/// Replaces each result by a function of its argument and itself.
fn update(
    cx: &Context<'_>,
    values: &[f32],
    results: &mut [f32],
    function: impl Fn(f32, f32) -> f32 + Sync,
) {
    cx.pool().split_rows(results, 1, 1, |range, results| {
        vectorized(
            #[inline(always)]
            || {
                for (result, &x) in results.iter_mut().zip(&values[range]) {
                    *result = function(x, *result);
                }
            },
        )
    });
}
