//! Ragged tensors: flat values, cut into rows by one or more levels of splits.
//!
//! Row `i` of a level is the items from `splits[i]` to `splits[i + 1]` of the next.

mod gather;
mod range;
mod to_dense;
mod to_sparse;
mod variant;

use millrace_exec::{Context, Registry};
use millrace_kernels_core::array::indices::Indices;
use millrace_tensor::{Result, Tensor, bail, ensure};
use smallvec::SmallVec;

pub(crate) fn register(registry: &mut Registry) {
    gather::register(registry);
    range::register(registry);
    to_dense::register(registry);
    to_sparse::register(registry);
    variant::register(registry);
}

/// Refuses splits that do not cut a stretch of `items` items into rows.
fn check_splits(splits: &[i64], items: usize) -> Result<()> {
    let (Some(&first), Some(&last)) = (splits.first(), splits.last()) else {
        bail!(InvalidArgument, "ragged splits must not be empty");
    };
    ensure!(
        first >= 0 && splits.is_sorted(),
        "ragged splits must not be negative or decrease"
    );
    ensure!(
        last as usize <= items,
        "ragged splits end at {last}, but there are only {items} items"
    );
    Ok(())
}

/// The length of the longest row. The splits need not be valid.
fn longest_row(splits: &[i64]) -> usize {
    let lens = splits
        .windows(2)
        .map(|ends| ends[1].saturating_sub(ends[0]));
    lens.fold(0, i64::max) as usize
}

/// A ragged tensor whose splits are all in range.
struct Ragged<'a> {
    /// Outermost first.
    levels: SmallVec<[Indices<'a>; 2]>,
    values: &'a Tensor,
}

impl<'a> Ragged<'a> {
    fn new(
        cx: &Context<'a>,
        levels: impl Iterator<Item = &'a Tensor>,
        values: &'a Tensor,
    ) -> Result<Self> {
        let mut ragged = Self {
            levels: SmallVec::new(),
            values,
        };
        ensure!(
            ragged.values.rank() > 0,
            "ragged values must not be a scalar"
        );
        for splits in levels {
            let [len] = splits.dims("ragged splits")?;
            ensure!(len > 0, "ragged splits must not be empty");
            ragged.levels.push(Indices::new(cx, splits)?);
        }
        for (level, splits) in ragged.levels.iter().enumerate() {
            check_splits(splits, ragged.rows(level + 1))?;
        }
        Ok(ragged)
    }

    /// The number of rows of a level; below the last, that of the values.
    fn rows(&self, level: usize) -> usize {
        (self.levels.get(level)).map_or(self.values.shape()[0], |splits| splits.len() - 1)
    }

    /// The elements in one item of the values.
    fn width(&self) -> usize {
        self.values.shape()[1..].iter().product()
    }

    /// Refuses splits that leave items out.
    fn check_complete(&self) -> Result<()> {
        for (level, splits) in self.levels.iter().enumerate() {
            let (first, last, items) = (splits[0], splits[splits.len() - 1], self.rows(level + 1));
            ensure!(
                first == 0 && last as usize == items,
                "ragged splits must go from 0 to {items}, but go from {first} to {last}"
            );
        }
        Ok(())
    }
}
