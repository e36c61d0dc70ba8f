//! Computing narrow types in wider ones, so that arithmetic is compiled for only a few.

use std::borrow::Cow;

use millrace_exec::Context;
use millrace_tensor::{DType, Element, Result, Tensor};

use crate::cast::Conversion;

/// The type that holds every value of `dtype` and stands in for it. Integers wrap when they are
/// narrowed again, so sums and products come out as in the narrow type.
pub fn wide_type(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 => DType::F32,
        DType::I8 | DType::I16 | DType::U8 | DType::U16 => DType::I32,
        DType::U32 => DType::U64,
        DType::Complex64 => DType::Complex128,
        other => other,
    }
}

/// The tensor in its [`wide_type`].
pub fn widen<'a>(cx: &Context<'_>, tensor: &'a Tensor) -> Result<Cow<'a, Tensor>> {
    convert(cx, Cow::Borrowed(tensor), wide_type(tensor.dtype()))
}

/// A result in the type that it was computed for.
pub fn narrow(cx: &Context<'_>, tensor: Tensor, dtype: DType) -> Result<Tensor> {
    convert(cx, Cow::Owned(tensor), dtype).map(Cow::into_owned)
}

/// The tensor as `dtype`, cast only if it has another type.
#[inline]
pub fn convert<'a>(
    cx: &Context<'_>,
    tensor: Cow<'a, Tensor>,
    dtype: DType,
) -> Result<Cow<'a, Tensor>> {
    if tensor.dtype() == dtype {
        Ok(tensor)
    } else {
        Conversion::new(tensor.dtype(), dtype, false)?
            .run(cx, &tensor)
            .map(Cow::Owned)
    }
}

/// A function of each element, on the calling thread.
pub fn map<T: Element + Copy, U: Element>(
    cx: &Context<'_>,
    tensor: &Tensor,
    function: impl Fn(T) -> U,
) -> Result<Tensor> {
    let mut output = cx.alloc(U::DTYPE, tensor.shape())?;
    for (result, &value) in output.values_mut()?.iter_mut().zip(tensor.values()?) {
        *result = function(value);
    }
    Ok(output)
}
