//! Arithmetic on two tensors that broadcast against each other.

use millrace_tensor::Result;

use crate::Kept::{Input, Inputs, Output};
use crate::{Backward, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    for name in ["Add", "AddV2"] {
        rules.add(name, &[], |op| {
            let grad = op.grad(0);
            give_both(op, || grad, || grad)
        });
    }
    rules.add("AddN", &[], |op| {
        if let Some(grad) = op.given(0) {
            (0..op.input_count()).for_each(|i| op.give(i, || grad));
        }
        Ok(())
    });
    rules.add("Sub", &[], |op| give_opposite(op, op.grad(0)));
    rules.add("Mul", &[Inputs], |op| {
        let ([x, y], grad) = (op.inputs(), op.grad(0));
        give_both(op, || grad * y.conj(), || grad * x.conj())
    });
    rules.add("MulNoNan", &[Inputs], |op| {
        let ([x, y], grad) = (op.inputs(), op.grad(0));
        let times = "MulNoNan";
        give_both(
            op,
            || grad.with(times, y.conj()),
            || x.conj().with(times, grad),
        )
    });
    for name in ["Div", "RealDiv", "DivNoNan"] {
        rules.add(name, &[Input(1), Output(0)], quotient);
    }
    rules.add("FloorMod", &[Inputs], |op| {
        let ([x, y], grad) = (op.inputs(), op.grad(0));
        give_both(op, || grad, || -grad * x.with("FloorDiv", y))
    });
    rules.add("Pow", &[Inputs, Output(0)], power);
    rules.add("SquaredDifference", &[Inputs], |op| {
        // For complex numbers this is the squared distance, which is real.
        let [x, y] = op.inputs();
        give_opposite(op, op.grad(0).real_part() * 2.0 * (x - y))
    });
    rules.add("Atan2", &[Inputs], |op| {
        let [y, x] = op.inputs();
        let scaled = op.grad(0) / (x.square() + y.square());
        give_both(op, || scaled * x, || -scaled * y)
    });
    rules.add("NextAfter", &[], |op| {
        give_operand(op, 0, || op.grad(0));
        op.give(1, || op.input(1).zeros_like());
        Ok(())
    });
    rules.add("Xlogy", &[Inputs], |op| times_log(op, op.input(1)));
    rules.add("Xlog1py", &[Inputs], |op| times_log(op, op.input(1) + 1.0));
    rules.add("Xdivy", &[Inputs], |op| {
        let ([x, y], grad) = (op.inputs(), op.grad(0));
        let by_y = || -grad * x.with("Xdivy", y.square()).conj();
        give_both(op, || grad * slope_unless_zero(op), by_y)
    });
    rules.add("Cross", &[Inputs], |op| {
        let ([x, y], grad) = (op.inputs(), op.grad(0));
        op.give(0, || y.with("Cross", grad));
        op.give(1, || grad.with("Cross", x));
        Ok(())
    });
}

/// Sums a gradient in the shape of the output down to that of operand `i`.
fn narrow<'a>(op: &Backward<'a>, i: usize, wide: Term<'a>) -> Term<'a> {
    let (own, other) = (op.input(i).static_shape(), op.input(1 - i).static_shape());
    // Even where sizes are unknown, the other operand may be seen not to have stretched this one.
    let is_whole = match (own.dims(), other.dims()) {
        (_, Some([])) => true,
        (Some(own), Some(other)) if own.len() >= other.len() => {
            let mut sizes = own.iter().rev().zip(other.iter().rev());
            sizes.all(|(&own, &other)| other == Some(1) || own.is_some_and(|size| size != 1))
        }
        _ => false,
    };
    match is_whole {
        true => wide,
        false => wide.unbroadcast(op.input(i)),
    }
}

/// Gives operand `i` its part of a gradient in the shape of the output.
pub(super) fn give_operand<'a>(op: &Backward<'a>, i: usize, wide: impl FnOnce() -> Term<'a>) {
    op.give(i, || narrow(op, i, wide()));
}

/// [`give_operand`] for the first operand and the second.
pub(super) fn give_both<'a>(
    op: &Backward<'a>,
    first: impl FnOnce() -> Term<'a>,
    second: impl FnOnce() -> Term<'a>,
) -> Result<()> {
    give_operand(op, 0, first);
    give_operand(op, 1, second);
    Ok(())
}

/// The rule for a function of the operands' difference.
fn give_opposite<'a>(op: &Backward<'a>, wide: Term<'a>) -> Result<()> {
    give_operand(op, 0, || wide);
    op.give(1, || -narrow(op, 1, wide));
    Ok(())
}

fn quotient(op: &Backward<'_>) -> Result<()> {
    let scaled = op.grad(0).with(op.name(), op.input(1).conj());
    give_operand(op, 0, || scaled);
    op.give(1, || -narrow(op, 1, scaled * op.output(0).conj()));
    Ok(())
}

fn power(op: &Backward<'_>) -> Result<()> {
    let ([x, y], grad) = (op.inputs(), op.grad(0));
    let by_exponent = || {
        // A base that has no logarithm counts as one, which gives the exponent no gradient.
        let has_log = x.compare(
            if x.is_complex() {
                "NotEqual"
            } else {
                "Greater"
            },
            0.0,
        );
        let log = has_log.select(x, x.number(1.0)).map("Log");
        grad * (op.output(0) * log).conj()
    };
    give_both(
        op,
        || grad * (y * x.with("Pow", y - 1.0)).conj(),
        by_exponent,
    )
}

/// The rule for `x * log(argument)`, where the argument moves with the second operand.
fn times_log<'a>(op: &Backward<'a>, argument: Term<'a>) -> Result<()> {
    let grad = op.grad(0);
    let by_y = || grad * op.input(0).with("Xdivy", argument).conj();
    give_both(op, || grad * slope_unless_zero(op), by_y)
}

/// The factor of `x` in an op that is `x * f(y)`. As in TensorFlow it is zero where `x` is.
fn slope_unless_zero<'a>(op: &Backward<'a>) -> Term<'a> {
    let [x, y] = op.inputs();
    let unit = x.compare("NotEqual", 0.0).cast(x.dtype());
    unit.with(op.name(), y).conj()
}
