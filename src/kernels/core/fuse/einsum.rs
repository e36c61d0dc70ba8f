//! Turns an `Einsum` of two operands into transposes, reshapes and one product, so that its weights
//! are packed and later rewrites see it as they see any other product.

use millrace_exec::{Editor, Fact, Kernel, Operation, Setup, Value, kernel};
use millrace_graph::Attrs;
use millrace_tensor::{Dim, Dims, PartialShape, Result, Tensor};

use super::pattern::{float_output, operands};
use crate::einsum::{Axes, Equation, Label, Labels, Roles};

pub(super) fn lower(editor: &mut Editor<'_>) -> Result<()> {
    if let Some((inputs, axes)) = find(editor)
        && let Some(result) = as_product(editor, inputs, &axes)?
    {
        editor.replace(&[result]);
    }
    Ok(())
}

fn find(editor: &Editor<'_>) -> Option<([Value; 2], Axes)> {
    let inputs: [Value; 2] = operands(editor, float_output(editor)?, &["Einsum"])?;
    let shapes = inputs.map(|input| editor.shape(input));
    let equation = Equation::parse(editor.current().attrs().string("equation").ok()?, 2).ok()?;
    let axes = equation.bind(&shapes).ok()??;
    (shapes.iter().all(|shape| shape.rank().is_some())).then_some((inputs, axes))
}

/// Weights go on the right. Without any, the result should need no transposing of its last axis.
fn left_input(editor: &Editor<'_>, inputs: [Value; 2], axes: &Axes) -> usize {
    match inputs.map(|input| editor.constant(input).is_some()) {
        [true, false] => 1,
        [false, true] => 0,
        _ => (axes
            .output
            .last()
            .is_some_and(|last| !axes.inputs[1].contains(last)))
        .into(),
    }
}

/// `None` leaves the equation to the kernel; what was added by then goes unused.
fn as_product(editor: &mut Editor<'_>, inputs: [Value; 2], axes: &Axes) -> Result<Option<Value>> {
    let left = left_input(editor, inputs, axes);
    let Roles {
        batch,
        rows,
        depth,
        columns,
    } = axes.roles(left);
    // The product must refuse just the batch sizes that the equation refuses.
    let op = match batch
        .iter()
        .filter(|l| matches!(l, Label::Named(_)))
        .count()
    {
        0 => "BatchMatMulV2",
        named if named == batch.len() => "BatchMatMul",
        _ => return Ok(None),
    };
    // With one right operand for all rows, they can stay on several axes, of any sizes.
    let (outer, rows) = match rows.len() {
        several @ 2.. if batch.is_empty() => rows.split_at(several - 1),
        _ => (&batch[..], &rows[..]),
    };
    let ends_in_depth = |input: usize| axes.inputs[input].last().is_some_and(|l| depth.contains(l));
    let adj_x = outer == &batch[..] && !depth.is_empty() && !ends_in_depth(left);
    let adj_y = ends_in_depth(1 - left);

    let mut factors = Vec::new();
    for (input, outer, mut matrix, is_adjoint) in [
        (left, outer, [rows, &depth], adj_x),
        (1 - left, &batch, [&depth, &columns], adj_y),
    ] {
        matrix.rotate_left(is_adjoint.into());
        let order = Labels::from_vec([outer, matrix[0], matrix[1]].concat());
        let groups = matrix.into_iter().skip_while(|group| group.len() == 1);
        let merged: Vec<_> = groups.map(|group| axes.merged_size(group)).collect();
        // A size that only the other operand tells has yet to be checked.
        let kept = outer.len() + 2 - merged.len();
        let Some(factor) =
            transpose(editor, inputs[input], &axes.inputs[input], &order)?.filter(|&value| {
                (kept..order.len()).all(|axis| editor.shape(value).dim(axis).is_some())
            })
        else {
            return Ok(None);
        };
        factors.extend(regroup(editor, factor, kept, &merged)?);
    }
    if factors.len() != 2 {
        return Ok(None);
    }
    let attrs = Attrs::default().with("adj_x", adj_x).with("adj_y", adj_y);
    let product = editor.add(op, attrs, &factors)?;

    let order = [outer, rows, &columns].concat();
    let single = [rows, &columns].into_iter().take_while(|g| g.len() == 1);
    let kept = outer.len() + single.count();
    let sizes: Vec<_> = order[kept..].iter().map(|&l| axes.size(l)).collect();
    match regroup(editor, product, kept, &sizes)? {
        Some(result) => transpose(editor, result, &order, &axes.output),
        None => Ok(None),
    }
}

/// Reorders axes, if `to` is a permutation of `from`.
fn transpose(
    editor: &mut Editor<'_>,
    x: Value,
    from: &[Label],
    to: &[Label],
) -> Result<Option<Value>> {
    if from.len() != to.len() || !from.iter().all(|label| to.contains(label)) {
        return Ok(None);
    }
    let position = |label| from.iter().position(|own| own == label);
    let Some(order) = to
        .iter()
        .map(|label| Some(position(label)? as i64))
        .collect::<Option<Vec<_>>>()
    else {
        return Ok(None);
    };
    let order = editor.add_constant(Tensor::from_slice(&[order.len()], &order)?);
    editor
        .add("Transpose", Attrs::default(), &[x, order])
        .map(Some)
}

/// Keeps the first axes of `x` and gives the rest new sizes, if those are known.
fn regroup(editor: &mut Editor<'_>, x: Value, kept: usize, sizes: &[Dim]) -> Result<Option<Value>> {
    let sizes = sizes.iter().copied().collect::<Option<Dims>>();
    let (Some(dims), Some(sizes)) = (editor.shape(x).dims(), sizes) else {
        return Ok(None);
    };
    if dims.len() == kept && sizes.is_empty() {
        return Ok(Some(x));
    }
    let dims = dims.iter().copied().take(kept);
    let shape = PartialShape::new(dims.chain(sizes.iter().copied().map(Some)));
    let Some(whole) = shape.to_shape() else {
        let fact = Fact::new(editor.dtype(x), shape);
        let id = editor.add_fused(Regroup { kept, sizes }, &[x], &[fact]);
        return Ok(Some(id.output(0)));
    };
    let whole: Vec<_> = whole.iter().map(|&size| size as i64).collect();
    let whole = editor.add_constant(Tensor::from_slice(&[whole.len()], &whole)?);
    editor
        .add("Reshape", Attrs::default(), &[x, whole])
        .map(Some)
}

/// A reshape of the last axes, for when the sizes of the first vary from run to run.
#[derive(Clone)]
pub(super) struct Regroup {
    kept: usize,
    sizes: Dims,
}

impl Operation for Regroup {
    fn name(&self) -> String {
        "Reshape".into()
    }

    fn prepare(&self, _: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
        let Self { kept, sizes } = self.clone();
        kernel(move |_, inputs| {
            let dims: Dims = (inputs[0].shape()[..kept].iter().chain(&sizes).copied()).collect();
            Ok(inputs.take(0).reshaped(&dims)?.into())
        })
    }
}
