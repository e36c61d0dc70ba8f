//! Ops that choose each element from one of their inputs.

use millrace_tensor::Result;

use super::binary::give_both;
use crate::Kept::{Input, Inputs};
use crate::{Backward, Rules};

pub(super) fn register(rules: &mut Rules) {
    rules.add("Maximum", &[Inputs], |op| extreme(op, "GreaterEqual"));
    rules.add("Minimum", &[Inputs], |op| extreme(op, "LessEqual"));
    rules.add("Select", &[Input(0)], |op| {
        // A vector chooses rows here, whereas `SelectV2` would align it with the last axis.
        let (mask, grad) = (op.input(0), op.grad(0));
        let zeros = grad.zeros_like();
        op.give(1, || op.builder().apply("Select", &[mask, grad, zeros]));
        op.give(2, || op.builder().apply("Select", &[mask, zeros, grad]));
        Ok(())
    });
    rules.add("SelectV2", &[Input(0)], |op| {
        let (mask, grad) = (op.input(0), op.grad(0));
        op.give_broadcast(1, || grad.only(mask));
        op.give_broadcast(2, || grad.except(mask, 0.0));
        Ok(())
    });
    rules.add("ClipByValue", &[Inputs], |op| {
        let ([x, low, high], grad) = (op.inputs(), op.grad(0));
        let (below, above) = (x.with("Less", low), x.with("Greater", high));
        op.give(0, || grad.except(below.with("LogicalOr", above), 0.0));
        op.give_broadcast(1, || grad.only(below));
        op.give_broadcast(2, || grad.only(above));
        Ok(())
    });
}

/// The first operand wins a tie.
fn extreme(op: &Backward<'_>, comparison: &'static str) -> Result<()> {
    let ([x, y], grad) = (op.inputs(), op.grad(0));
    let first_wins = x.with(comparison, y);
    give_both(
        op,
        || grad.only(first_wins),
        || grad.except(first_wins, 0.0),
    )
}
