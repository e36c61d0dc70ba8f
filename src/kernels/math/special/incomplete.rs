//! The regularised incomplete gamma and beta functions.

use std::f64::consts::TAU;

use super::gamma::digamma;
use super::ratio_series;

/// Near the mean, the steps that are needed grow as the root of the parameter. This many serve
/// every gamma function below [`LARGE`], and beta functions up to about 10^10.
const MAX_STEPS: u32 = 20_000;
/// From this shape on, the gamma functions use Temme's uniform approximation.
const LARGE: f64 = 1e6;

/// One tail of the gamma distribution of shape `a` at `x`, in a form that is accurate while it is tiny.
struct Tail {
    is_upper: bool,
    /// The tail over `x` times the density.
    ratio: f64,
    /// The derivative of the ratio's logarithm with respect to `a`.
    log_slope: f64,
}

impl Tail {
    fn new(a: f64, x: f64) -> Self {
        if x < a + 1.0 {
            Self::lower(a, x)
        } else {
            Self::upper(a, x)
        }
    }

    /// The sum of `x^k / (a (a + 1) ... (a + k))`.
    fn lower(a: f64, x: f64) -> Self {
        let (mut term, mut term_log_slope) = (1.0 / a, -1.0 / a);
        let (mut sum, mut slope) = (term, term * term_log_slope);
        for k in 1..MAX_STEPS {
            let inverse = 1.0 / (a + f64::from(k));
            (term, term_log_slope) = (term * x * inverse, term_log_slope - inverse);
            (sum, slope) = (sum + term, slope + term * term_log_slope);
            if term <= sum * f64::EPSILON / 8.0 {
                break;
            }
        }
        Self {
            is_upper: false,
            ratio: sum,
            log_slope: slope / sum,
        }
    }

    /// Legendre's continued fraction by Lentz's method, with each quantity's derivative beside it.
    fn upper(a: f64, x: f64) -> Self {
        let mut base = x + 1.0 - a;
        let (mut above, mut above_slope) = (f64::INFINITY, 0.0);
        let (mut below, mut below_slope) = (base, -1.0);
        let (mut ratio, mut log_slope) = (1.0 / base, 1.0 / base);
        for k in (1..MAX_STEPS).map(f64::from) {
            base += 2.0;
            let advance = |value: f64, slope: f64| {
                let part = k * (a - k) / value;
                (base + part, (k - part * slope) / value - 1.0)
            };
            (above, above_slope) = advance(above, above_slope);
            (below, below_slope) = advance(below, below_slope);
            let (factor, change) = (above / below, above_slope / above - below_slope / below);
            (ratio, log_slope) = (ratio * factor, log_slope + change);
            if (factor - 1.0).abs() <= f64::EPSILON
                && change.abs() <= 4.0 * f64::EPSILON * log_slope.abs()
            {
                break;
            }
        }
        Self {
            is_upper: true,
            ratio,
            log_slope,
        }
    }
}

/// The result where the gamma functions are not defined, or `x` is at an end of its range. As in
/// TensorFlow, those that vanish at zero do so whatever `a` is.
fn edge(a: f64, x: f64, at_zero: f64, at_infinity: f64) -> Option<f64> {
    if x == 0.0 && (a > 0.0 || at_zero == 0.0) {
        Some(at_zero)
    } else if !(x > 0.0 && a > 0.0 && a.is_finite()) {
        Some(f64::NAN)
    } else {
        x.is_infinite().then_some(at_infinity)
    }
}

/// `x / a - 1 - ln(x / a)`, which is how far `x` is from the mean in the density's exponent.
fn deviance(a: f64, x: f64) -> f64 {
    let excess = (x - a) / a;
    if excess.abs() < 0.01 {
        excess * excess / 2.0 * ratio_series(|k| -excess * (k + 1.0) / (k + 2.0))
    } else {
        excess - (x / a).ln()
    }
}

