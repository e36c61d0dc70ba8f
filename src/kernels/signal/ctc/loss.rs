//! `CTCLoss`, by the forward-backward algorithm. The last class is the blank.

use millrace_compute::Rows;
use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup};
use millrace_kernels_core::array::geometry::partial;
use millrace_kernels_core::array::strided::Walk;
use millrace_kernels_core::grow::Grow;
use millrace_kernels_core::widen::narrow;
use millrace_tensor::{Code, DType, Result, ResultExt, Tensor, ensure, try_vec};

use super::{IMPOSSIBLE, Sequences, TYPES, log_add, normalizer};

/// Rough cycles for one class, and for one state, of one step.
const CLASS_COST: usize = 40;
const STATE_COST: usize = 200;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("CTCLoss")
        .types("T", TYPES)
        .shape(|cx| {
            let [steps, batch, classes] = cx.shape(0).with_rank()?;
            let batch = batch.or(cx.shape(3).with_rank::<1>()?[0]);
            Ok(vec![partial(&[batch]), partial(&[steps, batch, classes])])
        })
        .kernel(prepare);
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    Ok(Box::new(Loss {
        collapses_labels: attrs.bool("preprocess_collapse_repeated")?,
        merges_steps: attrs.bool("ctc_merge_repeated")?,
        skips_overlong: attrs.bool("ignore_longer_outputs_than_inputs")?,
    }))
}

struct Loss {
    collapses_labels: bool,
    merges_steps: bool,
    skips_overlong: bool,
}

impl Kernel for Loss {
    fn run(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
        let logits = Sequences::widen(cx, &inputs[0])?;
        let sequences = Sequences::new(&logits, &inputs[3], Code::InvalidArgument)?;
        let (steps, batch, classes) = (sequences.steps, sequences.batch(), sequences.classes);
        ensure!(batch > 0, "the batch is empty");
        let mut chains = try_vec(batch)?;
        for (labels, &length) in rows(&inputs[1], &inputs[2], batch)?
            .into_iter()
            .zip(sequences.lengths)
        {
            let chain = self.states(labels, length, classes - 1);
            chains.push(chain.within(|| format!("sequence {}", chains.len()))?);
        }
        let states = chains.iter().map(Vec::len).max().unwrap_or_default();
        let mut losses = cx.zeros(DType::F64, &[batch])?;
        let mut gradients = cx.zeros(DType::F64, &[batch, steps, classes])?;
        cx.pool().split_with_scratch(
            batch,
            steps.saturating_mul(classes * CLASS_COST + states * STATE_COST),
            (
                Rows::new(losses.values_mut::<f64>()?, 1),
                Rows::new(gradients.values_mut()?, steps * classes),
            ),
            cx.alloc(DType::F64, &[cx.pool().threads(), steps + 1, states + 1])?
                .values_mut()?,
            |range, (losses, gradients), scratch| {
                for ((sequence, loss), gradient) in
                    range.zip(losses).zip(gradients.chunks_mut(steps * classes))
                {
                    if !chains[sequence].is_empty() {
                        *loss = self.evaluate(
                            &sequences,
                            sequence,
                            &chains[sequence],
                            gradient,
                            scratch,
                        );
                    }
                }
            },
        );
        let mut by_time = Walk::default();
        by_time.whole(classes, steps);
        by_time.whole(steps * classes, batch);
        by_time.whole(1, classes);
        let (gradients, dtype) = (
            by_time.read(cx, &gradients, logits.shape())?,
            inputs[0].dtype(),
        );
        Ok([narrow(cx, losses, dtype)?, narrow(cx, gradients, dtype)?].into())
    }
}

/// The values in each row of a sparse matrix.
fn rows<'a>(indices: &Tensor, values: &'a Tensor, count: usize) -> Result<Vec<&'a [i32]>> {
    let ([entries, width], [len]) = (
        indices.dims("labels_indices")?,
        values.dims("labels_values")?,
    );
    ensure!(
        [entries, width] == [len, 2],
        "labels_indices needs shape [{len},2], but has {}",
        indices.shape()
    );
    let (indices, _) = indices.values::<i64>()?.as_chunks::<2>();
    ensure!(
        indices.is_sorted_by(|a, b| a < b)
            && (indices.iter())
                .all(|&[row, column]| (0..count as i64).contains(&row) && column >= 0),
        "labels_indices must be in order, without repeats, and within {count} sequences"
    );
    let (values, mut rows) = (values.values::<i32>()?, try_vec(count)?);
    let start = |row: usize| indices.partition_point(|index| index[0] < row as i64);
    rows.extend((0..count).map(|row| &values[start(row)..start(row + 1)]));
    Ok(rows)
}

