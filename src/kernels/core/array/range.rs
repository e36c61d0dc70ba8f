//! Evenly spaced numbers.

use std::fmt::Display;

use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{DType, Element, PartialShape, Result, Tensor, bf16, ensure, error, f16};
use num_traits::{AsPrimitive, Float, Zero};

use super::geometry::one;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("Range")
        .shape(range_shape)
        .kernel(range)
        .types("Tidx", {
            use DType::*;
            &[I8, I16, I32, I64, U16, U32, F16, BF16, F32, F64]
        });
}

/// A type that can be counted in.
trait Step: Element + Copy + PartialOrd + Zero + Display {
    /// How many steps of `delta` start before `limit`, if that is a number of any use.
    fn count(start: Self, limit: Self, delta: Self) -> Option<usize>;

    fn nth(start: Self, delta: Self, index: usize) -> Self;
}

macro_rules! integer_steps {
    ($($type:ty),+) => {$(
        impl Step for $type {
            fn count(start: Self, limit: Self, delta: Self) -> Option<usize> {
                start.abs_diff(limit).div_ceil(delta.abs_diff(0)).try_into().ok()
            }

            // The result is in range even where the product is not.
            fn nth(start: Self, delta: Self, index: usize) -> Self {
                start.wrapping_add(delta.wrapping_mul(index as Self))
            }
        }
    )+};
}

macro_rules! float_steps {
    ($($type:ty),+) => {$(
        impl Step for $type {
            fn count(start: Self, limit: Self, delta: Self) -> Option<usize> {
                num_traits::cast(Float::ceil(Float::abs((limit - start) / delta)))
            }

            fn nth(start: Self, delta: Self, index: usize) -> Self {
                start + AsPrimitive::<Self>::as_(index as f64) * delta
            }
        }
    )+};
}

integer_steps!(i8, i16, i32, i64, u16, u32);
float_steps!(f16, bf16, f32, f64);

macro_rules! with_step {
    ($dtype:expr, $T:ident => $body:expr) => {
        millrace_tensor::with_element!(
            $dtype, [i8, i16, i32, i64, u16, u32, f16, bf16, f32, f64], $T => $body
        )
    };
}

/// The start, the step and the length.
fn progression<T: Step>([start, limit, delta]: [&Tensor; 3]) -> Result<(T, T, usize)> {
    let (start, limit) = (*start.item::<T>("start")?, *limit.item::<T>("limit")?);
    let delta = *delta.item::<T>("delta")?;
    ensure!(
        delta > T::zero() && start <= limit || delta < T::zero() && start >= limit,
        "steps of {delta} do not lead from {start} to {limit}"
    );
    let len = T::count(start, limit, delta).filter(|&len| len <= isize::MAX as usize);
    let too_long = || {
        error!(
            InvalidArgument,
            "there are too many steps of {delta} from {start} to {limit}"
        )
    };
    Ok((start, delta, len.ok_or_else(too_long)?))
}

fn range_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let [Some(start), Some(limit), Some(delta)] = [0, 1, 2].map(|input| cx.constant(input)) else {
        return one(&[None]);
    };
    let operands = [&start, &limit, &delta];
    let len = with_step!(start.dtype(), T => progression::<T>(operands).map(|found| found.2))?;
    one(&[Some(len)])
}

fn range(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    fn generate<T: Step>(cx: &Context<'_>, operands: [&Tensor; 3]) -> Result<Tensor> {
        let (start, delta, len) = progression::<T>(operands)?;
        let mut output = cx.alloc(T::DTYPE, &[len])?;
        for (index, value) in output.values_mut()?.iter_mut().enumerate() {
            *value = T::nth(start, delta, index);
        }
        Ok(output)
    }
    kernel(|cx, inputs| {
        let operands = [&inputs[0], &inputs[1], &inputs[2]];
        Ok(with_step!(inputs[0].dtype(), T => generate::<T>(cx, operands))?.into())
    })
}
