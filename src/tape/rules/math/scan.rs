//! Running sums and products.

use millrace_tensor::{DType, Result, bf16, f16};

use crate::Kept::{Input, Inputs, Output};
use crate::{Backward, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    rules.add("Cumsum", &[Input(1)], |op| {
        let sums = scan_back(op, "Cumsum", op.grad(0))?;
        op.give(0, || sums);
        Ok(())
    });
    rules.add("Cumprod", &[Inputs, Output(0)], |op| {
        // As in TensorFlow, an element that is zero gets no gradient.
        let sums = scan_back(op, "Cumsum", op.grad(0) * op.output(0).conj())?;
        op.give(0, || sums.with("DivNoNan", op.input(0).conj()));
        Ok(())
    });
    rules.add("CumulativeLogsumexp", &[Inputs, Output(0)], |op| {
        let grad = op.grad(0);
        let (gains, losses) = (softmax_sums(op, grad)?, softmax_sums(op, -grad)?);
        op.give(0, || gains - losses);
        Ok(())
    });
}

/// For each input element, the scan `name` of `term` over the results that the element went into.
fn scan_back<'a>(op: &Backward<'a>, name: &'a str, term: Term<'a>) -> Result<Term<'a>> {
    Ok((op.call(name).inputs(&[term, op.input(1)]))
        .attrs_from(op.attrs(), &["exclusive"])
        .attr("reverse", !op.attrs().bool("reverse")?)
        .output())
}

/// The sums of `weight * exp(x - y)` over the positive weights, in logarithms so that none overflows.
fn softmax_sums<'a>(op: &Backward<'a>, weights: Term<'a>) -> Result<Term<'a>> {
    // Minus infinity would do as the logarithm of zero, but its own gradient would be NaN.
    let lowest = match weights.dtype() {
        DType::F16 => f16::MIN.into(),
        DType::BF16 => bf16::MIN.into(),
        DType::F32 => f32::MIN.into(),
        _ => f64::MIN,
    };
    let is_left_out = weights.compare("LessEqual", 0.0);
    let logs = weights.except(is_left_out, 1.0).map("Log") - op.output(0);
    let sums = scan_back(op, "CumulativeLogsumexp", logs.except(is_left_out, lowest))?;
    Ok((sums + op.input(0)).exp())
}
