//! The `shape` operand, and the parameters that must fit it.

use millrace_exec::Inputs;
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::vector;
use millrace_kernels_core::elementwise::broadcasting::Layout;
use millrace_tensor::{DType, PartialShape, Result, Shape, Tensor, ensure};

/// Which input is the shape: the first, unless a generator and its algorithm come before it.
fn position(first: DType) -> usize {
    if first == DType::Resource { 2 } else { 0 }
}

/// The shape rule of an op whose result has the shape that it is asked for.
pub(crate) fn as_requested(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let input = position(cx.dtype(0));
    match cx.constant(input) {
        Some(sizes) => Ok(vec![PartialShape::from_i64(&vector(&sizes, "the shape")?)?]),
        None => Ok(vec![cx.as_shape(input)]),
    }
}

/// The value of the `shape` operand.
pub(crate) fn requested(inputs: &Inputs<'_>) -> Result<Shape> {
    Shape::from_i64(&vector(&inputs[position(inputs[0].dtype())], "the shape")?)
}

/// A distribution's parameters, which are the last inputs.
pub(crate) fn parameters<'a, const N: usize>(inputs: &'a Inputs<'_>) -> [&'a Tensor; N] {
    std::array::from_fn(|index| &inputs[inputs.count() - N + index])
}

/// Broadcasts parameters to a shape with which the result's must end.
pub(crate) fn spread<const N: usize>(shape: &Shape, parameters: [&Tensor; N]) -> Result<Layout<N>> {
    let layout = Layout::new(parameters.map(Tensor::shape))?;
    ensure!(
        shape.ends_with(&layout.shape),
        "the shape {shape} does not end with the parameters' shape {}",
        layout.shape
    );
    Ok(layout)
}
