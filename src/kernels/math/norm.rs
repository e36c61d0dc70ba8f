//! Reductions of squares.

use std::borrow::Cow::Borrowed;

use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_kernels_core::elementwise::binary::BinaryOp;
use millrace_kernels_core::reduction::{Reducer, reduced_shape};
use millrace_kernels_core::shapes;
use millrace_kernels_core::types::{FLOATS, INTEGERS, NUMBERS};
use millrace_kernels_core::widen::{convert, map, narrow, wide_type, widen};
use millrace_tensor::{Complex64 as C128, DType, Result, Tensor, with_element};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("EuclideanNorm")
        .types("T", NUMBERS)
        .shape(reduced_shape)
        .kernel(euclidean_norm);
    registry
        .op("L2Loss")
        .types("T", FLOATS)
        .shape(shapes::scalars)
        .kernel(l2_loss);
}

/// The squared magnitudes, as real numbers of a wide type.
fn squares(cx: &Context<'_>, multiply: &BinaryOp, input: &Tensor) -> Result<Tensor> {
    let input = widen(cx, input)?;
    match input.dtype() {
        DType::Complex128 => map(cx, &input, |z: C128| z.norm_sqr()),
        _ => multiply.apply(cx, Borrowed(&input), Borrowed(&input)),
    }
}

/// The ops that multiply and sum in the type of [`squares`].
fn arithmetic(dtype: DType) -> Result<(BinaryOp, Reducer)> {
    let real = match wide_type(dtype) {
        DType::Complex128 => DType::F64,
        real => real,
    };
    Ok((BinaryOp::new("Mul", real)?, Reducer::new("Sum", real)?))
}

fn euclidean_norm(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (dtype, keep_dims) = (setup.dtype(0), setup.attrs().bool("keep_dims")?);
    let (multiply, sum) = arithmetic(dtype)?;
    kernel(move |cx, inputs| {
        let squares = squares(cx, &multiply, &inputs[0])?;
        let mut sums = sum.reduce_listed(cx, &squares, &inputs[1], keep_dims)?;
        cx.recycle(squares);
        if INTEGERS.contains(&dtype) {
            // The sum wraps in the input's type.
            sums = narrow(cx, sums, dtype)?;
        }
        let roots = map(cx, &*convert(cx, Borrowed(&sums), DType::F64)?, f64::sqrt)?;
        Ok(narrow(cx, roots, dtype)?.into())
    })
}

/// Half the sum of the squares.
fn l2_loss(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.dtype(0);
    let (multiply, sum) = arithmetic(dtype)?;
    kernel(move |cx, inputs| {
        let squares = squares(cx, &multiply, &inputs[0])?;
        let total = sum.reduce(cx, &squares, |_| true, &[])?;
        cx.recycle(squares);
        let half =
            with_element!(total.dtype(), [f32, f64], T => map(cx, &total, |total: T| total / 2.0))?;
        Ok(narrow(cx, half, dtype)?.into())
    })
}
