//! The ops that turn logits into sparse tensors of labels.

use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{axis_in, partial};
use millrace_kernels_core::grow::Grow;
use millrace_kernels_core::widen::narrow;
use millrace_tensor::{
    Code, DType, PartialShape, Result, ResultExt, Tensor, ensure, to_size, try_vec,
};

use super::beam::Beam;
use super::{Sequences, TYPES};

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("CTCGreedyDecoder")
        .types("T", TYPES)
        .shape(shape)
        .kernel(greedy);
    registry
        .op("CTCBeamSearchDecoder")
        .types("T", TYPES)
        .shape(shape)
        .kernel(beam_search);
}

/// The indices of every path, then their values, their shapes and their scores.
fn shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let ([_, batch, _], paths) = (cx.shape(0).with_rank()?, cx.output_count() / 3);
    let parts = [
        partial(&[None, Some(2)]),
        partial(&[None]),
        partial(&[Some(2)]),
    ];
    let parts = parts
        .into_iter()
        .flat_map(|part| std::iter::repeat_n(part, paths));
    Ok(parts.chain([partial(&[batch, Some(paths)])]).collect())
}

/// One path for each sequence so far.
#[derive(Default)]
struct Paths {
    indices: Vec<[i64; 2]>,
    labels: Vec<i64>,
    count: i64,
    longest: i64,
}

impl Paths {
    fn push(&mut self, labels: impl IntoIterator<Item = usize>) -> Result<()> {
        for (position, label) in (0..).zip(labels) {
            self.indices.put([self.count, position])?;
            self.labels.put(label as i64)?;
            self.longest = self.longest.max(position + 1);
        }
        self.count += 1;
        Ok(())
    }

    fn sparse(&self, cx: &Context<'_>) -> Result<[Tensor; 3]> {
        let len = self.labels.len();
        Ok([
            cx.tensor(&[len, 2], self.indices.as_flattened())?,
            cx.tensor(&[len], &self.labels)?,
            cx.tensor(&[2], &[self.count, self.longest])?,
        ])
    }
}

fn greedy(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (merges, blank) = (
        setup.attrs().bool("merge_repeated")?,
        setup.attrs().int("blank_index")?,
    );
    kernel(move |cx, inputs| {
        let logits = Sequences::widen(cx, &inputs[0])?;
        let sequences = Sequences::new(&logits, &inputs[1], Code::FailedPrecondition)?;
        let blank = axis_in(blank, sequences.classes).within(|| "blank_index")?;
        let (mut paths, mut costs) = (
            Paths::default(),
            cx.zeros(DType::F64, &[sequences.batch(), 1])?,
        );
        for (sequence, cost) in costs.values_mut::<f64>()?.iter_mut().enumerate() {
            let mut previous = blank;
            paths.push(sequences.frames(sequence).filter_map(|logits| {
                let first_best = |best, class| {
                    if logits[class] > logits[best] {
                        class
                    } else {
                        best
                    }
                };
                let best = (1..logits.len()).fold(0, first_best);
                *cost -= logits[best];
                let repeats = std::mem::replace(&mut previous, best) == best;
                (best != blank && !(merges && repeats)).then_some(best)
            }))?;
        }
        let costs = narrow(cx, costs, inputs[0].dtype())?;
        Ok(paths.sparse(cx)?.into_iter().chain([costs]).collect())
    })
}

fn beam_search(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let (width, wanted) = (
        to_size(attrs.int("beam_width")?)?,
        to_size(attrs.int("top_paths")?)?,
    );
    let merges = attrs.bool("merge_repeated")?;
    kernel(move |cx, inputs| {
        let logits = Sequences::widen(cx, &inputs[0])?;
        let sequences = Sequences::new(&logits, &inputs[1], Code::FailedPrecondition)?;
        let mut scores = cx.alloc(DType::F64, &[sequences.batch(), wanted])?;
        let mut ranks = try_vec(wanted)?;
        ranks.resize_with(wanted, Paths::default);
        for (sequence, scores) in scores.values_mut::<f64>()?.chunks_mut(wanted).enumerate() {
            let mut beam = Beam::new(width, sequences.classes)?;
            for logits in sequences.frames(sequence) {
                cx.check_cancelled()?;
                beam.step(logits)?;
            }
            let found = beam.len();
            ensure!(
                found >= wanted,
                "{wanted} paths are wanted, but the beam holds only {found}"
            );
            for (rank, (paths, score)) in ranks.iter_mut().zip(scores).enumerate() {
                let mut labels;
                (labels, *score) = beam.path(rank)?;
                if merges {
                    labels.dedup();
                }
                paths.push(labels)?;
            }
        }
        let sparse = ranks
            .iter()
            .map(|paths| paths.sparse(cx))
            .collect::<Result<Vec<_>>>()?;
        let parts = (0..3).flat_map(|part| sparse.iter().map(move |parts| parts[part].clone()));
        Ok(parts
            .chain([narrow(cx, scores, inputs[0].dtype())?])
            .collect())
    })
}
