//! Broadcasting: the shape rule, and the loops that every op with several inputs shares.

use millrace_compute::broadcast::{Broadcast, Reader};
use millrace_exec::Context;
use millrace_graph::ShapeContext;
use millrace_tensor::{Dim, Dims, Element, PartialShape, Result, Shape, Tensor, bail, error};

/// The shape rule of an op whose one output is all its inputs broadcast together.
pub fn broadcast_all(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let mut shapes = (0..cx.input_count()).map(|input| cx.shape(input));
    Ok(vec![
        shapes.try_fold(PartialShape::scalar(), |all, shape| {
            broadcast_shapes(&all, shape)
        })?,
    ])
}

/// The shape rule of an op whose inputs and one output all have the same shape.
pub fn merge_all(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let mut shapes = (0..cx.input_count()).map(|input| cx.shape(input));
    Ok(vec![
        shapes.try_fold(PartialShape::unknown(), |all, shape| all.merge(shape))?,
    ])
}

/// What is known of the result of broadcasting two shapes.
pub fn broadcast_shapes(a: &PartialShape, b: &PartialShape) -> Result<PartialShape> {
    let (Some(left), Some(right)) = (a.dims(), b.dims()) else {
        return Ok(PartialShape::unknown());
    };
    let from_end = |dims: &[Dim], back: usize| {
        dims.len()
            .checked_sub(back)
            .map_or(Some(1), |axis| dims[axis])
    };
    let merge = |back| match (from_end(left, back), from_end(right, back)) {
        (Some(1), other) | (other, Some(1)) => Ok(other),
        (x, y) => PartialShape::merge_dims(x, y).map_err(|cause| {
            error!(
                InvalidArgument,
                "Incompatible shapes: {a} vs. {b}. {}",
                cause.message()
            )
        }),
    };
    let dims: Result<Vec<_>> = (1..=left.len().max(right.len())).rev().map(merge).collect();
    dims.map(PartialShape::new)
}

/// The sizes that result from broadcasting, if the shapes fit.
pub fn broadcast_dims(shapes: &[&Shape]) -> Option<Dims> {
    let mut dims = Dims::from_elem(1, shapes.iter().map(|shape| shape.rank()).max()?);
    for shape in shapes {
        for (dim, &size) in dims.iter_mut().rev().zip(shape.iter().rev()) {
            if *dim == 1 {
                *dim = size;
            } else if size != 1 && size != *dim {
                return None;
            }
        }
    }
    Some(dims)
}

/// The shape that `N` inputs broadcast to, and how each is spread over it.
pub struct Layout<const N: usize> {
    /// The result's shape.
    pub shape: Shape,
    /// How each input spreads over it.
    pub inputs: [Broadcast; N],
}

impl<const N: usize> Layout<N> {
    #[inline]
    /// The layout for inputs of these shapes, if they broadcast.
    pub fn new(shapes: [&Shape; N]) -> Result<Self> {
        let mut inputs = [Broadcast::SAME; N];
        let shape = spread(&shapes, &mut inputs)?;
        Ok(Self { shape, inputs })
    }
}

/// A [`Layout`] for any number of shapes. `inputs` starts as [`Broadcast::SAME`] for each.
#[inline]
pub fn spread(shapes: &[&Shape], inputs: &mut [Broadcast]) -> Result<Shape> {
    if shapes[1..]
        .iter()
        .all(|shape| shape.iter().eq(shapes[0].iter()))
    {
        return Ok(shapes[0].clone());
    }
    let listed = || {
        shapes
            .iter()
            .map(|shape| shape.to_string())
            .collect::<Vec<_>>()
            .join(" vs. ")
    };
    let Some(dims) = broadcast_dims(shapes) else {
        bail!(InvalidArgument, "Incompatible shapes: {}", listed());
    };
    let shape = Shape::new(&dims)?;
    for (input, from) in inputs.iter_mut().zip(shapes) {
        *input = Broadcast::new(from, &dims).ok_or_else(|| {
            error!(
                Unimplemented,
                "Broadcasting {} alternates over too many axes",
                listed()
            )
        })?;
    }
    Ok(shape)
}

/// Rough cycles for one element of a formula that has no vector function.
pub const PLAIN_COST: usize = 4;
/// The same for a formula that calls a function such as `sin` or `pow`.
pub const FUNCTION_COST: usize = 40;

/// Broadcasts two tensors, and has `block` compute the output from slices of equal length, at
/// `cost` cycles an element.
///
/// `block` is a pointer so that this is compiled once for a pair of types, not once for each op.
pub fn zip<T: Element + Copy, U: Element>(
    cx: &Context<'_>,
    a: &Tensor,
    b: &Tensor,
    cost: usize,
    block: fn(&[T], &[T], &mut [U]),
) -> Result<Tensor> {
    let layout = Layout::new([a.shape(), b.shape()])?;
    let mut output = cx.alloc(U::DTYPE, &layout.shape)?;
    let (a, b) = (a.values()?, b.values()?);
    cx.pool()
        .split_rows(output.values_mut()?, 1, cost, |range, output| {
            let (mut a, mut b) = (
                Reader::new(a, &layout.inputs[0], range.start),
                Reader::new(b, &layout.inputs[1], range.start),
            );
            let mut at = range.start;
            while at < range.end {
                let len = a.span(b.span(range.end - at));
                block(
                    a.read(len),
                    b.read(len),
                    &mut output[at - range.start..][..len],
                );
                at += len;
            }
        });
    Ok(output)
}

/// Like [`zip`], an element at a time, for elements that own memory.
pub fn zip_by_reference<T: Element, U: Element>(
    cx: &Context<'_>,
    a: &Tensor,
    b: &Tensor,
    function: fn(&T, &T) -> Result<U>,
) -> Result<Tensor> {
    let Layout { shape, inputs } = Layout::new([a.shape(), b.shape()])?;
    let mut output = cx.alloc(U::DTYPE, &shape)?;
    let (a, b) = (a.values()?, b.values()?);
    for (at, result) in output.values_mut()?.iter_mut().enumerate() {
        *result = function(&a[inputs[0].index(at)], &b[inputs[1].index(at)])?;
    }
    Ok(output)
}
