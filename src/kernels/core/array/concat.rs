//! Joining tensors along an axis, old or new.

use std::ops::Range;

use millrace_exec::{Context, Editor, Inputs, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{Dim, PartialShape, Result, Tensor, ensure, to_size};

use super::copy::{Block, assemble};
use super::geometry::{
    Sizes, add, axis_in, constant_input, exact, one, only_rank, partial, scalar, sizes_of, vector,
};
use super::shape::index_tensor;
use crate::types::ANY;

/// Rows are joined about this many elements at a time, so that they stay in the nearest cache
/// while each input adds its columns.
const BAND_ELEMENTS: usize = 4096;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("Concat")
        .shape(|cx| concat_shape(cx, AxisInput::First))
        .kernel(|_| concat(AxisInput::First))
        .simplify(|editor| bypass_single(editor, AxisInput::First))
        .types("T", ANY);
    registry
        .op("ConcatV2")
        .shape(|cx| concat_shape(cx, AxisInput::Last))
        .kernel(|_| concat(AxisInput::Last))
        .simplify(|editor| bypass_single(editor, AxisInput::Last))
        .types("T", ANY);
    registry
        .op("ConcatOffset")
        .shape(offset_shapes)
        .kernel(offsets);
    registry
        .op("Pack")
        .shape(pack_shape)
        .kernel(pack)
        .types("T", ANY);
}

/// Where the axis is among a node's inputs.
#[derive(Clone, Copy)]
enum AxisInput {
    First,
    Last,
}

impl AxisInput {
    /// The index of the axis, and those of the tensors to join.
    fn locate(self, input_count: usize) -> (usize, Range<usize>) {
        match self {
            Self::First => (0, 1..input_count),
            Self::Last => (input_count - 1, 0..input_count - 1),
        }
    }
}

/// Adds a part to the sizes joined so far.
fn append(joined: &mut [Dim], part: &[Dim], axis: usize) -> Result<()> {
    let agree = |(index, (a, b)): (usize, (&Dim, &Dim))| {
        index == axis || a.is_none() || b.is_none() || a == b
    };
    ensure!(
        joined.len() == part.len() && joined.iter().zip(part).enumerate().all(agree),
        "cannot join the shapes {} and {} along axis {axis}: the other sizes must match",
        partial(joined),
        partial(part)
    );
    for (index, (size, &more)) in joined.iter_mut().zip(part).enumerate() {
        *size = match index == axis {
            true => add(*size, more)?,
            false => size.or(more),
        };
    }
    Ok(())
}

fn concat_shape(cx: &ShapeContext<'_>, place: AxisInput) -> Result<Vec<PartialShape>> {
    let (axis, parts) = place.locate(cx.input_count());
    let rank = parts.clone().find_map(|part| cx.shape(part).rank());
    let (Some(rank), Some(axis)) = (rank, cx.constant(axis)) else {
        return only_rank(cx, rank);
    };
    let axis = axis_in(axis.int("the axis")?, rank)?;
    let unknown = Sizes::from_elem(None, rank);
    let sizes = |part| cx.shape(part).dims().unwrap_or(&unknown);
    let mut joined = Sizes::from_slice(sizes(parts.start));
    for part in parts.skip(1) {
        append(&mut joined, sizes(part), axis)?;
    }
    one(&joined)
}

fn concat(place: AxisInput) -> Result<Box<dyn Kernel>> {
    kernel(move |cx, inputs| {
        let (axis, parts) = place.locate(inputs.count());
        let mut joined = sizes_of(&inputs[parts.start]);
        let axis = axis_in(inputs[axis].int("the axis")?, joined.len())?;
        for part in parts.clone().skip(1) {
            append(&mut joined, &sizes_of(&inputs[part]), axis)?;
        }
        join(cx, inputs, parts, &exact(&joined)?, axis)
    })
}