/// `x` times the density.
fn weight(a: f64, x: f64) -> f64 {
    if a < 100.0 {
        return (a * x.ln() - x - libm::lgamma(a)).exp();
    }
    // With Stirling's series the large terms of the exponent cancel before anything is rounded.
    let correction = (1.0 / 12.0 - (1.0 / 360.0 - 1.0 / (1260.0 * a * a)) / (a * a)) / a;
    (a / TAU).sqrt() * (-a * deviance(a, x) - correction).exp()
}

/// The lower and the upper tail.
fn tails(a: f64, x: f64) -> [f64; 2] {
    let (is_upper, tail) = if a < LARGE {
        let tail = Tail::new(a, x);
        (tail.is_upper, tail.ratio * weight(a, x))
    } else {
        let (excess, deviance) = ((x - a) / a, deviance(a, x));
        let eta = (2.0 * deviance).sqrt().copysign(excess);
        let skew = if eta.abs() < 1e-4 {
            eta / 12.0 - 1.0 / 3.0
        } else {
            1.0 / excess - 1.0 / eta
        };
        let normal = libm::erfc((a * deviance).sqrt()) / 2.0;
        (
            excess >= 0.0,
            normal + excess.signum() * skew * weight(a, x) / a,
        )
    };
    if is_upper {
        [1.0 - tail, tail]
    } else {
        [tail, 1.0 - tail]
    }
}

pub(super) fn lower_gamma(a: f64, x: f64) -> f64 {
    edge(a, x, 0.0, 1.0).unwrap_or_else(|| tails(a, x)[0])
}

pub(super) fn upper_gamma(a: f64, x: f64) -> f64 {
    edge(a, x, 1.0, 0.0).unwrap_or_else(|| tails(a, x)[1])
}

/// The derivative of [`lower_gamma`] with respect to `a`.
pub(super) fn lower_gamma_slope(a: f64, x: f64) -> f64 {
    edge(a, x, 0.0, 0.0).unwrap_or_else(|| -sample_slope(a, x) * weight(a, x) / x)
}

/// How fast a sample `x` of the gamma distribution moves with `a`, at the same quantile.
pub(super) fn sample_slope(a: f64, x: f64) -> f64 {
    edge(a, x, 0.0, 0.0).unwrap_or_else(|| {
        if a >= LARGE {
            let excess = (x - a) / a;
            return if excess == 0.0 {
                1.0
            } else {
                x / a * excess.ln_1p() / excess
            };
        }
        let tail = Tail::new(a, x);
        let slope = x * tail.ratio * (tail.log_slope + x.ln() - digamma(a));
        if tail.is_upper { slope } else { -slope }
    })
}

pub(super) fn beta(a: f64, b: f64, x: f64) -> f64 {
    if !(a > 0.0 && b > 0.0 && (0.0..=1.0).contains(&x)) {
        return f64::NAN;
    }
    if x == 0.0 || x == 1.0 {
        return x;
    }
    let logarithm = libm::lgamma(a + b) - libm::lgamma(a) - libm::lgamma(b);
    let weight = (logarithm + a * x.ln() + b * (-x).ln_1p()).exp();
    if weight.is_nan() {
        weight
    } else if x < (a + 1.0) / (a + b + 2.0) {
        weight * beta_fraction(a, b, x) / a
    } else {
        1.0 - weight * beta_fraction(b, a, 1.0 - x) / b
    }
}

/// The continued fraction of the lower tail, by Lentz's method.
fn beta_fraction(a: f64, b: f64, x: f64) -> f64 {
    let nonzero = |value: f64| if value == 0.0 { 1e-300 } else { value };
    let (mut above, mut below) = (1.0, nonzero(1.0 - (a + b) * x / (a + 1.0)));
    let mut value = 1.0 / below;
    for k in (1..MAX_STEPS).map(f64::from) {
        let (middle, before) = (a + 2.0 * k, value);
        let even = k * (b - k) * x / ((middle - 1.0) * middle);
        let odd = -(a + k) * (a + b + k) * x / (middle * (middle + 1.0));
        for part in [even, odd] {
            (above, below) = (nonzero(1.0 + part / above), nonzero(1.0 + part / below));
            value *= above / below;
        }
        if (value - before).abs() <= f64::EPSILON * value.abs() {
            break;
        }
    }
    value
}
