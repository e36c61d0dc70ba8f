//! Dealing the slices of a tensor out to several, and putting such slices together again.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{Sizes, exact, only_rank, partial, sizes_of};
use millrace_kernels_core::array::indices::{try_collect, try_repeat, within};
use millrace_kernels_core::array::slices::{place, take};
use millrace_kernels_core::types::ANY;
use millrace_tensor::{Dim, PartialShape, Result, Tensor, bail, ensure};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("DynamicPartition")
        .shape(partition_shapes)
        .kernel(partition)
        .types("T", ANY);
    for op in ["DynamicStitch", "ParallelDynamicStitch"] {
        registry
            .op(op)
            .shape(stitch_shape)
            .kernel(stitch)
            .types("T", ANY);
    }
}

/// The sizes of `rows` of the slices that `indices` has an entry for.
fn stacked(rows: Dim, data: &[Dim], indices: &[Dim]) -> Result<Sizes> {
    let mut leading = data.iter().zip(indices);
    ensure!(
        indices.len() <= data.len() && leading.all(|(a, b)| a.zip(*b).is_none_or(|(a, b)| a == b)),
        "the shape of the data, {}, does not start with that of its indices, {}",
        partial(data),
        partial(indices)
    );
    Ok([rows]
        .iter()
        .chain(&data[indices.len()..])
        .copied()
        .collect())
}

fn partition_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let (Some(data), Some(indices)) = (cx.shape(0).dims(), cx.shape(1).dims()) else {
        return only_rank(cx, None);
    };
    Ok(vec![
        partial(&stacked(None, data, indices)?);
        cx.output_count()
    ])
}

fn partition(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let count = setup.outputs().len();
    kernel(move |cx, inputs| {
        let (data, parts) = (&inputs[0], inputs[1].values::<i32>()?);
        let mut dims = exact(&stacked(Some(0), &sizes_of(data), &sizes_of(&inputs[1]))?)?;
        let width: usize = dims[1..].iter().product();
        // A counting sort. Each cursor begins at the start of its part, and ends at its end.
        let mut cursors = try_repeat(0, count + 1)?;
        for (position, &part) in parts.iter().enumerate() {
            let Some(part) = within(part.into(), count) else {
                bail!(
                    InvalidArgument,
                    "partitions[{position}] = {part} is not in [0, {count})"
                );
            };
            cursors[part + 1] += 1;
        }
        (1..count).for_each(|part| cursors[part] += cursors[part - 1]);
        let mut starts = try_repeat(0, parts.len())?;
        for (position, &part) in parts.iter().enumerate() {
            let cursor = &mut cursors[part as usize];
            starts[*cursor] = position * width;
            *cursor += 1;
        }
        let mut first = 0;
        let outputs = cursors[..count].iter().map(|&end| {
            let starts = &starts[std::mem::replace(&mut first, end)..end];
            dims[0] = starts.len();
            take(cx, data, starts, &dims)
        });
        outputs.collect()
    })
}

/// One more than the greatest index.
fn rows_needed(indices: &Tensor) -> Result<usize> {
    indices.values::<i32>()?.iter().try_fold(0, |rows, &index| {
        ensure!(index >= 0, "the index {index} is negative");
        Ok(rows.max(index as usize + 1))
    })
}

fn stitch_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let count = cx.input_count() / 2;
    let mut rows = Some(0);
    for part in 0..count {
        let needed = rows.and_then(|_| cx.constant(part));
        let needed = needed.as_ref().map(rows_needed).transpose()?;
        rows = rows.zip(needed).map(|(rows, needed)| rows.max(needed));
    }
    let mut merged = PartialShape::unknown();
    for part in 0..count {
        if let Some((data, indices)) = cx.shape(count + part).dims().zip(cx.shape(part).dims()) {
            merged = merged.merge(&partial(&stacked(rows, data, indices)?))?;
        }
    }
    Ok(vec![merged])
}

/// Later slices replace earlier ones, and rows without a slice are zero.
fn stitch(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let count = inputs.count() / 2;
        let parts = || (0..count).map(|part| (&inputs[part], &inputs[count + part]));
        let rows = parts().try_fold(0, |rows, part| rows_needed(part.0).map(|n| n.max(rows)))?;
        let sizes = |(indices, data)| stacked(Some(rows), &sizes_of(data), &sizes_of(indices));
        let first = sizes((&inputs[0], &inputs[count]))?;
        let mut output = cx.zeros(inputs[count].dtype(), &exact(&first)?)?;
        let width = output.len() / rows.max(1);
        for (indices, data) in parts() {
            let own = sizes((indices, data))?;
            ensure!(
                own == first,
                "slices of the shapes {} and {} cannot be stitched together",
                partial(&first[1..]),
                partial(&own[1..])
            );
            let starts = (indices.values::<i32>()?.iter()).map(|&row| row as usize * width);
            place(&mut output, data, &try_collect(indices.len(), starts)?)?;
        }
        Ok(output.into())
    })
}
