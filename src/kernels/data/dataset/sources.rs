//! Datasets of tensors that are given or counted.

use std::borrow::Cow;
use std::sync::Arc;

use millrace_kernels_core::widen::convert;
use millrace_tensor::{Result, Tensor, ensure};

use super::Cardinality::Finite;
use super::{Cursor, Operands, Ops, Recipe, cursor, recipe};
use crate::element::{Element, row, row_count};

pub(super) const OPS: Ops = &[
    ("ListDataset", list),
    ("RangeDataset", range),
    ("TensorDataset", tensors),
    ("TensorSliceDataset", slices),
];

/// A cursor over elements in memory.
pub(super) fn replay(elements: Arc<Vec<Element>>) -> Result<Cursor> {
    let mut indices = 0..elements.len();
    cursor(move |_, _| Ok(indices.next().map(|index| elements[index].clone())))
}

pub(super) fn listed(elements: Vec<Element>) -> Result<Recipe> {
    let elements = Arc::new(elements);
    recipe(Finite(elements.len() as u64), move |_| {
        replay(elements.clone())
    })
}

fn tensors(op: &mut Operands<'_>) -> Result<Recipe> {
    let element = op.list("Toutput_types")?;
    op.spec.check(&element)?;
    listed(vec![element])
}

fn list(op: &mut Operands<'_>) -> Result<Recipe> {
    let tensors = op.list("Tinput_types")?;
    let elements = tensors.chunks(op.spec.dtypes.len().max(1));
    elements
        .clone()
        .try_for_each(|element| op.spec.check(element))?;
    listed(elements.map(<[_]>::to_vec).collect())
}

fn slices(op: &mut Operands<'_>) -> Result<Recipe> {
    let batch: Arc<[Tensor]> = op.list("Toutput_types")?.into();
    let count = row_count(&batch)?;
    if count > 0 {
        op.spec.check(&row(&batch, 0)?)?;
    }
    recipe(Finite(count as u64), move |_| {
        let (batch, mut indices) = (batch.clone(), 0..count);
        cursor(move |_, _| indices.next().map(|index| row(&batch, index)).transpose())
    })
}

fn range(op: &mut Operands<'_>) -> Result<Recipe> {
    let (start, stop, step) = (op.int("start")?, op.int("stop")?, op.int("step")?);
    ensure!(step != 0, "step must be a non-zero integer");
    ensure!(op.spec.dtypes.len() == 1, "a range has one component");
    let dtype = op.spec.dtypes[0];
    let is_empty = (stop > start) != (step > 0);
    let count = if is_empty {
        0
    } else {
        stop.abs_diff(start).div_ceil(step.unsigned_abs())
    };
    recipe(Finite(count), move |_| {
        let mut values = (0..count).map(move |i| start.wrapping_add(step.wrapping_mul(i as i64)));
        cursor(move |cx, _| {
            let Some(value) = values.next() else {
                return Ok(None);
            };
            let value = convert(cx, Cow::Owned(Tensor::scalar(value)?), dtype)?;
            Ok(Some(vec![value.into_owned()]))
        })
    })
}
