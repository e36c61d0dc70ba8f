//! Ops that move elements.

use crate::Rules;

pub(super) fn register(rules: &mut Rules) {
    rules.add("Reshape", &[], |op| {
        op.give(0, || op.grad(0).reshape_like(op.input(0)));
        Ok(())
    });
}
