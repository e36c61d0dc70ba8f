//! Biases and activations.

use millrace_tensor::Result;

use crate::Kept::{Input, Inputs, Output};
use crate::{Backward, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    for op in ["BiasAdd", "BiasAddV1"] {
        rules.add(op, &[], |op| {
            let grad = op.grad(0);
            let sum = op.call("BiasAddGrad").input(grad);
            op.give(0, || grad);
            op.give(1, || sum.attrs_from(op.attrs(), &["data_format"]).output());
            Ok(())
        });
    }
    rules.add("BiasAddGrad", &[], |op| {
        let spread = op.call("BiasAdd").attrs_from(op.attrs(), &["data_format"]);
        op.give(0, || {
            spread
                .inputs(&[op.input(0).zeros_like(), op.grad(0)])
                .output()
        });
        Ok(())
    });

    // The output is kept where it tells the slope, since the next layer keeps it anyway.
    let (x, y) = (&[Input(0)], &[Output(0)]);
    rules.add("Relu", y, |op| scale(op, "ReluGrad", op.output(0)));
    rules.add("Relu6", y, |op| scale(op, "Relu6Grad", op.output(0)));
    rules.add("Elu", y, |op| scale(op, "EluGrad", op.output(0)));
    rules.add("Selu", y, |op| scale(op, "SeluGrad", op.output(0)));
    rules.add("LeakyRelu", x, |op| scale(op, "LeakyReluGrad", op.input(0)));
    rules.add("Softplus", x, |op| scale(op, "SoftplusGrad", op.input(0)));
    rules.add("Softsign", x, |op| scale(op, "SoftsignGrad", op.input(0)));

    for op in ["ReluGrad", "Relu6Grad", "LeakyReluGrad"] {
        rules.add(op, &[Input(1)], |op| {
            op.give(1, || op.input(1).zeros_like());
            scale(op, op.name(), op.input(1))
        });
    }
    for op in ["EluGrad", "SeluGrad"] {
        // Below zero, the slope is the output and a constant.
        rules.add(op, &[Inputs], |op| {
            curve(op, |y| y.with("Less", y.number(0.0)).cast(y.dtype()))
        });
    }
    rules.add("SoftplusGrad", &[Inputs], |op| {
        curve(op, |x| x.map("Sigmoid") * (-x).map("Sigmoid"))
    });
    rules.add("SoftsignGrad", &[Inputs], |op| {
        curve(op, |x| {
            let divisor = x.map("Abs") + 1.0;
            -2.0 * x.map("Sign") / (divisor * divisor * divisor)
        })
    });

    rules.add("Softmax", y, |op| {
        op.give(0, || through_softmax(op.grad(0), op.output(0)));
        Ok(())
    });
    rules.add("LogSoftmax", y, |op| {
        let grad = op.grad(0);
        op.give(0, || grad - row_sums(grad) * op.output(0).map("Exp"));
        Ok(())
    });
}

/// Gives the first input what the op `gradient` makes of the output's gradient and `at`.
fn scale<'a>(op: &Backward<'a>, gradient: &'a str, at: Term<'a>) -> Result<()> {
    let call = op.call(gradient).attrs_from(op.attrs(), &["alpha"]);
    op.give(0, || call.inputs(&[op.grad(0), at]).output());
    Ok(())
}

/// The rule of an op that multiplies its first input by a slope, which `change` differentiates
/// by the second.
fn curve<'a>(op: &Backward<'a>, change: fn(Term<'a>) -> Term<'a>) -> Result<()> {
    let [factor, at] = op.inputs();
    op.give(1, || op.grad(0) * factor * change(at));
    scale(op, op.name(), at)
}

fn row_sums(x: Term<'_>) -> Term<'_> {
    x.sum_keeping(x.builder().int(-1))
}

/// The gradient of the logits, from that of their `softmax`.
pub(super) fn through_softmax<'a>(grad: Term<'a>, softmax: Term<'a>) -> Term<'a> {
    (grad - row_sums(grad * softmax)) * softmax
}
