//! `Einsum`: sums of products over labelled axes.
//!
//! This kernel serves every equation and type. The planner turns the common ones into products
//! that can be packed and fused; see `fuse::einsum`.

mod equation;
#[cfg(test)]
mod tests;

pub(crate) use equation::{Axes, Equation, Label, Labels, Roles};
use millrace_exec::{Context, Inputs, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{DType, Dims, PartialShape, Result, Tensor, error};
use smallvec::SmallVec;

use crate::array::strided::{Walk, strides};
use crate::matmul::{TYPES, product};
use crate::reduction::Reducer;
use crate::widen::{narrow, widen};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("Einsum")
        .types("T", TYPES)
        .shape(shape)
        .kernel(prepare);
}

fn shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let shapes: Vec<_> = (0..cx.input_count()).map(|input| cx.shape(input)).collect();
    let axes = Equation::parse(cx.attrs().string("equation")?, shapes.len())?.bind(&shapes)?;
    Ok(vec![
        axes.map(|axes| axes.output_shape()).unwrap_or_default(),
    ])
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let equation = Equation::parse(setup.attrs().string("equation")?, setup.input_count())?;
    let dtype = setup.dtype(0);
    kernel(move |cx, inputs| Ok(evaluate(cx, &equation, dtype, inputs)?.into()))
}

fn evaluate(
    cx: &Context<'_>,
    equation: &Equation,
    dtype: DType,
    inputs: &Inputs<'_>,
) -> Result<Tensor> {
    let shapes: SmallVec<[PartialShape; 2]> = inputs.iter().map(|x| x.shape().into()).collect();
    let axes = equation.bind(&shapes.iter().collect::<SmallVec<[_; 2]>>())?;
    let (dims, axes) = (axes.and_then(|axes| Some((axes.output_shape().to_shape()?, axes))))
        .ok_or_else(|| error!(InvalidArgument, "the result has too many elements"))?;
    if inputs.iter().any(Tensor::is_empty) {
        return cx.zeros(dtype, &dims);
    }
    let Roles {
        batch,
        rows,
        depth,
        columns,
    } = axes.roles(0);
    let matrices = |input: usize, groups| {
        let operand = widen(cx, &inputs[input])?;
        as_matrices(cx, &operand, &axes.inputs[input], &batch, groups)
    };
    let mut result = matrices(0, [&rows, &depth])?;
    if inputs.count() == 2 {
        result = product(cx, &result, &matrices(1, [&depth, &columns])?)?;
    }
    let labels: Labels = batch.iter().chain(&rows).chain(&columns).copied().collect();
    let sizes: Dims = labels.iter().filter_map(|&l| axes.size(l)).collect();
    let order = equation::distinct(&axes.output, |_| true);
    let result = arrange(cx, &result.reshaped(&sizes)?, &labels, &order)?;
    let result = narrow(cx, result, dtype)?;
    match order == axes.output {
        true => Ok(result),
        false => place_on_diagonal(cx, &result, &order, &axes.output, &dims),
    }
}

/// The size of a label, and how far one step along it moves: along all its axes at once.
fn size_and_stride(dims: &[usize], labels: &[Label], label: Label) -> (usize, usize) {
    let axes = labels.iter().zip(dims).zip(strides(dims));
    axes.filter(|((own, _), _)| **own == label)
        .fold((1, 0), |(_, sum), ((_, &size), stride)| {
            (size, sum + stride)
        })
}

/// A tensor with one axis for each label in `order`, which is the diagonal where labels repeat.
fn arrange(cx: &Context<'_>, tensor: &Tensor, labels: &[Label], order: &[Label]) -> Result<Tensor> {
    let (mut walk, mut dims) = (Walk::default(), Dims::new());
    for &label in order {
        let (size, stride) = size_and_stride(tensor.shape(), labels, label);
        walk.whole(stride, size);
        dims.push(size);
    }
    walk.read(cx, tensor, &dims)
}

/// An operand with the batch axes, then one axis for each group; its other labels are summed out.
fn as_matrices(
    cx: &Context<'_>,
    operand: &Tensor,
    labels: &[Label],
    batch: &[Label],
    [first, second]: [&Labels; 2],
) -> Result<Tensor> {
    let mut order: Labels = batch.iter().chain(first).chain(second).copied().collect();
    let kept = order.len();
    order.extend(equation::distinct(labels, |label| !order.contains(label)));
    let arranged = arrange(cx, operand, labels, &order)?;
    let (batch, matrix) = arranged.shape()[..kept].split_at(batch.len());
    let (first, second) = matrix.split_at(first.len());
    let mut dims = Dims::from_slice(batch);
    dims.extend([first, second].map(|group| group.iter().product()));
    Reducer::new("Sum", operand.dtype())?.reduce(cx, &arranged, |axis| axis >= kept, &dims)
}

/// Zeros of shape `dims`, with `values` where the axes that share a label have the same index.
fn place_on_diagonal(
    cx: &Context<'_>,
    values: &Tensor,
    order: &[Label],
    labels: &[Label],
    dims: &[usize],
) -> Result<Tensor> {
    let mut output = cx.zeros(values.dtype(), dims)?;
    let (target, width) = (output.bytes_mut()?, values.byte_len() / values.len());
    let steps = order.iter().map(|&l| size_and_stride(dims, labels, l));
    let steps: SmallVec<[_; 8]> = steps.rev().collect();
    for (mut index, value) in values.bytes()?.chunks(width).enumerate() {
        let mut at = 0;
        for &(size, stride) in &steps {
            at += index % size * stride;
            index /= size;
        }
        target[at * width..][..width].copy_from_slice(value);
    }
    Ok(output)
}
