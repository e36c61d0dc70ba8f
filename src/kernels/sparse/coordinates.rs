//! The parts of a sparse tensor, checked against each other.

use std::cmp::Ordering;
use std::ops::Range;

use millrace_exec::{Context, Inputs};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{length, partial};
use millrace_kernels_core::array::indices::{BadIndices, locate, try_collect};
use millrace_kernels_core::array::keys::sorted_positions;
use millrace_kernels_core::array::slices::take;
use millrace_tensor::{DType, Dim, PartialShape, Result, Tensor, ensure, try_vec};

/// A matrix with a row of coordinates for each entry.
#[derive(Clone, Copy)]
pub(crate) struct Coordinates<'a> {
    pub(crate) flat: &'a [i64],
    pub(crate) count: usize,
    pub(crate) rank: usize,
}

impl<'a> Coordinates<'a> {
    pub(crate) fn new(indices: &'a Tensor) -> Result<Self> {
        let ([count, rank], flat) = (indices.dims("the indices")?, indices.values()?);
        Ok(Self { flat, count, rank })
    }

    #[inline]
    pub(crate) fn get(self, entry: usize) -> &'a [i64] {
        &self.flat[entry * self.rank..][..self.rank]
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = &'a [i64]> {
        (0..self.count).map(move |entry| self.get(entry))
    }

    /// The entries in row-major order.
    pub(crate) fn order(self) -> Result<Vec<usize>> {
        if self.iter().is_sorted() {
            return try_collect(self.count, 0..self.count);
        }
        sorted_positions(self.count, &|a, b| self.get(a).cmp(self.get(b)))
    }

    /// Cuts entries that are in row-major `order` into those that agree on the first `depth` axes.
    pub(crate) fn groups(self, order: &[usize], depth: usize) -> impl Iterator<Item = &[usize]> {
        order.chunk_by(move |&a, &b| self.get(a)[..depth] == self.get(b)[..depth])
    }

    /// Refuses entries that are out of order or come twice.
    pub(crate) fn check_ascending(self) -> Result<()> {
        for entry in 1..self.count {
            let (before, index) = (self.get(entry - 1), self.get(entry));
            ensure!(
                before < index,
                "indices[{entry}] = {index:?} is repeated or out of order: it follows {before:?}"
            );
        }
        Ok(())
    }

    /// The row-major position of each entry in a shape of the same rank, which it must be within.
    pub(crate) fn positions(self, dims: &[usize]) -> Result<Vec<usize>> {
        locate(self.flat, [self.count, self.rank], dims, BadIndices::Refuse)
    }

    /// The coordinates of these entries on some of the axes, as a tensor.
    pub(crate) fn select(
        self,
        cx: &Context<'_>,
        entries: &[usize],
        axes: Range<usize>,
    ) -> Result<Tensor> {
        let mut output = cx.alloc(DType::I64, &[entries.len(), axes.len()])?;
        for (row, &entry) in rows_mut(&mut output)?.zip(entries) {
            row.copy_from_slice(&self.get(entry)[axes.clone()]);
        }
        Ok(output)
    }
}

/// The rows of a matrix of coordinates, to write. There are none if it has no columns.
pub(crate) fn rows_mut(matrix: &mut Tensor) -> Result<impl Iterator<Item = &mut [i64]>> {
    let [_, rank] = matrix.dims("the indices")?;
    Ok(matrix.values_mut()?.chunks_exact_mut(rank.max(1)))
}

/// An entry of either or both of two lists.
pub(crate) type Pair = [Option<usize>; 2];

