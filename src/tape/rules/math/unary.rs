//! Elementary functions of one tensor, and the ops that compute their gradients.

use super::unary_rules;
use crate::Kept::{Input, Inputs, Output};
use crate::{Backward, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    unary_rules! { rules, grad;
        "Neg": => -grad;
        "Abs": x => grad * x.map("Sign");
        "Square": x => grad * (x.conj() * 2.0);
        "Reciprocal" | "Inv": y => y.with("ReciprocalGrad", grad);
        "Sqrt": y => y.with("SqrtGrad", grad);
        "Rsqrt": y => y.with("RsqrtGrad", grad);
        "Exp": y => grad * y.conj();
        "Expm1": x => grad * x.exp().conj();
        "Log": x => grad / x.conj();
        "Log1p": x => grad / (1.0 + x.conj());
        "Sigmoid": y => y.conj().with("SigmoidGrad", grad);
        "Sin": x => grad * x.map("Cos").conj();
        "Cos": x => -grad * x.map("Sin").conj();
        "Tan": x => grad / x.map("Cos").square().conj();
        "Asin": x => grad / (1.0 - x.square()).map("Sqrt").conj();
        "Acos": x => -grad / (1.0 - x.square()).map("Sqrt").conj();
        "Atan": x => grad / (1.0 + x.square()).conj();
        "Sinh": x => grad * x.map("Cosh").conj();
        "Cosh": x => grad * x.map("Sinh").conj();
        "Tanh": y => y.conj().with("TanhGrad", grad);
        "Asinh": y => grad / y.map("Cosh").conj();
        "Acosh": y => grad / y.map("Sinh").conj();
        "Atanh": x => grad / (1.0 - x.square()).conj();
    }
    rules.add("Sign", &[], |op| {
        op.give(0, || op.input(0).zeros_like());
        Ok(())
    });
    register_second_order(rules);
}

/// Each of these ops is `factor(y) * dy`. The last three take the conjugate of `y` themselves.
fn register_second_order(rules: &mut Rules) {
    rules.add("TanhGrad", &[Inputs], |op| {
        let ([y, dy], grad) = (op.inputs(), op.grad(0));
        op.give(0, || grad * (dy * y * -2.0).conj());
        give_scaled(op, grad);
        Ok(())
    });
    rules.add("SigmoidGrad", &[Inputs], |op| {
        let ([y, dy], grad) = (op.inputs(), op.grad(0));
        op.give(0, || grad * (dy * (1.0 - 2.0 * y)).conj());
        give_scaled(op, grad);
        Ok(())
    });
    for name in ["ReciprocalGrad", "InvGrad"] {
        rules.add(name, &[Inputs], |op| {
            let ([y, dy], grad) = (op.inputs(), op.grad(0));
            op.give(0, || (grad * y).conj() * dy * -2.0);
            give_scaled(op, grad);
            Ok(())
        });
    }
    rules.add("SqrtGrad", &[Input(0), Output(0)], |op| {
        let grad = op.grad(0);
        op.give(0, || -(grad / op.input(0)).conj() * op.output(0));
        give_scaled(op, grad);
        Ok(())
    });
    rules.add("RsqrtGrad", &[Inputs], |op| {
        let ([y, dy], grad) = (op.inputs(), op.grad(0));
        op.give(0, || (grad * y.square()).conj() * dy * -1.5);
        give_scaled(op, grad);
        Ok(())
    });
}

/// The gradient of `dy`: the op is linear in it, and so is its own adjoint but for a conjugate.
fn give_scaled<'a>(op: &Backward<'a>, grad: Term<'a>) {
    op.give(1, || op.input(0).conj().with(op.name(), grad));
}
