//! Arithmetic, reductions and linear algebra.

use crate::case::*;

pub fn cases() -> Vec<Case> {
    vec![]
}