impl Loss {
    /// The classes that a path goes through: the labels, with blanks around and between them.
    /// There are none for a sequence that is skipped.
    fn states(&self, labels: &[i32], steps: i32, blank: usize) -> Result<Vec<usize>> {
        ensure!(steps >= 0, "the length {steps} is negative");
        ensure!(!labels.is_empty(), "there are no labels");
        ensure!(
            labels.iter().all(|&label| label >= 0),
            "a label is negative"
        );
        // Blanks, and numbers beyond them, may pad the end.
        let (proper, padding) = labels.split_at(
            labels
                .iter()
                .take_while(|&&label| (label as usize) < blank)
                .count(),
        );
        ensure!(
            padding.iter().all(|&label| label as usize >= blank),
            "a label follows a blank, which is any number from {blank} on"
        );
        if labels.len() > steps as usize {
            ensure!(
                self.skips_overlong,
                "{} labels do not fit into {steps} steps",
                labels.len()
            );
            return Ok(Vec::new());
        }
        let mut states = vec![blank];
        for run in proper.chunk_by(|a, b| self.collapses_labels && a == b) {
            states.put_all(&[run[0] as usize, blank])?;
        }
        Ok(states)
    }

    /// The loss of one sequence. Its gradient is written a step at a time.
    fn evaluate(
        &self,
        sequences: &Sequences<'_>,
        sequence: usize,
        states: &[usize],
        gradient: &mut [f64],
        scratch: &mut [f64],
    ) -> f64 {
        let (count, classes) = (states.len(), sequences.classes);
        let steps = sequences.frames(sequence).len();
        let (forward, scratch) = scratch.split_at_mut(steps * count);
        let (offsets, scratch) = scratch.split_at_mut(steps);
        // Blanks are the even states.
        let may_stay = |state: usize| self.merges_steps || state.is_multiple_of(2);
        let may_skip_to = |state: usize| {
            state % 2 == 1
                && state > 1
                && !(self.merges_steps && states[state] == states[state - 2])
        };

        // The chance of being in each state after each step. Every path starts in the first blank.
        let chances = &mut scratch[..count];
        chances.fill(IMPOSSIBLE);
        chances[0] = 0.0;
        for (step, logits) in sequences.frames(sequence).enumerate() {
            offsets[step] = normalizer(logits);
            for state in (0..count).rev() {
                let mut sum = if may_stay(state) {
                    chances[state]
                } else {
                    IMPOSSIBLE
                };
                if state > 0 {
                    sum = log_add(sum, chances[state - 1]);
                }
                if may_skip_to(state) {
                    sum = log_add(sum, chances[state - 2]);
                }
                chances[state] = sum + logits[states[state]] - offsets[step];
            }
            forward[step * count..][..count].copy_from_slice(chances);
        }
        let ends = count.saturating_sub(2);
        let total = chances[ends..].iter().copied().fold(IMPOSSIBLE, log_add);

        // The chance of finishing from each state.
        chances.fill(IMPOSSIBLE);
        chances[ends..].fill(0.0);
        for (step, logits) in sequences.frames(sequence).enumerate().rev() {
            let gradient = &mut gradient[step * classes..][..classes];
            (gradient.iter_mut().zip(logits))
                .for_each(|(to, logit)| *to = (logit - offsets[step]).exp());
            if total == IMPOSSIBLE {
                continue;
            }
            for (state, &class) in states.iter().enumerate() {
                gradient[class] -= (forward[step * count + state] + chances[state] - total).exp();
                chances[state] += logits[class] - offsets[step];
            }
            for state in 0..count {
                let mut sum = if may_stay(state) {
                    chances[state]
                } else {
                    IMPOSSIBLE
                };
                if state + 1 < count {
                    sum = log_add(sum, chances[state + 1]);
                }
                if state + 2 < count && may_skip_to(state + 2) {
                    sum = log_add(sum, chances[state + 2]);
                }
                chances[state] = sum;
            }
        }
        -total
    }
}
