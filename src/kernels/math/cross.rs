//! The cross product of vectors in three dimensions.

use millrace_exec::{Context, Inputs, Outputs, Registry, kernel};
use millrace_kernels_core::elementwise::binary::ensure_same_shape;
use millrace_kernels_core::elementwise::broadcasting::merge_all;
use millrace_kernels_core::types::REALS;
use millrace_kernels_core::widen::{narrow, widen};
use millrace_tensor::{DType, Element, Result, Tensor, bail, ensure, with_element};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("Cross")
        .types("T", REALS)
        .shape(merge_all)
        .kernel(|_| kernel(cross));
}

fn cross(cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
    let (a, b) = (widen(cx, &inputs[0])?, widen(cx, &inputs[1])?);
    ensure_same_shape(&a, &b)?;
    if a.shape().last() != Some(&3) {
        ensure!(a.rank() > 0, "Input must be at least 1D, but is a scalar");
        bail!(
            FailedPrecondition,
            "Cross-products are only defined for 3-element vectors, not for the shape {}",
            a.shape()
        );
    }
    let output = match a.dtype() {
        DType::F32 | DType::F64 => with_element!(a.dtype(), [f32, f64], T => {
            products(cx, &a, &b, |[a, b, c, d]: [T; 4]| a * b - c * d)
        }),
        dtype => with_element!(dtype, [i32, i64, u64], T => {
            products(cx, &a, &b, |[a, b, c, d]: [T; 4]| a.wrapping_mul(b).wrapping_sub(c.wrapping_mul(d)))
        }),
    }?;
    Ok(narrow(cx, output, inputs[0].dtype())?.into())
}

/// `determinant` gives the product of its first two values less that of the others.
fn products<T: Element + Copy>(
    cx: &Context<'_>,
    a: &Tensor,
    b: &Tensor,
    determinant: impl Fn([T; 4]) -> T,
) -> Result<Tensor> {
    let mut output = cx.alloc(T::DTYPE, a.shape())?;
    let (a, b) = (
        a.values::<T>()?.as_chunks::<3>().0,
        b.values::<T>()?.as_chunks::<3>().0,
    );
    for (result, (a, b)) in output
        .values_mut::<T>()?
        .as_chunks_mut()
        .0
        .iter_mut()
        .zip(a.iter().zip(b))
    {
        *result = [(1, 2), (2, 0), (0, 1)].map(|(i, j)| determinant([a[i], b[j], a[j], b[i]]));
    }
    Ok(output)
}
