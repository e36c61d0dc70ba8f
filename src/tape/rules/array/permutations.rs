//! Ops that put elements in another order. The gradient puts them back.

use millrace_tensor::Result;

use crate::Kept::Input;
use crate::rules::sizes::Sizes;
use crate::{Backward, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    for op in ["Transpose", "ConjugateTranspose"] {
        rules.add(op, &[Input(1)], |op| {
            op.give(0, || op.grad(0).with(op.name(), inverse_order(op)));
            Ok(())
        });
    }
    for op in ["Reverse", "ReverseV2", "ReverseSequence"] {
        rules.add(op, &[Input(1)], |op| undo(op, op.name()));
    }
    rules.add("Roll", &[Input(1), Input(2)], |op| {
        let [_, shift, axis] = op.inputs();
        op.give(0, || {
            op.builder().apply("Roll", &[op.grad(0), -shift, axis])
        });
        Ok(())
    });
    rules.add("SpaceToDepth", &[], |op| undo(op, "DepthToSpace"));
    rules.add("DepthToSpace", &[], |op| undo(op, "SpaceToDepth"));
    rules.add("SpaceToBatch", &[Input(1)], |op| undo(op, "BatchToSpace"));
    rules.add("BatchToSpace", &[Input(1)], |op| undo(op, "SpaceToBatch"));
    let blocks = &[Input(1), Input(2)];
    rules.add("SpaceToBatchND", blocks, |op| undo(op, "BatchToSpaceND"));
    rules.add("BatchToSpaceND", blocks, |op| undo(op, "SpaceToBatchND"));
}

/// The rule of an op whose gradient is the op `adjoint`, with the same other inputs and attributes.
pub(super) fn undo<'a>(op: &Backward<'a>, adjoint: &'a str) -> Result<()> {
    const ATTRS: &[&str] = &["batch_dim", "block_size", "data_format", "mode", "seq_dim"];
    op.give(0, || {
        let call = op.call(adjoint).input(op.grad(0));
        let call = (1..op.input_count()).fold(call, |call, i| call.input(op.input(i)));
        call.attrs_from(op.attrs(), ATTRS).output()
    });
    Ok(())
}

/// The order of axes that undoes a transpose.
fn inverse_order<'a>(op: &Backward<'a>) -> Term<'a> {
    let order = Sizes::listed(op.input(1)).wrapped(|| Sizes::rank_of(op.input(0)));
    let Some(order) = order.known() else {
        return order.term().map("InvertPermutation");
    };
    let mut inverse: Vec<i32> = (0..order.len() as i32).collect();
    inverse.sort_by_key(|&axis| order[axis as usize]);
    op.builder().vector(&inverse)
}
