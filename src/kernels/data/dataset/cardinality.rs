//! What is known of the length of a dataset without reading it.

use Cardinality::{Finite, Infinite, Unknown};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cardinality {
    Finite(u64),
    Infinite,
    Unknown,
}

impl Cardinality {
    /// TensorFlow's number for it.
    pub(super) fn number(self) -> i64 {
        match self {
            Finite(count) => count.try_into().unwrap_or(-2),
            Infinite => -1,
            Unknown => -2,
        }
    }

    /// Changes a finite count.
    pub(super) fn map(self, change: impl FnOnce(u64) -> u64) -> Self {
        match self {
            Finite(count) => Finite(change(count)),
            other => other,
        }
    }

    /// The length of so many passes; `None` stands for passes without end.
    pub(super) fn times(self, passes: Option<u64>) -> Self {
        match (self, passes) {
            (Finite(0), _) | (_, Some(0)) => Finite(0),
            (_, None) => Infinite,
            (Finite(count), Some(passes)) => count.checked_mul(passes).map_or(Unknown, Finite),
            (other, _) => other,
        }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Infinite, _) | (_, Infinite) => Infinite,
            (Finite(a), Finite(b)) => a.checked_add(b).map_or(Unknown, Finite),
            _ => Unknown,
        }
    }

    pub(super) fn min(self, other: Self) -> Self {
        match (self, other) {
            (Infinite, least) | (least, Infinite) => least,
            (Finite(a), Finite(b)) => Finite(a.min(b)),
            _ => Unknown,
        }
    }

    /// Itself if `is_kept`, for a transformation that may end early.
    pub(super) fn kept_if(self, is_kept: bool) -> Self {
        if is_kept { self } else { Unknown }
    }
}
