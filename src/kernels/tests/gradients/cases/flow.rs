//! Variables, lists, calls, branches and loops.

use crate::case::*;

pub fn cases() -> Vec<Case> {
    vec![]
}