/// Merges two lists of entries, each in row-major order, and pairs those that are equal.
pub(crate) fn merge(a: Coordinates<'_>, b: Coordinates<'_>) -> Result<Vec<Pair>> {
    ensure!(
        a.rank == b.rank,
        "indices of rank {} and of rank {} cannot be compared",
        a.rank,
        b.rank
    );
    let (mut pairs, mut i, mut j) = (try_vec(a.count.saturating_add(b.count))?, 0, 0);
    loop {
        let order = match (i < a.count, j < b.count) {
            (true, true) => a.get(i).cmp(b.get(j)),
            (true, false) => Ordering::Less,
            (false, true) => Ordering::Greater,
            (false, false) => return Ok(pairs),
        };
        pairs.push([order.is_le().then_some(i), order.is_ge().then_some(j)]);
        (i, j) = (
            i + usize::from(order.is_le()),
            j + usize::from(order.is_ge()),
        );
    }
}

/// A sparse tensor whose parts have shapes that agree. Its entries may be in any order, and
/// outside its shape.
#[derive(Clone, Copy)]
pub(crate) struct Sparse<'a> {
    pub(crate) indices: Coordinates<'a>,
    pub(crate) values: &'a Tensor,
    /// The product of these may be more than any tensor could hold.
    pub(crate) shape: &'a [i64],
}

impl<'a> Sparse<'a> {
    pub(crate) fn new([indices, values, shape]: [&'a Tensor; 3]) -> Result<Self> {
        let indices = Coordinates::new(indices)?;
        let ([count], [rank]) = (values.dims("the values")?, shape.dims("the shape")?);
        ensure!(
            [count, rank] == [indices.count, indices.rank],
            "{count} values of rank {rank} do not go with indices of shape [{},{}]",
            indices.count,
            indices.rank
        );
        let shape = shape.values()?;
        Ok(Self {
            indices,
            values,
            shape,
        })
    }

    /// The tensor whose indices are the input `first`, followed by its values and its shape.
    pub(crate) fn at(inputs: &'a Inputs<'_>, first: usize) -> Result<Self> {
        let sparse = Self::new([0, 1, 2].map(|part| &inputs[first + part]))?;
        sparse.check_sizes().map(|()| sparse)
    }

    pub(crate) fn check_sizes(self) -> Result<()> {
        let shape = self.shape;
        ensure!(
            shape.iter().all(|&size| size >= 0),
            "the shape {shape:?} has a negative size"
        );
        Ok(())
    }

    pub(crate) fn rank(self) -> usize {
        self.shape.len()
    }

    /// The last axis of a tensor that must be at least a matrix.
    pub(crate) fn last_axis(self) -> Result<usize> {
        let shape = self.shape;
        ensure!(
            shape.len() >= 2,
            "the shape {shape:?} has fewer than 2 axes"
        );
        Ok(shape.len() - 1)
    }

    /// Refuses entries that are outside the shape.
    pub(crate) fn check_bounds(self) -> Result<()> {
        let shape = self.shape;
        for (entry, index) in self.indices.iter().enumerate() {
            ensure!(
                (index.iter().zip(shape)).all(|(at, &size)| (0..size).contains(at)),
                "indices[{entry}] = {index:?} is outside the shape {shape:?}"
            );
        }
        Ok(())
    }

    /// The indices and the values of some entries.
    pub(crate) fn select(self, cx: &Context<'_>, entries: &[usize]) -> Result<[Tensor; 2]> {
        let indices = self.indices.select(cx, entries, 0..self.rank())?;
        Ok([indices, take(cx, self.values, entries, &[entries.len()])?])
    }
}

/// The shapes of the indices, the values and the shape of a sparse tensor.
pub(crate) fn part_shapes(count: Dim, rank: Dim) -> Vec<PartialShape> {
    vec![partial(&[count, rank]), partial(&[count]), partial(&[rank])]
}

/// The number of entries and the rank of the sparse tensor in these inputs, where known.
pub(crate) fn known_sizes(cx: &ShapeContext<'_>, [indices, values, shape]: [usize; 3]) -> [Dim; 2] {
    let [count, rank] = cx.shape(indices).with_rank().unwrap_or_default();
    [count.or(length(cx, values)), rank.or(length(cx, shape))]
}
