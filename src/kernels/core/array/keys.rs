//! Integers that compare as elements do, so that sorting and hashing are compiled only once.
//!
//! The two zeros of a float have one key. Each NaN has a key of its own, which is greater than that
//! of any number, and of any later NaN.

use std::cmp::Ordering;
use std::hint::select_unpredictable;
use std::ops::Range;

use millrace_tensor::{DType, Result, TString, Tensor, bail, bf16, f16, try_vec};

use super::indices::{try_collect, try_repeat};

/// The types that [`keys_of`] takes.
pub const COMPARABLE: &[DType] = {
    use DType::*;
    &[
        F16, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Complex64, Complex128, Bool,
        String,
    ]
};

/// The key of a float's zero.
const MIDDLE: u64 = 1 << 63;

/// The elements of a tensor of real numbers or booleans, from which keys can be read.
#[derive(Clone, Copy)]
pub struct Keys<'a> {
    cells: Cells<'a>,
    kind: Kind,
    /// The position of the first element among all that are compared.
    offset: usize,
}

#[derive(Clone, Copy)]
enum Cells<'a> {
    Bytes(&'a [u8]),
    Halves(&'a [u16]),
    Words(&'a [u32]),
    Doubles(&'a [u64]),
}

#[derive(Clone, Copy)]
enum Kind {
    Unsigned,
    Signed,
    /// With the bits of infinity.
    Float(u64),
}

impl<'a> Keys<'a> {
    /// Refuses any other type.
    pub fn new(tensor: &'a Tensor) -> Result<Self> {
        let kind = match tensor.dtype() {
            DType::Bool | DType::U8 | DType::U16 | DType::U32 | DType::U64 => Kind::Unsigned,
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => Kind::Signed,
            DType::F16 => Kind::Float(f16::INFINITY.to_bits().into()),
            DType::BF16 => Kind::Float(bf16::INFINITY.to_bits().into()),
            DType::F32 => Kind::Float(f32::INFINITY.to_bits().into()),
            DType::F64 => Kind::Float(f64::INFINITY.to_bits()),
            other => bail!(InvalidArgument, "{other} elements cannot be compared"),
        };
        let cells = match tensor.dtype().size() {
            Some(1) => Cells::Bytes(tensor.cells()?),
            Some(2) => Cells::Halves(tensor.cells()?),
            Some(4) => Cells::Words(tensor.cells()?),
            _ => Cells::Doubles(tensor.cells()?),
        };
        Ok(Self {
            cells,
            kind,
            offset: 0,
        })
    }

    /// Fills `keys` with those of the elements from `first` on.
    pub fn read(&self, first: usize, keys: &mut [u64]) {
        match self.cells {
            Cells::Bytes(cells) => self.convert(cells, first, keys),
            Cells::Halves(cells) => self.convert(cells, first, keys),
            Cells::Words(cells) => self.convert(cells, first, keys),
            Cells::Doubles(cells) => self.convert(cells, first, keys),
        }
    }

    /// For each of `keys`, how many of the sorted elements in `range` are less, or with `or_equal`
    /// not greater.
    pub fn search(&self, range: Range<usize>, keys: &[u64], or_equal: bool, counts: &mut [usize]) {
        match self.cells {
            Cells::Bytes(cells) => self.bisect(&cells[range], keys, or_equal, counts),
            Cells::Halves(cells) => self.bisect(&cells[range], keys, or_equal, counts),
            Cells::Words(cells) => self.bisect(&cells[range], keys, or_equal, counts),
            Cells::Doubles(cells) => self.bisect(&cells[range], keys, or_equal, counts),
        }
    }

    fn convert<T: Copy + Into<u64>>(self, cells: &[T], first: usize, keys: &mut [u64]) {
        // The kind is the same throughout, so the compiler makes a loop for each.
        for (at, (key, &cell)) in keys.iter_mut().zip(&cells[first..]).enumerate() {
            *key = self.kind.key(cell, self.offset + first + at);
        }
    }

    fn bisect<T: Copy + Into<u64>>(
        self,
        cells: &[T],
        keys: &[u64],
        or_equal: bool,
        counts: &mut [usize],
    ) {
        for (count, &key) in counts.iter_mut().zip(keys) {
            *count = cells.partition_point(|&cell| {
                let own = self.kind.key(cell, 0);
                (own < key) | (or_equal & (own == key))
            });
        }
    }
}

impl Kind {
    #[inline(always)]
    fn key<T: Into<u64>>(self, cell: T, position: usize) -> u64 {
        let (bits, sign) = (cell.into(), 1 << (8 * size_of::<T>() - 1));
        let magnitude = bits & !sign;
        match self {
            Self::Unsigned => bits,
            Self::Signed => bits ^ sign,
            Self::Float(infinity) if magnitude > infinity => !(position as u64),
            Self::Float(_) => {
                select_unpredictable(bits == magnitude, MIDDLE + magnitude, MIDDLE - magnitude)
            }
        }
    }
}

/// The keys of all the elements of tensors of one type, which may be compared with each other.
/// Complex numbers are ordered by their real parts first.
pub fn keys_of(tensors: &[&Tensor]) -> Result<Vec<u64>> {
    let len = tensors.iter().map(|tensor| tensor.len()).sum();
    let part_type = match tensors[0].dtype() {
        DType::String => {
            let mut strings = try_vec(len)?;
            for tensor in tensors {
                strings.extend(tensor.values()?.iter().map(TString::as_bytes));
            }
            return ranks(&strings);
        }
        DType::Complex64 => DType::F32,
        DType::Complex128 => DType::F64,
        _ => {
            let (mut keys, mut offset) = (try_repeat(0, len)?, 0);
            for tensor in tensors {
                let source = Keys::new(tensor)?;
                Keys { offset, ..source }.read(0, &mut keys[offset..][..tensor.len()]);
                offset += tensor.len();
            }
            return Ok(keys);
        }
    };
    let parts = (tensors.iter())
        .map(|tensor| tensor.bitcast(part_type, &[tensor.len(), 2]))
        .collect::<Result<Vec<_>>>()?;
    ranks(keys_of(&Vec::from_iter(&parts))?.as_chunks::<2>().0)
}

/// For each item, how many distinct ones are less.
fn ranks<T: Ord>(items: &[T]) -> Result<Vec<u64>> {
    let order = sorted_positions(items.len(), &|a, b| items[a].cmp(&items[b]))?;
    let mut ranks = try_repeat(0, items.len())?;
    for (rank, equal) in (0..).zip(order.chunk_by(|&a, &b| items[a] == items[b])) {
        equal.iter().for_each(|&position| ranks[position] = rank);
    }
    Ok(ranks)
}

/// The positions `0..len` in the order that `compare` gives; equal ones stay in theirs.
pub fn sorted_positions(
    len: usize,
    compare: &dyn Fn(usize, usize) -> Ordering,
) -> Result<Vec<usize>> {
    let mut order = try_collect(len, 0..len)?;
    // The stable sort would allocate, and could not report failure.
    order.sort_unstable_by(|&a, &b| compare(a, b).then(a.cmp(&b)));
    Ok(order)
}
