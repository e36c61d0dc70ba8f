//! Non-maximum suppression: choosing the best boxes that do not overlap too much.

mod combined;
mod greedy;

use std::collections::BinaryHeap;

use greedy::{BestFirst, Bounds, Candidate, Chosen, candidates};
use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry;
use millrace_kernels_core::widen::narrow;
use millrace_tensor::DType::{self, F16, F32, I32};
use millrace_tensor::{PartialShape, Result, Tensor, ensure, f16, try_vec};

use crate::{floats, scalar};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("NonMaxSuppression")
        .shape(chosen_shapes)
        .kernel(Suppression::prepare);
    for op in [
        "NonMaxSuppressionV2",
        "NonMaxSuppressionV3",
        "NonMaxSuppressionV4",
        "NonMaxSuppressionV5",
    ] {
        registry
            .op(op)
            .types("T", &[F16, F32])
            .shape(chosen_shapes)
            .kernel(Suppression::prepare);
    }
    registry
        .op("NonMaxSuppressionWithOverlaps")
        .shape(chosen_shapes)
        .kernel(with_overlaps);
    registry
        .op("CombinedNonMaxSuppression")
        .shape(combined::shapes)
        .kernel(combined::prepare);
}

fn size_limit(tensor: &Tensor) -> Result<usize> {
    let limit = geometry::scalar(tensor, "max_output_size")?;
    ensure!(
        limit >= 0,
        "max_output_size must be non-negative, not {limit}"
    );
    Ok(limit as usize)
}

fn overlap_limit(limit: f32) -> Result<f32> {
    ensure!(
        (0.0..=1.0).contains(&limit),
        "iou_threshold must be in [0, 1], not {limit}"
    );
    Ok(limit)
}

/// The vectors of the choice, and then its length if the op has several outputs.
fn chosen_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let ([boxes, _], [scores]) = (cx.shape(0).with_rank()?, cx.shape(1).with_rank()?);
    PartialShape::merge_dims(boxes, scores)?;
    let pads = cx.attrs().bool("pad_to_max_output_size") == Ok(true);
    let len = cx
        .constant(2)
        .filter(|_| pads)
        .map(|limit| size_limit(&limit))
        .transpose()?;
    let mut shapes = vec![PartialShape::new([len]); cx.output_count()];
    if let [_, .., last] = &mut shapes[..] {
        *last = PartialShape::scalar();
    }
    Ok(shapes)
}

fn ensure_scores(scores: &Tensor, count: usize) -> Result<()> {
    ensure!(
        **scores.shape() == [count],
        "scores has incompatible shape {} for {count} boxes",
        scores.shape()
    );
    Ok(())
}

/// The indices of a choice, with zeros up to `len`.
fn indices(cx: &Context<'_>, choice: &[Candidate], len: usize) -> Result<Tensor> {
    let mut indices = cx.zeros(I32, &[len])?;
    (indices.values_mut()?.iter_mut().zip(choice))
        .for_each(|(to, chosen)| *to = chosen.index() as i32);
    Ok(indices)
}

/// The first `limit` candidates, best first, that `admit(index, choice so far)` accepts.
fn choose(
    cx: &Context<'_>,
    candidates: Vec<Candidate>,
    limit: usize,
    mut admit: impl FnMut(usize, &[Candidate]) -> Result<bool>,
) -> Result<Vec<Candidate>> {
    let mut choice = try_vec(limit.min(candidates.len()))?;
    for (tried, candidate) in BestFirst::new(candidates).enumerate() {
        if choice.len() == limit {
            break;
        }
        if tried % 4096 == 4095 {
            cx.check_cancelled()?;
        }
        if admit(candidate.index(), &choice)? {
            choice.push(candidate);
        }
    }
    Ok(choice)
}

/// Soft suppression: each chosen box lowers the scores of those that it overlaps.
struct Decay {
    sigma: f32,
    /// The score at which a box is dropped.
    floor: f32,
    /// The type that scores are kept in.
    dtype: DType,
}

