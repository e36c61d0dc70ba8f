//! Arithmetic on positions: inverting a permutation, and spelling flat positions as coordinates.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{length, one, only_rank};
use millrace_kernels_core::array::indices::{Indices, to_indices, try_repeat, within};
use millrace_kernels_core::array::slices::NOWHERE;
use millrace_kernels_core::types::INDICES;
use millrace_tensor::{Dims, PartialShape, Result, Shape, bail, ensure};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("InvertPermutation")
        .shape(|cx| one(&cx.shape(0).with_rank::<1>()?))
        .kernel(invert)
        .types("T", INDICES);
    registry
        .op("UnravelIndex")
        .shape(unravel_shape)
        .kernel(unravel)
        .types("Tidx", INDICES);
}

fn invert(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let [len] = inputs[0].dims("the permutation")?;
        let mut inverse = try_repeat(NOWHERE, len)?;
        for (position, &value) in Indices::new(cx, &inputs[0])?.iter().enumerate() {
            let Some(value) = within(value, len) else {
                bail!(InvalidArgument, "{value} is not in [0, {len})");
            };
            ensure!(inverse[value] == NOWHERE, "{value} comes more than once");
            inverse[value] = position;
        }
        Ok(to_indices(cx, inputs[0].dtype(), &[len], &inverse)?.into())
    })
}

fn unravel_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    match cx.shape(0).dims() {
        Some(positions) => one(&[&[length(cx, 1)], positions].concat()),
        None => only_rank(cx, None),
    }
}

/// The result has a row for each axis.
fn unravel(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let (positions, [rank]) = (&inputs[0], inputs[1].dims("dims")?);
        ensure!(
            positions.rank() <= 1,
            "the indices must be a scalar or a vector, but have shape {}",
            positions.shape()
        );
        let shape = Shape::from_i64(&inputs[1].ints()?)?;
        ensure!(
            shape.elements() > 0,
            "dims must be positive, but are {shape}"
        );
        let count = positions.len();
        let mut coordinates = try_repeat(0, rank * count)?;
        for (column, &position) in Indices::new(cx, positions)?.iter().enumerate() {
            let Some(mut rest) = within(position, shape.elements()) else {
                bail!(
                    InvalidArgument,
                    "the index {position} is outside the shape {shape}"
                );
            };
            for (axis, size) in shape.iter().enumerate().rev() {
                (coordinates[axis * count + column], rest) = (rest % size, rest / size);
            }
        }
        let dims: Dims = [rank]
            .iter()
            .chain(positions.shape().iter())
            .copied()
            .collect();
        Ok(to_indices(cx, positions.dtype(), &dims, &coordinates)?.into())
    })
}
