//! Arithmetic, reductions and linear algebra.

use crate::Kept::Inputs;
use crate::Rules;

pub(super) fn register(rules: &mut Rules) {
    rules.add("AddV2", &[], |op| {
        let grad = op.grad(0);
        op.give_broadcast(0, || grad);
        op.give_broadcast(1, || grad);
        Ok(())
    });
    rules.add("Mul", &[Inputs], |op| {
        let ([x, y], grad) = (op.inputs(), op.grad(0));
        op.give_broadcast(0, || grad * y.conj());
        op.give_broadcast(1, || grad * x.conj());
        Ok(())
    });
}
