//! Adding a value to each channel, and the gradient of that.

use std::borrow::Cow;

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_tensor::{Dims, PartialShape, Result, ensure};

use super::BinaryOp;
use crate::in_place::owned_or;
use crate::reduction::Reducer;
use crate::types::NUMBERS;
use crate::window::Format;

pub(super) fn register(registry: &mut Registry) {
    for op in ["BiasAdd", "BiasAddV1"] {
        registry
            .op(op)
            .types("T", NUMBERS)
            .shape(bias_add_shape)
            .kernel(bias_add);
    }
    registry
        .op("BiasAddGrad")
        .types("T", NUMBERS)
        .shape(gradient_shape)
        .kernel(gradient);
}

fn channels_first(attrs: &Attrs) -> Result<bool> {
    Ok(Format::new(attrs)? == Format::Nchw)
}

fn channel_axis(channels_first: bool, rank: usize) -> Result<usize> {
    ensure!(
        rank >= 2,
        "Input tensor must be at least 2D, but has rank {rank}"
    );
    Ok(if channels_first { 1 } else { rank - 1 })
}

fn bias_add_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let [biases] = cx.shape(1).with_rank()?;
    let Some(mut dims) = cx.shape(0).dims().map(<[_]>::to_vec) else {
        return Ok(vec![PartialShape::unknown()]);
    };
    let axis = channel_axis(channels_first(cx.attrs())?, dims.len())?;
    dims[axis] = PartialShape::merge_dims(dims[axis], biases)?;
    Ok(vec![PartialShape::new(dims)])
}

fn bias_add(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (add, channels_first) = (
        BinaryOp::new("Add", setup.dtype(0))?,
        channels_first(setup.attrs())?,
    );
    kernel(move |cx, inputs| {
        let input = owned_or(inputs.take_unique(0), || &inputs[0]);
        let (axis, [biases]) = (
            channel_axis(channels_first, input.rank())?,
            inputs[1].dims("the bias")?,
        );
        let shape = input.shape();
        ensure!(
            biases == shape[axis],
            "Must provide as many biases as channels: [{biases}] vs. axis {axis} of {shape}"
        );
        let sum = if axis + 1 == input.rank() {
            add.apply(cx, input, Cow::Borrowed(&inputs[1]))?
        } else {
            let mut dims = Dims::from_elem(1, input.rank());
            dims[axis] = biases;
            add.apply(
                cx,
                input,
                Cow::Borrowed(&inputs[1].clone().reshaped(&dims)?),
            )?
        };
        Ok(sum.into())
    })
}

fn gradient_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let channels_first = channels_first(cx.attrs())?;
    let axis = cx
        .shape(0)
        .rank()
        .map(|rank| channel_axis(channels_first, rank))
        .transpose()?;
    Ok(vec![PartialShape::new([
        axis.and_then(|axis| cx.shape(0).dim(axis))
    ])])
}

fn gradient(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (sum, channels_first) = (
        Reducer::new("Sum", setup.dtype(0))?,
        channels_first(setup.attrs())?,
    );
    kernel(move |cx, inputs| {
        let axis = channel_axis(channels_first, inputs[0].rank())?;
        Ok(sum
            .reduce(
                cx,
                &inputs[0],
                |other| other != axis,
                &[inputs[0].shape()[axis]],
            )?
            .into())
    })
}
