//! Taking a batch of sparse tensors apart, and putting one together.

use millrace_exec::Context;
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::indices::try_collect;
use millrace_kernels_core::array::slices::chain;
use millrace_kernels_core::array::strided::for_each_stretch;
use millrace_tensor::{DType, Dim, Result, Tensor, ensure, try_vec};

use crate::coordinates::{Sparse, rows_mut};

/// The size of the first axis of the sparse tensor in the first three inputs, where known.
pub(crate) fn known_rows(cx: &ShapeContext<'_>) -> Dim {
    match cx.constant(2) {
        Some(shape) => (*shape.values::<i64>().ok()?.first()?).try_into().ok(),
        None => cx.as_shape(2).dim(0),
    }
}

/// A sparse tensor for each position on the first axis. The entries must be in row-major order.
pub(crate) fn unstack(cx: &Context<'_>, batch: Sparse<'_>) -> Result<Vec<[Tensor; 3]>> {
    let (indices, rank) = (batch.indices, batch.last_axis()?);
    batch.check_bounds()?;
    indices.check_ascending()?;
    let (count, shape) = (batch.shape[0], cx.tensor(&[rank], &batch.shape[1..])?);
    let (mut rows, order, mut first) = (try_vec(count as usize)?, indices.order()?, 0);
    for row in 0..count {
        let rest = order[first..].iter();
        let len = rest
            .take_while(|&&entry| indices.get(entry)[0] == row)
            .count();
        let inner = indices.select(cx, &order[first..][..len], 1..rank + 1)?;
        rows.push([inner, batch.values.view(first, &[len])?, shape.clone()]);
        first += len;
    }
    Ok(rows)
}

/// Joins sparse tensors along new leading axes of these sizes. The other sizes are the greatest.
pub(crate) fn stack(
    cx: &Context<'_>,
    batch: &[usize],
    rows: &[[Tensor; 3]],
) -> Result<[Tensor; 3]> {
    let mut parts = try_vec(rows.len())?;
    for row in rows {
        parts.push(Sparse::new(row.each_ref())?);
    }
    if batch.is_empty() {
        return Ok(rows[0].clone());
    }
    let (added, rank) = (batch.len(), batch.len() + parts[0].rank());
    let mut shape = try_collect(rank, batch.iter().map(|&size| size as i64))?;
    shape.resize(rank, 0);
    for part in &parts {
        part.check_sizes()?;
        ensure!(
            added + part.rank() == rank,
            "sparse tensors of the ranks {} and {} cannot be stacked",
            rank - added,
            part.rank()
        );
        (shape[added..].iter_mut().zip(part.shape))
            .for_each(|(most, &size)| *most = size.max(*most));
    }
    let total = parts.iter().map(|part| part.indices.count).sum();
    let mut indices = cx.alloc(DType::I64, &[total, rank])?;
    let mut free = rows_mut(&mut indices)?;
    for_each_stretch(batch, 0..parts.len(), |outer, done, count| {
        for (last, part) in (0..).zip(&parts[done..][..count]) {
            for (inner, row) in part.indices.iter().zip(&mut free) {
                (row.iter_mut().zip(outer)).for_each(|(to, &at)| *to = at as i64);
                row[added - 1] = last;
                row[added..].copy_from_slice(inner);
            }
        }
        Ok(())
    })?;
    drop(free);
    let mut values = parts.iter().map(|part| part.values);
    let values = chain(cx, parts[0].values.dtype(), &[total], &mut values)?;
    Ok([indices, values, cx.tensor(&[rank], &shape)?])
}
