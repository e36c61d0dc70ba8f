//! Suppression within each class of each image, and then the best boxes of all classes.
//!
//! One pass over all classes' candidates by falling score makes the same choice as a pass for each
//! class would, and can stop as soon as the result is full.

use millrace_exec::{Kernel, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry;
use millrace_kernels_core::array::indices::try_repeat;
use millrace_tensor::DType::{F32, I32};
use millrace_tensor::{PartialShape, Result, Tensor, ensure};

use super::greedy::{Bounds, Chosen, candidates};
use super::{choose, overlap_limit};
use crate::scalar;

fn positive(tensor: &Tensor, what: &str) -> Result<usize> {
    let limit = geometry::scalar(tensor, what)?;
    ensure!(limit > 0, "{what} must be positive, not {limit}");
    Ok(limit as usize)
}

pub(super) fn shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let ([batch, ..], [score_batch, _, classes]) =
        (cx.shape(0).with_rank::<4>()?, cx.shape(1).with_rank()?);
    let batch = PartialShape::merge_dims(batch, score_batch)?;
    let limit = |input, what| {
        cx.constant(input)
            .map(|limit| positive(&limit, what))
            .transpose()
    };
    let mut len = limit(3, "max_total_size")?;
    if cx.attrs().bool("pad_per_class")? {
        let of_classes = limit(2, "max_output_size_per_class")?.zip(classes);
        len = len
            .zip(of_classes)
            .map(|(total, (each, classes))| total.min(each.saturating_mul(classes)));
    }
    let shapes: [&[_]; 4] = [
        &[batch, len, Some(4)],
        &[batch, len],
        &[batch, len],
        &[batch],
    ];
    Ok(shapes.map(geometry::partial).into())
}

pub(super) fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (pads_per_class, clips) = (
        setup.attrs().bool("pad_per_class")?,
        setup.attrs().bool("clip_boxes")?,
    );
    kernel(move |cx, inputs| {
        let ([.., variants, _], [batch, count, classes]) =
            (inputs[0].dims::<4>("boxes")?, inputs[1].dims("scores")?);
        ensure!(
            **inputs[0].shape() == [batch, count, variants, 4]
                && (variants == 1 || variants == classes),
            "boxes must have shape [{batch},{count},1 or {classes},4], not {}",
            inputs[0].shape()
        );
        let each = positive(&inputs[2], "max_output_size_per_class")?;
        let total = positive(&inputs[3], "max_total_size")?;
        let overlap = overlap_limit(scalar(cx, &inputs[4], "iou_threshold")?)?;
        let floor = scalar(cx, &inputs[5], "score_threshold")?;
        let limit = total.min(each.saturating_mul(classes));
        let len = if pads_per_class { limit } else { total };

        let (mut corners, mut valid) = (cx.zeros(F32, &[batch, len, 4])?, cx.zeros(I32, &[batch])?);
        let (mut best, mut labels) = (cx.zeros(F32, &[batch, len])?, cx.zeros(F32, &[batch, len])?);
        let (boxes, scores) = (
            inputs[0].values::<f32>()?.as_chunks::<4>().0,
            inputs[1].values::<f32>()?,
        );
        for image in 0..if scores.is_empty() { 0 } else { batch } {
            let boxes = &boxes[image * count * variants..];
            let box_of = |index: usize| {
                boxes[if variants == 1 {
                    index / classes
                } else {
                    index
                }]
            };
            let mut chosen = try_repeat(Chosen::default(), classes)?;
            let candidates =
                candidates(&scores[image * count * classes..][..count * classes], floor)?;
            let choice = choose(cx, candidates, limit, |index, _| {
                let chosen = &mut chosen[index % classes];
                Ok(chosen.len() < each && chosen.admit(Bounds::new(box_of(index)), overlap)?)
            })?;
            valid.values_mut()?[image] = choice.len() as i32;
            let corners = corners.values_mut::<f32>()?.as_chunks_mut().0;
            let (best, labels) = (best.values_mut()?, labels.values_mut()?);
            for (at, chosen) in (image * len..).zip(choice) {
                corners[at] = box_of(chosen.index())
                    .map(|side| if clips { side.clamp(0.0, 1.0) } else { side });
                (best[at], labels[at]) = (chosen.score(), (chosen.index() % classes) as f32);
            }
        }
        Ok([corners, best, labels, valid].into())
    })
}
