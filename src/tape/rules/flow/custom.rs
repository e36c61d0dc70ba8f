//! Gradients that come with a function library.

use millrace_graph::FunctionRef;
use millrace_tensor::{DType, Result, bail, ensure};

use super::body::Callee;
use crate::{Backward, Rule};

/// The rule of a node whose custom gradient was saved with its model.
pub(in crate::rules) static SAVED: Rule = Rule::new(&[], |op| {
    bail!(
        Unimplemented,
        "it has the custom gradient {}, whose captured tensors only Python can bind",
        op.attrs().string("_gradient_op_type")?
    )
});

/// Calls a function that takes the op's inputs and the gradients of its outputs.
pub(super) fn call_gradient(op: &Backward<'_>, gradient: &FunctionRef) -> Result<()> {
    let (name, count) = (&gradient.name, op.input_count());
    let callee = Callee::find(op.builder().emitter(), gradient)?;
    ensure!(
        callee.result_types.len() == count,
        "the gradient function {name} has {} results for {count} inputs",
        callee.result_types.len()
    );
    let inputs = (0..count).map(|i| op.input(i));
    let arguments: Vec<_> = inputs
        .chain((0..op.output_count()).map(|i| op.grad(i)))
        .collect();
    ensure!(
        arguments
            .iter()
            .map(|term| term.dtype())
            .eq(callee.argument_types.iter().copied()),
        "the gradient function {name} must take the inputs and the gradients of the outputs, but takes {:?}",
        callee.argument_types
    );
    for (i, result) in callee.call(op.builder(), arguments).into_iter().enumerate() {
        let (expected, given) = (op.input(i).dtype(), result.dtype());
        ensure!(
            !op.wants(i) || given == expected || expected == DType::Resource,
            "result {i} of the gradient function {name} must be {expected}, but is {given}"
        );
        op.give(i, || result);
    }
    Ok(())
}
