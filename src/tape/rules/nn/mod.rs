//! The layers of neural networks.

use crate::Kept::Output;
use crate::Rules;

pub(super) fn register(rules: &mut Rules) {
    rules.add("Relu", &[Output(0)], |op| {
        op.give(0, || op.grad(0).with("ReluGrad", op.output(0)));
        Ok(())
    });
}
