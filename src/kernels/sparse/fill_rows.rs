//! Giving each empty row of a sparse or ragged tensor one entry.

use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::combine::Combine;
use millrace_kernels_core::array::filled;
use millrace_kernels_core::array::geometry::{length, partial, scalar};
use millrace_kernels_core::array::indices::{to_indices, try_repeat, within};
use millrace_kernels_core::array::slices::{NOWHERE, place, take};
use millrace_kernels_core::types::{ANY, NUMBERS};
use millrace_kernels_core::widen::{narrow, widen};
use millrace_tensor::{Bool, DType, Dim, PartialShape, Result, bail, ensure, to_size, try_vec};

use crate::batch::known_rows;
use crate::coordinates::{Coordinates, Sparse, known_sizes};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("SparseFillEmptyRows")
        .shape(sparse_shapes)
        .kernel(fill_sparse)
        .types("T", ANY);
    registry
        .op("RaggedFillEmptyRows")
        .shape(ragged_shapes)
        .kernel(fill_ragged)
        .types("T", ANY);
    for op in ["SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad"] {
        registry
            .op(op)
            .shape(|cx| Ok(vec![partial(&[length(cx, 0)]), PartialShape::scalar()]))
            .kernel(gradient)
            .types("T", NUMBERS);
    }
}

fn result_shapes(cx: &ShapeContext<'_>, indices: &[Dim], count: Dim) -> Result<Vec<PartialShape>> {
    Ok([indices, &[None], &[known_rows(cx)], &[count]]
        .map(partial)
        .into())
}

fn sparse_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let [count, rank] = known_sizes(cx, [0, 1, 2]);
    result_shapes(cx, &[None, rank], count)
}

fn ragged_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    result_shapes(cx, &[None], length(cx, 0).or(length(cx, 1)))
}

fn fill_sparse(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let sparse = Sparse::new([&inputs[0], &inputs[1], &inputs[2]])?;
        ensure!(sparse.rank() > 0, "a scalar has no rows");
        fill(cx, inputs, sparse.indices, sparse.shape[0])
    })
}

fn fill_ragged(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let ([count], [len]) = (
            inputs[0].dims("value_rowids")?,
            inputs[1].dims("the values")?,
        );
        ensure!(
            len == count,
            "there are {len} values for {count} row numbers"
        );
        let (flat, rows) = (inputs[0].values()?, scalar(&inputs[2], "nrows")?);
        fill(
            cx,
            inputs,
            Coordinates {
                flat,
                count,
                rank: 1,
            },
            rows,
        )
    })
}

/// Gives the indices and values, grouped by row; which rows were empty; and where each entry went.
fn fill(
    cx: &Context<'_>,
    inputs: &Inputs<'_>,
    indices: Coordinates<'_>,
    rows: i64,
) -> Result<Outputs> {
    let (values, default, rows) = (&inputs[1], &inputs[3], to_size(rows)?);
    default.dims::<0>("default_value")?;
    let row_numbers = || indices.flat.iter().step_by(indices.rank).copied();
    let mut cursors = try_repeat(0usize, rows)?;
    for (entry, row) in row_numbers().enumerate() {
        let Some(row) = within(row, rows) else {
            bail!(
                InvalidArgument,
                "entry {entry} is in row {row}, which is not in [0, {rows})"
            );
        };
        cursors[row] += 1;
    }
    // Each row's count becomes its start.
    let (mut empty, mut total) = (cx.alloc(DType::Bool, &[rows])?, 0);
    for (flag, cursor) in empty.values_mut::<Bool>()?.iter_mut().zip(&mut cursors) {
        let count = std::mem::replace(cursor, total);
        *flag = (count == 0).into();
        total += count.max(1);
    }
    let mut places = try_vec(indices.count)?;
    for row in row_numbers() {
        places.push(cursors[row as usize]);
        cursors[row as usize] += 1;
    }
    let moves = to_indices(cx, DType::I64, &[indices.count], &places)?;
    if total == indices.count && places.is_sorted() {
        return Ok([inputs[0].clone(), values.clone(), empty, moves].into());
    }

    let mut new_values = filled(cx, &[total], default)?;
    place(&mut new_values, values, &places)?;
    let mut dims = inputs[0].shape().to_dims();
    dims[0] = total;
    let mut new_indices = cx.zeros(DType::I64, &dims)?;
    let flat = new_indices.values_mut::<i64>()?;
    for (row, (flag, cursor)) in (0..).zip(empty.values::<Bool>()?.iter().zip(cursors)) {
        if flag.get() {
            flat[cursor * indices.rank] = row;
        }
    }
    places.iter_mut().for_each(|place| *place *= indices.rank);
    place(&mut new_indices, &inputs[0], &places)?;
    Ok([new_indices, new_values, empty, moves].into())
}

/// The default value's gradient is the sum over the entries that were added.
fn gradient(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let ([count], gradient) = (inputs[0].dims("reverse_index_map")?, &inputs[1]);
        let [total] = gradient.dims("grad_values")?;
        let flat = inputs[0].values()?;
        let places = Coordinates {
            flat,
            count,
            rank: 1,
        }
        .positions(&[total])?;
        let mut added = try_repeat(0, total)?;
        places.iter().for_each(|&place| added[place] = NOWHERE);
        let wide = widen(cx, gradient)?;
        let mut sum = cx.zeros(wide.dtype(), &[])?;
        Combine::Add.scatter(&mut sum, &wide, &added)?;
        Ok([
            take(cx, gradient, &places, &[count])?,
            narrow(cx, sum, gradient.dtype())?,
        ]
        .into())
    })
}
