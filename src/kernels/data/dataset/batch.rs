//! Joining elements into batches, and taking batches apart.

use std::sync::Arc;

use millrace_kernels_core::array::geometry::vector;
use millrace_kernels_core::grow::Grow;
use millrace_tensor::{PartialShape, Result, ensure};

use super::Cardinality::Unknown;
use super::{Operands, Ops, Recipe, cursor, recipe};
use crate::element::{Element, Spec, row, row_count, stack, stack_padded};

pub(super) const OPS: Ops = &[
    ("BatchDataset", batch),
    ("BatchDatasetV2", batch),
    ("PaddedBatchDataset", padded_batch),
    ("PaddedBatchDatasetV2", padded_batch),
    ("ParallelBatchDataset", batch),
    ("UnbatchDataset", unbatch),
];

/// What `join` makes of each `size` elements of `input`.
pub(super) fn batches(
    input: Recipe,
    size: usize,
    drop_remainder: bool,
    join: impl Fn(&[Element]) -> Result<Element> + Send + Sync + 'static,
) -> Result<Recipe> {
    let cardinality = input.cardinality.map(|count| match drop_remainder {
        true => count / size as u64,
        false => count.div_ceil(size as u64),
    });
    let join = Arc::new(join);
    recipe(cardinality, move |cx| {
        let (mut input, join) = (input.open(cx)?, join.clone());
        cursor(move |cx, wanted| {
            let (mut elements, wanted) = (Vec::new(), wanted.saturating_mul(size));
            while elements.len() < size
                && let Some(element) = input.next(cx, wanted - elements.len())?
            {
                elements.put(element)?;
            }
            let least = if drop_remainder { size } else { 1 };
            (elements.len() >= least)
                .then(|| join(&elements))
                .transpose()
        })
    })
}

fn batch(op: &mut Operands<'_>) -> Result<Recipe> {
    let (input, size) = (op.dataset()?, op.at_least(1, "batch_size")?);
    if op.op == "ParallelBatchDataset" {
        op.tunable(1, "num_parallel_calls")?;
    }
    batches(input.recipe, size, op.drop_remainder()?, stack)
}

fn padded_batch(op: &mut Operands<'_>) -> Result<Recipe> {
    let (input, size) = (op.dataset()?, op.at_least(1, "batch_size")?);
    let shapes: Vec<_> = (op.tensors(op.attrs.int("N")? as usize).iter())
        .map(|shape| PartialShape::from_i64(&vector(shape, "a padded shape")?))
        .collect::<Result<_>>()?;
    let (spec, fillers) = (
        Spec::new(&input.spec.dtypes, &shapes)?,
        op.list("Toutput_types")?,
    );
    spec.check_types(fillers.iter().map(|filler| filler.dtype()))?;
    ensure!(
        fillers.iter().all(|filler| filler.rank() == 0),
        "all padding values must be scalars, but they are {fillers:?}"
    );
    let join = move |elements: &[Element]| stack_padded(elements, &spec, &fillers);
    batches(input.recipe, size, op.drop_remainder()?, join)
}

fn unbatch(op: &mut Operands<'_>) -> Result<Recipe> {
    let input = op.dataset()?;
    let rows = input.spec.shapes.iter().find_map(|shape| shape.dim(0));
    let cardinality = rows.map_or(Unknown, |rows| input.cardinality().times(Some(rows as u64)));
    recipe(cardinality, move |cx| {
        let (mut input, mut batch, mut indices) = (input.open(cx)?, Vec::new(), 0..0);
        cursor(move |cx, _| {
            loop {
                if let Some(index) = indices.next() {
                    return row(&batch, index).map(Some);
                }
                let Some(next) = input.next(cx, 1)? else {
                    return Ok(None);
                };
                (indices, batch) = (0..row_count(&next)?, next);
            }
        })
    })
}
