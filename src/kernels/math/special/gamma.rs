//! The derivatives of the gamma function's logarithm, and Hurwitz's zeta function.

use std::f64::consts::PI;

use super::{BERNOULLI, powers};

/// From here the series in Bernoulli numbers reach full precision.
const ASYMPTOTIC: f64 = 10.0;

pub(super) fn digamma(mut x: f64) -> f64 {
    let mut sum = 0.0;
    if x <= 0.0 {
        let offset = x - x.round();
        if offset == 0.0 {
            return f64::NAN;
        }
        (sum, x) = (-PI / (PI * offset).tan(), 1.0 - x);
    }
    while x < ASYMPTOTIC {
        (sum, x) = (sum - 1.0 / x, x + 1.0);
    }
    let coefficients = BERNOULLI
        .iter()
        .enumerate()
        .map(|(k, number)| number / (2 * k + 2) as f64);
    sum + x.ln() - 0.5 / x - powers(1.0 / (x * x), coefficients)
}

pub(super) fn polygamma(order: f64, x: f64) -> f64 {
    if order < 0.0 || order.fract() != 0.0 {
        f64::NAN
    } else if order == 0.0 {
        digamma(x)
    } else {
        -alternating(order) * libm::tgamma(order + 1.0) * zeta(order + 1.0, x)
    }
}

/// -1 to a whole power.
fn alternating(power: f64) -> f64 {
    1.0 - 2.0 * (power % 2.0)
}

/// The sum of `(q + k)^-s` over all `k` from 0.
pub(super) fn zeta(s: f64, q: f64) -> f64 {
    if s == 1.0 {
        return f64::INFINITY;
    }
    if s < 1.0 || q <= 0.0 && s.fract() != 0.0 {
        return f64::NAN;
    }
    if q > 0.0 {
        return zeta_of_positive(s, q);
    }
    let fraction = q - q.floor();
    if fraction == 0.0 {
        return if s % 2.0 == 0.0 {
            f64::INFINITY
        } else {
            f64::NAN
        };
    }
    // The terms below zero, of which there may be very many, are the difference of two such sums.
    let below = zeta_of_positive(s, q.ceil() - q) - zeta_of_positive(s, 1.0 - q);
    zeta_of_positive(s, fraction) + alternating(s) * below
}

/// The first terms one by one, and the rest by the Euler-Maclaurin formula.
fn zeta_of_positive(s: f64, mut q: f64) -> f64 {
    let mut sum = 0.0;
    for _ in 0..ASYMPTOTIC as usize {
        let term = q.powf(-s);
        (sum, q) = (sum + term, q + 1.0);
        if term * q <= sum * (s - 1.0).min(1.0) * f64::EPSILON / 4.0 {
            return sum;
        }
    }
    let (mut factor, mut rest) = (q / (s - 1.0), q / (s - 1.0) + 0.5);
    for (k, number) in (1..).zip(BERNOULLI) {
        let even = f64::from(2 * k);
        factor *= (s + even - 3.0) / (q * even) * (s + even - 2.0) / (q * (even - 1.0));
        rest += number * factor;
    }
    match q.powf(-s) {
        0.0 => sum,
        last => sum + last * rest,
    }
}
