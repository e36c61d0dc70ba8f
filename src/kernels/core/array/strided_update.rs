//! Writing to the elements that a strided slice selects.

use millrace_exec::{Context, Inputs, Kernel, Registry, Setup, kernel};
use millrace_tensor::{Result, Tensor, ensure};

use super::broadcast::broadcast;
use super::geometry::{shape_from, shaped_by};
use super::slices::writable;
use super::strided_slice::Masks;
use super::update::update_variable;
use crate::shapes;
use crate::types::ANY;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("StridedSliceGrad")
        .shape(|cx| shaped_by(cx, 0))
        .kernel(gradient)
        .types("T", ANY);
    registry
        .op("TensorStridedSliceUpdate")
        .shape(shapes::unchanged)
        .kernel(update)
        .types("T", ANY);
    for op in ["StridedSliceAssign", "ResourceStridedSliceAssign"] {
        registry
            .op(op)
            .shape(shapes::unchanged)
            .kernel(assign)
            .types("T", ANY);
    }
}

fn gradient(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let masks = Masks::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let (shape, dy) = (shape_from(&inputs[0], "the shape")?, &inputs[4]);
        let (walk, dims) = masks.walk(&shape, inputs)?;
        ensure!(
            **dy.shape() == *dims,
            "dy has shape {}, but the slice has shape {dims:?}",
            dy.shape()
        );
        if dy.len() == shape.elements() && walk.is_contiguous() {
            return Ok(inputs.take(4).reshaped(&shape)?.into());
        }
        let mut output = cx.zeros(dy.dtype(), &shape)?;
        walk.write(&mut output, dy)?;
        Ok(output.into())
    })
}

/// Broadcasts the last input over the slice of `target`.
fn write(cx: &Context<'_>, masks: &Masks, target: &mut Tensor, inputs: &Inputs<'_>) -> Result<()> {
    let (walk, dims) = masks.walk(target.shape(), inputs)?;
    if dims.contains(&0) {
        return Ok(());
    }
    // The value may have more axes than the slice, if they come first and have size 1.
    let (value, mut sizes) = (&inputs[4], &inputs[4].shape()[..]);
    while sizes.len() > dims.len() && sizes[0] == 1 {
        sizes = &sizes[1..];
    }
    let spread = broadcast(cx, &value.view(0, sizes)?, &dims)?;
    walk.write(target, &spread)?;
    cx.recycle(spread);
    Ok(())
}

fn update(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let masks = Masks::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let mut output = writable(cx, inputs.take(0))?;
        write(cx, &masks, &mut output, inputs)?;
        Ok(output.into())
    })
}

fn assign(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let masks = Masks::new(setup.attrs())?;
    update_variable(setup, move |cx, target, inputs| {
        write(cx, &masks, target, inputs)
    })
}
