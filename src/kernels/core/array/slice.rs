//! A box cut out of a tensor.

use millrace_exec::{Context, Editor, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{Dim, Dims, PartialShape, Result, Tensor, ensure};

use super::geometry::{
    Sizes, bypass_if, constant_input, exact, one, only_rank, partial, per_axis, ranked, sizes_of,
};
use super::strided::{Walk, strides};
use crate::types::ANY;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("Slice")
        .shape(slice_shape)
        .kernel(slice)
        .simplify(bypass_whole)
        .types("T", ANY);
}

/// The box of shape `dims` at `corner`, which must lie within the input.
pub(super) fn cut(
    cx: &Context<'_>,
    input: &Tensor,
    corner: &[usize],
    dims: &[usize],
) -> Result<Tensor> {
    let mut walk = Walk::default();
    for (axis, &stride) in strides(input.shape()).iter().enumerate() {
        walk.along(stride, corner[axis], dims[axis], 1);
    }
    walk.read(cx, input, dims)
}

/// A size of -1 reaches the end of its axis.
fn sliced(input: &[Dim], begin: Option<&[i64]>, size: &Tensor) -> Result<Sizes> {
    let size = per_axis(size, input.len(), "size")?;
    let mut sizes = Sizes::new();
    for (axis, &len) in size.iter().enumerate() {
        let first = begin.map(|begin| begin[axis]);
        let room = (input[axis].zip(first)).map(|(all, first)| (all as i64).saturating_sub(first));
        ensure!(
            first.is_none_or(|first| first >= 0)
                && len >= -1
                && room.is_none_or(|room| len.max(0) <= room),
            "a slice of size {size:?} from {:?} is outside the shape {}",
            begin.unwrap_or_default(),
            partial(input)
        );
        let len = if len == -1 { room } else { Some(len) };
        sizes.push(len.map(|len| len as usize));
    }
    Ok(sizes)
}

fn slice_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    match (ranked(cx, 0, 2), cx.constant(2)) {
        (Some(input), Some(size)) => {
            let begin = (cx.constant(1)).map(|begin| per_axis(&begin, input.len(), "begin"));
            one(&sliced(&input, begin.transpose()?.as_deref(), &size)?)
        }
        (Some(input), None) => {
            let size = cx.as_shape(2);
            one(&Sizes::from_iter(
                (0..input.len()).map(|axis| size.dim(axis)),
            ))
        }
        (None, _) => only_rank(cx, None),
    }
}

fn slice(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let input = &inputs[0];
        let begin = per_axis(&inputs[1], input.rank(), "begin")?;
        let dims = exact(&sliced(&sizes_of(input), Some(&begin), &inputs[2])?)?;
        let corner: Dims = begin.iter().map(|&first| first as usize).collect();
        Ok(cut(cx, input, &corner, &dims)?.into())
    })
}

fn bypass_whole(editor: &mut Editor<'_>) -> Result<()> {
    let Some(size) = constant_input(editor, 2) else {
        return Ok(());
    };
    bypass_if(editor, |input, begin| {
        let begin = per_axis(begin, input.len(), "begin")?;
        Ok(begin.iter().all(|&first| first == 0) && *sliced(input, Some(&begin), &size)? == *input)
    })
}
