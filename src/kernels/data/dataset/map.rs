//! Datasets that apply a function to each element.
//!
//! The order is always kept, which `deterministic` and `sloppy` allow whatever their values.

use std::collections::VecDeque;

use millrace_exec::Context;
use millrace_tensor::{Code, Result, ensure};

use super::batch::batches;
use super::{Cursor, Dataset, Function, Operands, Ops, Recipe, cursor, recipe};
use crate::element::{Element, stack};

pub(super) const OPS: Ops = &[
    ("MapAndBatchDataset", map_and_batch),
    ("MapDataset", map),
    ("ParallelMapDataset", map),
    ("ParallelMapDatasetV2", map),
    ("ScanDataset", scan),
];

/// How many elements a thread may be given at once, which bounds the memory that they take.
const CALLS_PER_THREAD: usize = 32;

fn map(op: &mut Operands<'_>) -> Result<Recipe> {
    let (input, function) = (op.dataset()?, op.function("f", "Targuments")?);
    let parallelism = match op.remaining() {
        0 => Some(1),
        _ => op.tunable(1, "num_parallel_calls")?,
    };
    mapped(op, input, function, parallelism)
}

fn map_and_batch(op: &mut Operands<'_>) -> Result<Recipe> {
    let (input, function) = (op.dataset()?, op.function("f", "Targuments")?);
    let (size, parallelism) = (
        op.at_least(1, "batch_size")?,
        op.tunable(1, "num_parallel_calls")?,
    );
    let recipe = mapped(op, input, function, parallelism)?;
    batches(recipe, size, op.drop_remainder()?, stack)
}

fn mapped(
    op: &Operands<'_>,
    input: Dataset,
    function: Function,
    parallelism: Option<usize>,
) -> Result<Recipe> {
    let keeps_length = op.attrs.bool("preserve_cardinality")?;
    recipe(input.cardinality().kept_if(keeps_length), move |cx| {
        let (mut input, function) = (input.open(cx)?, function.clone());
        let mut ready = VecDeque::new();
        cursor(move |cx, wanted| {
            let together = match (parallelism, cx.pool().threads()) {
                (_, 1) => 1,
                (Some(most), threads) if most < threads => most,
                (_, threads) => threads * CALLS_PER_THREAD,
            };
            if ready.is_empty() && wanted.min(together) > 1 {
                map_ahead(cx, &mut input, &function, wanted.min(together), &mut ready);
                // Later runs must not meet the errors of this one's cancellation.
                cx.check_cancelled()
                    .inspect_err(|_| ready.retain(Result::is_ok))?;
            }
            let result = match ready.pop_front() {
                Some(result) => result,
                None => match input.next(cx, wanted)? {
                    Some(element) => function.call(cx, element),
                    None => return Ok(None),
                },
            };
            end_if_out_of_range(result, keeps_length)
        })
    })
}

/// Adds the results for the next `count` elements to `ready`, with errors in their places.
fn map_ahead(
    cx: &Context<'_>,
    input: &mut Cursor,
    function: &Function,
    count: usize,
    ready: &mut VecDeque<Result<Element>>,
) {
    let (mut elements, mut failure) = (Vec::new(), None);
    while elements.len() < count && failure.is_none() {
        match input.next(cx, count - elements.len()) {
            Ok(Some(element)) => elements.push(element),
            Ok(None) => break,
            Err(error) => failure = Some(Err(error)),
        }
    }
    ready.extend(function.call_each(cx, elements).into_iter().chain(failure));
}

/// A function may end its dataset with `OutOfRange`, unless the length has been promised.
fn end_if_out_of_range(result: Result<Element>, keeps_length: bool) -> Result<Option<Element>> {
    match result {
        Err(error) if error.code() != Code::OutOfRange => Err(error),
        Err(error) if keeps_length => Err(error.with_code(Code::InvalidArgument)),
        result => Ok(result.ok()),
    }
}

fn scan(op: &mut Operands<'_>) -> Result<Recipe> {
    let (input, initial) = (op.dataset()?, op.list("Tstate")?);
    let function = op.function("f", "Targuments")?;
    let keeps_length = op.attrs.bool("preserve_cardinality")?;
    recipe(input.cardinality().kept_if(keeps_length), move |cx| {
        let (mut input, function, mut state) = (input.open(cx)?, function.clone(), initial.clone());
        cursor(move |cx, wanted| {
            let Some(element) = input.next(cx, wanted)? else {
                return Ok(None);
            };
            let results = function.call(cx, [&state[..], &element].concat());
            let Some(mut results) = end_if_out_of_range(results, keeps_length)? else {
                return Ok(None);
            };
            ensure!(
                results.len() >= state.len(),
                "the function gave too few results for its state"
            );
            let output = results.split_off(state.len());
            state = results;
            Ok(Some(output))
        })
    })
}
