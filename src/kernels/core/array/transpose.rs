//! Reordering axes, and reversing them.

use millrace_exec::{Context, Editor, Inputs, Kernel, Outputs, Registry, Setup, Value, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{
    Bool, Complex32, Complex64, Dim, Dims, PartialShape, Result, Tensor, ensure, with_element,
};
use smallvec::SmallVec;

use super::geometry::{Sizes, axis_in, bypass_if, one, only_rank, per_axis, ranked, vector};
use super::slices::writable;
use super::strided::{Walk, strides};
use crate::types::{ANY, COMPLEX};

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("Transpose")
        .shape(transpose_shape)
        .kernel(|_| kernel(|cx, inputs| Ok(transposed(cx, inputs)?.into())))
        .simplify(simplify)
        .types("T", ANY);
    registry
        .op("ReverseV2")
        .shape(crate::shapes::unchanged)
        .kernel(reverse)
        .types("T", ANY);
    registry
        .op("Reverse")
        .shape(|cx| {
            Ok(vec![
                ranked(cx, 0, 1).map_or_else(Default::default, PartialShape::new),
            ])
        })
        .kernel(reverse_flagged)
        .types("T", ANY);
    registry
        .op("ConjugateTranspose")
        .shape(transpose_shape)
        .kernel(|_| kernel(|cx, inputs| Ok(conjugated(cx, transposed(cx, inputs)?)?.into())))
        .types("T", ANY);
}

/// Resolves axes of which none may come twice.
fn distinct_axes(axes: &[i64], rank: usize) -> Result<SmallVec<[usize; 8]>> {
    let mut resolved = SmallVec::new();
    for &axis in axes {
        let axis = axis_in(axis, rank)?;
        ensure!(
            !resolved.contains(&axis),
            "axis {axis} comes more than once in {axes:?}"
        );
        resolved.push(axis);
    }
    Ok(resolved)
}

fn permutation(operand: &Tensor, rank: usize) -> Result<SmallVec<[usize; 8]>> {
    distinct_axes(&per_axis(operand, rank, "perm")?, rank)
}

fn transpose_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    match (ranked(cx, 0, 1), cx.constant(1)) {
        (Some(input), Some(order)) => {
            let order = permutation(&order, input.len())?;
            one(&order.iter().map(|&axis| input[axis]).collect::<Sizes>())
        }
        (input, _) => only_rank(cx, input.map(|input| input.len())),
    }
}

/// The elements of `input`, seen as of shape `dims`, with the axes in this order, as a tensor of
/// shape `result`.
pub fn permuted(
    cx: &Context<'_>,
    input: &Tensor,
    dims: &[usize],
    order: impl Iterator<Item = usize>,
    result: &[usize],
) -> Result<Tensor> {
    let (strides, mut walk) = (strides(dims), Walk::default());
    order.for_each(|axis| walk.whole(strides[axis], dims[axis]));
    walk.read(cx, input, result)
}

fn transposed(cx: &Context<'_>, inputs: &Inputs<'_>) -> Result<Tensor> {
    let (input, dims) = (&inputs[0], inputs[0].shape());
    let order = permutation(&inputs[1], dims.rank())?;
    let result: Dims = order.iter().map(|&axis| dims[axis]).collect();
    permuted(cx, input, dims, order.into_iter(), &result)
}

/// The complex conjugate, which for any other type is the tensor itself.
pub fn conjugated(cx: &Context<'_>, tensor: Tensor) -> Result<Tensor> {
    if !COMPLEX.contains(&tensor.dtype()) {
        return Ok(tensor);
    }
    let mut output = writable(cx, tensor)?;
    with_element!(output.dtype(), [Complex32, Complex64], T => {
        output.values_mut::<T>()?.iter_mut().for_each(|value| value.im = -value.im);
        Ok(output)
    })
}

/// Axes of size 1 may change places with each other.
fn keeps_order(input: &[Dim], order: &Tensor) -> Result<bool> {
    let mut moves = permutation(order, input.len())?.into_iter().enumerate();
    Ok(moves.all(|(to, from)| to == from || input[to] == Some(1) && input[from] == Some(1)))
}

fn reversed(cx: &Context<'_>, input: &Tensor, flips: &dyn Fn(usize) -> bool) -> Result<Outputs> {
    let (dims, mut walk) = (input.shape(), Walk::default());
    for (axis, &stride) in strides(dims).iter().enumerate() {
        match flips(axis) {
            true => walk.along(stride, dims[axis].saturating_sub(1), dims[axis], -1),
            false => walk.whole(stride, dims[axis]),
        }
    }
    Ok(walk.read(cx, input, dims)?.into())
}

fn reverse(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let axes = distinct_axes(&vector(&inputs[1], "the axes")?, inputs[0].rank())?;
        reversed(cx, &inputs[0], &|axis| axes.contains(&axis))
    })
}

fn reverse_flagged(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let ([len], rank) = (inputs[1].dims("dims")?, inputs[0].rank());
        ensure!(len == rank, "dims has {len} flags for {rank} axes");
        let flags = inputs[1].values::<Bool>()?;
        reversed(cx, &inputs[0], &|axis| flags[axis].get())
    })
}

/// Bypasses a transpose that does nothing, or that undoes the one before it.
fn simplify(editor: &mut Editor<'_>) -> Result<()> {
    let before = editor.node(editor.input(0).node);
    let order = |inputs: &[Value]| {
        let order = editor
            .constant(inputs[1])
            .filter(|order| order.shape().rank() == 1)?;
        order.tensor().ok()?.ints().ok()
    };
    if before.op() == "Transpose"
        && let Some((first, second)) = order(before.inputs()).zip(order(editor.current().inputs()))
        && editor.shape(before.inputs()[0]).rank() == Some(first.len())
        && (second
            .iter()
            .map(|&axis| first.get(usize::try_from(axis).ok()?).copied()))
        .eq((0..first.len() as i64).map(Some))
    {
        let original = before.inputs()[0];
        editor.replace(&[original]);
        return Ok(());
    }
    bypass_if(editor, keeps_order)
}
