//! The ops that change only a tensor's shape. They never copy.

use millrace_exec::{Editor, Inputs, Kernel, Outputs, Program, Registry, Setup, Value, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_tensor::{DType, Dim, MAX_RANK, PartialShape, Result, Tensor, ensure, to_size};

use super::geometry::{
    Sizes, axis_in, bypass_if, exact, multiply, one, only_rank, partial, sizes_of, vector_or_scalar,
};
use super::shape::sizes_constant;

const OPS: [&str; 3] = ["Reshape", "ExpandDims", "Squeeze"];

pub(super) fn register(registry: &mut Registry) {
    registry.op("Reshape").shape(reshape_shape).kernel(reshape);
    registry
        .op("ExpandDims")
        .shape(expand_shape)
        .kernel(expand_dims);
    registry.op("Squeeze").shape(squeeze_shape).kernel(squeeze);
    for op in OPS {
        registry.op(op).simplify(simplify);
    }
}

fn with_sizes(inputs: &mut Inputs<'_>, sizes: &[Dim]) -> Result<Outputs> {
    Ok(inputs.take(0).reshaped(&exact(sizes)?)?.into())
}

/// The product of the sizes other than zeros, and whether there was a zero.
fn extent(sizes: impl Iterator<Item = Dim>) -> Result<(Dim, bool)> {
    let (mut product, mut has_zero) = (Some(1), false);
    for size in sizes {
        match size {
            Some(0) => has_zero = true,
            _ => product = multiply(product, size)?,
        }
    }
    Ok((product, has_zero))
}

/// The sizes that `Reshape` gives an input, with a -1 in `shape` worked out where that is possible.
pub fn reshaped(input: Option<&[Dim]>, shape: &Tensor) -> Result<Sizes> {
    let wanted = vector_or_scalar(shape, "the new shape")?;
    let (mut sizes, mut free) = (Sizes::new(), None);
    for (axis, &size) in wanted.iter().enumerate() {
        if size == -1 {
            let first = free.replace(axis).is_none();
            ensure!(first, "only one size may be -1 in the shape {wanted:?}");
        }
        sizes.push(Some(if size == -1 { 1 } else { to_size(size)? }));
    }
    let (given, gives_zero) = extent(sizes.iter().copied())?;
    let (held, holds_zero) = input.map_or(Ok((None, false)), |i| extent(i.iter().copied()))?;
    let fits = match (free, held.zip(given)) {
        // Beside a zero any size would do; TensorFlow matches the sizes that are not zero.
        (Some(free), Some((held, given))) => {
            let is_empty = holds_zero && !gives_zero;
            sizes[free] = Some(if is_empty { 0 } else { held / given });
            holds_zero || !gives_zero && held % given == 0
        }
        (Some(free), None) => {
            sizes[free] = None;
            true
        }
        (None, Some((held, given))) => holds_zero == gives_zero && (holds_zero || held == given),
        (None, None) => true,
    };
    ensure!(
        fits,
        "cannot reshape {} to {wanted:?}: their numbers of elements differ",
        partial(input.unwrap_or_default())
    );
    Ok(sizes)
}

fn reshape_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    if let Some(shape) = cx.constant(1) {
        return one(&reshaped(cx.shape(0).dims(), &shape)?);
    }
    let Some(mut sizes) = cx.as_shape(1).dims().map(Sizes::from_slice) else {
        return only_rank(cx, None);
    };
    // A single unknown size is what the others leave of the input.
    if let Some(input) = cx.shape(0).to_shape()
        && let Some(free) = sizes.iter().position(Option::is_none)
    {
        let others = sizes[..free].iter().chain(&sizes[free + 1..]);
        if let (Some(given), false) = extent(others.copied())?
            && input.elements().is_multiple_of(given)
        {
            sizes[free] = Some(input.elements() / given);
        }
    }
    one(&sizes)
}

fn reshape(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let sizes = reshaped(Some(&sizes_of(&inputs[0])), &inputs[1])?;
        with_sizes(inputs, &sizes)
    })
}

fn expanded(input: &[Dim], axis: &Tensor) -> Result<Sizes> {
    let mut sizes = Sizes::from_slice(input);
    sizes.insert(axis_in(axis.int("the axis")?, input.len() + 1)?, Some(1));
    Ok(sizes)
}

