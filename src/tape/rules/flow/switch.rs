//! TensorFlow 1's branches.

use super::site::zeros;
use crate::Kept::{Input, Output};
use crate::{Backward, Gradient, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    for name in ["Switch", "RefSwitch"] {
        rules.add(name, &[Input(1)], |op| {
            op.give(0, || switch(op));
            Ok(())
        });
    }
    for name in ["Merge", "RefMerge"] {
        rules.add(name, &[Output(1)], |op| {
            let (grad, chosen) = (op.grad(0), op.output(1));
            for i in 0..op.input_count() {
                op.give(i, || {
                    only_if(grad, chosen.with("Equal", chosen.number(i as f64)), 1)
                });
            }
            Ok(())
        });
    }
}

/// The gradient of the output that is taken. Constants of a gradient are alive on either side,
/// so each side passes a switch of its own.
fn switch<'a>(op: &Backward<'a>) -> Term<'a> {
    let given = [0, 1].map(|side| op.given(side).map(Gradient::dense));
    let dtype = given
        .iter()
        .flatten()
        .next()
        .map_or(op.input(0).dtype(), |grad| grad.dtype());
    let sides = [0, 1].map(|side| {
        let grad = given[side].unwrap_or_else(|| zeros(op.input(0), dtype));
        only_if(grad, op.input(1), side)
    });
    op.call("Merge").list(sides).output()
}

/// `value` if `condition` is `side`, with 1 for true, and otherwise dead.
fn only_if<'a>(value: Term<'a>, condition: Term<'a>, side: usize) -> Term<'a> {
    let call = value.builder().call("Switch").inputs(&[value, condition]);
    call.outputs::<2>()[side]
}
