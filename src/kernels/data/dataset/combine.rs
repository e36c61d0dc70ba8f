//! Datasets made of whole other datasets: side by side, one after another, or again and again.

use millrace_tensor::{Result, ensure};

use super::Cardinality::{self, Finite, Infinite, Unknown};
use super::operands::only_scalar;
use super::{Cursor, Dataset, Operands, Ops, Recipe, cursor, recipe};

pub(super) const OPS: Ops = &[
    ("ConcatenateDataset", concatenate),
    ("DirectedInterleaveDataset", directed),
    ("RepeatDataset", repeat),
    ("ZipDataset", zip),
];

fn zip(op: &mut Operands<'_>) -> Result<Recipe> {
    let inputs = op.datasets()?;
    let cardinality = inputs
        .iter()
        .map(Dataset::cardinality)
        .fold(Infinite, Cardinality::min);
    recipe(cardinality, move |cx| {
        let mut inputs: Vec<_> = inputs
            .iter()
            .map(|input| input.open(cx))
            .collect::<Result<_>>()?;
        cursor(move |cx, wanted| {
            // All advance even if one fails, so that they stay in step.
            let (mut zipped, mut failure) = (Vec::new(), None);
            for input in &mut inputs {
                match input.next(cx, wanted) {
                    Ok(Some(element)) => zipped.extend(element),
                    Ok(None) => return failure.map_or(Ok(None), Err),
                    Err(error) => failure = failure.or(Some(error)),
                }
            }
            failure.map_or(Ok(Some(zipped)), Err)
        })
    })
}

fn concatenate(op: &mut Operands<'_>) -> Result<Recipe> {
    let (first, second) = (op.dataset()?, op.dataset()?);
    first.spec.check_types(second.spec.dtypes.iter().copied())?;
    recipe(first.cardinality().plus(second.cardinality()), move |cx| {
        let (mut current, mut second) = (first.open(cx)?, Some(second.clone()));
        cursor(move |cx, wanted| {
            let element = current.next(cx, wanted)?;
            let Some(second) = second.take_if(|_| element.is_none()) else {
                return Ok(element);
            };
            current = second.open(cx)?;
            current.next(cx, wanted)
        })
    })
}

fn repeat(op: &mut Operands<'_>) -> Result<Recipe> {
    let (input, passes) = (op.dataset()?, op.limit("count")?);
    repeated(input.recipe, passes)
}

/// So many passes over `input`; without a number, passes until one is empty.
pub(super) fn repeated(input: Recipe, passes: Option<u64>) -> Result<Recipe> {
    let cardinality = input.cardinality.times(passes);
    recipe(cardinality, move |cx| {
        if cardinality == Finite(0) {
            return Ok(Cursor::default());
        }
        let (input, mut current) = (input.clone(), input.open(cx)?);
        let (mut done, mut is_empty) = (0, true);
        cursor(move |cx, wanted| {
            loop {
                if let Some(element) = current.next(cx, wanted)? {
                    is_empty = false;
                    return Ok(Some(element));
                }
                done += 1;
                if passes.is_none() && is_empty {
                    return Ok(None);
                }
                let is_last = passes.is_some_and(|passes| done >= passes);
                // TensorFlow opens one pass too many, except over a shuffle itself. That uses up
                // seeds of the shuffles further up, and so decides their later orders.
                if !(is_last && input.is_shuffle) {
                    (current, is_empty) = (input.open(cx)?, true);
                }
                if is_last {
                    return Ok(None);
                }
            }
        })
    })
}

/// Each element of the first input says which of the others gives the next element.
fn directed(op: &mut Operands<'_>) -> Result<Recipe> {
    let (selector, inputs) = (op.dataset()?, op.datasets()?);
    let stops_at_first_end = op.attrs.bool("stop_on_empty_dataset")?;
    for input in &inputs {
        op.spec.check_types(input.spec.dtypes.iter().copied())?;
    }
    let is_endless = inputs.iter().any(|input| input.cardinality() == Infinite);
    recipe(if is_endless { Infinite } else { Unknown }, move |cx| {
        let mut selector = selector.open(cx)?;
        let mut inputs: Vec<_> = inputs
            .iter()
            .map(|input| input.open(cx))
            .collect::<Result<_>>()?;
        cursor(move |cx, _| {
            while let Some(choice) = selector.next(cx, 1)? {
                let (choice, count) = (
                    only_scalar(choice, "a choice")?.int("a choice")?,
                    inputs.len(),
                );
                ensure!(
                    (0..count as i64).contains(&choice),
                    "Selector index out of range: {choice} is not in [0, {count})"
                );
                let element = inputs[choice as usize].next(cx, 1)?;
                if element.is_some() || stops_at_first_end || inputs.iter().all(Cursor::has_ended) {
                    return Ok(element);
                }
            }
            Ok(None)
        })
    })
}
