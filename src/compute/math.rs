//! Elementary functions on vectors.
//!
//! The polynomials are minimax fits; each states its range and its error before rounding.
//! Denormal arguments count as zero.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

use crate::simd::Simd;
use crate::wide::Wide;

/// Adding this rounds a small number to an integer, and leaves that plus 127 in the lowest bits.
const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
/// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = -2.121_944_4e-4;
/// `exp(r)` for `|r| <= ln(2) / 2`, to a relative 1e-7.
const EXP: [f32; 6] = [
    1.0,
    0.9999997,
    0.49999148,
    0.16667637,
    0.041898098,
    0.008290283,
];
/// At these arguments the power of two in [`exp_parts`] becomes zero and infinity.
const EXP_UNDERFLOW: f32 = -88.0;
const EXP_OVERFLOW: f32 = 89.0;

/// `e^x` over the whole range, within 0.7 of the last place. Programs compare it with exact values.
#[inline(always)]
pub(crate) fn exp<S: Simd, const N: usize>(x: Wide<S, N>) -> Wide<S, N> {
    // Taylor's series from the square on.
    const TAIL: [f32; 7] = [
        1.0 / 2.0,
        1.0 / 6.0,
        1.0 / 24.0,
        1.0 / 120.0,
        1.0 / 720.0,
        1.0 / 5040.0,
        1.0 / 40320.0,
    ];
    let x = x.clamp(-104.0, EXP_OVERFLOW);
    let n = x.fma(LOG2_E, ROUNDER) - ROUNDER;
    let (high, low) = (n.fma(-LN_2_HIGH, x), n * -LN_2_LOW);
    let (r, head) = (high + low, high + 1.0);
    // What rounding took from the first two terms goes back in with the small ones.
    let fraction = head + ((r * r).fma(r.polynomial(TAIL), low) + (1.0 - head + high));
    // 2^n goes on in two halves, since at both ends of the range it is not itself a normal number.
    let half = n.fma(0.5, ROUNDER);
    let rest = n - (half - ROUNDER) + ROUNDER;
    fraction * half.low_bits_to_exponent() * rest.low_bits_to_exponent()
}

/// A number near 1 and a power of two whose product is `e^x`, for `x` between the two limits.
#[inline(always)]
fn exp_parts<S: Simd, const N: usize>(x: Wide<S, N>) -> (Wide<S, N>, Wide<S, N>) {
    let rounded = x.fma(LOG2_E, ROUNDER);
    let r = (rounded - ROUNDER).fma(-LN_2, x);
    (r.polynomial(EXP), rounded.low_bits_to_exponent())
}

/// `e^x` for `x <= 0`, more cheaply than [`exp`].
#[inline(always)]
pub(crate) fn exp_of_negative<S: Simd, const N: usize>(x: Wide<S, N>) -> Wide<S, N> {
    let (fraction, power) = exp_parts(x.at_least(EXP_UNDERFLOW));
    fraction * power
}

#[inline(always)]
fn one_plus_exp<S: Simd, const N: usize>(x: Wide<S, N>) -> Wide<S, N> {
    let (fraction, power) = exp_parts(x.clamp(EXP_UNDERFLOW, EXP_OVERFLOW));
    fraction.fma(power, 1.0)
}

#[inline(always)]
pub(crate) fn sigmoid<S: Simd, const N: usize>(x: Wide<S, N>) -> Wide<S, N> {
    1.0 / one_plus_exp(-x)
}

#[inline(always)]
pub(crate) fn swish<S: Simd, const N: usize>(x: Wide<S, N>) -> Wide<S, N> {
    x / one_plus_exp(-x)
}

#[inline(always)]
pub(crate) fn hard_swish<S: Simd, const N: usize>(x: Wide<S, N>) -> Wide<S, N> {
    x * ((x + 3.0).clamp(0.0, 6.0) * (1.0 / 6.0))
}

#[inline(always)]
pub(crate) fn tanh<S: Simd, const N: usize>(x: Wide<S, N>) -> Wide<S, N> {
    // Good to a relative 2e-8 up to 9. By 10 it is safely above 1, so large values give exactly 1.
    let x = x.clamp(-10.0, 10.0);
    let square = x * x;
    let above = square.polynomial([1.0, 0.1338398, 0.0034989966, 2.0661273e-5, 1.3419836e-8]);
    let below = square.polynomial([1.0, 0.467173, 0.025890209, 0.00032910393, 7.804735e-7]);
    (x * above / below).clamp(-1.0, 1.0)
}

