//! A ragged tensor as a sparse one.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::indices::{to_indices, try_collect};
use millrace_kernels_core::array::strided::strides;
use millrace_kernels_core::types::ANY;
use millrace_tensor::{DType, Dims, PartialShape, Result};

use super::{Ragged, longest_row};
use crate::coordinates::part_shapes;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("RaggedTensorToSparse")
        .shape(result_shapes)
        .kernel(to_sparse)
        .types("T", ANY);
}

fn result_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let levels = cx.input_count() - 1;
    let values = cx.shape(levels);
    let count = values.to_shape().map(|shape| shape.elements());
    Ok(part_shapes(count, values.rank().map(|rank| levels + rank)))
}

/// Writes the coordinates of every element, one axis at a time, from the innermost outwards.
fn write_coordinates(ragged: &Ragged<'_>, flat: &mut [i64], rank: usize) -> Result<()> {
    let (width, levels) = (ragged.width(), ragged.levels.len());
    let inner = &ragged.values.shape()[1..];
    // The dense axes repeat in each item of the values.
    for (axis, (&size, stride)) in (levels + 1..).zip(inner.iter().zip(strides(inner))) {
        let period = (0..size as i64).flat_map(|at| std::iter::repeat_n(at, stride));
        for (row, at) in flat.chunks_exact_mut(rank).zip(period.cycle()) {
            row[axis] = at;
        }
    }
    // The first element of each item of the current level, and then the end.
    let items = ragged.rows(levels);
    let mut starts = try_collect(items + 1, (0..=items).map(|item| item * width))?;
    let mut number = |axis: usize, starts: &[usize]| {
        for (at, bounds) in (0..).zip(starts.windows(2)) {
            (bounds[0]..bounds[1]).for_each(|element| flat[element * rank + axis] = at);
        }
    };
    for (level, splits) in ragged.levels.iter().enumerate().rev() {
        for row in splits.windows(2) {
            number(level + 1, &starts[row[0] as usize..=row[1] as usize]);
        }
        starts = try_collect(
            splits.len(),
            splits.iter().map(|&item| starts[item as usize]),
        )?;
    }
    number(0, &starts);
    Ok(())
}

fn to_sparse(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let levels = inputs.count() - 1;
        let ragged = Ragged::new(cx, inputs.iter().take(levels), &inputs[levels])?;
        ragged.check_complete()?;
        let mut shape = Dims::from_slice(&[ragged.rows(0)]);
        shape.extend(ragged.levels.iter().map(|splits| longest_row(splits)));
        shape.extend_from_slice(&ragged.values.shape()[1..]);
        let (count, rank) = (ragged.values.len(), shape.len());
        let mut indices = cx.alloc(DType::I64, &[count, rank])?;
        if count > 0 {
            write_coordinates(&ragged, indices.values_mut()?, rank)?;
        }
        let shape = to_indices(cx, DType::I64, &[rank], &shape)?;
        Ok([indices, ragged.values.view(0, &[count])?, shape].into())
    })
}
