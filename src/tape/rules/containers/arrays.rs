//! Tensor arrays. An array's gradient is a second array, in which writes add up: the gradient of
//! a read writes there, and that of a write reads. The gradient of the flow only orders them.

use millrace_tensor::{PartialShape, Result};

use crate::Kept::{Input, Inputs, Output};
use crate::{Backward, Call, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    rules.add("TensorArrayReadV3", &[Inputs], |op| {
        read(op, "TensorArrayWriteV3", [op.input(1), op.grad(0)])
    });
    rules.add("TensorArrayGatherV3", &[Inputs], |op| {
        read(op, "TensorArrayScatterV3", [op.input(1), op.grad(0)])
    });
    rules.add("TensorArrayConcatV3", &[Inputs, Output(1)], |op| {
        read(op, "TensorArraySplitV3", [op.grad(0), op.output(1)])
    });
    let kept = &[Input(0), Input(1), Output(0)];
    rules.add("TensorArrayWriteV3", kept, |op| {
        write(op, 2, |array| {
            op.call("TensorArrayReadV3").inputs(&[array, op.input(1)])
        })
    });
    rules.add("TensorArrayScatterV3", kept, |op| {
        write(op, 2, |array| {
            let call = op.call("TensorArrayGatherV3").inputs(&[array, op.input(1)]);
            call.attr("element_shape", row_shape(op.input(2)))
        })
    });
    rules.add("TensorArraySplitV3", &[Input(0), Output(0)], |op| {
        write(op, 1, |array| {
            let call = op.call("TensorArrayConcatV3").input(array);
            call.attr("element_shape_except0", row_shape(op.input(1)))
        })
    });
}

fn row_shape(rows: Term<'_>) -> PartialShape {
    match rows.static_shape().dims() {
        Some([_, row @ ..]) => PartialShape::new(row.iter().copied()),
        _ => PartialShape::unknown(),
    }
}

/// The array of gradients. Its size is fixed when it is first asked for, which waits for `flow`.
fn gradients<'a>(op: &Backward<'a>, flow: Term<'a>) -> Term<'a> {
    let call = op.call("TensorArrayGradV3").inputs(&[op.input(0), flow]);
    (call.attr("source", op.builder().emitter().pass_name())).output()
}

/// The rule of an op that reads. The op `adjoint` takes `inputs` between the handle and the flow.
fn read<'a>(op: &Backward<'a>, adjoint: &'a str, inputs: [Term<'a>; 2]) -> Result<()> {
    let last = op.input_count() - 1;
    op.give(last, || {
        let flow = op.input(last);
        let call = op.call(adjoint).input(gradients(op, flow));
        call.inputs(&inputs).input(flow).output()
    });
    Ok(())
}

/// The rule of an op that writes its input `value`. `adjoint` starts the op that reads it back.
fn write<'a>(
    op: &Backward<'a>,
    value: usize,
    adjoint: impl FnOnce(Term<'a>) -> Call<'a>,
) -> Result<()> {
    let flow = op.grad(0);
    op.give(3, || flow);
    op.give(value, || {
        let array = gradients(op, flow + op.output(0));
        (adjoint(array)
            .input(flow)
            .attr("dtype", op.input(value).dtype()))
        .output()
    });
    Ok(())
}
