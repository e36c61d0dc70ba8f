//! Datasets that pass on some of the elements of another.

use std::collections::HashSet;

use millrace_exec::log::{self, Severity};
use millrace_kernels_core::grow::Grow;
use millrace_tensor::{DType, Result, TString, bail, ensure, fallibly};

use super::Cardinality::{Finite, Infinite, Unknown};
use super::operands::only_scalar;
use super::{Operands, Ops, Recipe, cursor, recipe};

pub(super) const OPS: Ops = &[
    ("AssertCardinalityDataset", assert_cardinality),
    ("FilterDataset", filter),
    ("IgnoreErrorsDataset", ignore_errors),
    ("ParallelFilterDataset", filter),
    ("ShardDataset", shard),
    ("SkipDataset", skip),
    ("TakeDataset", take),
    ("TakeWhileDataset", take_while),
    ("UniqueDataset", unique),
];

fn filter(op: &mut Operands<'_>) -> Result<Recipe> {
    let (input, predicate) = (op.dataset()?, op.function("predicate", "Targuments")?);
    if op.remaining() > 0 {
        op.tunable(1, "num_parallel_calls")?;
    }
    recipe(Unknown, move |cx| {
        let (mut input, predicate) = (input.open(cx)?, predicate.clone());
        cursor(move |cx, wanted| {
            while let Some(element) = input.next(cx, wanted)? {
                if predicate.holds(cx, &element)? {
                    return Ok(Some(element));
                }
            }
            Ok(None)
        })
    })
}

fn take_while(op: &mut Operands<'_>) -> Result<Recipe> {
    let (input, predicate) = (op.dataset()?, op.function("predicate", "Targuments")?);
    recipe(Unknown, move |cx| {
        let (mut input, predicate) = (input.open(cx)?, predicate.clone());
        cursor(move |cx, _| match input.next(cx, 1)? {
            Some(element) if predicate.holds(cx, &element)? => Ok(Some(element)),
            _ => Ok(None),
        })
    })
}

fn take(op: &mut Operands<'_>) -> Result<Recipe> {
    let (input, limit) = (op.dataset()?, op.limit("count")?);
    let cardinality = input.cardinality().min(limit.map_or(Infinite, Finite));
    recipe(cardinality, move |cx| {
        let mut left = limit.unwrap_or(u64::MAX) as usize;
        let mut input = if left == 0 {
            <_>::default()
        } else {
            input.open(cx)?
        };
        cursor(move |cx, wanted| {
            if left == 0 {
                return Ok(None);
            }
            let element = input.next(cx, wanted.min(left))?;
            left -= 1;
            Ok(element)
        })
    })
}

fn skip(op: &mut Operands<'_>) -> Result<Recipe> {
    let (input, skipped) = (op.dataset()?, op.limit("count")?);
    let rest = |count: u64| skipped.map_or(0, |skipped| count.saturating_sub(skipped));
    recipe(input.cardinality().map(rest), move |cx| {
        let Some(mut left) = skipped else {
            return Ok(<_>::default());
        };
        let mut input = input.open(cx)?;
        cursor(move |cx, wanted| {
            while left > 0 && input.next(cx, left as usize)?.is_some() {
                left -= 1;
            }
            input.next(cx, wanted)
        })
    })
}

fn shard(op: &mut Operands<'_>) -> Result<Recipe> {
    let (input, shards) = (op.dataset()?, op.at_least(1, "num_shards")? as u64);
    let index = op.at_least(0, "index")? as u64;
    ensure!(
        index < shards,
        "index must be below num_shards {shards}, but is {index}"
    );
    let needs_all = op.attrs.bool("require_non_empty")?;
    let share = |count: u64| count.saturating_sub(index).div_ceil(shards);
    recipe(input.cardinality().map(share), move |cx| {
        let (mut input, mut position) = (input.open(cx)?, 0);
        cursor(move |cx, wanted| {
            let mut chosen = None;
            // The first round is read to its end if every shard must get an element.
            while chosen.is_none() || needs_all && position < shards {
                let Some(element) = input.next(cx, wanted)? else {
                    ensure!(
                        chosen.is_none(),
                        "there are {position} elements, which is too few for {shards} shards"
                    );
                    break;
                };
                chosen = chosen.or((position % shards == index).then_some(element));
                position += 1;
            }
            Ok(chosen)
        })
    })
}

fn unique(op: &mut Operands<'_>) -> Result<Recipe> {
    let input = op.dataset()?;
    ensure!(
        matches!(
            input.spec.dtypes[..],
            [DType::I32 | DType::I64 | DType::String]
        ),
        "the elements must have one component of type int32, int64 or string"
    );
    recipe(Unknown, move |cx| {
        let (mut input, mut seen) = (input.open(cx)?, HashSet::new());
        cursor(move |cx, wanted| {
            while let Some(element) = input.next(cx, wanted)? {
                let (value, mut key) = (only_scalar(element, "an element")?, Vec::new());
                match value.values::<TString>() {
                    Ok([string]) => key.put_all(string.as_bytes())?,
                    _ => key.put_all(value.bytes()?)?,
                }
                fallibly("the elements seen", || seen.try_reserve(1))?;
                if seen.insert(key) {
                    return Ok(Some(vec![value]));
                }
            }
            Ok(None)
        })
    })
}

fn ignore_errors(op: &mut Operands<'_>) -> Result<Recipe> {
    let (input, warns) = (op.dataset()?, op.attrs.bool("log_warning")?);
    recipe(Unknown, move |cx| {
        let mut input = input.open(cx)?;
        cursor(move |cx, wanted| {
            loop {
                match input.next(cx, wanted) {
                    Err(error) => {
                        cx.check_cancelled()?;
                        if warns {
                            log::write(Severity::Warning, format_args!("ignored: {error}"));
                        }
                    }
                    element => return element,
                }
            }
        })
    })
}

fn assert_cardinality(op: &mut Operands<'_>) -> Result<Recipe> {
    let (input, promised) = (op.dataset()?, op.int("cardinality")?);
    let cardinality = match promised {
        0.. => Finite(promised as u64),
        -1 => Infinite,
        _ => Unknown,
    };
    recipe(cardinality, move |cx| {
        let (mut input, mut count) = (input.open(cx)?, 0);
        cursor(move |cx, wanted| {
            let element = input.next(cx, wanted)?;
            count += i64::from(element.is_some());
            let (is_broken, bound) = match element {
                Some(_) => (cardinality != Infinite && count > promised, "at least "),
                None => (count != promised, ""),
            };
            if is_broken {
                bail!(
                    FailedPrecondition,
                    "the dataset was to have a cardinality of {promised}, but has {bound}{count} elements"
                );
            }
            Ok(element)
        })
    })
}
