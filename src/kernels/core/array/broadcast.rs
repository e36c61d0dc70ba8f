//! Repeating a tensor, and the arithmetic of broadcast shapes.

use millrace_exec::{Context, Inputs, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{Dim, PartialShape, Result, Shape, Tensor, bail, ensure, to_size};

use super::geometry::{
    Ints, Sizes, bypass_if, exact, length, multiply, one, only_rank, partial, per_axis, ranked,
    shape_from, sizes_of, vector,
};
use super::shape::index_tensor;
use super::strided::{Walk, strides};
use crate::types::ANY;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("Tile")
        .shape(tile_shape)
        .kernel(tile)
        .simplify(|editor| bypass_if(editor, tiles_once))
        .types("T", ANY);
    registry
        .op("BroadcastTo")
        .shape(broadcast_shape)
        .kernel(broadcast_to)
        .simplify(|editor| bypass_if(editor, has_target_shape))
        .types("T", ANY);
    registry
        .op("BroadcastArgs")
        .shape(arguments_shape)
        .kernel(arguments);
    registry
        .op("BroadcastGradientArgs")
        .shape(|cx| only_rank(cx, Some(1)))
        .kernel(gradient_arguments);
}

fn tiled(input: &[Dim], multiples: &[i64]) -> Result<Sizes> {
    (input.iter().zip(multiples))
        .map(|(&size, &times)| multiply(size, Some(to_size(times)?)))
        .collect()
}

fn tile_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    match (ranked(cx, 0, 1), cx.constant(1)) {
        (Some(input), Some(multiples)) => {
            let multiples = per_axis(&multiples, input.len(), "multiples")?;
            one(&tiled(&input, &multiples)?)
        }
        (Some(input), None) => {
            let multiples = cx.as_shape(1);
            let sizes = (0..input.len()).map(|axis| multiply(input[axis], multiples.dim(axis)));
            one(&sizes.collect::<Result<Sizes>>()?)
        }
        (None, _) => only_rank(cx, None),
    }
}

fn tile(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let input = &inputs[0];
        let multiples = per_axis(&inputs[1], input.rank(), "multiples")?;
        let dims = exact(&tiled(&sizes_of(input), &multiples)?)?;
        let mut walk = Walk::default();
        for (axis, &stride) in strides(input.shape()).iter().enumerate() {
            walk.repeat(multiples[axis] as usize);
            walk.whole(stride, input.shape()[axis]);
        }
        Ok(walk.read(cx, input, &dims)?.into())
    })
}

fn tiles_once(input: &[Dim], multiples: &Tensor) -> Result<bool> {
    let multiples = per_axis(multiples, input.len(), "multiples")?;
    Ok(multiples.iter().all(|&times| times == 1))
}

fn check_fits(input: &[Dim], target: &[usize]) -> Result<()> {
    let mut pairs = input.iter().rev().zip(target.iter().rev());
    ensure!(
        input.len() <= target.len()
            && pairs.all(|(from, &to)| from.is_none_or(|from| from == 1 || from == to)),
        "cannot broadcast the shape {} to {}",
        partial(input),
        Shape::new(target)?
    );
    Ok(())
}

fn target_shape(input: &[Dim], shape: &Tensor) -> Result<Shape> {
    let target = shape_from(shape, "the shape")?;
    check_fits(input, &target).map(|()| target)
}

/// `input` repeated to fill `dims`, which are those of a [`Shape`]. It may be a view.
pub fn broadcast(cx: &Context<'_>, input: &Tensor, dims: &[usize]) -> Result<Tensor> {
    check_fits(&sizes_of(input), dims)?;
    let (added, kept) = dims.split_at(dims.len() - input.rank());
    let mut walk = Walk::default();
    walk.repeat(added.iter().product());
    for (axis, &stride) in strides(input.shape()).iter().enumerate() {
        match input.shape()[axis] {
            1 => walk.repeat(kept[axis]),
            size => walk.whole(stride, size),
        }
    }
    walk.read(cx, input, dims)
}

fn broadcast_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let input = cx.shape(0).dims().unwrap_or_default();
    if let Some(shape) = cx.constant(1) {
        return Ok(vec![(&target_shape(input, &shape)?).into()]);
    }
    let Some(mut sizes) = cx.as_shape(1).dims().map(Sizes::from_slice) else {
        return only_rank(cx, None);
    };
    // Only an axis of size 1 can grow.
    for (size, own) in sizes.iter_mut().rev().zip(input.iter().rev()) {
        *size = size.or(own.filter(|&own| own != 1));
    }
    one(&sizes)
}

fn broadcast_to(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let target = shape_from(&inputs[1], "the shape")?;
        Ok(broadcast(cx, &inputs[0], &target)?.into())
    })
}

fn has_target_shape(input: &[Dim], shape: &Tensor) -> Result<bool> {
    Ok(PartialShape::from(&target_shape(input, shape)?).dims() == Some(input))
}

/// Two shapes that broadcast together, with ones put in front of the shorter.
fn aligned(inputs: &Inputs<'_>) -> Result<[Ints; 2]> {
    let (a, b) = (vector(&inputs[0], "s0")?, vector(&inputs[1], "s1")?);
    let mut pairs = a.iter().rev().zip(b.iter().rev());
    if !pairs.all(|(&a, &b)| a == b || a == 1 || b == 1) {
        bail!(InvalidArgument, "Incompatible shapes: {a:?} vs. {b:?}");
    }
    let rank = a.len().max(b.len());
    Ok([a, b].map(|shape| {
        std::iter::repeat_n(1, rank - shape.len())
            .chain(shape)
            .collect()
    }))
}

fn arguments_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    one(&[length(cx, 0).zip(length(cx, 1)).map(|(a, b)| a.max(b))])
}

fn arguments(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let [a, b] = aligned(inputs)?;
        let sizes = a.iter().zip(&b).map(|(&a, &b)| if a == 1 { b } else { a });
        Ok(index_tensor(cx, inputs[0].dtype(), &[a.len()], sizes)?.into())
    })
}

/// For each operand, the axes over which to sum its gradient.
fn gradient_arguments(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let shapes = aligned(inputs)?;
        let are_equal = inputs[0].len() == inputs[1].len() && shapes[0] == shapes[1];
        let summed_axes = |shape: &Ints| {
            let axes = (0..)
                .zip(shape)
                .filter(|&(_, &size)| size == 1 && !are_equal);
            let count = axes.clone().count();
            index_tensor(cx, inputs[0].dtype(), &[count], axes.map(|(axis, _)| axis))
        };
        shapes.iter().map(summed_axes).collect()
    })
}
