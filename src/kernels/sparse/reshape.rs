//! Changing a sparse tensor's shape, and the order of its entries.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{Ints, length, partial, shape_from, vector};
use millrace_kernels_core::array::indices::to_indices;
use millrace_kernels_core::array::strided::strides;
use millrace_kernels_core::types::ANY;
use millrace_tensor::{DType, PartialShape, Result, Shape, ensure};

use crate::coordinates::{Coordinates, Sparse, known_sizes, part_shapes, rows_mut};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("SparseReorder")
        .shape(reorder_shapes)
        .kernel(reorder)
        .types("T", ANY);
    registry
        .op("SparseReshape")
        .shape(reshape_shapes)
        .kernel(reshape);
}

fn reorder_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let [count, rank] = known_sizes(cx, [0, 1, 2]);
    Ok(part_shapes(count, rank)[..2].to_vec())
}

fn reorder(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let sparse = Sparse::at(inputs, 0)?;
        if sparse.indices.iter().is_sorted() {
            return Ok([inputs.take(0), inputs.take(1)].into());
        }
        Ok(sparse.select(cx, &sparse.indices.order()?)?.into())
    })
}

fn reshape_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let ([count, _], rank) = (cx.shape(0).with_rank()?, length(cx, 2));
    Ok(vec![partial(&[count, rank]), partial(&[rank])])
}

/// One of the requested sizes may be -1, to take what the others leave.
fn resolve(old: &Shape, requested: &[i64]) -> Result<Shape> {
    let mut sizes = Ints::from_slice(requested);
    if let Some(free) = sizes.iter().position(|&size| size == -1) {
        sizes[free] = 1;
        let others = Shape::from_i64(&sizes)?.elements();
        ensure!(others > 0, "-1 could be any size in {requested:?}");
        sizes[free] = (old.elements() / others) as i64;
    }
    let new = Shape::from_i64(&sizes)?;
    ensure!(
        new.elements() == old.elements(),
        "cannot reshape a sparse tensor of shape {old} to {requested:?}"
    );
    Ok(new)
}

fn reshape(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let indices = Coordinates::new(&inputs[0])?;
        let old = shape_from(&inputs[1], "input_shape")?;
        ensure!(
            old.rank() == indices.rank,
            "indices of rank {} do not go with the shape {old}",
            indices.rank
        );
        let new = resolve(&old, &vector(&inputs[2], "new_shape")?)?;
        if new == old {
            return Ok([inputs.take(0), inputs.take(1)].into());
        }
        ensure!(
            indices.count == 0 || old.elements() > 0,
            "a sparse tensor of shape {old} cannot have entries"
        );
        let mut output = cx.alloc(DType::I64, &[indices.count, new.rank()])?;
        let (old_strides, new_strides) = (strides(&old), strides(&new));
        // Entries outside the old shape are not refused, so their positions may wrap.
        for (row, index) in rows_mut(&mut output)?.zip(indices.iter()) {
            let offsets =
                (index.iter().zip(&old_strides)).map(|(at, &by)| at.wrapping_mul(by as i64));
            let mut rest = offsets.fold(0, i64::wrapping_add);
            for (at, &stride) in row.iter_mut().zip(&new_strides) {
                (*at, rest) = match stride as i64 {
                    1 => (rest, 0),
                    stride => (rest / stride, rest % stride),
                };
            }
        }
        Ok([output, to_indices(cx, DType::I64, &[new.rank()], &new)?].into())
    })
}
