//! A range of a matrix's diagonals, and its packed form.
//!
//! Packed, each diagonal is a row as long as the longest, and the highest comes first. A band of
//! one diagonal has no axis for the rows.

use millrace_graph::Attrs;
use millrace_kernels_core::array::geometry::{Sizes, add, partial};
use millrace_kernels_core::array::slices::NOWHERE;
use millrace_tensor::{Dim, Result, Tensor, bail, ensure, to_size, try_vec};

/// Which short diagonals have their padding at the start of their row.
#[derive(Clone, Copy, Default)]
pub(crate) struct Alignment {
    upper_to_the_right: bool,
    lower_to_the_right: bool,
}

impl Alignment {
    /// The ops without the attribute align everything to the left.
    pub(crate) fn new(attrs: &Attrs) -> Result<Self> {
        if attrs.get("align").is_none() {
            return Ok(Self::default());
        }
        let align = attrs.string("align")?;
        Ok(Self {
            upper_to_the_right: align.starts_with("RIGHT"),
            lower_to_the_right: align.ends_with("RIGHT"),
        })
    }
}

/// The diagonals from `lower` to `upper`. The main one is 0, and those above it are positive.
#[derive(Clone, Copy, Default)]
pub(crate) struct Band {
    lower: i64,
    upper: i64,
}

impl Band {
    /// Reads the operand `k`.
    pub(crate) fn new(k: &Tensor) -> Result<Self> {
        let (lower, upper) = match (k.rank(), k.values::<i32>()?) {
            (0 | 1, &[only]) => (only.into(), only.into()),
            (1, &[lower, upper]) => (lower.into(), upper.into()),
            _ => bail!(
                InvalidArgument,
                "k must be one number or two, but has shape {}",
                k.shape()
            ),
        };
        ensure!(
            lower <= upper,
            "the lower diagonal, {lower}, is above the upper one, {upper}"
        );
        Ok(Self { lower, upper })
    }

    fn count(self) -> usize {
        (self.upper - self.lower + 1) as usize
    }

    /// How many rows, and how many columns, come before the longest diagonal starts.
    fn margins(self) -> [usize; 2] {
        [(-self.upper).max(0) as usize, self.lower.max(0) as usize]
    }

    /// The sizes of the packed bands of these matrices.
    pub(crate) fn packed_sizes(self, matrices: &[Dim]) -> Result<Sizes> {
        let [batch @ .., rows, columns] = matrices else {
            bail!(
                InvalidArgument,
                "the shape {} has no matrices",
                partial(matrices)
            );
        };
        let mut longest = None;
        if let Some((rows, columns)) = rows.zip(*columns) {
            let exists = |k: i64| k == 0 || -(rows as i64) < k && k < columns as i64;
            ensure!(
                exists(self.lower) && exists(self.upper),
                "a {rows}x{columns} matrix does not have the diagonals {} to {}",
                self.lower,
                self.upper
            );
            let [above, left] = self.margins();
            longest = Some(rows.saturating_sub(above).min(columns.saturating_sub(left)));
        }
        let mut sizes = Sizes::from_slice(batch);
        sizes.extend((self.count() > 1).then_some(Some(self.count())));
        sizes.push(longest);
        Ok(sizes)
    }

    /// The sizes of the matrices for these packed bands. `requested` has the rows and the
    /// columns, where known: -1 asks for the least that will do, and twice for a square.
    pub(crate) fn matrix_sizes(self, packed: &[Dim], requested: [Option<i64>; 2]) -> Result<Sizes> {
        let (batch, longest) = match (packed, self.count()) {
            ([batch @ .., longest], 1) => (batch, *longest),
            ([batch @ .., rows, longest], count) if rows.is_none_or(|rows| rows == count) => {
                (batch, *longest)
            }
            (_, count) => bail!(
                InvalidArgument,
                "the shape {} does not hold {count} diagonals",
                partial(packed)
            ),
        };
        let [above, left] = self.margins();
        let least = [add(longest, Some(above))?, add(longest, Some(left))?];
        let size = |axis: usize| match (requested[axis], requested[1 - axis]) {
            (Some(-1), Some(-1)) => Ok(least[0].max(least[1])),
            (Some(-1), other) => Ok(other.and(least[axis])),
            (size, _) => size.map(to_size).transpose(),
        };
        let sizes = [size(0)?, size(1)?];
        if let ([Some(rows), Some(columns)], [Some(least_rows), Some(least_columns)]) =
            (sizes, least)
        {
            ensure!(
                rows >= least_rows
                    && columns >= least_columns
                    && (rows == least_rows || columns == least_columns),
                "diagonals that need {least_rows}x{least_columns} do not fit a {rows}x{columns} matrix"
            );
        }
        Ok(batch.iter().copied().chain(sizes).collect())
    }

    /// Where each element of the packed form is in the matrices; padding is [`NOWHERE`].
    pub(crate) fn places(
        self,
        alignment: Alignment,
        matrices: &[usize],
        packed: &[usize],
    ) -> Result<Vec<usize>> {
        let (rows, columns) = (matrices[matrices.len() - 2], matrices[matrices.len() - 1]);
        let (len, longest) = (packed.iter().product(), packed[packed.len() - 1]);
        let (mut places, mut matrix) = (try_vec(len)?, 0);
        while places.len() < len {
            for k in (self.lower..=self.upper).rev() {
                let [row, column] = Self { lower: k, upper: k }.margins();
                let count = rows.saturating_sub(row).min(columns.saturating_sub(column));
                let to_the_right = (k < 0 || alignment.upper_to_the_right)
                    && (k > 0 || alignment.lower_to_the_right);
                let end = places.len() + longest;
                if to_the_right {
                    places.resize(end - count, NOWHERE);
                }
                places.extend((0..count).map(|at| matrix + (row + at) * columns + column + at));
                places.resize(end, NOWHERE);
            }
            matrix += rows * columns;
        }
        Ok(places)
    }
}
