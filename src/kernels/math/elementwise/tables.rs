//! The ops that are one formula of their inputs.

use millrace_exec::{Kernel, Registry, Setup};
use millrace_kernels_core::elementwise::binary::{self, Demand, Shapes};
use millrace_kernels_core::elementwise::broadcasting::FUNCTION_COST;
use millrace_kernels_core::elementwise::formulas::{
    SELU_NEGATIVE_SCALE, SELU_SCALE, complex_quotient,
};
use millrace_kernels_core::elementwise::unary;
use millrace_kernels_core::types::{
    COMPLEX, FLOATS, FLOATS_AND_COMPLEX, INTEGERS, REALS, SIGNED_NUMBERS, SIGNED_REALS,
};
use millrace_kernels_core::{binary_op, unary_op};
use millrace_tensor::{Bool, Complex32 as C64, Complex64 as C128, DType, Result, ensure};
use num_traits::Zero;

use super::{complex, floats};
use crate::WIDE_FLOATS;

pub(super) fn register(registry: &mut Registry) {
    unary::register_table(registry, UNARY, |setup| {
        unary::prepare_formula(UNARY, setup)
    });
    binary::register_table(registry, BINARY, |setup| binary::prepare(BINARY, setup));
    registry.op("Complex").kernel(join_parts);
}

#[rustfmt::skip]
static UNARY: &[unary::Entry] = &[
    unary_op!("Floor", FLOATS, |x| [f32, f64] x.floor()),
    unary_op!("Ceil", FLOATS, |x| [f32, f64] x.ceil()),
    unary_op!("Round" | "Rint", SIGNED_REALS, |x| [f32, f64] x.round_ties_even(); [i32, i64] x),
    unary_op!("Sign", SIGNED_NUMBERS, |x| [f32, f64] if x == 0.0 { 0.0 } else { x.signum() }; [i32, i64] x.signum();
        [C128] unless_zero(x, || x / x.norm())),
    unary_op!("IsNan", FLOATS, |x| [f32, f64] Bool::from(x.is_nan())),
    unary_op!("IsInf", FLOATS, |x| [f32, f64] Bool::from(x.is_infinite())),
    unary_op!("IsFinite", FLOATS, |x| [f32, f64] Bool::from(x.is_finite())),
    unary_op!("Softsign", FLOATS, |x| [f32, f64] x / (x.abs() + 1.0)),

    unary_op!("Expm1", FLOATS_AND_COMPLEX, f32 => floats::exp_m1, |x| [f64] x.exp_m1(); [C128] complex::exp_m1(x)),
    unary_op!("Log1p", FLOATS_AND_COMPLEX, f32 => floats::ln_1p, |x| [f64] x.ln_1p(); [C128] complex::ln_1p(x)),
    unary_op!("Sin", FLOATS_AND_COMPLEX, f32 => floats::sine::<false>, |x| [f64, C128] x.sin()),
    unary_op!("Cos", FLOATS_AND_COMPLEX, f32 => floats::sine::<true>, |x| [f64, C128] x.cos()),
    unary_op!("Tan", FLOATS_AND_COMPLEX, |x| [f32, f64] x.tan(); [C128] complex::tan(x)).cost(FUNCTION_COST),
    unary_op!("Sinh", FLOATS_AND_COMPLEX, |x| [f32, f64, C128] x.sinh()).cost(FUNCTION_COST),
    unary_op!("Cosh", FLOATS_AND_COMPLEX, |x| [f32, f64, C128] x.cosh()).cost(FUNCTION_COST),
    unary_op!("Asin", FLOATS_AND_COMPLEX, |x| [f32, f64] x.asin(); [C128] complex::asin(x)).cost(FUNCTION_COST),
    unary_op!("Acos", FLOATS_AND_COMPLEX, |x| [f32, f64] x.acos(); [C128] complex::acos(x)).cost(FUNCTION_COST),
    unary_op!("Atan", FLOATS_AND_COMPLEX, |x| [f32, f64] x.atan(); [C128] complex::atan(x)).cost(FUNCTION_COST),
    // The standard library's forms of these three overflow for large values, or lose digits near 1.
    unary_op!("Asinh", FLOATS_AND_COMPLEX, |x| [f32] libm::asinhf(x); [f64] libm::asinh(x); [C128] complex::asinh(x))
        .cost(FUNCTION_COST),
    unary_op!("Acosh", FLOATS_AND_COMPLEX, |x| [f32] if x < 1.0 { f32::NAN } else { libm::acoshf(x) };
        [f64] if x < 1.0 { f64::NAN } else { libm::acosh(x) }; [C128] complex::acosh(x))
        .cost(FUNCTION_COST),
    unary_op!("Atanh", FLOATS_AND_COMPLEX, |x| [f32] libm::atanhf(x); [f64] libm::atanh(x); [C128] complex::atanh(x))
        .cost(FUNCTION_COST),

    unary_op!("Real", COMPLEX, |x| [C64, C128] x.re),
    unary_op!("Imag", COMPLEX, |x| [C64, C128] x.im),
    unary_op!("Conj", COMPLEX, |x| [C64, C128] x.conj()),
    unary_op!("Angle", COMPLEX, |x| [C64, C128] x.arg()).cost(FUNCTION_COST),
    unary_op!("ComplexAbs", COMPLEX, |x| [C64] complex::modulus(x); [C128] x.norm()),

    unary_op!("Invert", INTEGERS, |x| [u8, i32, i64, u64] !x),
    // Widening would count the copies of a sign bit.
    unary_op!("PopulationCount", INTEGERS, |x| [i8, i16, i32, i64, u8, u64] x.count_ones() as u8),
];

