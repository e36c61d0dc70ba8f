//! Losses. Most of these ops give the loss's derivative as their second output.

use millrace_tensor::Result;

use super::activations::through_softmax;
use crate::Kept::{Input, Inputs, Output};
use crate::{Backward, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    rules.add("L2Loss", &[Input(0)], |op| {
        op.give(0, || op.input(0) * op.grad(0));
        Ok(())
    });
    let kept = &[Inputs, Output(1)];
    rules.add("SoftmaxCrossEntropyWithLogits", kept, cross_entropy);
    let kept = &[Input(0), Output(1)];
    rules.add("SparseSoftmaxCrossEntropyWithLogits", kept, |op| {
        op.give(0, || of_logits(op, || op.input(0)));
        Ok(())
    });
    rules.add("CTCLoss", &[Output(1)], |op| {
        op.give(0, || {
            let call = op.call("PreventGradient").input(op.output(1));
            let derivative = call.attr("message", "CTCLoss has no second derivative");
            derivative.output() * per_example(op)
        });
        Ok(())
    });
}

/// The gradient of each example's loss, as a column.
fn per_example<'a>(op: &Backward<'a>) -> Term<'a> {
    op.grad(0).expand(-1)
}

/// The gradient of a cross-entropy's logits. The second output is their softmax less the labels,
/// and has a gradient only in a second derivative.
fn of_logits<'a>(op: &Backward<'a>, logits: impl FnOnce() -> Term<'a>) -> Term<'a> {
    let first = || per_example(op) * op.output(1);
    let Some(grad) = op.given(1) else {
        return first();
    };
    let second = through_softmax(grad.dense(), logits().map("Softmax"));
    op.given(0).map_or(second, |_| first() + second)
}

fn cross_entropy(op: &Backward<'_>) -> Result<()> {
    let logits = || op.input(0).broadcast_like(op.output(1));
    op.give_broadcast(0, || of_logits(op, logits));
    op.give_broadcast(1, || {
        let first = per_example(op) * logits().map("LogSoftmax");
        -op.given(1).map_or(first, |grad| first + grad.dense())
    });
    Ok(())
}
