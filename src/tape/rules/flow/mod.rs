//! Calls, branches and loops.

use crate::Rules;

pub(super) fn register(rules: &mut Rules) {
    rules.not_differentiable(&["LoopCond"]);
}
