//! The inverses of the normal distribution and of the error function.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

pub(super) fn normal(probability: f64) -> f64 {
    let centred = probability - 0.5;
    distance(centred.abs(), probability.min(1.0 - probability)).copysign(centred)
}

pub(super) fn erf_inverse(x: f64) -> f64 {
    (distance(x.abs() / 2.0, (1.0 - x.abs()) / 2.0) * FRAC_1_SQRT_2).copysign(x)
}

/// The point with the mass `inside` between it and the mean, and `outside` beyond it. They sum to
/// a half, and the smaller is the exact one.
fn distance(inside: f64, outside: f64) -> f64 {
    if outside == 0.0 {
        return f64::INFINITY;
    }
    let (is_central, root) = (inside < outside, TAU.sqrt());
    let mut z = if is_central {
        let z = inside * root;
        z + z.powi(3) / 6.0
    } else {
        // Hastings's approximation, which is within 4.5e-4.
        let t = (-2.0 * outside.ln()).sqrt();
        t - (2.515517 + t * (0.802853 + t * 0.010328))
            / (1.0 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
    };
    // Each step of Halley's method triples the correct digits.
    for _ in 0..2 {
        let surplus = if is_central {
            libm::erf(z * FRAC_1_SQRT_2) / 2.0 - inside
        } else {
            outside - libm::erfc(z * FRAC_1_SQRT_2) / 2.0
        };
        let step = surplus * root * (z * z / 2.0).exp();
        z -= step / (1.0 + z * step / 2.0);
    }
    z
}
