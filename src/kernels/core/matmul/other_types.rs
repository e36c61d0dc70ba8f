//! Products of doubles, complex numbers and integers.

use millrace_compute::matmul::{Matrix, Product, multiply_wide};
use millrace_exec::Context;
use millrace_tensor::{Cell, DType, Result, Tensor, with_element};

use super::sizes::Sizes;

/// The product of two tensors of one wide type other than `f32`.
pub(super) fn multiply(
    cx: &Context<'_>,
    sizes: &Sizes,
    left: &Tensor,
    right: &Tensor,
) -> Result<Tensor> {
    let mut output = cx.zeros(left.dtype(), &sizes.output)?;
    let (product, tensors) = (sizes.product, (left, right, &mut output));
    match left.dtype() {
        DType::F64 => each::<f64>(sizes, tensors, |a, b, out| {
            multiply_wide(cx.pool(), product, a, b, out)
        }),
        DType::Complex128 => each::<[f64; 2]>(sizes, tensors, |a, b, out| {
            multiply_wide(cx.pool(), product, a, b, out)
        }),
        integer => with_element!(integer, [i32, i64], T => each::<T>(sizes, tensors, |a, b, out| {
            accumulate(product, a, b, out, |sum, a, b| sum.wrapping_add(a.wrapping_mul(b)))
        })),
    }?;
    Ok(output)
}

/// Calls `multiply` with the operands and the result of each product in the batch.
fn each<T: Cell>(
    sizes: &Sizes,
    (left, right, output): (&Tensor, &Tensor, &mut Tensor),
    multiply: impl Fn(Matrix<T>, Matrix<T>, &mut [T]),
) -> Result<()> {
    let (left, right) = (left.cells()?, right.cells()?);
    let len = (sizes.product.rows * sizes.product.columns).max(1);
    for (index, out) in output.cells_mut()?.chunks_mut(len).enumerate() {
        let starts = sizes.starts(index);
        multiply(
            sizes.matrix(0, &left[starts[0]..]),
            sizes.matrix(1, &right[starts[1]..]),
            out,
        );
    }
    Ok(())
}

fn accumulate<T: Copy>(
    product: Product,
    left: Matrix<T>,
    right: Matrix<T>,
    out: &mut [T],
    multiply_add: impl Fn(T, T, T) -> T,
) {
    for (row, sums) in out.chunks_mut(product.columns).enumerate() {
        for step in 0..product.depth {
            let (factor, terms) = (left.at(row, step).data[0], right.at(step, 0).data);
            for (sum, &term) in sums.iter_mut().zip(terms.iter().step_by(right.strides[1])) {
                *sum = multiply_add(*sum, factor, term);
            }
        }
    }
}
