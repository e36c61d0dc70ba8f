//! Rows of different lengths, to and from the ragged and sparse forms of tensors.

use std::ops::Range;

use millrace_exec::Context;
use millrace_kernels_core::grow::Grow;
use millrace_tensor::{DType, Dim, PartialShape, Result, Tensor, ensure, error, try_vec};

/// Where each row starts in a flat list of values, and where the last one ends.
pub(crate) struct Rows(Vec<usize>);

impl Rows {
    /// No rows yet, and room for `count`.
    pub(crate) fn with_capacity(count: usize) -> Result<Self> {
        let mut splits = try_vec(count.saturating_add(1))?;
        splits.push(0);
        Ok(Self(splits))
    }

    /// Reads the row splits of a ragged tensor with `total` values.
    pub(crate) fn from_splits(splits: &Tensor, total: usize) -> Result<Self> {
        let splits = splits.ints()?;
        ensure!(
            splits.first() == Some(&0) && splits.is_sorted(),
            "the row splits must start at 0 and never decrease"
        );
        let last = splits[splits.len() - 1];
        ensure!(
            last == total as i64,
            "the row splits end at {last}, but there are {total} values"
        );
        let mut rows = try_vec(splits.len())?;
        rows.extend(splits.iter().map(|&split| split as usize));
        Ok(Self(rows))
    }

    /// Adds a row.
    #[inline]
    pub(crate) fn push(&mut self, len: usize) -> Result<()> {
        let end = self.total().checked_add(len);
        let end = end.ok_or_else(|| error!(InvalidArgument, "the result has too many values"))?;
        self.0.put(end)
    }

    /// Adds a row that ends where a list of values now does.
    #[inline]
    pub(crate) fn end_at(&mut self, end: usize) -> Result<()> {
        self.0.put(end)
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len() - 1
    }

    /// The number of values.
    #[inline]
    pub(crate) fn total(&self) -> usize {
        self.0[self.0.len() - 1]
    }

    #[inline]
    pub(crate) fn row(&self, row: usize) -> Range<usize> {
        self.0[row]..self.0[row + 1]
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.windows(2).map(|pair| pair[0]..pair[1])
    }

    pub(crate) fn longest(&self) -> usize {
        self.iter().map(|row| row.len()).max().unwrap_or(0)
    }

    /// The row splits of the ragged form, as `int32` or `int64`.
    pub(crate) fn splits(&self, cx: &Context<'_>, dtype: DType) -> Result<Tensor> {
        let mut tensor = cx.alloc(dtype, &[self.0.len()])?;
        if dtype == DType::I32 {
            let total = self.total();
            ensure!(
                i32::try_from(total).is_ok(),
                "{total} values are too many for int32 row splits"
            );
            (tensor.values_mut::<i32>()?.iter_mut().zip(&self.0))
                .for_each(|(to, &split)| *to = split as i32);
        } else {
            (tensor.values_mut::<i64>()?.iter_mut().zip(&self.0))
                .for_each(|(to, &split)| *to = split as i64);
        }
        Ok(tensor)
    }

    /// The indices, values and shape of the sparse matrix whose rows hold `values`.
    pub(crate) fn sparse(&self, cx: &Context<'_>, values: Tensor) -> Result<[Tensor; 3]> {
        let mut indices = cx.alloc(DType::I64, &[self.total(), 2])?;
        let (pairs, _) = indices.values_mut::<i64>()?.as_chunks_mut();
        for (row, range) in self.iter().enumerate() {
            for (column, pair) in pairs[range].iter_mut().enumerate() {
                *pair = [row as i64, column as i64];
            }
        }
        let shape = cx.tensor(&[2], &[self.count() as i64, self.longest() as i64])?;
        Ok([indices, values, shape])
    }
}

/// A vector of unknown length.
pub(crate) fn any_vector() -> PartialShape {
    PartialShape::new([None])
}

/// The shapes of the indices, values and shape of a sparse tensor.
pub(crate) fn sparse_shapes(rank: Dim) -> [PartialShape; 3] {
    let indices = PartialShape::new([None, rank]);
    [indices, any_vector(), PartialShape::new([rank])]
}

/// The shape of the row splits for this many rows.
pub(crate) fn splits_shape(rows: Dim) -> PartialShape {
    PartialShape::new([rows.and_then(|rows| rows.checked_add(1))])
}

/// A shape with more sizes after its own.
pub(crate) fn extended(shape: &PartialShape, more: &[Dim]) -> PartialShape {
    (shape.dims()).map_or_else(PartialShape::unknown, |dims| {
        PartialShape::new(dims.iter().chain(more).copied())
    })
}
