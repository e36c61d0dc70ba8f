//! What both kinds of storage do with keys and with rows of values.

use std::hash::BuildHasher;

use millrace_exec::Context;
use millrace_tensor::{Cell, Element, Result, TString, Tensor, with_cell};
use rustc_hash::FxBuildHasher;

use crate::each::{fill_rows, quoted};
use crate::hash::murmur;

/// The row of a key that is not there.
pub(super) const ABSENT: u64 = u64::MAX;

/// The cost of finding one key, in cycles.
pub(super) const PROBE_COST: usize = 32;

/// The element of a key.
pub(super) trait Key: Element + PartialEq {
    /// A hash that may change between releases.
    fn quick_hash(&self) -> u64;
    /// The hash by which TensorFlow places it in a dense table.
    fn stable_hash(&self) -> u64;
    fn describe(&self) -> String;
}

impl Key for TString {
    #[inline]
    fn quick_hash(&self) -> u64 {
        FxBuildHasher.hash_one(self.as_bytes())
    }

    fn stable_hash(&self) -> u64 {
        murmur(self.as_bytes())
    }

    fn describe(&self) -> String {
        quoted(self.as_bytes())
    }
}

macro_rules! integer_keys {
    ($($type:ty),+) => {$(
        impl Key for $type {
            #[inline]
            fn quick_hash(&self) -> u64 {
                FxBuildHasher.hash_one(self)
            }

            fn stable_hash(&self) -> u64 {
                *self as u64
            }

            fn describe(&self) -> String {
                self.to_string()
            }
        }
    )+};
}

integer_keys!(i32, i64);

/// Evaluates a `Result` expression with `$K` as the [`Key`] type of a data type.
macro_rules! with_key {
    ($dtype:expr, $K:ident => $body:expr) => {
        millrace_tensor::with_element!($dtype, [i32, i64, millrace_tensor::TString], $K => $body)
    };
}
pub(super) use with_key;

/// Copies rows of `width` elements, given pairs of a row of `source` and a row of `target`.
pub(super) fn copy_rows(
    source: &Tensor,
    target: &mut Tensor,
    width: usize,
    pairs: &mut dyn Iterator<Item = (usize, usize)>,
) -> Result<()> {
    with_cell!(source.dtype(), T => {
        let (source, target) = (source.cells::<T>()?, target.cells_mut::<T>()?);
        for (from, to) in pairs {
            T::assign_all(&mut target[to * width..][..width], &source[from * width..][..width])?;
        }
        Ok(())
    })
}

/// Fills `output` with the given rows of `values`. For an [`ABSENT`] row it takes `default`, which
/// has one row or one for each.
pub(super) fn gather(
    cx: &Context<'_>,
    values: &Tensor,
    rows: &[u64],
    default: &Tensor,
    output: &mut Tensor,
) -> Result<()> {
    let width = output.len() / rows.len().max(1);
    let step = if default.len() == output.len() {
        width
    } else {
        0
    };
    with_cell!(values.dtype(), T => {
        let (values, default) = (values.cells::<T>()?, default.cells::<T>()?);
        let source = |index: usize| match rows[index] {
            ABSENT => &default[index * step..],
            row => &values[row as usize * width..],
        };
        fill_rows(cx, output.cells_mut::<T>()?, width, 4 + width, &|range, part| match width {
            1 => (range.zip(part)).try_for_each(|(index, out)| out.assign(&source(index)[0])),
            _ => (range.zip(part.chunks_exact_mut(width)))
                .try_for_each(|(index, out)| T::assign_all(out, &source(index)[..width])),
        })
    })
}
