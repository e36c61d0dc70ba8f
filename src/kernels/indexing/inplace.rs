//! Building a tensor a few rows at a time.
//!
//! An update reuses its input's memory only when nothing else can see it.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_kernels_core::array::combine::Combine;
use millrace_kernels_core::array::geometry::{shape_from, shaped_by};
use millrace_kernels_core::array::indices::try_collect;
use millrace_kernels_core::array::slices::{chain, writable};
use millrace_kernels_core::shapes;
use millrace_kernels_core::types::{ANY, NUMBERS};
use millrace_tensor::{Result, bail, ensure};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("Empty")
        .shape(|cx| shaped_by(cx, 0))
        .kernel(empty)
        .types("dtype", ANY);
    // No op writes to memory that is shared, so the input serves as its own copy.
    registry
        .op("DeepCopy")
        .shape(shapes::unchanged)
        .kernel(|_| kernel(|_, inputs| Ok(inputs.take(0).into())))
        .types("T", ANY);
    for op in ["Empty", "DeepCopy"] {
        registry.op(op).only_reads();
    }
    registry
        .op("InplaceUpdate")
        .shape(shapes::unchanged)
        .kernel(|_| update_rows(Combine::Replace))
        .types("T", ANY);
    registry
        .op("InplaceAdd")
        .shape(shapes::unchanged)
        .kernel(|_| update_rows(Combine::Add))
        .types("T", NUMBERS);
    registry
        .op("InplaceSub")
        .shape(shapes::unchanged)
        .kernel(|_| update_rows(Combine::Subtract))
        .types("T", NUMBERS);
    registry
        .op("ParallelConcat")
        .shape(|cx| Ok(vec![cx.attrs().shape("shape")?]))
        .kernel(parallel_concat)
        .types("T", ANY);
}

/// Gives zeros whatever `init` says, since reused memory may hold another caller's data.
fn empty(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("dtype")?;
    kernel(move |cx, inputs| {
        let shape = shape_from(&inputs[0], "the shape")?;
        Ok(cx.zeros(dtype, &shape)?.into())
    })
}

/// Row numbers wrap around.
fn update_rows(combine: Combine) -> Result<Box<dyn Kernel>> {
    kernel(move |cx, inputs| {
        let mut output = writable(cx, inputs.take(0))?;
        let ([count], updates) = (inputs[1].dims("i")?, &inputs[2]);
        let (shape, given) = (output.shape(), updates.shape());
        ensure!(
            shape.rank() > 0 && given.first() == Some(&count) && given[1..] == shape[1..],
            "v must be {count} rows of a tensor of shape {shape}, but has shape {given}"
        );
        if !output.is_empty() {
            let (rows, width) = (shape[0] as i64, output.len() / shape[0]);
            let numbers = inputs[1].values::<i32>()?.iter();
            let starts = numbers.map(|&row| i64::from(row).rem_euclid(rows) as usize * width);
            combine.scatter(&mut output, updates, &try_collect(count, starts)?)?;
        }
        Ok(output.into())
    })
}

fn parallel_concat(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (requested, count) = (setup.attrs().shape("shape")?, setup.input_count());
    let Some(shape) = (requested.to_shape()).filter(|shape| shape.first() == Some(&count)) else {
        bail!(
            InvalidArgument,
            "the shape must be fully known and have {count} rows, but is {requested}"
        );
    };
    let mut row = shape.to_dims();
    row[0] = 1;
    kernel(move |cx, inputs| {
        for part in inputs.iter().map(|part| part.shape()) {
            ensure!(
                **part == *row,
                "each value must have shape {row:?}, not {part}"
            );
        }
        Ok(chain(cx, inputs[0].dtype(), &shape, &mut inputs.iter())?.into())
    })
}