/// Every part is a matrix with a row for each position on the axes before `axis`; a row of the
/// result is their rows side by side.
fn join(
    cx: &Context<'_>,
    inputs: &Inputs<'_>,
    parts: Range<usize>,
    dims: &[usize],
    axis: usize,
) -> Result<Outputs> {
    let dtype = inputs[parts.start].dtype();
    let parts = (parts.map(|part| &inputs[part])).filter(|part| !part.is_empty());
    let mut filled = parts.clone();
    if let (Some(only), None) = (filled.next(), filled.next()) {
        return Ok(only.view(0, dims)?.into());
    }
    let rows: usize = dims[..axis].iter().product();
    if rows <= 1 {
        let output = assemble(cx, dtype, dims, 1, &|range, target| {
            let mut start = 0;
            for part in parts.clone() {
                let (first, end) = (range.start.max(start), range.end.min(start + part.len()));
                if first < end {
                    let run = Block::run(first - range.start, first - start, end - first);
                    target.copy(part, run)?;
                }
                start += part.len();
            }
            Ok(())
        });
        return Ok(output?.into());
    }
    let width = parts.clone().map(|part| part.len() / rows).sum();
    let output = assemble(cx, dtype, dims, width, &|range, target| {
        let band = BAND_ELEMENTS.div_ceil(width);
        for first in range.clone().step_by(band) {
            let (mut to, count) = ((first - range.start) * width, band.min(range.end - first));
            for part in parts.clone() {
                let len = part.len() / rows;
                target.copy(part, Block::run(to, first * len, len).in_rows(count, width))?;
                to += len;
            }
        }
        Ok(())
    });
    Ok(output?.into())
}

/// Bypasses a join to which only one input contributes.
fn bypass_single(editor: &mut Editor<'_>, place: AxisInput) -> Result<()> {
    let (axis, parts) = place.locate(editor.current().inputs().len());
    let Some(axis) = constant_input(editor, axis) else {
        return Ok(());
    };
    let contributor = || {
        let sizes = |part| editor.shape(editor.input(part)).dims();
        let mut joined = Sizes::from_slice(sizes(parts.start)?);
        let axis = axis_in(axis.int("the axis").ok()?, joined.len()).ok()?;
        for part in parts.clone().skip(1) {
            append(&mut joined, sizes(part)?, axis).ok()?;
        }
        // With several parts, an unknown size could hide a mismatch.
        let is_known = |part| sizes(part).is_some_and(|sizes| !sizes.contains(&None));
        let is_valid = parts.len() == 1 || parts.clone().all(is_known);
        (parts.clone()).find(|&part| is_valid && sizes(part) == Some(&joined))
    };
    if let Some(part) = contributor() {
        editor.replace(&[editor.input(part)]);
    }
    Ok(())
}

fn offset_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok((1..cx.input_count())
        .map(|input| cx.shape(input).clone())
        .collect())
}

/// Where each of the shapes starts in their concatenation.
fn offsets(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let rank = inputs[1].len();
        let axis = axis_in(scalar(&inputs[0], "the axis")?, rank)?;
        let mut joined = Sizes::from_elem(None, rank);
        joined[axis] = Some(0);
        let offset_of = |shape: &Tensor| {
            let start = joined[axis].unwrap_or_default() as i64;
            let sizes = vector(shape, "a shape")?
                .into_iter()
                .map(|size| to_size(size).map(Some));
            append(&mut joined, &sizes.collect::<Result<Sizes>>()?, axis)?;
            let offset = (0..rank).map(|index| if index == axis { start } else { 0 });
            index_tensor(cx, shape.dtype(), &[rank], offset)
        };
        inputs.iter().skip(1).map(offset_of).collect()
    })
}

/// The sizes of `count` parts stacked, and which axis is new.
fn packed(part: &[Dim], count: usize, axis: i64) -> Result<(Sizes, usize)> {
    let axis = axis_in(axis, part.len() + 1)?;
    let mut sizes = Sizes::from_slice(part);
    sizes.insert(axis, Some(count));
    Ok((sizes, axis))
}

fn pack_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let count = cx.input_count();
    let part = (0..count).try_fold(PartialShape::unknown(), |all, i| all.merge(cx.shape(i)))?;
    match part.dims() {
        Some(part) => one(&packed(part, count, cx.attrs().int("axis")?)?.0),
        None => only_rank(cx, None),
    }
}

fn pack(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let axis = setup.attrs().int("axis")?;
    kernel(move |cx, inputs| {
        let first = inputs[0].shape();
        for part in inputs.iter() {
            ensure!(
                part.shape() == first,
                "Shapes of all inputs must match, but {first} is not {}",
                part.shape()
            );
        }
        let (sizes, axis) = packed(&sizes_of(&inputs[0]), inputs.count(), axis)?;
        join(cx, inputs, 0..inputs.count(), &exact(&sizes)?, axis)
    })
}