#[rustfmt::skip]
static BINARY: &[binary::Entry] = &[
    binary_op!("TruncateDiv", REALS, |a, b| [f32, f64] (a / b).trunc(); [i32, i64, u64] a.wrapping_div(b))
        .integers(Demand::NotZero),
    binary_op!("Mod" | "TruncateMod", SIGNED_REALS, |a, b| [f32, f64] a % b; [i32, i64] a.wrapping_rem(b))
        .integers(Demand::NotZero),
    binary_op!("DivNoNan", FLOATS_AND_COMPLEX, |a, b| [f32, f64] unless_zero(b, || a / b);
        [C128] unless_zero(b, || complex_quotient(a, b))),
    binary_op!("MulNoNan", FLOATS_AND_COMPLEX, |a, b| [f32, f64, C128] unless_zero(b, || a * b)),
    binary_op!("Xdivy", FLOATS_AND_COMPLEX, |a, b| [f32, f64] unless_zero(a, || a / b);
        [C128] unless_zero(a, || complex_quotient(a, b))),
    binary_op!("Xlogy", FLOATS_AND_COMPLEX, |a, b| [f32, f64, C128] unless_zero(a, || a * b.ln())).cost(FUNCTION_COST),
    binary_op!("Xlog1py", FLOATS_AND_COMPLEX, |a, b| [f32, f64] unless_zero(a, || a * b.ln_1p());
        [C128] unless_zero(a, || a * complex::ln_1p(b)))
        .cost(FUNCTION_COST),
    binary_op!("Atan2", FLOATS, |a, b| [f32, f64] a.atan2(b)).cost(FUNCTION_COST),
    binary_op!("NextAfter", WIDE_FLOATS, |a, b| [f32] libm::nextafterf(a, b); [f64] libm::nextafter(a, b)),
    binary_op!("Complex", WIDE_FLOATS, |a, b| [f32] C64::new(a, b); [f64] C128::new(a, b)),

    binary_op!("BitwiseAnd", INTEGERS, |a, b| [u8, i32, i64, u64] a & b),
    binary_op!("BitwiseOr", INTEGERS, |a, b| [u8, i32, i64, u64] a | b),
    binary_op!("BitwiseXor", INTEGERS, |a, b| [u8, i32, i64, u64] a ^ b),
    // The distance is clamped to the type's width, so no type can stand in for another.
    binary_op!("LeftShift", INTEGERS, |a, b| [i8, i16, i32, i64, u8, u16, u32, u64] a << distance(b)),
    binary_op!("RightShift", INTEGERS, |a, b| [i8, i16, i32, i64, u8, u16, u32, u64] a >> distance(b)),

    // Gradients, from the function's result `y` or its argument `x`. For the first two, it is
    // the caller who conjugates a complex `y`.
    binary_op!("TanhGrad", FLOATS_AND_COMPLEX, |y, dy| [f32, f64, C128] dy * (1.0 - y * y))
        .shapes(Shapes::EqualCounts),
    binary_op!("SigmoidGrad", FLOATS_AND_COMPLEX, |y, dy| [f32, f64, C128] dy * y * (1.0 - y))
        .shapes(Shapes::EqualCounts),
    binary_op!("SqrtGrad", FLOATS_AND_COMPLEX, |y, dy| [f32, f64] 0.5 * dy / y; [C128] complex_quotient(0.5 * dy, y.conj()))
        .shapes(Shapes::EqualCounts),
    binary_op!("RsqrtGrad", FLOATS_AND_COMPLEX, |y, dy| [f32, f64] -0.5 * (dy * y) * (y * y);
        [C128] -0.5 * dy * (y * y * y).conj())
        .shapes(Shapes::EqualCounts),
    binary_op!("ReciprocalGrad" | "InvGrad", FLOATS_AND_COMPLEX, |y, dy| [f32, f64] -dy * y * y; [C128] -dy * (y * y).conj())
        .shapes(Shapes::EqualCounts),
    binary_op!("EluGrad", FLOATS, |dy, y| [f32, f64] if y < 0.0 { dy * (y + 1.0) } else { dy }).shapes(Shapes::Equal),
    binary_op!("SeluGrad", FLOATS, |dy, y| [f32] dy * selu_slope(y.into()) as f32; [f64] dy * selu_slope(y))
        .shapes(Shapes::Equal),
    binary_op!("SoftplusGrad", FLOATS, |dy, x| [f32, f64] dy / ((-x).exp() + 1.0))
        .shapes(Shapes::Equal)
        .cost(FUNCTION_COST),
    binary_op!("SoftsignGrad", FLOATS, |dy, x| [f32, f64] dy / (x.abs() + 1.0).powi(2)).shapes(Shapes::Equal),
];

/// Zero if `guard` is, whatever `value` would be.
#[inline(always)]
fn unless_zero<T: Zero>(guard: T, value: impl FnOnce() -> T) -> T {
    if guard.is_zero() { T::zero() } else { value() }
}

/// How far a shift goes: at least nowhere, and at most all bits but one.
#[inline(always)]
fn distance<T: Ord + Zero + TryInto<u32>>(wanted: T) -> u32 {
    let most = 8 * size_of::<T>() as u32 - 1;
    (wanted.max(T::zero()).try_into()).map_or(most, |wanted| wanted.min(most))
}

#[inline(always)]
fn selu_slope(result: f64) -> f64 {
    if result < 0.0 {
        result + SELU_NEGATIVE_SCALE
    } else {
        SELU_SCALE
    }
}

/// `Complex`, whose signature leaves the result's precision open.
fn join_parts(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (part, whole) = (setup.dtype(0), setup.outputs()[0].dtype);
    ensure!(
        (part == DType::F32) == (whole == DType::Complex64),
        "No OpKernel was registered to make {whole} from {part} parts"
    );
    binary::prepare(BINARY, setup)
}
