//! Complex functions whose textbook formulas cancel, overflow or take the wrong side of a cut.
//!
//! The inverse functions are Kahan's, in which the sign of a zero chooses the side.

use millrace_kernels_core::elementwise::formulas::complex_tanh;
use millrace_tensor::{Complex32, Complex64 as C128};

/// Reflects in the diagonal, which turns a circular function into the hyperbolic one and back.
fn swap(z: C128) -> C128 {
    C128::new(z.im, z.re)
}

/// The square roots of `1 - z` and `1 + z`.
fn roots(z: C128) -> (C128, C128) {
    (
        C128::new(1.0 - z.re, -z.im).sqrt(),
        C128::new(1.0 + z.re, z.im).sqrt(),
    )
}

/// The squares cannot overflow in `f64`, which is quicker than `hypot`.
#[inline]
pub(super) fn modulus(z: Complex32) -> f32 {
    if z.re.is_infinite() || z.im.is_infinite() {
        return f32::INFINITY;
    }
    C128::new(z.re.into(), z.im.into()).norm_sqr().sqrt() as f32
}

pub(super) fn exp_m1(z: C128) -> C128 {
    let (grown, half_sine) = (z.re.exp_m1(), (z.im / 2.0).sin());
    C128::new(
        grown * z.im.cos() - 2.0 * half_sine * half_sine,
        z.re.exp() * z.im.sin(),
    )
}

pub(super) fn ln_1p(z: C128) -> C128 {
    if z.l1_norm() < 0.5 {
        let excess = z.re * (2.0 + z.re) + z.im * z.im;
        C128::new(excess.ln_1p() / 2.0, z.im.atan2(1.0 + z.re))
    } else {
        C128::new(1.0 + z.re, z.im).ln()
    }
}

pub(super) fn tan(z: C128) -> C128 {
    swap(complex_tanh(swap(z)))
}

pub(super) fn asin(z: C128) -> C128 {
    let (below, above) = roots(z);
    C128::new(
        z.re.atan2((below * above).re),
        libm::asinh((below.conj() * above).im),
    )
}

pub(super) fn acos(z: C128) -> C128 {
    let (below, above) = roots(z);
    C128::new(
        2.0 * below.re.atan2(above.re),
        libm::asinh((above.conj() * below).im),
    )
}

pub(super) fn atan(z: C128) -> C128 {
    swap(atanh(swap(z)))
}

pub(super) fn asinh(z: C128) -> C128 {
    swap(asin(swap(z)))
}

pub(super) fn acosh(z: C128) -> C128 {
    let turned = acos(z);
    C128::new(turned.im.abs(), turned.re.copysign(z.im))
}

pub(super) fn atanh(z: C128) -> C128 {
    let (x, y) = (z.re.abs(), z.im);
    let distance = (1.0 - x).hypot(y);
    let re = (4.0 * (x / distance) / distance).ln_1p() / 4.0;
    C128::new(
        re.copysign(z.re),
        (2.0 * y).atan2((1.0 - x) * (1.0 + x) - y * y) / 2.0,
    )
}