impl Decay {
    fn choose(
        &self,
        cx: &Context<'_>,
        boxes: &[[f32; 4]],
        candidates: Vec<Candidate>,
        limit: usize,
    ) -> Result<Vec<Candidate>> {
        let round = |value: f32| {
            if self.dtype == F16 {
                f16::from_f32(value).to_f32()
            } else {
                value
            }
        };
        let (rate, most) = (round(-0.5 / self.sigma), limit.min(candidates.len()));
        let (mut choice, mut chosen) = (try_vec(most)?, try_vec::<Bounds>(most)?);
        // Scores only fall, so a box catches up with the choice just when it reaches the top.
        let mut seen = cx.zeros(I32, &[boxes.len()])?;
        let (seen, mut queue) = (seen.values_mut::<i32>()?, BinaryHeap::from(candidates));
        while choice.len() < limit
            && let Some(candidate) = queue.pop()
        {
            let (index, mut score) = (candidate.index(), candidate.score());
            let bounds = Bounds::new(boxes[index]);
            for &other in chosen[seen[index] as usize..].iter().rev() {
                let overlap = round(bounds.overlap(other));
                if overlap > 0.0 {
                    score = round(score * round(round(round(rate * overlap) * overlap).exp()));
                    if score <= self.floor {
                        break;
                    }
                }
            }
            seen[index] = chosen.len() as i32;
            if score == candidate.score() {
                cx.check_cancelled()?;
                choice.push(candidate);
                chosen.push(bounds);
            } else if score > self.floor {
                queue.push(Candidate::new(score, index));
            }
        }
        Ok(choice)
    }
}

/// Each version has the inputs of the one before, and perhaps one more.
struct Suppression {
    /// The first version's attribute.
    overlap_limit: Option<f32>,
    pads: bool,
    output_count: usize,
}

impl Suppression {
    fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(Self {
            overlap_limit: setup.attrs().float("iou_threshold").ok(),
            pads: setup.attrs().bool("pad_to_max_output_size") == Ok(true),
            output_count: setup.outputs().len(),
        }))
    }
}

impl Kernel for Suppression {
    fn run(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
        let ([count, corners], dtype) = (inputs[0].dims("boxes")?, inputs[0].dtype());
        ensure!(corners == 4, "boxes must have 4 columns, not {corners}");
        ensure_scores(&inputs[1], count)?;
        let limit = size_limit(&inputs[2])?;
        let setting = |input, what, default| {
            inputs
                .get(input)
                .map_or(Ok(default), |value| scalar(cx, value, what))
        };
        let overlap = overlap_limit(setting(
            3,
            "iou_threshold",
            self.overlap_limit.unwrap_or_default(),
        )?)?;
        let (floor, sigma) = (
            setting(4, "score_threshold", f32::MIN)?,
            setting(5, "soft_nms_sigma", 0.0)?,
        );
        ensure!(sigma >= 0.0, "soft_nms_sigma must be >= 0, not {sigma}");

        let (boxes, scores) = (floats(cx, &inputs[0])?, floats(cx, &inputs[1])?);
        let (boxes, candidates) = (
            boxes.values()?.as_chunks().0,
            candidates(scores.values()?, floor)?,
        );
        let choice = if sigma > 0.0 {
            Decay {
                sigma,
                floor,
                dtype,
            }
            .choose(cx, boxes, candidates, limit)?
        } else {
            let mut chosen = Chosen::default();
            choose(cx, candidates, limit, |index, _| {
                chosen.admit(Bounds::new(boxes[index]), overlap)
            })?
        };

        let len = if self.pads { limit } else { choice.len() };
        let (indices, valid) = (
            indices(cx, &choice, len)?,
            cx.tensor(&[], &[choice.len() as i32])?,
        );
        Ok(match self.output_count {
            1 => indices.into(),
            2 => [indices, valid].into(),
            _ => {
                let mut scores = cx.zeros(F32, &[len])?;
                (scores.values_mut()?.iter_mut().zip(&choice))
                    .for_each(|(to, chosen)| *to = chosen.score());
                [indices, narrow(cx, scores, dtype)?, valid].into()
            }
        })
    }
}

fn with_overlaps(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let [count, columns] = inputs[0].dims("overlaps")?;
        ensure!(
            count == columns,
            "overlaps must be square, not {}",
            inputs[0].shape()
        );
        ensure_scores(&inputs[1], count)?;
        let (overlaps, most) = (
            inputs[0].values::<f32>()?,
            scalar(cx, &inputs[3], "overlap_threshold")?,
        );
        let candidates = candidates(
            inputs[1].values()?,
            scalar(cx, &inputs[4], "score_threshold")?,
        )?;
        let choice = choose(cx, candidates, size_limit(&inputs[2])?, |index, choice| {
            Ok(!choice
                .iter()
                .any(|other| overlaps[index * count + other.index()] > most))
        })?;
        Ok(indices(cx, &choice, choice.len())?.into())
    })
}
