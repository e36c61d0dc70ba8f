//! Fake quantisation. The true derivative of rounding is useless, so gradients pass as if there
//! were none.

use millrace_tensor::Result;

use super::pass_on;
use crate::Kept::{Input, Inputs};
use crate::{Backward, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    for op in [
        "QuantizeAndDequantize",
        "QuantizeAndDequantizeV2",
        "QuantizeAndDequantizeV3",
    ] {
        rules.add(op, &[], pass_on);
    }
    rules.add("QuantizeAndDequantizeV4", &[Inputs], |op| {
        // A range that is taken from the input clips nothing.
        if !op.attrs().bool("range_given")? {
            return pass_on(op);
        }
        op.give_all(0, within_range(op, op.inputs()));
        Ok(())
    });
    let clipping = &[Input(1), Input(2), Input(3)];
    rules.add("QuantizeAndDequantizeV4Grad", clipping, |op| {
        let [_, x, least, most] = op.inputs();
        op.give(0, || within_range(op, [x, least, most])[0]);
        Ok(())
    });
    rules.add("FakeQuantWithMinMaxArgs", &[Inputs], |op| {
        fake(op, "FakeQuantWithMinMaxArgsGradient")
    });
    rules.add("FakeQuantWithMinMaxVars", &[Inputs], |op| {
        fake(op, "FakeQuantWithMinMaxVarsGradient")
    });
    rules.add("FakeQuantWithMinMaxVarsPerChannel", &[Inputs], |op| {
        fake(op, "FakeQuantWithMinMaxVarsPerChannelGradient")
    });
}

/// The gradients of a tensor and of the two ends of the range that clips it.
fn within_range<'a>(op: &Backward<'a>, inputs: [Term<'a>; 3]) -> [Term<'a>; 3] {
    let call = op.call("QuantizeAndDequantizeV4Grad").input(op.grad(0));
    (call.inputs(&inputs).attrs_from(op.attrs(), &["axis"])).outputs()
}

fn fake<'a>(op: &Backward<'a>, gradient: &'a str) -> Result<()> {
    let call = op.call(gradient).input(op.grad(0));
    let call = (0..op.input_count()).fold(call, |call, i| call.input(op.input(i)));
    let call = call.attrs_from(op.attrs(), &["min", "max", "num_bits", "narrow_range"]);
    op.give_all(0, call.output_list(op.input_count()));
    Ok(())
}
