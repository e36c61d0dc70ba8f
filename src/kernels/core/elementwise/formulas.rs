//! The scalar formulas that are too long for a line of a table.

use millrace_tensor::{Complex64, Result, TString, try_vec};
use num_traits::{Float, PrimInt, WrappingMul};

/// SELU's slope above zero.
pub const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
/// SELU's factor of `e^x - 1` below zero.
pub const SELU_NEGATIVE_SCALE: f64 = 1.758_099_340_847_376_8;

/// The greater value, or NaN if either is.
#[inline]
pub fn maximum<T: PartialOrd>(a: T, b: T) -> T {
    if a < b || b.partial_cmp(&b).is_none() {
        b
    } else {
        a
    }
}

/// The lesser value, or NaN if either is.
#[inline]
pub fn minimum<T: PartialOrd>(a: T, b: T) -> T {
    if b < a || b.partial_cmp(&b).is_none() {
        b
    } else {
        a
    }
}

/// Whether a remainder that has the dividend's sign must move by one divisor to have the divisor's.
pub(super) fn opposes<T: PartialOrd + Default>(remainder: T, divisor: T) -> bool {
    let zero = T::default();
    remainder != zero && (remainder < zero) != (divisor < zero)
}

/// Turns the remainder of a division that rounds toward zero into that of one that rounds down.
pub(super) fn floored<T: PartialOrd + Default + Copy + std::ops::Add<Output = T>>(
    remainder: T,
    divisor: T,
) -> T {
    if opposes(remainder, divisor) {
        remainder + divisor
    } else {
        remainder
    }
}

/// A power that wraps, for an exponent that is not negative.
pub(super) fn integer_power<T: PrimInt + WrappingMul>(mut base: T, mut exponent: T) -> T {
    let mut result = T::one();
    while exponent > T::zero() {
        if exponent & T::one() == T::one() {
            result = result.wrapping_mul(&base);
        }
        (base, exponent) = (base.wrapping_mul(&base), exponent >> 1);
    }
    result
}

pub(super) fn softplus<T: Float>(x: T) -> T {
    x.max(T::zero()) + (-x.abs()).exp().ln_1p()
}

/// `a / b`, without squaring the parts of `b`, which could overflow or vanish.
pub fn complex_quotient(a: Complex64, b: Complex64) -> Complex64 {
    let size = b.re.abs().max(b.im.abs());
    if size == 0.0 {
        return a / b.re;
    }
    let unit = b / size;
    a * unit.conj() / unit.norm_sqr() / size
}

pub(super) fn complex_reciprocal(x: Complex64) -> Complex64 {
    complex_quotient(1.0.into(), x)
}

/// The hyperbolic tangent, also far from the imaginary axis.
pub fn complex_tanh(x: Complex64) -> Complex64 {
    // Further out the usual quotient is infinity over infinity, and the result long since 1.
    if x.re.abs() > 300.0 {
        x.re.signum().into()
    } else {
        x.tanh()
    }
}

pub(super) fn concatenate(a: &TString, b: &TString) -> Result<TString> {
    let (a, b) = (a.as_bytes(), b.as_bytes());
    let mut bytes = try_vec(a.len() + b.len())?;
    bytes.extend_from_slice(a);
    bytes.extend_from_slice(b);
    TString::new(&bytes)
}
