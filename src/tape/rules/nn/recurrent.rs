//! Whole LSTM layers. Gradients come back through the cell states and the outputs, not the gates.

use millrace_tensor::Result;

use crate::Kept::{Inputs, Outputs};
use crate::{Backward, Rules};

pub(super) fn register(rules: &mut Rules) {
    let kept = &[Inputs, Outputs];
    rules.add("BlockLSTM", kept, |op| layer(op, "BlockLSTMGrad"));
    rules.add("BlockLSTMV2", kept, |op| layer(op, "BlockLSTMGradV2"));
}

fn layer<'a>(op: &Backward<'a>, gradient: &'a str) -> Result<()> {
    const INPUT_GATE: usize = 0;
    const STATE: usize = 1;
    const FORGET_GATE: usize = 2;
    const OUTPUT: usize = 6;
    let mut outputs: [_; 7] = std::array::from_fn(|i| op.output(i));
    // The gradient op knows nothing of clipping. But all that reaches a state passes one of two
    // gates, so to say that they were shut stops the gradient as the clip does.
    let limit = f64::from(op.attrs().float("cell_clip")?);
    if limit > 0.0 {
        let state = outputs[STATE];
        let is_free = state.map("Abs").with("Less", state.number(limit));
        for gate in [INPUT_GATE, FORGET_GATE] {
            outputs[gate] = is_free.select(outputs[gate], state.number(0.0));
        }
    }
    let call = op.call(gradient).inputs(&op.inputs::<9>()).inputs(&outputs);
    let call = call.inputs(&[op.grad(STATE), op.grad(OUTPUT)]);
    op.give_all(
        1,
        call.attrs_from(op.attrs(), &["use_peephole"])
            .outputs::<8>(),
    );
    Ok(())
}
