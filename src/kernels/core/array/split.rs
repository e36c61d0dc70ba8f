//! Cutting a tensor into parts along an axis.

use millrace_exec::{Context, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{DType, Dim, PartialShape, Result, Tensor, ensure, to_size};

use super::geometry::{Sizes, add, axis_in, exact, only_rank, partial, scalar, sizes_of};
use super::strided::Walk;
use crate::types::ANY;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("Split")
        .shape(split_shapes)
        .kernel(split)
        .types("T", ANY);
    registry
        .op("SplitV")
        .shape(uneven_shapes)
        .kernel(uneven)
        .types("T", ANY);
    registry
        .op("Unpack")
        .shape(unpack_shapes)
        .kernel(unpack)
        .types("T", ANY);
}

/// The `len` positions from `first` on an axis, as a tensor of shape `dims`.
fn part(
    cx: &Context<'_>,
    input: &Tensor,
    axis: usize,
    [first, len]: [usize; 2],
    dims: &[usize],
) -> Result<Tensor> {
    let shape = input.shape();
    let inner: usize = shape[axis + 1..].iter().product();
    let mut walk = Walk::default();
    walk.whole(shape[axis] * inner, shape[..axis].iter().product());
    walk.along(inner, first, len, 1);
    walk.whole(1, inner);
    walk.read(cx, input, dims)
}

/// Consecutive parts of these lengths.
fn parts(
    cx: &Context<'_>,
    input: &Tensor,
    axis: usize,
    lens: impl Iterator<Item = usize>,
) -> Result<Outputs> {
    let (mut dims, mut end) = (input.shape().to_dims(), 0);
    lens.map(|len| {
        (dims[axis], end) = (len, end + len);
        part(cx, input, axis, [end - len, len], &dims)
    })
    .collect()
}

fn resized(input: &[Dim], axis: usize, size: Dim) -> PartialShape {
    let mut sizes = Sizes::from_slice(input);
    sizes[axis] = size;
    partial(&sizes)
}

fn even_share(size: usize, count: usize) -> Result<usize> {
    ensure!(
        count > 0 && size.is_multiple_of(count),
        "cannot split an axis of size {size} evenly into {count} parts"
    );
    Ok(size / count)
}

fn split_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let (Some(axis), Some(input)) = (cx.constant(0), cx.shape(1).dims()) else {
        return only_rank(cx, cx.shape(1).rank());
    };
    let axis = axis_in(scalar(&axis, "the axis")?, input.len())?;
    let count = cx.output_count();
    let len = input[axis].map(|size| even_share(size, count));
    Ok(vec![resized(input, axis, len.transpose()?); count])
}

fn split(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let count = setup.outputs().len();
    kernel(move |cx, inputs| {
        let input = &inputs[1];
        let axis = axis_in(scalar(&inputs[0], "the axis")?, input.rank())?;
        let len = even_share(input.shape()[axis], count)?;
        parts(cx, input, axis, std::iter::repeat_n(len, count))
    })
}

/// The length of each of `count` parts of an axis; one given as -1 takes what the others leave.
fn uneven_shares(size: Dim, requested: &Tensor, count: usize) -> Result<Sizes> {
    ensure!(
        **requested.shape() == [count],
        "size_splits must have shape [{count}], but has shape {}",
        requested.shape()
    );
    let requested = match requested.dtype() {
        DType::I8 => (requested.values::<i8>()?.iter().map(|&len| len.into())).collect(),
        _ => requested.ints()?,
    };
    let (mut lens, mut total, mut free) = (Sizes::new(), Some(0), None);
    for (index, &len) in requested.iter().enumerate() {
        if len == -1 {
            let first = free.replace(index).is_none();
            ensure!(first, "only one size may be -1 in {requested:?}");
            lens.push(None);
        } else {
            lens.push(Some(to_size(len)?));
            total = add(total, lens[index])?;
        }
    }
    if let Some((size, total)) = size.zip(total) {
        ensure!(
            total == size || total < size && free.is_some(),
            "the sizes {requested:?} do not add up to the axis's size, {size}"
        );
        if let Some(free) = free {
            lens[free] = Some(size - total);
        }
    }
    Ok(lens)
}

fn uneven_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let (Some(input), Some(axis)) = (cx.shape(0).dims(), cx.constant(2)) else {
        return only_rank(cx, cx.shape(0).rank());
    };
    let axis = axis_in(axis.int("the axis")?, input.len())?;
    let lens = match cx.constant(1) {
        Some(requested) => uneven_shares(input[axis], &requested, cx.output_count())?,
        None => Sizes::from_elem(None, cx.output_count()),
    };
    Ok(lens.iter().map(|&len| resized(input, axis, len)).collect())
}

fn uneven(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let count = setup.outputs().len();
    kernel(move |cx, inputs| {
        let input = &inputs[0];
        let axis = axis_in(inputs[2].int("the axis")?, input.rank())?;
        let lens = uneven_shares(Some(input.shape()[axis]), &inputs[1], count)?;
        parts(cx, input, axis, lens.iter().flatten().copied())
    })
}

/// The sizes of each of `count` parts, and the axis that goes.
fn unpacked(input: &[Dim], count: usize, axis: i64) -> Result<(Sizes, usize)> {
    let axis = axis_in(axis, input.len())?;
    let mut sizes = Sizes::from_slice(input);
    ensure!(
        sizes.remove(axis).is_none_or(|size| size == count),
        "axis {axis} of the shape {} must have size {count}",
        partial(input)
    );
    Ok((sizes, axis))
}

fn unpack_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let Some(input) = cx.shape(0).dims() else {
        return only_rank(cx, None);
    };
    let (sizes, _) = unpacked(input, cx.output_count(), cx.attrs().int("axis")?)?;
    Ok(vec![partial(&sizes); cx.output_count()])
}

fn unpack(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (count, axis) = (setup.outputs().len(), setup.attrs().int("axis")?);
    kernel(move |cx, inputs| {
        let (sizes, axis) = unpacked(&sizes_of(&inputs[0]), count, axis)?;
        let dims = exact(&sizes)?;
        (0..count)
            .map(|index| part(cx, &inputs[0], axis, [index, 1], &dims))
            .collect()
    })
}
