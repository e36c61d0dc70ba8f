//! Scattering with arithmetic.

use std::borrow::Cow;
use std::ops::{Add, Sub};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use millrace_exec::Context;
use millrace_tensor::{
    Bool, DType, Result, TString, Tensor, bail, bf16, f16, try_vec, with_element,
};
use num_traits::{WrappingAdd, WrappingSub};

use super::slices::{NOWHERE, place};
use crate::elementwise::BinaryOp;

/// How an element that arrives meets the one that is there.
#[derive(Clone, Copy, PartialEq)]
pub enum Combine {
    /// The last to arrive stays.
    Replace,
    /// Booleans are joined by "or", and strings end to end.
    Add,
    /// Booleans are joined by "exclusive or".
    Subtract,
    /// The lesser stays, or a NaN.
    Min,
    /// The greater stays, or a NaN.
    Max,
}

impl Combine {
    /// Cuts `source` into a run for each of `starts`, and combines them with the runs there, in
    /// order. The tensors have one type.
    pub fn scatter(self, target: &mut Tensor, source: &Tensor, starts: &[usize]) -> Result<()> {
        if source.is_empty() {
            return Ok(());
        }
        let dtype = source.dtype();
        match (self, dtype) {
            (Self::Replace, _) => return place(target, source, starts),
            (Self::Add, DType::String) => return append(target, source, starts),
            _ => {}
        }
        let runs = Runs {
            target: target.bytes_mut()?,
            source: source.bytes()?,
            starts,
            element_size: source.byte_len() / source.len(),
        };
        if let Self::Min | Self::Max = self {
            return with_element!(
                dtype, [f16, bf16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64],
                T => runs.choose::<T>(self)
            );
        }
        match dtype {
            DType::F16 => runs.sum::<f16>(self),
            DType::BF16 => runs.sum::<bf16>(self),
            DType::F32 | DType::Complex64 => runs.sum::<f32>(self),
            DType::F64 | DType::Complex128 => runs.sum::<f64>(self),
            DType::I8 | DType::U8 => runs.wrapping_sum::<u8>(self),
            DType::I16 | DType::U16 => runs.wrapping_sum::<u16>(self),
            DType::I32 | DType::U32 => runs.wrapping_sum::<u32>(self),
            DType::I64 | DType::U64 => runs.wrapping_sum::<u64>(self),
            DType::Bool if self == Self::Add => runs.each(|a: Bool, b| (a.get() | b.get()).into()),
            DType::Bool => runs.each(|a: Bool, b| (a != b).into()),
            _ => bail!(InvalidArgument, "{dtype} elements cannot be summed"),
        }
        Ok(())
    }
}

/// The operands as bytes, so that a complex number can be seen as two real ones.
struct Runs<'a> {
    target: &'a mut [u8],
    source: &'a [u8],
    starts: &'a [usize],
    element_size: usize,
}

impl Runs<'_> {
    fn each<T: Pod>(self, combine: impl Fn(T, T) -> T) {
        let (target, source) = (cast_slice_mut(self.target), cast_slice(self.source));
        let parts = self.element_size / size_of::<T>();
        let len = source.len() / self.starts.len();
        for (run, &start) in source.chunks_exact(len).zip(self.starts) {
            if start != NOWHERE {
                for (to, &from) in target[start * parts..][..len].iter_mut().zip(run) {
                    *to = combine(*to, from);
                }
            }
        }
    }

    fn sum<T: Pod + Add<Output = T> + Sub<Output = T>>(self, how: Combine) {
        match how {
            Combine::Add => self.each(T::add),
            _ => self.each(T::sub),
        }
    }

    fn wrapping_sum<T: Pod + WrappingAdd + WrappingSub>(self, how: Combine) {
        match how {
            Combine::Add => self.each(|a: T, b| a.wrapping_add(&b)),
            _ => self.each(|a: T, b| a.wrapping_sub(&b)),
        }
    }

    fn choose<T: Pod + PartialOrd>(self, how: Combine) -> Result<()> {
        let is_nan = |value: T| value.partial_cmp(&value).is_none();
        match how {
            Combine::Min => self.each(|a: T, b| if b < a || is_nan(b) { b } else { a }),
            _ => self.each(|a: T, b| if b > a || is_nan(b) { b } else { a }),
        }
        Ok(())
    }
}

fn append(target: &mut Tensor, source: &Tensor, starts: &[usize]) -> Result<()> {
    let len = source.len() / starts.len();
    let runs = source.values::<TString>()?.chunks_exact(len).zip(starts);
    let target = target.values_mut::<TString>()?;
    for (run, &start) in runs.filter(|&(_, &start)| start != NOWHERE) {
        for (to, from) in target[start..].iter_mut().zip(run) {
            let mut joined = try_vec(to.as_bytes().len() + from.as_bytes().len())?;
            joined.extend_from_slice(to.as_bytes());
            joined.extend_from_slice(from.as_bytes());
            *to = TString::new(&joined)?;
        }
    }
    Ok(())
}

/// What the element-wise op of this name gives for `a` and `b`. It may reuse `b`, which is unique.
pub fn pairwise(cx: &Context<'_>, op: &str, a: &Tensor, b: Tensor) -> Result<Tensor> {
    BinaryOp::new(op, a.dtype())?.apply(cx, Cow::Borrowed(a), Cow::Owned(b))
}
