//! Picking rows of a ragged tensor.

use std::ops::Range;

use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::copy::{Block, overwrite};
use millrace_kernels_core::array::geometry::{Sizes, partial};
use millrace_kernels_core::array::index_tensor;
use millrace_kernels_core::array::indices::{Indices, to_indices, within};
use millrace_kernels_core::types::ANY;
use millrace_tensor::{DType, PartialShape, Result, Tensor, bail, ensure, error, try_vec};
use smallvec::SmallVec;

use super::Ragged;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("RaggedGather")
        .shape(result_shapes)
        .kernel(gather)
        .types("Tvalues", ANY);
}

fn result_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let mut shapes = vec![partial(&[None]); cx.output_count() - 1];
    shapes.push(match cx.shape(cx.input_count() - 2).dims() {
        Some([_, inner @ ..]) => partial(&[None].iter().chain(inner).copied().collect::<Sizes>()),
        _ => PartialShape::unknown(),
    });
    Ok(shapes)
}

/// The splits that spell out a dense shape, one level for each axis but the first.
pub(super) fn uniform_splits(
    cx: &Context<'_>,
    dtype: DType,
    dims: &[usize],
    levels: &mut impl Extend<Tensor>,
) -> Result<()> {
    for axis in 1..dims.len() {
        let rows = dims[..axis].iter().product::<usize>();
        let splits = (0..=rows).map(|row| (row * dims[axis]) as i64);
        levels.extend([index_tensor(cx, dtype, &[rows + 1], splits)?]);
    }
    Ok(())
}

/// The splits of the rows in these ranges of a level, laid end to end. The ranges become those of
/// the rows' items.
pub(super) fn descend(
    cx: &Context<'_>,
    dtype: DType,
    splits: &[i64],
    ranges: &mut [Range<usize>],
) -> Result<Tensor> {
    let mut joined = try_vec(total(ranges)? + 1)?;
    let mut end = 0usize;
    joined.push(end);
    for range in ranges {
        let bounds = &splits[range.start..=range.end];
        let (base, first) = (end, bounds[0] as usize);
        joined.extend((bounds[1..].iter()).map(|&at| base.saturating_add(at as usize - first)));
        *range = first..bounds[range.len()] as usize;
        end = end.saturating_add(range.len());
    }
    to_indices(cx, dtype, &[joined.len()], &joined)
}

fn total(ranges: &[Range<usize>]) -> Result<usize> {
    let sum = (ranges.iter()).try_fold(0isize, |sum, range| sum.checked_add_unsigned(range.len()));
    let sum = sum.ok_or_else(|| error!(InvalidArgument, "the result has more than 2^63 items"))?;
    Ok(sum as usize)
}

fn gather(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (levels, output_levels) = (setup.input_count() - 2, setup.outputs().len() - 1);
    let dtype = setup.dtype(0);
    kernel(move |cx, inputs| {
        let ragged = Ragged::new(cx, inputs.iter().take(levels), &inputs[levels])?;
        let indices = &inputs[levels + 1];
        ensure!(
            output_levels + 1 == levels + indices.rank(),
            "OUTPUT_RAGGED_RANK must be {}, but is {output_levels}",
            levels + indices.rank() - 1
        );
        let (rows, mut ranges) = (ragged.rows(0), try_vec(indices.len())?);
        for (position, &index) in Indices::new(cx, indices)?.iter().enumerate() {
            let Some(row) = within(index, rows) else {
                bail!(
                    InvalidArgument,
                    "indices[{position}] = {index} is not in [0, {rows})"
                );
            };
            ranges.push(row..row + 1);
        }
        let mut outputs = SmallVec::<[Tensor; 4]>::new();
        uniform_splits(cx, dtype, indices.shape(), &mut outputs)?;
        for (level, splits) in ragged.levels.iter().enumerate() {
            let splits = descend(cx, dtype, splits, &mut ranges)?;
            // A scalar index takes the outermost level away.
            outputs.extend((level + indices.rank() > 0).then_some(splits));
        }
        let (mut dims, width) = (ragged.values.shape().to_dims(), ragged.width());
        dims[0] = total(&ranges)?;
        let mut values = cx.alloc(ragged.values.dtype(), &dims)?;
        overwrite(&mut values, &mut |target| {
            let mut done = 0;
            ranges.iter().try_for_each(|range| {
                let run = Block::run(done * width, range.start * width, range.len() * width);
                done += range.len();
                target.copy(ragged.values, run)
            })
        })?;
        Ok(outputs.into_iter().chain([values]).collect())
    })
}
