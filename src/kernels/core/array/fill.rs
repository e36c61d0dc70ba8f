//! Tensors whose elements are all the same.

use millrace_exec::{Context, Editor, Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_tensor::{DType, PartialShape, Result, Shape, Tensor, ensure};

use super::copy::{Block, assemble};
use super::geometry::vector_or_scalar;
use super::shape::sizes_constant;
use crate::types::ANY;
use crate::{cast, shapes, variant};

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("Fill")
        .shape(fill_shape)
        .kernel(fill)
        .types("T", ANY);
    registry
        .op("ZerosLike")
        .shape(shapes::unchanged)
        .kernel(zeros_like)
        .simplify(|editor| fill_known_shape(editor, zero));
    registry
        .op("OnesLike")
        .shape(shapes::unchanged)
        .kernel(ones_like)
        .simplify(|editor| fill_known_shape(editor, cast::one));
}

/// A tensor full of the first element of `value`.
pub fn filled(cx: &Context<'_>, dims: &[usize], value: &Tensor) -> Result<Tensor> {
    assemble(cx, value.dtype(), dims, 1, &|range, target| {
        target.copy(value, Block::fill(0, range.len()))
    })
}

fn requested(dims: &Tensor) -> Result<Shape> {
    Shape::from_i64(&vector_or_scalar(dims, "dims")?)
}

fn fill_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    match cx.constant(0) {
        Some(dims) => Ok(vec![(&requested(&dims)?).into()]),
        None => Ok(vec![cx.as_shape(0)]),
    }
}

fn fill(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let value = &inputs[1];
        ensure!(
            value.len() == 1 && value.rank() <= 1,
            "the value must be a scalar, but has shape {}",
            value.shape()
        );
        Ok(filled(cx, &requested(&inputs[0])?, value)?.into())
    })
}

fn zero(dtype: DType) -> Result<Tensor> {
    Tensor::zeros(dtype, &[])
}

fn zeros_like(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| Ok(variant::zeros_like(cx, &inputs[0])?.into()))
}

fn ones_like(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let one = cast::one(setup.dtype(0))?;
    kernel(move |cx, inputs| Ok(filled(cx, inputs[0].shape(), &one)?.into()))
}

/// A `Fill` does not wait for the input, and is folded if it is small.
fn fill_known_shape(editor: &mut Editor<'_>, value: fn(DType) -> Result<Tensor>) -> Result<()> {
    let input = editor.input(0);
    if editor.dtype(input) != DType::Variant
        && let Some(shape) = editor.shape(input).to_shape()
        && let Some(dims) = sizes_constant(DType::I64, &[shape.rank()], &shape)
        && let Ok(value) = value(editor.dtype(input))
    {
        let operands = [editor.add_constant(dims), editor.add_constant(value)];
        let filled = editor.add("Fill", Attrs::default(), &operands)?;
        editor.replace(&[filled]);
    }
    Ok(())
}
