//! Sets of data types that many ops share, for [`OpEntry::types`](millrace_exec::OpEntry::types).

use millrace_tensor::DType::{self, *};

/// The floats of 16 bits and more.
pub const FLOATS: &[DType] = &[F16, BF16, F32, F64];

/// The complex numbers.
pub const COMPLEX: &[DType] = &[Complex64, Complex128];

/// [`FLOATS`] and [`COMPLEX`].
pub const FLOATS_AND_COMPLEX: &[DType] = &[F16, BF16, F32, F64, Complex64, Complex128];

/// The integers of 8 bits and more.
pub const INTEGERS: &[DType] = &[I8, I16, I32, I64, U8, U16, U32, U64];

/// The integers that serve as indices and sizes.
pub const INDICES: &[DType] = &[I32, I64];

/// [`FLOATS`] and [`INTEGERS`].
pub const REALS: &[DType] = &[F16, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64];

/// The [`REALS`] that have a sign.
pub const SIGNED_REALS: &[DType] = &[F16, BF16, F32, F64, I8, I16, I32, I64];

/// [`SIGNED_REALS`] and [`COMPLEX`].
pub const SIGNED_NUMBERS: &[DType] = &[
    F16, BF16, F32, F64, I8, I16, I32, I64, Complex64, Complex128,
];

/// [`REALS`] and [`COMPLEX`].
pub const NUMBERS: &[DType] = &[
    F16, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Complex64, Complex128,
];

/// [`NUMBERS`] and booleans: the types that have a zero and a one.
pub const NUMBERS_AND_BOOL: &[DType] = &[
    F16, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Complex64, Complex128, Bool,
];

/// Every type, for an op that moves elements without looking at them.
pub const ANY: &[DType] = DType::ALL;
