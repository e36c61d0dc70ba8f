//! Writes into a copy of a tensor, at given indices.

use millrace_tensor::Result;

use super::gathers::{POLICY, scatter_like};
use crate::Kept::{Input, Inputs, Output};
use crate::rules::sizes::{END, Sizes, arranged};
use crate::{Backward, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    rules.add("ScatterNd", &[Input(0)], |op| {
        op.give(1, || pick(op, op.grad(0), op.input(0)));
        Ok(())
    });
    for op in [
        "ScatterNdNonAliasingAdd",
        "TensorScatterAdd",
        "TensorScatterSub",
    ] {
        rules.add(op, &[Input(1)], |op| {
            let (indices, grad) = (op.input(1), op.grad(0));
            op.give(0, || grad);
            op.give(2, || match op.name() {
                "TensorScatterAdd" => pick(op, grad, indices),
                "TensorScatterSub" => -pick(op, grad, indices),
                _ => pick(op, grad, at_least_column(indices)),
            });
            Ok(())
        });
    }
    rules.add("TensorScatterUpdate", &[Input(1)], |op| {
        let ([_, indices, updates], grad) = (op.inputs(), op.grad(0));
        op.give(2, || pick(op, grad, indices));
        op.give(0, || {
            let call = op.call(op.name()).attrs_from(op.attrs(), &[POLICY]);
            call.inputs(&[grad, indices, updates.zeros_like()]).output()
        });
        Ok(())
    });
    for op in ["TensorScatterMax", "TensorScatterMin"] {
        rules.add(op, &[Inputs, Output(0)], extreme);
    }
}

/// What `whole` holds at `indices`.
fn pick<'a>(op: &Backward<'a>, whole: Term<'a>, indices: Term<'a>) -> Term<'a> {
    let call = op.call("GatherNd").inputs(&[whole, indices]);
    call.attrs_from(op.attrs(), &[POLICY]).output()
}

/// Makes a column of a vector, and leaves any other rank as it is.
fn at_least_column(indices: Term<'_>) -> Term<'_> {
    let (first, rest) = (
        Sizes::of_axes(indices, 0, 1),
        Sizes::of_axes(indices, 1, END),
    );
    arranged(
        indices,
        &[&first, &rest.part(0, -1), &rest.part(-1, END).product()],
    )
}

/// The values that equal a result share its gradient evenly.
fn extreme(op: &Backward<'_>) -> Result<()> {
    let ([x, indices, updates], result) = (op.inputs(), op.output(0));
    let kept = x.with("Equal", result).cast(x.dtype());
    let won = (updates.with("Equal", pick(op, result, indices))).cast(x.dtype());
    let share = op.grad(0) / (kept + scatter_like(op, x, indices, won));
    op.give(0, || share * kept);
    op.give(2, || pick(op, share, indices) * won);
    Ok(())
}