#[inline(always)]
pub(crate) fn gelu<S: Simd, const N: usize>(x: Wide<S, N>) -> Wide<S, N> {
    // The 16th root of the normal distribution's tail, fitted so that the result is within 5e-7.
    // It falls below zero for good where the tail vanishes. This needs no division or exponential.
    const ROOT: [f32; 7] = [
        0.95760334,
        -0.0477564,
        -0.01783905,
        -0.0013012742,
        0.0006321585,
        -2.7683356e-5,
        -1.9854983e-6,
    ];
    let mut tail = x.abs().polynomial(ROOT).at_least(0.0);
    for _ in 0..4 {
        tail = tail * tail;
    }
    x * x.if_positive(1.0 - tail, tail)
}

#[inline(always)]
pub(crate) fn gelu_tanh<S: Simd, const N: usize>(x: Wide<S, N>) -> Wide<S, N> {
    // (1 + tanh(u)) / 2 is sigmoid(2u).
    const SLOPE: f32 = -2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    x / one_plus_exp(x * (x * x).fma(SLOPE * 0.044715, SLOPE))
}

#[inline(always)]
pub(crate) fn erf<S: Simd, const N: usize>(x: Wide<S, N>) -> Wide<S, N> {
    // Good to a relative 2e-8 up to 3.9. By 4.2 it is safely above 1.
    const ABOVE: [f32; 6] = [
        FRAC_2_SQRT_PI,
        0.18966703,
        0.052668113,
        0.0037383558,
        0.0002850626,
        2.066474e-6,
    ];
    const BELOW: [f32; 6] = [
        1.0,
        0.5014208,
        0.11381905,
        0.014914297,
        0.0011573788,
        3.827005e-5,
    ];
    let x = x.clamp(-4.2, 4.2);
    let square = x * x;
    (x * square.polynomial(ABOVE) / square.polynomial(BELOW)).clamp(-1.0, 1.0)
}

#[inline(always)]
pub(crate) fn erfc<S: Simd, const N: usize>(x: Wide<S, N>) -> Wide<S, N> {
    // erfc(a) * exp(a^2) / t in terms of t = 1 / (1 + 0.4 a), for a up to 9.5, to a relative 6e-8.
    const SCALED: [f32; 9] = [
        0.2256263,
        0.2265757,
        0.20095861,
        0.19696295,
        0.07150848,
        0.09972934,
        0.073842354,
        -0.1354712,
        0.04026752,
    ];
    let t = 1.0 / x.abs().fma(0.4, 1.0);
    let tail = t.polynomial(SCALED) * t * exp_of_negative(-x * x);
    x.if_less(0.0, 2.0 - tail, tail)
}

#[inline(always)]
pub(crate) fn log<S: Simd, const N: usize>(x: Wide<S, N>) -> Wide<S, N> {
    // log(1 + f) / f for 1 + f between sqrt(1/2) and sqrt(2), to a relative 3e-8.
    const LOG: [f32; 9] = [
        1.0,
        -0.4999999,
        0.3333395,
        -0.25001755,
        0.1996207,
        -0.16570495,
        0.14918,
        -0.1430764,
        0.0873492,
    ];
    let f = x.into_octave(FRAC_1_SQRT_2) - 1.0;
    let ordinary = x
        .octaves_above(FRAC_1_SQRT_2)
        .fma(LN_2, f * f.polynomial(LOG));
    let not_positive = x
        .abs()
        .if_less(f32::MIN_POSITIVE, f32::NEG_INFINITY, f32::NAN);
    x.if_less(
        f32::MIN_POSITIVE,
        not_positive,
        x.if_less(f32::INFINITY, ordinary, x),
    )
}

/// `x * scale` if `x` is not negative, else `(e^x - 1) * negative_scale`.
#[inline(always)]
pub(crate) fn elu<S: Simd, const N: usize>(
    x: Wide<S, N>,
    scale: f32,
    negative_scale: f32,
) -> Wide<S, N> {
    x.if_less(0.0, (exp_of_negative(x) - 1.0) * negative_scale, x * scale)
}

/// `log(1 + e^x)`.
#[inline(always)]
pub(crate) fn softplus<S: Simd, const N: usize>(x: Wide<S, N>) -> Wide<S, N> {
    let small = exp_of_negative(-x.abs());
    let sum = small + 1.0;
    // The second term gives back what rounding the sum lost, which is everything for tiny values.
    x.at_least(0.0) + (log(sum) + (small - (sum - 1.0)) / sum)
}

/// `x` to a whole power, by repeated squaring.
#[inline(always)]
pub(crate) fn power<S: Simd, const N: usize>(x: Wide<S, N>, exponent: i8) -> Wide<S, N> {
    let mut base = if exponent < 0 { 1.0 / x } else { x };
    let mut bits = exponent.unsigned_abs();
    let mut result = if bits & 1 == 1 { base } else { x.constant(1.0) };
    while bits > 1 {
        (base, bits) = (base * base, bits >> 1);
        if bits & 1 == 1 {
            result = result * base;
        }
    }
    result
}
