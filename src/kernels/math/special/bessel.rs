//! Bessel functions of order `N`, which is 0 or 1.
//!
//! The edges are TensorFlow's: `K` and `Y` are infinite for negative arguments, and `J` and `Y` are
//! NaN at infinity.

use std::f64::consts::TAU;

use super::{EULER, ratio_series, series};

/// From here the asymptotic series of `I` reaches full precision before it diverges.
const I_ASYMPTOTIC: f64 = 20.0;
/// Up to here the power series of `K` loses little to cancellation.
const K_SERIES: f64 = 2.0;

fn i_series<const N: u8>(x: f64) -> f64 {
    let (order, quarter) = (f64::from(N), x * x / 4.0);
    (x / 2.0).powi(N.into()) * ratio_series(|k| quarter / (k * (k + order)))
}

/// The modified function of the first kind.
pub(super) fn i<const N: u8>(x: f64) -> f64 {
    if x.abs() < I_ASYMPTOTIC {
        i_series::<N>(x)
    } else {
        i_scaled::<N>(x) * x.abs().exp()
    }
}

/// [`i`] times `e^-|x|`.
pub(super) fn i_scaled<const N: u8>(x: f64) -> f64 {
    let size = x.abs();
    if size < I_ASYMPTOTIC {
        return i_series::<N>(x) * (-size).exp();
    }
    let sum = ratio_series(|k| ((2.0 * k - 1.0).powi(2) - f64::from(4 * N)) / (8.0 * k * size));
    x.signum().powi(N.into()) * sum / (TAU * size).sqrt()
}

/// The modified function of the second kind.
pub(super) fn k<const N: u8>(x: f64) -> f64 {
    if x <= 0.0 {
        return f64::INFINITY;
    }
    if x > K_SERIES {
        return k_scaled::<N>(x) * (-x).exp();
    }
    let (order, quarter) = (f64::from(N), x * x / 4.0);
    // Each term of I's series gets the weight ln(x / 2) - (digamma(k + 1) + digamma(k + N + 1)) / 2.
    let (mut term, mut weight) = (1.0, (x / 2.0).ln() + EULER - order / 2.0);
    let mut sum = weight;
    // A weight can be zero, so the plain terms decide when to stop.
    series(1.0, |k| {
        term *= quarter / (k * (k + order));
        weight -= (1.0 / k + 1.0 / (k + order)) / 2.0;
        sum += term * weight;
        term
    });
    if N == 0 {
        -sum
    } else {
        1.0 / x + sum * x / 2.0
    }
}

/// [`k`] times `e^x`.
pub(super) fn k_scaled<const N: u8>(x: f64) -> f64 {
    if x <= K_SERIES {
        return k::<N>(x) * x.max(0.0).exp();
    }
    // It is the integral of e^(-u^2) (1 + u^2 / x)^N / sqrt(2x + u^2) over all u, for which the
    // trapezoidal rule with this step is exact to the last bit.
    const STEP: f64 = 0.3;
    let decay = (-STEP * STEP).exp();
    let (mut bell, mut fall) = (1.0, decay);
    let half = series(0.5 / (2.0 * x).sqrt(), |k| {
        (bell, fall) = (bell * fall, fall * decay * decay);
        let square = (k * STEP).powi(2);
        bell * (1.0 + square / x).powi(N.into()) / (2.0 * x + square).sqrt()
    });
    2.0 * STEP * half
}

/// The ordinary function of the first kind.
pub(super) fn j<const N: u8>(x: f64) -> f64 {
    match N {
        _ if x.is_infinite() => f64::NAN,
        0 => libm::j0(x),
        _ => libm::j1(x),
    }
}

/// The ordinary function of the second kind.
pub(super) fn y<const N: u8>(x: f64) -> f64 {
    match N {
        _ if x == f64::INFINITY => f64::NAN,
        _ if x <= 0.0 => f64::NEG_INFINITY,
        0 => libm::y0(x),
        _ => libm::y1(x),
    }
}

/// In single precision TensorFlow has NaN at zero.
pub(super) fn y1_for_floats(x: f64) -> f64 {
    if x == 0.0 { f64::NAN } else { y::<1>(x) }
}
