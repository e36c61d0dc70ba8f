//! The arithmetic of a reduction.

use millrace_tensor::{Element, Result, Tensor, bail, bf16, f16, with_element};

use crate::Parcel;

/// How many elements are copied in before they are combined, so that they are still in the cache.
const BLOCK: usize = 16 << 10;

#[derive(Clone, Copy)]
enum Operator {
    Add,
    Mul,
    Min,
    Max,
}

/// How the members' inputs are combined.
#[derive(Clone, Copy)]
pub(crate) struct Reduction {
    operator: Operator,
    /// Whether the result is divided by the number of members.
    divides: bool,
}

trait Number: Element + Copy + PartialOrd {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn over(self, count: usize) -> Self;

    /// `self` if it is NaN or `wins`, and otherwise `other`, which may be NaN too.
    fn pick(self, wins: bool, other: Self) -> Self {
        let is_nan = self.partial_cmp(&self).is_none();
        if wins || is_nan { self } else { other }
    }
}

macro_rules! number {
    ($($type:ty: $plus:path, $times:path, $count:expr;)*) => {$(
        impl Number for $type {
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            fn times(self, other: Self) -> Self {
                $times(self, other)
            }

            fn over(self, count: usize) -> Self {
                self / $count(count)
            }
        }
    )*};
}

number! {
    f16: std::ops::Add::add, std::ops::Mul::mul, |count| f16::from_f32(count as f32);
    bf16: std::ops::Add::add, std::ops::Mul::mul, |count| bf16::from_f32(count as f32);
    f32: std::ops::Add::add, std::ops::Mul::mul, |count| count as f32;
    f64: std::ops::Add::add, std::ops::Mul::mul, |count| count as f64;
    i32: i32::wrapping_add, i32::wrapping_mul, |count| count as i32;
    i64: i64::wrapping_add, i64::wrapping_mul, |count| count as i64;
}

impl Reduction {
    /// From the values of the attributes `merge_op` and `final_op`.
    pub(crate) fn new(merge_op: &str, final_op: &str) -> Result<Self> {
        let operator = match merge_op {
            "Add" => Operator::Add,
            "Mul" => Operator::Mul,
            "Min" => Operator::Min,
            "Max" => Operator::Max,
            other => bail!(InvalidArgument, "'{other}' is no reduction"),
        };
        let divides = final_op == "Div";
        Ok(Self { operator, divides })
    }

    /// Combines a member's chunk with what the members before it have made. The last member also
    /// gives their number.
    pub(crate) fn merge(
        self,
        own: &Tensor,
        mut others: Parcel,
        members: Option<usize>,
    ) -> Result<Tensor> {
        let mut merged = Tensor::zeros(own.dtype(), &[own.len()])?;
        let size = own.dtype().size().unwrap_or_default();
        for start in (0..own.len()).step_by(BLOCK) {
            let end = own.len().min(start + BLOCK);
            others.pour(&mut merged.bytes_mut()?[start * size..end * size]);
            with_element!(own.dtype(), [f16, bf16, f32, f64, i32, i64], T => {
                let (block, own) = (merged.values_mut::<T>()?, own.values::<T>()?);
                self.combine(&mut block[start..end], &own[start..end], members);
                Ok(())
            })?;
        }
        Ok(merged)
    }

    fn combine<T: Number>(self, block: &mut [T], own: &[T], members: Option<usize>) {
        let pairs = block.iter_mut().zip(own);
        match self.operator {
            Operator::Add => pairs.for_each(|(a, &b)| *a = a.plus(b)),
            Operator::Mul => pairs.for_each(|(a, &b)| *a = a.times(b)),
            Operator::Min => pairs.for_each(|(a, &b)| *a = a.pick(*a < b, b)),
            Operator::Max => pairs.for_each(|(a, &b)| *a = a.pick(*a > b, b)),
        }
        if let Some(count) = members.filter(|_| self.divides) {
            block.iter_mut().for_each(|a| *a = a.over(count));
        }
    }
}
