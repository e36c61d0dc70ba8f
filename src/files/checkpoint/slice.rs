//! Rectangular parts of a tensor.

use std::fmt;
use std::ops::Range;

use millrace_proto::{TensorSliceProto, tensor_slice_proto::Extent};
use millrace_tensor::{Cell, Dims, Result, Shape, Tensor, bail, ensure, error, to_size, with_cell};

/// A grid of 256 by 256 slices stays below it.
const MOST_COMPARISONS: usize = 1 << 24;

/// A start and a length for each dimension; `None` takes all of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Slice(Vec<Option<(usize, usize)>>);

/// A `shape_and_slice` string, such as `4 6 1,3:-`: a whole tensor's shape, and a slice of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SliceSpec {
    pub(super) shape: Shape,
    pub(super) slice: Slice,
}

impl SliceSpec {
    /// Parses a spec. The empty one, which means the whole tensor, gives `None`.
    pub fn parse(text: &[u8]) -> Result<Option<Self>> {
        if text.is_empty() {
            return Ok(None);
        }
        let text = String::from_utf8_lossy(text);
        let malformed = || {
            error!(
                InvalidArgument,
                "'{text}' is not a shape and a slice, such as '4 6 1,3:-'"
            )
        };
        let number = |digits: &str| to_size(digits.parse().map_err(|_| malformed())?);
        let (sizes, extents) = text.rsplit_once(' ').ok_or_else(malformed)?;
        let shape = Shape::new(&sizes.split(' ').map(number).collect::<Result<Dims>>()?)?;
        let extents = extents
            .split(':')
            .map(|extent| match extent.split_once(',') {
                Some((start, len)) => Ok(Some((number(start)?, number(len)?))),
                None if extent == "-" => Ok(None),
                None => Err(malformed()),
            });
        let slice = Slice(extents.collect::<Result<_>>()?);
        slice.region(&shape)?;
        Ok(Some(Self { shape, slice }))
    }

    /// The shape of the slice.
    pub fn slice_shape(&self) -> Result<Shape> {
        Shape::new(&self.slice.region(&self.shape)?.sizes())
    }
}

impl Slice {
    pub(super) fn from_proto(proto: &TensorSliceProto) -> Result<Self> {
        let extents = proto.extent.iter().map(|extent| {
            let bounds = extent
                .length
                .map(|len| Ok((to_size(extent.start)?, to_size(len)?)));
            bounds.transpose()
        });
        extents.collect::<Result<_>>().map(Self)
    }

    /// All of a tensor of this rank.
    pub(super) fn whole(rank: usize) -> Self {
        Self(vec![None; rank])
    }

    pub(super) fn to_proto(&self) -> TensorSliceProto {
        let extent = self.0.iter().map(|extent| Extent {
            start: extent.map_or(0, |(start, _)| start as i64),
            length: extent.map(|(_, len)| len as i64),
        });
        TensorSliceProto {
            extent: extent.collect(),
        }
    }

    /// Its place in a tensor of this shape.
    pub(super) fn region(&self, shape: &Shape) -> Result<Region> {
        let ranges = self.0.iter().zip(shape.iter()).map(|(extent, &size)| {
            let (start, len) = extent.unwrap_or((0, size));
            start..start.saturating_add(len)
        });
        let region = Region(ranges.collect());
        let rank = self.0.len();
        ensure!(
            rank == shape.rank(),
            "a slice of rank {rank} does not fit the shape {shape}"
        );
        ensure!(
            region
                .0
                .iter()
                .zip(shape.iter())
                .all(|(range, &size)| range.end <= size),
            "the slice {region} does not fit the shape {shape}"
        );
        Ok(region)
    }

    /// The index key of this slice of a tensor: a zero, the name, the rank and the extents, each in
    /// a code whose bytes sort as its values do.
    pub(super) fn key(&self, name: &[u8]) -> Vec<u8> {
        let mut key = vec![0];
        for &byte in name {
            key.push(byte);
            if matches!(byte, 0 | 0xff) {
                key.push(!byte);
            }
        }
        key.extend([0, 1]);
        // The rank is below 255, and follows a count of its significant bytes.
        match self.0.len() as u8 {
            0 => key.push(0),
            rank => key.extend([1, rank]),
        }
        for extent in &self.0 {
            match *extent {
                Some((start, len)) => {
                    push_ordered(&mut key, start);
                    push_ordered(&mut key, len);
                }
                // Start 0, length -1.
                None => key.extend([0x80, 0x7f]),
            }
        }
        key
    }
}

