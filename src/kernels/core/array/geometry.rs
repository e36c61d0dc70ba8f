//! Sizes, axes and small integer operands, as shape rules, kernels and simplifications read them.

use std::ops::Range;

use millrace_exec::Editor;
use millrace_graph::ShapeContext;
use millrace_tensor::{
    DType, Dim, Dims, MAX_RANK, PartialShape, Result, Shape, Tensor, ensure, error, with_element,
};
use smallvec::SmallVec;

/// The sizes of a shape of known rank.
pub type Sizes = SmallVec<[Dim; 6]>;

/// The values of an operand with about one for each axis.
pub type Ints = SmallVec<[i64; 8]>;

/// A tensor's sizes, in the form that geometry takes.
#[inline]
pub fn sizes_of(tensor: &Tensor) -> Sizes {
    tensor.shape().iter().copied().map(Some).collect()
}

/// The result of geometry that was given only known sizes.
#[inline]
pub fn exact(sizes: &[Dim]) -> Result<Dims> {
    let dims: Dims = sizes.iter().map_while(|&size| size).collect();
    (dims.len() == sizes.len())
        .then_some(dims)
        .ok_or_else(|| error!(Internal, "the shape {} is incomplete", partial(sizes)))
}

/// The shape with these sizes.
pub fn partial(sizes: &[Dim]) -> PartialShape {
    PartialShape::new(sizes.iter().copied())
}

/// A shape rule's answer for one output.
pub fn one(sizes: &[Dim]) -> Result<Vec<PartialShape>> {
    Ok(vec![partial(sizes)])
}

/// A shape rule's answer when at most the outputs' rank is known.
pub fn only_rank(cx: &ShapeContext<'_>, rank: Option<usize>) -> Result<Vec<PartialShape>> {
    let shape = rank.map(PartialShape::of_rank).transpose()?;
    Ok(vec![shape.unwrap_or_default(); cx.output_count()])
}

/// The length of an input that is known to be a vector.
pub fn length(cx: &ShapeContext<'_>, input: usize) -> Option<usize> {
    cx.shape(input).with_rank::<1>().ok()?[0]
}

/// The sizes of `input`, whose rank may be known only from `per_axis`, an operand with an entry
/// for each axis.
pub fn ranked(cx: &ShapeContext<'_>, input: usize, per_axis: usize) -> Option<Sizes> {
    match cx.shape(input).dims() {
        Some(dims) => Some(Sizes::from_slice(dims)),
        None => (cx.shape(per_axis).dim(0))
            .filter(|&rank| rank <= MAX_RANK)
            .map(|rank| Sizes::from_elem(None, rank)),
    }
}

/// Resolves an axis that may count from the end.
#[inline]
pub fn axis_in(axis: i64, rank: usize) -> Result<usize> {
    let signed = rank as i64;
    ensure!(
        (-signed..signed).contains(&axis),
        "the axis {axis} is not in [{}, {rank})",
        -signed
    );
    Ok(if axis < 0 { axis + signed } else { axis } as usize)
}

/// The value of an integer operand of rank 0.
pub fn scalar(operand: &Tensor, what: &str) -> Result<i64> {
    operand.dims::<0>(what)?;
    match operand.dtype() {
        DType::I16 => operand.item::<i16>(what).map(|&value| value.into()),
        _ => operand.int(what),
    }
}

/// The values of an operand of rank 1 that has no more entries than a shape may have axes.
pub fn vector(operand: &Tensor, what: &str) -> Result<Ints> {
    let [len] = operand.dims(what)?;
    ensure!(
        len <= MAX_RANK,
        "{what} has {len} entries; the limit is {MAX_RANK}"
    );
    match operand.dtype() {
        DType::I16 => Ok(operand
            .values::<i16>()?
            .iter()
            .map(|&int| int.into())
            .collect()),
        _ => operand.ints(),
    }
}

/// The shape whose sizes are the entries of a vector.
pub fn shape_from(operand: &Tensor, what: &str) -> Result<Shape> {
    Shape::from_i64(&vector(operand, what)?)
}

