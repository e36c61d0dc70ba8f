//! Moves a reshape of a layer's result behind the bias, scale and activation that follow it, so that
//! the layer can absorb them. Attention splits its projections into heads before it adds the bias.

use millrace_exec::{Editor, Program, Value};
use millrace_graph::Attrs;
use millrace_tensor::{Result, Shape};

use super::activation::activation;
use super::einsum::Regroup;
use super::formula::{Formula, Term};
use super::linear::Layer;
use super::pattern::{MUL, RESHAPES, addition, float_output, operands, width};

/// The most element-wise steps between a layer and its reshape that are looked through.
const MOST_STEPS: usize = 4;

pub(super) fn postpone(editor: &mut Editor<'_>) -> Result<()> {
    let Some(root) = float_output(editor) else {
        return Ok(());
    };
    let arithmetic = (addition(editor, root).map(|pair| ("AddV2", pair)))
        .or_else(|| Some(("Mul", operands(editor, root, MUL)?)));
    if let Some((op, [a, b])) = arithmetic {
        for [x, operand] in [[a, b], [b, a]] {
            if let Some(flat) = before_reshape(editor, x)
                && let Some(shape) = flat_shape(editor, operand, x, flat)
                && let Some(operand) = editor.constant(operand).and_then(|c| c.reshaped(shape))
            {
                let operand = editor.add_constant(operand);
                let result = editor.add(op, Attrs::default(), &[flat, operand])?;
                return reshape_like(editor, result, x);
            }
        }
    } else if let Some((activation, x)) = activation(editor, root)
        && let Some(flat) = before_reshape(editor, x)
    {
        let fact = editor.fact(flat).clone();
        let id = editor.add_fused(Formula::of_activation(activation)?, &[flat], &[fact]);
        return reshape_like(editor, id.output(0), x);
    }
    Ok(())
}

/// What `x` is a reshape of, if that comes from a layer and nothing else reads either.
fn before_reshape(program: &Program, x: Value) -> Option<Value> {
    let node = program.node(x.node);
    if !RESHAPES.contains(&node.op()) && node.fused::<Regroup>().is_none() {
        return None;
    }
    let flat = node.inputs()[0];
    let earlier = |&value: &Value| match Term::of(program, value)? {
        Term::Unary(_, first) | Term::Binary(_, [first, _]) => Some(first),
    };
    let follows_layer = std::iter::successors(Some(flat), earlier)
        .take(MOST_STEPS + 1)
        .take_while(|&value| program.is_private(value))
        .any(|value| Layer::of(program, value).is_some());
    (program.is_private(x) && follows_layer).then_some(flat)
}

/// The shape in which a constant meets the same elements of `flat` as it does of its reshape `x`.
fn flat_shape(program: &Program, operand: Value, x: Value, flat: Value) -> Option<Shape> {
    let (shape, dims) = (program.constant(operand)?.shape(), program.shape(x).dims()?);
    let last = &dims[dims.len().checked_sub(shape.rank())?..];
    if shape.elements() == 1 {
        return Shape::new(&[]).ok();
    }
    let mut pairs = shape.iter().zip(last).skip_while(|(size, _)| **size == 1);
    let fits = pairs.all(|(&size, &dim)| dim == Some(size))
        && width(program.shape(flat)) == Some(shape.elements());
    Shape::new(&[shape.elements()]).ok().filter(|_| fits)
}

/// Replaces the current node with `value`, reshaped as `model` is.
fn reshape_like(editor: &mut Editor<'_>, value: Value, model: Value) -> Result<()> {
    let node = editor.node(model.node).clone();
    let mut inputs = node.inputs().to_vec();
    inputs[0] = value;
    let result = match node.fused::<Regroup>() {
        Some(regroup) => (editor.add_fused(regroup.clone(), &inputs, node.outputs())).output(0),
        None => editor.add(node.op(), node.attrs().clone(), &inputs)?,
    };
    editor.replace(&[result]);
    Ok(())
}
