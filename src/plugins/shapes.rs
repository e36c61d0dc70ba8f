//! The arithmetic that plugins' shape functions are offered.

use std::ops::RangeInclusive;

use millrace_tensor::{Dim, MAX_RANK, PartialShape, Result, ensure};

/// `shape`, whose rank must lie in `ranks`. It gets the rank if there is only one.
pub fn with_rank(shape: &PartialShape, ranks: RangeInclusive<i64>) -> Result<PartialShape> {
    let (least, most) = ranks.into_inner();
    ensure!(most >= 0, "a rank cannot be {most}");
    let Some(rank) = shape.rank() else {
        return match least == most {
            true => PartialShape::of_rank(most as usize),
            false => Ok(PartialShape::unknown()),
        };
    };
    let (bound, wanted) = match rank as i64 {
        _ if least == most => ("", least),
        rank if rank < least => ("at least ", least),
        _ => ("at most ", most),
    };
    ensure!(
        (least..=most).contains(&(rank as i64)),
        "Shape must be {bound}rank {wanted} but is rank {rank}"
    );
    Ok(shape.clone())
}

/// One size, counted from the end if `axis` is negative; unknown if there is no such axis.
pub fn dim(shape: &PartialShape, axis: i64) -> Dim {
    let dims = shape.dims()?;
    *dims.get(from_start(axis, dims.len())?)?
}

/// The sizes from `start` up to `end`, each counted from the end if negative and cut to the rank.
pub fn subshape(shape: &PartialShape, start: i64, end: i64) -> Result<PartialShape> {
    let Some(dims) = shape.dims() else {
        return Ok(PartialShape::unknown());
    };
    let place = |axis| from_start(axis, dims.len()).map(|axis| axis.min(dims.len()));
    let part = (place(start).zip(place(end))).and_then(|(start, end)| dims.get(start..end));
    ensure!(
        part.is_some(),
        "the shape {shape} has no subshape from {start} to {end}"
    );
    Ok(PartialShape::new(part.into_iter().flatten().copied()))
}

/// The sizes of `first` and then those of `second`.
pub fn concatenate(first: &PartialShape, second: &PartialShape) -> Result<PartialShape> {
    let Some((first, second)) = first.dims().zip(second.dims()) else {
        return Ok(PartialShape::unknown());
    };
    ensure!(
        first.len() + second.len() <= MAX_RANK,
        "a shape cannot have more than {MAX_RANK} dimensions"
    );
    Ok(PartialShape::new(first.iter().chain(second).copied()))
}

fn from_start(axis: i64, rank: usize) -> Option<usize> {
    usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok()
}
