//! Tensors seen as rows along their first axis: checking indices, cutting up and joining.

use millrace_exec::Context;
use millrace_kernels_core::array::copy::{Block, assemble};
use millrace_kernels_core::array::indices::{Indices, within};
use millrace_tensor::{
    DType, Dim, Dims, PartialShape, Result, Tensor, bail, ensure, error, try_vec,
};

/// The number of rows, and the shape of one.
pub(crate) fn split_first<'a>(tensor: &'a Tensor, what: &str) -> Result<(usize, &'a [usize])> {
    let (&count, row) = (tensor.shape().split_first())
        .ok_or_else(|| error!(InvalidArgument, "{what} must be at least 1 dimensional"))?;
    Ok((count, row))
}

/// The shape of `count` rows of this shape.
pub(crate) fn stacked(count: Dim, row: &PartialShape) -> PartialShape {
    let dims = row.dims().map(|dims| [&[count], dims].concat());
    dims.map(PartialShape::new).unwrap_or_default()
}

/// Where the rows with these indices start, among `count` rows of `width` elements. All are
/// checked first, so that a failed update changes nothing.
pub(crate) fn starts(
    cx: &Context<'_>,
    indices: &Tensor,
    count: usize,
    width: usize,
) -> Result<Vec<usize>> {
    let mut starts = try_vec(indices.len())?;
    for (place, &index) in Indices::new(cx, indices)?.iter().enumerate() {
        let Some(row) = within(index, count) else {
            bail!(
                InvalidArgument,
                "indices[{place}] = {index} is not in [0, {count})"
            );
        };
        starts.push(row * width);
    }
    Ok(starts)
}

/// Pairs each of a vector of indices with a view of the row of `tensor` that has its place.
pub(crate) fn indexed<'a>(
    indices: &'a Tensor,
    tensor: &'a Tensor,
) -> Result<impl Iterator<Item = Result<(usize, Tensor)>> + 'a> {
    let ([index_count], (count, row)) = (indices.dims("indices")?, split_first(tensor, "value")?);
    ensure!(
        index_count == count,
        "there are {index_count} indices for {count} rows"
    );
    let size: usize = row.iter().product();
    let indices = indices.values::<i32>()?.iter().enumerate();
    Ok(indices.map(move |(place, &index)| {
        ensure!(index >= 0, "the index {index} is negative");
        Ok((index as usize, tensor.view(place * size, row)?))
    }))
}

/// Views of consecutive runs of rows, which must add up to the whole tensor.
pub(crate) fn split(tensor: &Tensor, lengths: &Tensor) -> Result<Vec<Tensor>> {
    let ([piece_count], (count, row)) = (lengths.dims("lengths")?, split_first(tensor, "value")?);
    let (size, mut dims) = (row.iter().product::<usize>(), tensor.shape().to_dims());
    let (mut pieces, mut taken) = (try_vec(piece_count)?, 0);
    for &length in lengths.values::<i64>()? {
        ensure!(
            (0..=(count - taken) as i64).contains(&length),
            "cannot take {length} rows from row {taken} of a tensor of shape {}",
            tensor.shape()
        );
        dims[0] = length as usize;
        pieces.push(tensor.view(taken * size, &dims)?);
        taken += dims[0];
    }
    ensure!(
        taken == count,
        "the lengths add up to {taken}, but the tensor has shape {}",
        tensor.shape()
    );
    Ok(pieces)
}

/// Joins runs of rows of shape `row`, of which an absent one is zeros. It also gives the lengths.
pub(crate) fn concatenate(
    cx: &Context<'_>,
    (dtype, row): (DType, &[usize]),
    pieces: &[(usize, Option<&Tensor>)],
) -> Result<[Tensor; 2]> {
    let mut lengths = cx.alloc(DType::I64, &[pieces.len()])?;
    let mut count = 0usize;
    for (slot, &(length, piece)) in lengths.values_mut::<i64>()?.iter_mut().zip(pieces) {
        if let Some(piece) = piece {
            ensure!(
                split_first(piece, "an element")? == (length, row),
                "cannot join an element of shape {} to rows of shape {row:?}",
                piece.shape()
            );
        }
        (*slot, count) = (length as i64, count.saturating_add(length));
    }
    let dims: Dims = [count].iter().chain(row).copied().collect();
    let (size, zero) = (row.iter().product::<usize>(), Tensor::zeros(dtype, &[])?);
    let joined = assemble(cx, dtype, &dims, size, &|range, target| {
        let mut first = 0;
        for &(length, piece) in pieces {
            let (start, end) = (range.start.max(first), range.end.min(first + length));
            if start < end {
                let (to, len) = ((start - range.start) * size, (end - start) * size);
                match piece {
                    Some(piece) => target.copy(piece, Block::run(to, (start - first) * size, len)),
                    None => target.copy(&zero, Block::fill(to, len)),
                }?;
            }
            first += length;
        }
        Ok(())
    })?;
    Ok([joined, lengths])
}
