//! Pooling.

use millrace_tensor::{DType, Result, Tensor};

use super::convolutions::windowed;
use crate::Kept::{Input, Inputs, Output};
use crate::rules::sizes::{END, Sizes, arranged};
use crate::{Backward, Call, Rules, Term};

/// A max pool, the op that spreads gradients to its winners, and the op that picks them there.
const MAX_POOLS: [[&str; 3]; 3] = [
    ["MaxPool", "MaxPoolGrad", "MaxPoolGradGrad"],
    ["MaxPoolV2", "MaxPoolGradV2", "MaxPoolGradGradV2"],
    ["MaxPool3D", "MaxPool3DGrad", "MaxPool3DGradGrad"],
];

pub(super) fn register(rules: &mut Rules) {
    rules.add("AvgPool", &[], |op| average(op, "AvgPoolGrad"));
    rules.add("AvgPool3D", &[], |op| average(op, "AvgPool3DGrad"));
    rules.add("AvgPoolGrad", &[], |op| spread_average(op, "AvgPool"));
    rules.add("AvgPool3DGrad", &[], |op| spread_average(op, "AvgPool3D"));
    for [pool, spread, pick] in MAX_POOLS {
        rules.add(pool, &[Inputs, Output(0)], |op| {
            op.give(0, || at_winners(op, 1, op.output(0), 1));
            Ok(())
        });
        let kept = &[Input(0), Input(1), Input(3), Input(4)];
        rules.add(spread, kept, |op| {
            let is_padded = op.attrs().string("padding")? == "EXPLICIT";
            op.give(2, || match is_padded {
                true => pick_padded(op),
                false => at_winners(op, 2, op.input(1), 3),
            });
            flat_in_images(op)
        });
        rules.add(pick, kept, |op| {
            op.give(2, || at_winners(op, 1, op.input(1), 3));
            flat_in_images(op)
        });
    }
    rules.add("MaxPoolWithArgmax", &[Input(0), Output(1)], |op| {
        let winners = op.output(1).cast(DType::I64);
        let inputs = [op.input(0), op.grad(0), winners];
        op.give(0, || windowed(op, "MaxPoolGradWithArgmax", &inputs));
        Ok(())
    });
    rules.add("MaxPoolGradWithArgmax", &[Input(2)], pick_by_index);
}

fn average<'a>(op: &Backward<'a>, spread: &'a str) -> Result<()> {
    op.give(0, || {
        windowed(op, spread, &[op.input(0).shape(), op.grad(0)])
    });
    Ok(())
}

fn spread_average<'a>(op: &Backward<'a>, pool: &'a str) -> Result<()> {
    op.give(1, || windowed(op, pool, &[op.grad(0)]));
    Ok(())
}

/// Spreads or picks the gradient, by one of the ops in the family of `op`. A second version has
/// its window in the inputs from `window` on.
fn at_winners<'a>(op: &Backward<'a>, which: usize, pooled: Term<'a>, window: usize) -> Term<'a> {
    let family = MAX_POOLS.iter().find(|ops| ops.contains(&op.name()));
    let mut inputs = vec![op.input(0), pooled, op.grad(0)];
    inputs.extend((window..op.input_count()).map(|i| op.input(i)));
    let name = family.unwrap_or(&MAX_POOLS[0])[which];
    if name != "MaxPoolGradGrad" {
        return windowed(op, name, &inputs);
    }
    pick(op, &inputs)
        .attrs_from(op.attrs(), &["padding"])
        .output()
}

/// `MaxPoolGradGrad`, which unlike the ops it belongs to has no explicit padding.
fn pick<'a>(op: &Backward<'a>, inputs: &[Term<'a>]) -> Call<'a> {
    let call = op.call("MaxPoolGradGrad").inputs(inputs);
    call.attrs_from(op.attrs(), &["ksize", "strides", "data_format"])
}

/// Pads the images with what never wins, and picks from those.
fn pick_padded<'a>(op: &Backward<'a>) -> Term<'a> {
    let ([images, pooled], builder) = (op.inputs(), op.builder());
    let paddings = op.attrs().ints("explicit_paddings");
    let paddings = builder.constant(paddings.and_then(|all| Tensor::from_slice(&[4, 2], all)));
    let lowest = images.number(f64::NEG_INFINITY);
    let images = builder.apply("PadV2", &[images, paddings, lowest]);
    let inputs = [images, pooled, op.grad(0).with("Pad", paddings)];
    pick(op, &inputs).attr("padding", "VALID").output()
}

/// A small change in the images or their maxima changes no winner.
fn flat_in_images(op: &Backward<'_>) -> Result<()> {
    (0..2).for_each(|i| op.give(i, || op.input(i).zeros_like()));
    Ok(())
}

fn pick_by_index(op: &Backward<'_>) -> Result<()> {
    let ([images, _, winners], builder) = (op.inputs(), op.builder());
    // An index counts within its own image, or within the whole batch.
    let shared = i32::from(!op.attrs().bool("include_batch_in_index")?);
    op.give(0, || images.zeros_like());
    op.give(1, || {
        let (batch, rest) = (
            Sizes::of_axes(images, 0, shared),
            Sizes::of_axes(images, shared, END),
        );
        let grad = arranged(op.grad(0), &[&batch, &rest.product()]);
        let call = op
            .call("GatherV2")
            .inputs(&[grad, winners, builder.int(shared)]);
        call.attr("batch_dims", i64::from(shared)).output()
    });
    Ok(())
}
