//! Rows of evenly spaced numbers.

use std::fmt::Display;

use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{add, partial};
use millrace_kernels_core::array::indices::to_indices;
use millrace_tensor::DType::{self, F32, F64, I32, I64};
use millrace_tensor::{Dim, Element, PartialShape, Result, bail, ensure, try_vec, with_element};

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("RaggedRange")
        .shape(result_shapes)
        .kernel(range)
        .types("T", &[F32, F64, I32, I64]);
}

/// A type that can be counted in.
trait Step: Element + Copy + PartialOrd + Display {
    /// How many steps start before `limit`, which `delta` leads towards; `None` if too many.
    fn count(start: Self, limit: Self, delta: Self) -> Option<usize>;

    fn next(self, delta: Self) -> Self;
}

macro_rules! steps {
    ($($int:ty),+; $($float:ty),+) => {
        $(impl Step for $int {
            fn count(start: Self, limit: Self, delta: Self) -> Option<usize> {
                start.abs_diff(limit).div_ceil(delta.unsigned_abs()).try_into().ok()
            }

            fn next(self, delta: Self) -> Self {
                self.wrapping_add(delta)
            }
        })+
        $(impl Step for $float {
            fn count(start: Self, limit: Self, delta: Self) -> Option<usize> {
                num_traits::cast(((limit - start) / delta).abs().ceil())
            }

            fn next(self, delta: Self) -> Self {
                self + delta
            }
        })+
    };
}

steps!(i32, i64; f32, f64);

/// Each operand is a scalar, or has an entry for each row.
fn row_count(operands: [&PartialShape; 3]) -> Result<Dim> {
    let mut vectors = operands
        .into_iter()
        .filter(|shape| shape.rank() != Some(0))
        .peekable();
    if vectors.peek().is_none() {
        return Ok(Some(1));
    }
    vectors.try_fold(None, |rows, shape| {
        PartialShape::merge_dims(rows, shape.with_rank::<1>()?[0])
    })
}

fn result_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let rows = row_count([0, 1, 2].map(|input| cx.shape(input)))?;
    Ok(vec![partial(&[add(rows, Some(1))?]), partial(&[None])])
}

fn generate<T: Step>(
    cx: &Context<'_>,
    inputs: &Inputs<'_>,
    rows: usize,
    dtype: DType,
) -> Result<Outputs> {
    let operands = [
        inputs[0].values::<T>()?,
        inputs[1].values()?,
        inputs[2].values()?,
    ];
    let row = |row: usize| operands.map(|operand| operand[row.min(operand.len() - 1)]);
    let (mut splits, mut total, zero) = (try_vec(rows + 1)?, 0usize, T::default());
    splits.push(total);
    for [start, limit, delta] in (0..rows).map(row) {
        ensure!(delta != zero, "deltas must not be zero");
        if !(delta > zero && limit < start || delta < zero && limit > start) {
            let Some(sum) = T::count(start, limit, delta).and_then(|len| total.checked_add(len))
            else {
                bail!(
                    InvalidArgument,
                    "there are too many steps of {delta} from {start} to {limit}"
                );
            };
            total = sum;
        }
        splits.push(total);
    }
    let nested = to_indices(cx, dtype, &[rows + 1], &splits)?;
    let mut output = cx.alloc(T::DTYPE, &[total])?;
    let values = output.values_mut::<T>()?;
    for (bounds, [mut value, _, delta]) in splits.windows(2).zip((0..rows).map(row)) {
        // Floats are summed step by step, since that is how TensorFlow rounds them.
        for slot in &mut values[bounds[0]..bounds[1]] {
            (*slot, value) = (value, value.next(delta));
        }
    }
    Ok([nested, output].into())
}

fn range(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("Tsplits")?;
    kernel(move |cx, inputs| {
        let shapes = [0, 1, 2].map(|input| PartialShape::from(inputs[input].shape()));
        let rows = row_count(shapes.each_ref())?.unwrap_or_default();
        with_element!(inputs[0].dtype(), [f32, f64, i32, i64], T => generate::<T>(cx, inputs, rows, dtype))
    })
}
