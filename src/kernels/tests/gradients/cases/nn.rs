//! Network layers and image ops.

use crate::case::*;

pub fn cases() -> Vec<Case> {
    vec![]
}
