//! Batch and local normalisation.

use millrace_tensor::DType::F32;
use millrace_tensor::Result;

use crate::Kept::{Input, Output};
use crate::rules::sizes::{END, Sizes, arranged};
use crate::{Backward, Rules, Term};

/// Each version of fused batch norm, with the op that computes its gradients.
const VERSIONS: [[&str; 2]; 3] = [
    ["FusedBatchNorm", "FusedBatchNormGrad"],
    ["FusedBatchNormV2", "FusedBatchNormGradV2"],
    ["FusedBatchNormV3", "FusedBatchNormGradV3"],
];

pub(super) fn register(rules: &mut Rules) {
    for [forward, backward] in VERSIONS {
        let kept = &[
            Input(0),
            Input(1),
            Input(3),
            Input(4),
            Output(3),
            Output(4),
            Output(5),
        ];
        rules.add(forward, kept, fused);
        let kept = &[Input(0), Input(1), Input(2), Input(3), Input(4)];
        rules.add(backward, kept, second_order);
    }
    let kept = &[Input(0), Input(1), Input(2), Input(4)];
    rules.add("BatchNormWithGlobalNormalization", kept, |op| {
        let [x, mean, variance, _, scale] = op.inputs();
        let call = op.call("BatchNormWithGlobalNormalizationGrad");
        let call = call.inputs(&[x, mean, variance, scale, op.grad(0)]);
        let attrs = ["variance_epsilon", "scale_after_normalization"];
        op.give_all(0, call.attrs_from(op.attrs(), &attrs).outputs::<5>());
        Ok(())
    });
    rules.add("LRN", &[Input(0), Output(0)], |op| {
        let call = op
            .call("LRNGrad")
            .inputs(&[op.grad(0), op.input(0), op.output(0)]);
        let attrs = ["depth_radius", "bias", "alpha", "beta"];
        op.give(0, || call.attrs_from(op.attrs(), &attrs).output());
        Ok(())
    });
}

/// Only the first output passes a gradient back, and the moments that came in get none.
fn fused(op: &Backward<'_>) -> Result<()> {
    let Some(grad) = op.given(0).filter(|_| (0..3).any(|i| op.wants(i))) else {
        return Ok(());
    };
    let [x, scale, _, mean, variance] = op.inputs();
    let (is_training, format) = (
        op.attrs().bool("is_training")?,
        op.attrs().string("data_format")?,
    );
    let mut vectors = match is_training {
        true => vec![scale, op.output(3), op.output(4)],
        false => vec![scale, mean, variance],
    };
    vectors.extend((5..op.output_count()).map(|i| op.output(i)));
    vectors
        .iter_mut()
        .for_each(|vector| *vector = vector.cast(F32));

    // For inference, TensorFlow's kernel takes only images with the channels last.
    let (format, there, back): (_, &[i32], &[i32]) = match format {
        "NCHW" if !is_training => ("NHWC", &[0, 2, 3, 1], &[0, 3, 1, 2]),
        "NCDHW" if !is_training => ("NDHWC", &[0, 2, 3, 4, 1], &[0, 4, 1, 2, 3]),
        _ => (format, &[], &[]),
    };
    let version = VERSIONS.iter().find(|ops| ops[0] == op.name());
    let call = op.call(version.unwrap_or(&VERSIONS[0])[1]);
    let call = call.inputs(&[transposed(grad.dense(), there), transposed(x, there)]);
    let call = call.inputs(&vectors).attr("data_format", format);
    let [dx, dscale, doffset] =
        (call.attrs_from(op.attrs(), &["epsilon", "is_training"])).outputs();
    op.give(0, || transposed(dx, back));
    op.give(1, || dscale.cast(scale.dtype()));
    op.give(2, || doffset.cast(scale.dtype()));
    Ok(())
}

fn transposed<'a>(x: Term<'a>, order: &[i32]) -> Term<'a> {
    match order {
        [] => x,
        _ => x.with("Transpose", x.builder().vector(order)),
    }
}

/// The rule of the op that computes `dx = scale r P(dy)`, `dscale = Σ dy n` and `doffset = Σ dy`.
///
/// Here `r` is the inverse deviation, and `n` the normalised images. In training those depend on
/// `x`, whose effect on `n` is `r P`, where `P(v) = v - mean(v) - n mean(v n)`. In inference `P`
/// changes nothing.
fn second_order<'a>(op: &Backward<'a>) -> Result<()> {
    let (attrs, builder) = (op.attrs(), op.builder());
    let (is_training, epsilon) = (
        attrs.bool("is_training")?,
        f64::from(attrs.float("epsilon")?),
    );
    let [dy, images, scale, given_mean, given_variance] = op.inputs();

    // Images become [outer, channels, inner], and vectors columns.
    let (axis, next) = match attrs.string("data_format")?.starts_with("NC") {
        true => (1, 2),
        false => (-1, END),
    };
    let [outer, channels, inner] = [(0, axis), (axis, next), (next, END)]
        .map(|(start, end)| Sizes::of_axes(images, start, end).product());
    let grouped = |x: Term<'a>| arranged(x.cast(F32), &[&outer, &channels, &inner]);
    let ungrouped = |x: Term<'a>| x.reshape_like(images).cast(images.dtype());
    let column = |vector: Term<'a>| vector.expand(1);
    let others = builder.vector(&[0, 2]);
    let mean = |x: Term<'a>| column(x.with("Mean", others));

    let (dy, x, scale) = (grouped(dy), grouped(images), column(scale));
    let centered = x - if is_training {
        mean(x)
    } else {
        column(given_mean)
    };
    let variance = match is_training {
        true => mean(centered * centered),
        false => column(given_variance),
    };
    let r = (variance + epsilon).map("Rsqrt");
    let n = centered * r;
    let project = |v: Term<'a>| match is_training {
        true => v - mean(v) - n * mean(v * n),
        false => v,
    };

    let (of_dx, of_dscale) = (grouped(op.grad(0)), column(op.grad(1)));
    let (factor, overlap) = (scale * r, of_dx * project(dy));
    op.give(0, || {
        ungrouped(factor * project(of_dx) + of_dscale * n + column(op.grad(2)))
    });
    op.give(1, || {
        if !is_training {
            return ungrouped(r * of_dscale * dy);
        }
        let of_n = of_dscale * dy - factor * (of_dx * mean(dy * n) + dy * mean(of_dx * n));
        ungrouped(r * (project(of_n) - factor * mean(overlap) * n))
    });
    op.give(2, || (r * overlap).sum(others));
    Ok(())
}
