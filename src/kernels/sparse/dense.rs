//! Putting a sparse tensor's entries into a dense one.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_kernels_core::array::combine::Combine;
use millrace_kernels_core::array::filled;
use millrace_kernels_core::array::geometry::{shape_from, shaped_by};
use millrace_kernels_core::array::indices::Indices;
use millrace_kernels_core::array::slices::{place, writable};
use millrace_kernels_core::types::{ANY, NUMBERS};
use millrace_tensor::{Result, bail, ensure};

use crate::coordinates::Coordinates;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("SparseToDense")
        .shape(|cx| shaped_by(cx, 1))
        .kernel(to_dense)
        .types("T", ANY);
    registry
        .op("SparseTensorDenseAdd")
        .shape(|cx| Ok(vec![cx.shape(3).clone()]))
        .kernel(add_to_dense)
        .types("T", NUMBERS);
}

/// Indices into a vector need no axis for their one coordinate, and one value may serve for all.
fn to_dense(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let validate = setup.attrs().bool("validate_indices")?;
    kernel(move |cx, inputs| {
        let (values, default) = (&inputs[2], &inputs[3]);
        let (count, rank) = match **inputs[0].shape() {
            [] => (1, 1),
            [count] => (count, 1),
            [count, rank] => (count, rank),
            _ => bail!(
                InvalidArgument,
                "sparse_indices must not have more than 2 axes"
            ),
        };
        let shape = shape_from(&inputs[1], "output_shape")?;
        ensure!(
            shape.rank() == rank,
            "indices of rank {rank} do not go with the shape {shape}"
        );
        ensure!(
            values.rank() == 0 || **values.shape() == [count],
            "sparse_values must be a scalar or {count} values, but has shape {}",
            values.shape()
        );
        default.dims::<0>("default_value")?;
        let flat = &Indices::new(cx, &inputs[0])?;
        let indices = Coordinates { flat, count, rank };
        let places = indices.positions(&shape)?;
        // The positions show more cheaply that all is well.
        if validate && !places.is_sorted_by(|a, b| a < b) {
            indices.check_ascending()?;
        }
        let mut output = filled(cx, &shape, default)?;
        match values.rank() {
            0 => place(&mut output, &filled(cx, &[count], values)?, &places)?,
            _ => place(&mut output, values, &places)?,
        }
        Ok(output.into())
    })
}

fn add_to_dense(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let mut output = writable(cx, inputs.take(3))?;
        let ([count, rank], values) = (inputs[0].dims("a_indices")?, &inputs[1]);
        let shape = shape_from(&inputs[2], "a_shape")?;
        ensure!(
            shape == *output.shape() && shape.rank() == rank,
            "cannot add a sparse tensor of shape {shape}, with indices of rank {rank}, to one of {}",
            output.shape()
        );
        let [len] = values.dims("a_values")?;
        ensure!(len == count, "there are {len} values for {count} indices");
        let flat = &Indices::new(cx, &inputs[0])?;
        let places = Coordinates { flat, count, rank }.positions(&shape)?;
        Combine::Add.scatter(&mut output, values, &places)?;
        Ok(output.into())
    })
}