/// A shape rule's answer when the entries of a vector, the given input, are the output's sizes.
pub fn shaped_by(cx: &ShapeContext<'_>, input: usize) -> Result<Vec<PartialShape>> {
    match cx.constant(input) {
        Some(sizes) => Ok(vec![(&shape_from(&sizes, "the shape")?).into()]),
        None => Ok(vec![cx.as_shape(input)]),
    }
}

/// Like [`vector`]; old graphs write a vector of one size as a scalar.
pub fn vector_or_scalar(operand: &Tensor, what: &str) -> Result<Ints> {
    match operand.rank() {
        0 => operand.ints(),
        _ => vector(operand, what),
    }
}

/// Like [`vector`], for an operand with exactly one entry for each axis.
pub fn per_axis(operand: &Tensor, rank: usize, what: &str) -> Result<Ints> {
    ensure!(
        **operand.shape() == [rank],
        "{what} must have shape [{rank}], an entry for each axis, but has shape {}",
        operand.shape()
    );
    operand.ints()
}

/// How many indices [`for_each_index_chunk`] gives at a time, at most.
pub const INDEX_CHUNK: usize = 64;

/// Takes the position of a chunk's first index, and the chunk.
type ChunkVisitor<'a> = &'a mut dyn FnMut(usize, &[i64]) -> Result<()>;

/// Reads a range of a tensor of indices as `i64`, whatever their type, without allocating.
pub fn for_each_index_chunk(
    indices: &Tensor,
    range: Range<usize>,
    visit: ChunkVisitor<'_>,
) -> Result<()> {
    fn widen<T: Copy + Into<i64>>(wide: &mut [i64], narrow: &[T]) {
        (wide.iter_mut().zip(narrow)).for_each(|(wide, &narrow)| *wide = narrow.into());
    }
    let mut buffer = [0; INDEX_CHUNK];
    for first in range.clone().step_by(INDEX_CHUNK) {
        let chunk = &mut buffer[..INDEX_CHUNK.min(range.end - first)];
        with_element!(indices.dtype(), [u8, i8, i16, i32, i64], T => {
            indices.values::<T>().map(|values| widen(chunk, &values[first..]))
        })?;
        visit(first, chunk)?;
    }
    Ok(())
}

/// The sum of two sizes.
#[inline]
pub fn add(a: Dim, b: Dim) -> Result<Dim> {
    checked(a, b, usize::checked_add, '+')
}

/// The product of two sizes.
#[inline]
pub fn multiply(a: Dim, b: Dim) -> Result<Dim> {
    if a == Some(0) || b == Some(0) {
        return Ok(Some(0));
    }
    checked(a, b, usize::checked_mul, '*')
}

#[inline]
fn checked(a: Dim, b: Dim, op: fn(usize, usize) -> Option<usize>, sign: char) -> Result<Dim> {
    let Some((a, b)) = a.zip(b) else {
        return Ok(None);
    };
    let result = op(a, b).filter(|&result| result <= isize::MAX as usize);
    ensure!(result.is_some(), "the size {a} {sign} {b} overflows 2^63");
    Ok(result)
}

/// The value of an input of the current node, if it is constant.
pub fn constant_input(editor: &Editor<'_>, input: usize) -> Option<Tensor> {
    editor.constant(editor.input(input))?.tensor().ok()
}

/// Removes the current node if `is_identity` proves, from the sizes of its first input and the
/// value of its second, that it passes the first on. A node that would fail stays, to say why.
pub fn bypass_if(
    editor: &mut Editor<'_>,
    is_identity: impl FnOnce(&[Dim], &Tensor) -> Result<bool>,
) -> Result<()> {
    let input = editor.input(0);
    if let (Some(sizes), Some(operand)) = (editor.shape(input).dims(), constant_input(editor, 1))
        && is_identity(sizes, &operand).unwrap_or(false)
    {
        editor.replace(&[input]);
    }
    Ok(())
}