/// Writes `n` bytes: `n` ones, a zero, and the value in the other `7n - 1` bits.
fn push_ordered(key: &mut Vec<u8>, value: usize) {
    let n = (usize::BITS - value.leading_zeros()) as usize / 7 + 1;
    let coded = ((1u128 << n) - 1) << (7 * n) | value as u128;
    key.extend(&coded.to_be_bytes()[16 - n..]);
}

/// A range of indices for each dimension of a tensor.
#[derive(PartialEq, Eq)]
pub(super) struct Region(Vec<Range<usize>>);

impl Region {
    pub(super) fn whole(shape: &Shape) -> Self {
        Self(shape.iter().map(|&size| 0..size).collect())
    }

    pub(super) fn sizes(&self) -> Dims {
        self.0.iter().map(Range::len).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().any(Range::is_empty)
    }

    pub(super) fn overlap(&self, other: &Self) -> Self {
        let pairs = self.0.iter().zip(&other.0);
        Self(
            pairs
                .map(|(a, b)| a.start.max(b.start)..a.end.min(b.end))
                .collect(),
        )
    }

    /// Checks that each element is in exactly one of `parts`.
    pub(super) fn check_tiled_by<'a>(&self, parts: impl Iterator<Item = &'a Self>) -> Result<()> {
        let mut parts: Vec<_> = parts.map(|part| part.overlap(self)).collect();
        // Variables are cut along one axis, and along that each part meets few others.
        let narrowest = |&axis: &usize| {
            let lengths = parts.iter().map(|part| part.0[axis].len() as u128);
            lengths.sum::<u128>() / self.0[axis].len().max(1) as u128
        };
        let axis = (0..self.0.len()).min_by_key(narrowest);
        let rows = |part: &Self| axis.map_or(0..1, |axis| part.0[axis].clone());
        parts.sort_by_key(|part| rows(part).start);
        let near = |index: usize| {
            let (later, end) = (&parts[index + 1..], rows(&parts[index]).end);
            &later[..later.partition_point(|next| rows(next).start < end)]
        };
        if (0..parts.len())
            .map(|index| near(index).len())
            .sum::<usize>()
            > MOST_COMPARISONS
        {
            bail!(
                ResourceExhausted,
                "checking {} slices for overlaps would take more than {MOST_COMPARISONS} comparisons",
                parts.len()
            );
        }
        for (index, part) in parts.iter().enumerate() {
            let mut near = near(index).iter();
            if let Some(other) = near.find(|other| !other.overlap(part).is_empty()) {
                bail!(
                    DataLoss,
                    "the stored slices overlap in {}",
                    other.overlap(part)
                );
            }
        }
        ensure!(
            parts.iter().map(Self::elements).sum::<usize>() == self.elements(),
            "the stored slices do not cover {self}"
        );
        Ok(())
    }

    fn elements(&self) -> usize {
        self.0.iter().map(Range::len).product()
    }

    /// Where an element of the whole tensor is in a row-major array of this region.
    fn flat_index(&self, position: &[usize]) -> usize {
        (self.0.iter().zip(position)).fold(0, |flat, (range, at)| {
            flat * range.len() + (at - range.start)
        })
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

/// Copies the elements that two regions of one tensor share, a row at a time.
pub(super) fn copy_overlap(
    source: &Tensor,
    from: &Region,
    target: &mut Tensor,
    to: &Region,
) -> Result<()> {
    let overlap = from.overlap(to);
    if overlap.is_empty() {
        return Ok(());
    }
    let row = overlap.0.last().map_or(1, Range::len);
    let mut position: Dims = overlap.0.iter().map(|range| range.start).collect();
    for _ in 0..overlap.elements() / row {
        let (read, written) = (from.flat_index(&position), to.flat_index(&position));
        with_cell!(source.dtype(), T => T::assign_all(
            &mut target.cells_mut()?[written..][..row],
            &source.cells()?[read..][..row],
        ))?;
        for (at, range) in position.iter_mut().zip(&overlap.0).rev().skip(1) {
            *at += 1;
            if *at < range.end {
                break;
            }
            *at = range.start;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use millrace_tensor::Code;

    use super::*;

    fn check_grid(rows: usize, columns: usize) -> Result<()> {
        let cell = |at: usize| [at / columns, at % columns].map(|start| start..start + 1);
        let parts: Vec<_> = (0..rows * columns)
            .map(|at| Region(cell(at).into()))
            .collect();
        Region(vec![0..rows, 0..columns]).check_tiled_by(parts.iter())
    }

    #[test]
    fn many_slices_are_checked_quickly_or_refused() {
        check_grid(1, 20_000).unwrap();
        check_grid(20_000, 1).unwrap();
        check_grid(7, 9).unwrap();
        assert_eq!(
            check_grid(330, 330).unwrap_err().code(),
            Code::ResourceExhausted
        );
    }
}
