//! The four ways in which scans and segment ops combine values.

use millrace_exec::Context;
use millrace_kernels_core::cast::one;
use millrace_kernels_core::widen::{narrow, wide_type};
use millrace_tensor::{Complex64 as C128, DType, Element, Result, Tensor, bf16, f16, with_element};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fold {
    Sum,
    Prod,
    Max,
    Min,
}

impl Fold {
    /// The fold of no values of `dtype`, as a scalar of its wide type. A limit is finite.
    pub(crate) fn of_nothing(self, cx: &Context<'_>, dtype: DType) -> Result<Tensor> {
        let value = match self {
            Self::Sum => return cx.zeros(wide_type(dtype), &[]),
            Self::Prod => return one(wide_type(dtype)),
            Self::Max | Self::Min => with_element!(
                dtype, [f16, bf16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64],
                T => cx.tensor(&[], &[if self == Self::Max { T::MIN } else { T::MAX }])
            )?,
        };
        narrow(cx, value, wide_type(dtype))
    }
}

/// Sums and products in the wide types. Integers wrap.
pub(crate) trait Arithmetic: Element + Copy {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! arithmetic {
    ($($type:ty),+: $plus:path, $times:path) => {$(
        impl Arithmetic for $type {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )+};
}

arithmetic!(f32, f64, C128: std::ops::Add::add, std::ops::Mul::mul);
arithmetic!(i32, i64, u64: Self::wrapping_add, Self::wrapping_mul);

/// Evaluates a `Result` expression with `$T` as a wide type, and `$combine` as a fold's function of it.
macro_rules! with_fold {
    ($fold:expr, $dtype:expr, |$combine:ident, $T:ident| $body:expr) => {{
        use millrace_kernels_core::elementwise::formulas::{maximum, minimum};
        use millrace_tensor::{Complex64, with_element};
        use $crate::fold::{Arithmetic, Fold};
        match $fold {
            Fold::Sum => with_element!($dtype, [f32, f64, Complex64, i32, i64, u64], $T => {
                let $combine = <$T>::plus;
                $body
            }),
            Fold::Prod => with_element!($dtype, [f32, f64, Complex64, i32, i64, u64], $T => {
                let $combine = <$T>::times;
                $body
            }),
            Fold::Max => with_element!($dtype, [f32, f64, i32, i64, u64], $T => {
                let $combine = maximum::<$T>;
                $body
            }),
            Fold::Min => with_element!($dtype, [f32, f64, i32, i64, u64], $T => {
                let $combine = minimum::<$T>;
                $body
            }),
        }
    }};
}
pub(crate) use with_fold;
