//! Reading and making tensors of indices, and finding the slices that they name.

use std::ops::Deref;

use millrace_exec::{Context, Scratch};
use millrace_graph::Attrs;
use millrace_tensor::{DType, Error, Result, Tensor, bail, error, try_vec};

use super::geometry::for_each_index_chunk;
use super::slices::NOWHERE;
use super::strided::strides;

/// The elements of an integer tensor as `i64`, copied only if they are narrower.
pub enum Indices<'a> {
    /// The tensor's own.
    Borrowed(&'a [i64]),
    /// A copy.
    Widened(Scratch<'a, i64>),
}

impl<'a> Indices<'a> {
    /// Takes signed integers of any width, and bytes.
    pub fn new(cx: &Context<'a>, tensor: &'a Tensor) -> Result<Self> {
        if tensor.dtype() == DType::I64 {
            return tensor.values().map(Self::Borrowed);
        }
        let mut scratch = cx.scratch(tensor.len())?;
        let wide = &mut *scratch;
        for_each_index_chunk(tensor, 0..tensor.len(), &mut |first, chunk| {
            wide[first..][..chunk.len()].copy_from_slice(chunk);
            Ok(())
        })?;
        Ok(Self::Widened(scratch))
    }
}

impl Deref for Indices<'_> {
    type Target = [i64];

    #[inline]
    fn deref(&self) -> &[i64] {
        match self {
            Self::Borrowed(indices) => indices,
            Self::Widened(indices) => indices,
        }
    }
}

/// A tensor of `int16`, `int32` or `int64` that holds `values`, which must fit the type.
pub fn to_indices(
    cx: &Context<'_>,
    dtype: DType,
    dims: &[usize],
    values: &[usize],
) -> Result<Tensor> {
    fn narrow<T>(slots: &mut [T], values: &[usize], cast: impl Fn(usize) -> T) {
        (slots.iter_mut().zip(values)).for_each(|(slot, &value)| *slot = cast(value));
    }
    let mut tensor = cx.alloc(dtype, dims)?;
    let magnitude_bits = 8 * dtype.size().unwrap_or(1) - 1;
    if values.iter().fold(0, |all, value| all | value) >> magnitude_bits != 0 {
        bail!(InvalidArgument, "an index or count does not fit in {dtype}");
    }
    match dtype {
        DType::I16 => narrow(tensor.values_mut()?, values, |value| value as i16),
        DType::I32 => narrow(tensor.values_mut()?, values, |value| value as i32),
        _ => narrow(tensor.values_mut()?, values, |value| value as i64),
    }
    Ok(tensor)
}

/// The items of an iterator that has at most `most`, or an error if there is no memory for them.
#[inline]
pub fn try_collect<T>(most: usize, items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let mut all = try_vec(most)?;
    all.extend(items);
    Ok(all)
}

/// `len` copies of `item`, or an error if there is no memory for them.
#[inline]
pub fn try_repeat<T: Clone>(item: T, len: usize) -> Result<Vec<T>> {
    try_collect(len, std::iter::repeat_n(item, len))
}

/// `index` as a position on an axis of this size, if it is one.
#[inline]
pub fn within(index: i64, size: usize) -> Option<usize> {
    usize::try_from(index).ok().filter(|&index| index < size)
}

/// What becomes of an index that is outside the tensor.
#[derive(Clone, Copy, PartialEq)]
pub enum BadIndices {
    /// The op fails.
    Refuse,
    /// A gather gives zeros for it, and a scatter drops its update.
    Skip,
}

impl BadIndices {
    /// Reads `bad_indices_policy`.
    pub fn new(attrs: &Attrs) -> Result<Self> {
        match attrs.string("bad_indices_policy")? {
            "" | "DEFAULT" | "ERROR" => Ok(Self::Refuse),
            "IGNORE" => Ok(Self::Skip),
            other => bail!(InvalidArgument, "'{other}' is not a bad_indices_policy"),
        }
    }
}

/// Where `count` slices start in a tensor of shape `dims`. `indices` has `depth` coordinates for
/// each, on the leading axes. A slice that is skipped starts [`NOWHERE`].
pub fn locate(
    indices: &[i64],
    [count, depth]: [usize; 2],
    dims: &[usize],
    policy: BadIndices,
) -> Result<Vec<usize>> {
    if depth == 0 {
        return try_repeat(0, count);
    }
    let (strides, mut starts) = (strides(dims), try_vec(count)?);
    let (sizes, strides) = (&dims[..depth], &strides[..depth]);
    for index in indices.chunks_exact(depth) {
        let mut axes = index.iter().zip(sizes).zip(strides);
        let start = axes.try_fold(0, |start, ((&at, &size), stride)| {
            Some(start + within(at, size)? * stride)
        });
        if start.is_none() && policy == BadIndices::Refuse {
            return Err(outside(starts.len(), index, dims));
        }
        starts.push(start.unwrap_or(NOWHERE));
    }
    Ok(starts)
}

#[cold]
fn outside(position: usize, index: &[i64], dims: &[usize]) -> Error {
    error!(
        InvalidArgument,
        "indices[{position}] = {index:?} is outside the shape {dims:?}"
    )
}
