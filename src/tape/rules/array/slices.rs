//! Slices and padding, each of which is the other's gradient.

use millrace_tensor::Result;

use super::permutations::undo;
use crate::Kept::{self, Input};
use crate::rules::sizes::Sizes;
use crate::{Backward, Call, Rules, Term};

/// The begin, end and strides of a strided slice.
const RANGES: &[Kept] = &[Input(1), Input(2), Input(3)];

pub(super) fn register(rules: &mut Rules) {
    rules.add("Slice", &[Input(1)], |op| {
        op.give(0, || {
            let before = Sizes::listed(op.input(1));
            let left_out = &Sizes::of(op.input(0)) - &Sizes::of(op.output(0));
            op.grad(0)
                .with("Pad", before.beside(&(&left_out - &before)))
        });
        Ok(())
    });
    for op in ["Pad", "PadV2"] {
        rules.add(op, &[Input(1)], |op| {
            let [x, paddings] = op.inputs();
            op.give(0, || {
                let before = Sizes::listed(paddings).every(2).term();
                op.builder()
                    .apply("Slice", &[op.grad(0), before, x.shape()])
            });
            Ok(())
        });
    }
    rules.add("MirrorPad", &[Input(1)], |op| undo(op, "MirrorPadGrad"));
    rules.add("MirrorPadGrad", &[Input(1)], |op| undo(op, "MirrorPad"));
    rules.add("StridedSlice", RANGES, |op| {
        op.give(0, || {
            let shape = op.input(0).shape().cast(op.input(1).dtype());
            let call = strided(op, "StridedSliceGrad", shape);
            call.input(op.grad(0)).output()
        });
        Ok(())
    });
    rules.add("StridedSliceGrad", RANGES, |op| {
        op.give(4, || strided(op, "StridedSlice", op.grad(0)).output());
        Ok(())
    });
    rules.add("TensorStridedSliceUpdate", RANGES, update);
}

/// An op on `first` with the ranges and masks of `op`.
fn strided<'a>(op: &Backward<'a>, name: &'a str, first: Term<'a>) -> Call<'a> {
    const MASKS: &[&str] = &[
        "begin_mask",
        "end_mask",
        "ellipsis_mask",
        "new_axis_mask",
        "shrink_axis_mask",
    ];
    let [_, begin, end, strides] = op.inputs();
    let call = op.call(name).inputs(&[first, begin, end, strides]);
    call.attrs_from(op.attrs(), MASKS)
}

fn update(op: &Backward<'_>) -> Result<()> {
    let grad = op.grad(0);
    op.give_broadcast(4, || strided(op, "StridedSlice", grad).output());
    op.give(0, || {
        let zeros = op.input(4).zeros_like();
        strided(op, op.name(), grad).input(zeros).output()
    });
    Ok(())
}
