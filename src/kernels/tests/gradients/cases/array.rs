//! Ops that move elements.

use crate::case::*;

pub fn cases() -> Vec<Case> {
    vec![]
}
