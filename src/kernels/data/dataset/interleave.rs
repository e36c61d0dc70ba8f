//! Datasets that turn each element into a dataset, and read from those.
//!
//! The parallel forms give the order of the plain one, which is what TensorFlow does unless it
//! is allowed any order. Their buffer sizes tune a reading ahead that does not happen here.

use millrace_compute::host::cores;
use millrace_kernels_core::grow::Grow;
use millrace_tensor::{Result, ensure};

use super::Cardinality::Unknown;
use super::{Cursor, Dataset, Function, Operands, Ops, Recipe, cursor, recipe};

pub(super) const OPS: Ops = &[
    ("FlatMapDataset", flat_map),
    ("InterleaveDataset", interleave),
    ("LegacyParallelInterleaveDatasetV2", interleave),
    ("ParallelInterleaveDataset", interleave),
    ("ParallelInterleaveDatasetV2", interleave),
    ("ParallelInterleaveDatasetV3", interleave),
    ("ParallelInterleaveDatasetV4", interleave),
];

fn flat_map(op: &mut Operands<'_>) -> Result<Recipe> {
    interleaved(
        op.dataset()?,
        op.function("f", "Targuments")?,
        1,
        usize::MAX,
    )
}

fn interleave(op: &mut Operands<'_>) -> Result<Recipe> {
    let (input, function) = (op.dataset()?, op.function("f", "Targuments")?);
    let (cycle, block) = (
        op.tunable(1, "cycle_length")?,
        op.at_least(1, "block_length")?,
    );
    if !op.op.starts_with("ParallelInterleaveDatasetV") {
        return interleaved(input, function, cycle.unwrap_or_else(cores), block);
    }
    if op.remaining() > 1 {
        op.tunable(1, "buffer_output_elements")?;
        op.tunable(0, "prefetch_input_elements")?;
    }
    // An automatic cycle depends on the machine, in the way that TensorFlow's does.
    let parallelism = op.tunable(1, "num_parallel_calls")?;
    let automatic = || parallelism.map_or_else(|| cores().div_ceil(3), |most| most.min(cores()));
    if let (Some(cycle), Some(parallelism)) = (cycle, parallelism) {
        ensure!(
            parallelism <= cycle,
            "num_parallel_calls {parallelism} must not exceed cycle_length {cycle}"
        );
    }
    interleaved(input, function, cycle.unwrap_or_else(automatic), block)
}

/// Takes `block` elements in turn from each of `cycle` datasets. One that ends loses its turn,
/// and is replaced when its next turn comes.
fn interleaved(input: Dataset, function: Function, cycle: usize, block: usize) -> Result<Recipe> {
    recipe(Unknown, move |cx| {
        let (mut input, function) = (input.open(cx)?, function.clone());
        // It grows as datasets are opened, and sheds those that cannot be replaced.
        let mut slots: Vec<Cursor> = Vec::new();
        let (mut turn, mut taken) = (0, 0);
        cursor(move |cx, wanted| {
            loop {
                if turn == slots.len() && (turn == cycle || input.has_ended()) {
                    turn = 0;
                    if input.has_ended() {
                        slots.retain(|slot| !slot.has_ended());
                    }
                    if slots.is_empty() {
                        return Ok(None);
                    }
                }
                if slots.get(turn).is_none_or(Cursor::has_ended) {
                    match input.next(cx, 1)? {
                        Some(element) if turn == slots.len() => {
                            slots.put(function.open(cx, element)?)?
                        }
                        Some(element) => slots[turn] = function.open(cx, element)?,
                        None if turn == slots.len() => continue,
                        None => {}
                    }
                }
                let element = slots[turn].next(cx, wanted.min(block - taken))?;
                taken += 1;
                if element.is_none() || taken == block {
                    (turn, taken) = (turn + 1, 0);
                }
                if element.is_some() {
                    return Ok(element);
                }
            }
        })
    })
}