fn expand_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    match (cx.shape(0).dims(), cx.constant(1)) {
        (Some(input), Some(axis)) => one(&expanded(input, &axis)?),
        (input, _) => only_rank(cx, input.map(|input| input.len() + 1)),
    }
}

fn expand_dims(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let sizes = expanded(&sizes_of(&inputs[0]), &inputs[1])?;
        with_sizes(inputs, &sizes)
    })
}

/// Without `axes`, every axis of size 1 goes, so all sizes must be known.
fn squeezed(input: &[Dim], axes: &[i64]) -> Result<Sizes> {
    for &axis in axes {
        ensure!(
            input[axis_in(axis, input.len())?].is_none_or(|size| size == 1),
            "cannot squeeze axis {axis} of {}: its size is not 1",
            partial(input)
        );
    }
    let goes = |axis: usize| match axes {
        [] => input[axis] == Some(1),
        _ => axes.contains(&(axis as i64)) || axes.contains(&(axis as i64 - input.len() as i64)),
    };
    Ok((0..input.len())
        .filter(|&axis| !goes(axis))
        .map(|axis| input[axis])
        .collect())
}

fn squeeze_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let axes = cx.attrs().ints("squeeze_dims")?;
    match cx.shape(0).dims() {
        Some(input) if !axes.is_empty() || !input.contains(&None) => one(&squeezed(input, axes)?),
        _ => only_rank(cx, None),
    }
}

fn squeeze(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let axes = setup.attrs().ints("squeeze_dims")?.to_vec();
    kernel(move |_, inputs| {
        let sizes = squeezed(&sizes_of(&inputs[0]), &axes)?;
        with_sizes(inputs, &sizes)
    })
}

fn simplify(editor: &mut Editor<'_>) -> Result<()> {
    if editor.current().op() == "Reshape" && editor.constant(editor.input(1)).is_none() {
        if let Some(sizes) = partly_constant(editor, editor.input(1)) {
            editor.set_shape(0, partial(&sizes));
        }
        // The sizes that vary have yet to be checked against the input.
        return Ok(());
    }
    let input = editor.input(0);
    let Some(result) = editor.shape(editor.output(0)).to_shape() else {
        return match editor.current().op() {
            "Reshape" => bypass_if(editor, keeps_free_size),
            _ => Ok(()),
        };
    };
    let Some(before) = editor.shape(input).to_shape() else {
        return Ok(());
    };
    let producer = editor.node(input.node);
    if before == result {
        editor.replace(&[input]);
    } else if let Some(constant) = editor
        .constant(input)
        .and_then(|c| c.reshaped(result.clone()))
    {
        editor.replace_with_constant(constant);
    } else if OPS.contains(&producer.op())
        && before.elements() == result.elements()
        && let Some(shape) = sizes_constant(DType::I64, &[result.rank()], &result)
    {
        let operands = [producer.inputs()[0], editor.add_constant(shape)];
        let direct = editor.add("Reshape", Attrs::default(), &operands)?;
        editor.replace(&[direct]);
    }
    Ok(())
}

/// What is known of a shape that is put together from constants and sizes that vary. Layers reshape
/// like this, and the fusions that follow need the sizes that do not depend on the batch.
fn partly_constant(program: &Program, shape: Value) -> Option<Sizes> {
    let node = program.node(shape.node);
    let (parts, rank) = match node.op() {
        "Pack" => (node.inputs(), 0),
        "ConcatV2" => (node.inputs().split_last()?.1, 1),
        _ => return None,
    };
    let mut sizes = Sizes::new();
    for &part in parts {
        let known = program.shape(part).to_shape()?;
        if known.rank() != rank || sizes.len() + known.elements() > MAX_RANK {
            return None;
        }
        match program.constant(part) {
            Some(constant) => {
                let values = constant.tensor().ok()?.ints().ok()?;
                sizes.extend(values.iter().map(|&size| to_size(size).ok()));
            }
            None => sizes.resize(sizes.len() + known.elements(), None),
        }
    }
    Some(sizes)
}

/// Whether the only unknown size is the one that the new shape leaves free, and the rest agree.
fn keeps_free_size(input: &[Dim], shape: &Tensor) -> Result<bool> {
    Ok(!input.contains(&Some(0)) && *reshaped(Some(input), shape)? == *input)
}
