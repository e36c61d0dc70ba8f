//! Indices spelled out as positions along a new axis.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{Cell, Dim, PartialShape, Result, Tensor, ensure, to_size, with_cell};

use super::fill::filled;
use super::geometry::{
    Sizes, axis_in, exact, for_each_index_chunk, one, only_rank, scalar, sizes_of,
};
use crate::types::ANY;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("OneHot")
        .shape(one_hot_shape)
        .kernel(one_hot)
        .types("T", ANY);
}

/// The result's sizes, and which axis is new.
fn geometry(indices: &[Dim], depth: Option<&Tensor>, axis: i64) -> Result<(Sizes, usize)> {
    ensure!(axis >= -1, "the axis must be -1 or more, but is {axis}");
    let axis = axis_in(axis, indices.len() + 1)?;
    let depth = depth.map(|depth| to_size(scalar(depth, "the depth")?));
    let mut sizes = Sizes::from_slice(indices);
    sizes.insert(axis, depth.transpose()?);
    Ok((sizes, axis))
}

fn one_hot_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let Some(indices) = cx.shape(0).dims() else {
        return only_rank(cx, None);
    };
    one(&geometry(indices, cx.constant(1).as_ref(), cx.attrs().int("axis")?)?.0)
}

fn one_hot(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let axis = setup.attrs().int("axis")?;
    kernel(move |cx, inputs| {
        let (indices, on, off) = (&inputs[0], &inputs[2], &inputs[3]);
        on.dims::<0>("on_value")?;
        off.dims::<0>("off_value")?;
        let (sizes, axis) = geometry(&sizes_of(indices), Some(&inputs[1]), axis)?;
        let dims = exact(&sizes)?;
        let mut output = filled(cx, &dims, off)?;
        let (depth, inner) = (dims[axis], dims[axis + 1..].iter().product::<usize>());
        for_each_index_chunk(indices, 0..indices.len(), &mut |first, chunk| {
            // An index outside the depth leaves its whole line off.
            let mut places = (first..).zip(chunk).filter_map(|(position, &index)| {
                let index = usize::try_from(index).ok().filter(|&index| index < depth)?;
                Some((position / inner * depth + index) * inner + position % inner)
            });
            with_cell!(on.dtype(), T => {
                let (cells, on) = (output.cells_mut::<T>()?, &on.cells::<T>()?[0]);
                places.try_for_each(|place| cells[place].assign(on))
            })
        })?;
        Ok(output.into())
    })
}
