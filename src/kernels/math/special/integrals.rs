//! Dawson's, Fresnel's and Spence's integrals, and the exponential integral.

use std::f64::consts::{FRAC_PI_2, PI};

use millrace_tensor::Complex64 as C128;

use super::{BERNOULLI, EULER, MAX_TERMS, ratio_series};

/// From this exponent on, the asymptotic series reach full precision before they diverge.
const ASYMPTOTIC: f64 = 42.0;

pub(super) fn dawson(x: f64) -> f64 {
    let square = x * x;
    if square < ASYMPTOTIC {
        let sum = ratio_series(|k| square * (2.0 * k - 1.0) / (k * (2.0 * k + 1.0)));
        x * sum * (-square).exp()
    } else {
        ratio_series(|k| (k - 0.5) / square) * 0.5 / x
    }
}

/// `Ei`, which TensorFlow defines only from zero up.
pub(super) fn exponential(x: f64) -> f64 {
    if x < ASYMPTOTIC {
        EULER + x.ln() + x * ratio_series(|k| x * k / ((k + 1.0) * (k + 1.0)))
    } else {
        ratio_series(|k| k / x) * x.exp() / x
    }
}

pub(super) fn fresnel_cosine(x: f64) -> f64 {
    fresnel(x).re
}

pub(super) fn fresnel_sine(x: f64) -> f64 {
    fresnel(x).im
}

/// The integral of `e^(i π t² / 2)` from 0 to `x`.
fn fresnel(x: f64) -> C128 {
    let (size, angle) = (x.abs(), FRAC_PI_2 * x * x);
    if size < 2.0 || x.is_nan() {
        let part = |first: f64| {
            ratio_series(|k| {
                let power = 2.0 * k + first;
                -angle * angle * (2.0 * power - 3.0) / (power * (power - 1.0) * (2.0 * power + 1.0))
            })
        };
        return x * C128::new(part(0.0), part(1.0) * angle / 3.0);
    }
    let limit = C128::new(0.5, 0.5);
    if size > 1.0 / f64::EPSILON {
        return limit * x.signum();
    }
    // The rest of the way to the limit is a complementary error function; this is its continued fraction.
    let mut base = C128::new(1.0, -2.0 * angle);
    let (mut above_inverse, mut below_inverse) = (C128::default(), base.inv());
    let mut fraction = below_inverse;
    for k in (1..MAX_TERMS).map(f64::from) {
        let part = -2.0 * k * (2.0 * k - 1.0);
        base += 4.0;
        let above = base + part * above_inverse;
        (above_inverse, below_inverse) = (above.inv(), (base + part * below_inverse).inv());
        fraction *= above * below_inverse;
        if (above * below_inverse - 1.0).l1_norm() <= 2.0 * f64::EPSILON {
            break;
        }
    }
    (limit - C128::cis(angle) * fraction * size) * x.signum()
}

/// The dilogarithm of `1 - x`.
pub(super) fn spence(x: f64) -> f64 {
    const AT_ZERO: f64 = PI * PI / 6.0;
    if x == 0.0 {
        AT_ZERO
    } else if x == f64::INFINITY {
        f64::NAN
    } else if x < 0.5 {
        let mirrored = (-x).ln_1p();
        AT_ZERO - x.ln() * mirrored - spence_near_one(mirrored)
    } else if x > 2.0 {
        -spence(1.0 / x) - x.ln().powi(2) / 2.0
    } else {
        spence_near_one(x.ln())
    }
}

/// The series in the argument's logarithm, which is at most `ln 2` in size.
fn spence_near_one(logarithm: f64) -> f64 {
    let u = -logarithm;
    let (mut factor, mut sum) = (u, u - u * u / 4.0);
    for (k, number) in (1..).zip(BERNOULLI) {
        factor *= u * u / f64::from(2 * k * (2 * k + 1));
        sum += number * factor;
    }
    sum
}
