//! The greatest and least values of rows.

use millrace_tensor::{Result, bail};

use crate::Kept::{Input, Output};
use crate::rules::array::Lookup;
use crate::rules::sizes::{END, Sizes};
use crate::{Backward, Rules};

pub(super) fn register(rules: &mut Rules) {
    rules.add("TopK", &[Output(1)], top);
    rules.add("TopKV2", &[Output(1)], top);
    rules.add("ApproxTopK", &[Output(1)], |op| {
        let (axis, rank) = (
            op.attrs().int("reduction_dimension")?,
            op.input(0).static_shape().rank(),
        );
        if axis != -1 && rank.is_some_and(|rank| axis != rank as i64 - 1) {
            bail!(
                Unimplemented,
                "only the last axis can be reduced, not {axis}"
            );
        }
        top(op)
    });
    // Equal values share the gradient evenly.
    rules.add("NthElement", &[Input(0), Output(0)], |op| {
        let (x, last) = (op.input(0), op.builder().int(-1));
        op.give(0, || {
            let [chosen, grad] = [op.output(0), op.grad(0)].map(|y| y.expand(-1));
            let is_chosen = x.with("Equal", chosen).cast(x.dtype());
            is_chosen * (grad / is_chosen.sum_keeping(last))
        });
        Ok(())
    });
}

/// The values are a look-up in each row, by the second output.
fn top(op: &Backward<'_>) -> Result<()> {
    let (x, indices) = (op.input(0), op.output(1));
    op.give(0, || {
        let lookup = Lookup {
            batch: Sizes::of_axes(x, 0, -1),
            outer: Sizes::new(op.builder(), &[]),
            choices: Sizes::of_axes(x, -1, END),
            picks: Sizes::of_axes(indices, -1, END),
            inner: Sizes::new(op.builder(), &[]),
        };
        lookup.gradient(op.grad(0), indices).reshape_like(x)
    });
    Ok(())
}
