//! Ops that combine the rows of a tensor which have the same segment id.

mod gradient;
mod rows;
mod sorted;
mod unsorted;

use millrace_exec::Registry;
use millrace_graph::ShapeContext;
use millrace_tensor::{Dim, PartialShape, Result, Tensor, ensure};
pub(crate) use rows::Segments;

pub(crate) fn register(registry: &mut Registry) {
    gradient::register(registry);
    sorted::register(registry);
    unsorted::register(registry);
}

/// The first input's shape with `rows` in place of its first `axes` axes.
fn shape_with_rows(cx: &ShapeContext<'_>, rows: Dim, axes: Option<usize>) -> Result<PartialShape> {
    let (Some(dims), Some(axes)) = (cx.shape(0).dims(), axes) else {
        return Ok(PartialShape::unknown());
    };
    ensure!(
        dims.len() >= axes,
        "Shape must be at least rank {axes} but is rank {}",
        dims.len()
    );
    Ok(PartialShape::new(
        [rows].into_iter().chain(dims[axes..].iter().copied()),
    ))
}

fn row_count(data: &Tensor) -> Result<usize> {
    ensure!(
        data.rank() > 0,
        "Shape must be at least rank 1, but the data is a scalar"
    );
    Ok(data.shape()[0])
}

/// Checks that there is a segment id for each index, and that the indices are below `rows`.
fn check_indices(indices: &Tensor, ids: &Tensor, rows: usize) -> Result<()> {
    let ([count], [id_count]) = (indices.dims("indices")?, ids.dims("segment_ids")?);
    ensure!(
        count == id_count,
        "segment_ids and indices should have same size, not {id_count} and {count}"
    );
    check_range(indices.values()?, "indices", rows)
}

fn check_range(values: &[i64], what: &str, limit: usize) -> Result<()> {
    for (at, &value) in values.iter().enumerate() {
        ensure!(
            (value as u64) < limit as u64,
            "{what}[{at}] = {value} is out of range [0, {limit})"
        );
    }
    Ok(())
}
