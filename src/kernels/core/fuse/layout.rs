//! Networks with channels first, as a GPU prefers them, are turned to channels last.
//!
//! Each op with a window is put between two transposes, and the ops after it push the second one
//! onwards until it meets the next op's first and both go. The other rewrites then apply as usual.

use millrace_exec::{Editor, Program, Value};
use millrace_graph::Attrs;
use millrace_tensor::{DType, Result, Tensor};

use super::pattern::{float_output, ints, operands};
use crate::array::geometry::axis_in;

const TO_LAST: [i64; 4] = [0, 2, 3, 1];
/// Also where each of the four axes is once the channels are last.
const TO_FIRST: [i64; 4] = [0, 3, 1, 2];

const ELEMENTWISE: &[&str] = &[
    "Add",
    "AddV2",
    "Elu",
    "LeakyRelu",
    "Maximum",
    "Minimum",
    "Mul",
    "Neg",
    "RealDiv",
    "Relu",
    "Relu6",
    "Selu",
    "Sigmoid",
    "Softplus",
    "Sub",
    "Tanh",
];

pub(super) fn turn(editor: &mut Editor<'_>) -> Result<()> {
    let Some(root) = float_output(editor) else {
        return Ok(());
    };
    let Some(turned) = find(editor, root) else {
        return Ok(());
    };
    let node = editor.current().clone();
    let mut inputs = node.inputs().to_vec();
    for input in &mut inputs[..turned.images] {
        *input = to_last(editor, *input)?;
    }
    if let Some((dims, axes)) = turned.axes {
        inputs[turned.images] = editor.add_constant(Tensor::from_slice(dims, &axes)?);
    }
    let mut result = editor.add(node.op(), turned.attrs, &inputs)?;
    if editor.shape(root).rank() == Some(4) {
        result = transpose(editor, result, TO_FIRST)?;
    }
    // Any other outputs are unused, so anything may stand for them.
    editor.replace(&vec![result; node.outputs().len()]);
    Ok(())
}

/// A node's op as it is with channels last.
struct Turned {
    attrs: Attrs,
    /// How many of the first inputs are to be transposed.
    images: usize,
    /// The shape and values of the next input, if that speaks of axes.
    axes: Option<(&'static [usize], Vec<i32>)>,
}

fn find(program: &Program, root: Value) -> Option<Turned> {
    let node = program.node(root.node);
    let (attrs, inputs) = (node.attrs(), node.inputs());
    let is_turned = |&value: &Value| was_transposed(program, value);
    let is_image = |value| program.shape(value).rank() == Some(4);
    let plain = |images, axes| {
        Some(Turned {
            attrs: attrs.clone(),
            images,
            axes,
        })
    };
    // An input about axes, if it has this shape. Its new form is `int32`, so that must be its type.
    let constant = |input: usize, dims: &[usize]| {
        let value = *inputs.get(input)?;
        let fits =
            **program.constant(value)?.shape() == *dims && program.dtype(value) == DType::I32;
        fits.then(|| ints(program, value))?
    };
    let is_channels_first = || attrs.string("data_format") == Ok("NCHW");
    match node.op() {
        "Conv2D" | "DepthwiseConv2dNative" | "MaxPool" | "AvgPool"
            if is_channels_first() && is_image(inputs[0]) && is_image(root) =>
        {
            reformatted(attrs)
        }
        "BiasAdd" if is_channels_first() && is_turned(&inputs[0]) && is_image(root) => {
            reformatted(attrs)
        }
        "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3"
            if is_channels_first() && is_turned(&inputs[0]) && is_image(root) =>
        {
            let only_images =
                (1..node.outputs().len()).all(|index| program.uses(root.node.output(index)) == 0);
            reformatted(attrs).filter(|_| only_images)
        }
        "Pad" if is_turned(&inputs[0]) && is_image(root) => {
            let amounts = constant(1, &[4, 2])?;
            plain(
                1,
                Some((
                    &[4, 2],
                    reordered(&amounts, 2).map(|amount| amount as i32).collect(),
                )),
            )
        }
        "Mean" if is_turned(&inputs[0]) && program.shape(root).rank().is_some() => {
            matches!(constant(1, &[2])?[..], [2, 3] | [-2, -1])
                .then(|| plain(1, Some((&[2], vec![1, 2]))))?
        }
        "ConcatV2" if inputs[..inputs.len() - 1].iter().all(is_turned) && is_image(root) => {
            let axis = axis_in(constant(inputs.len() - 1, &[])?[0], 4).ok()?;
            plain(inputs.len() - 1, Some((&[], vec![TO_FIRST[axis] as i32])))
        }
        op if ELEMENTWISE.contains(&op) && inputs.iter().any(is_turned) && is_image(root) => {
            let follows = |value: &Value| is_turned(value) || program.constant(*value).is_some();
            inputs
                .iter()
                .all(follows)
                .then(|| plain(inputs.len(), None))?
        }
        _ => None,
    }
}

/// Whether an image has just had its channels moved to the front.
fn was_transposed(program: &Program, value: Value) -> bool {
    operands(program, value, &["Transpose"]).is_some_and(|[image, order]| {
        program.shape(image).rank() == Some(4)
            && program.shape(order).rank() == Some(1)
            && ints(program, order).is_some_and(|order| *order == TO_FIRST)
    })
}

/// A list with `width` values for each of four axes, with those of the channels moved to the end.
fn reordered(values: &[i64], width: usize) -> impl Iterator<Item = i64> {
    TO_LAST
        .into_iter()
        .flat_map(move |axis| &values[axis as usize * width..][..width])
        .copied()
}

/// An op with a `data_format`, unless its lists are malformed, which is left for its kernel to report.
fn reformatted(original: &Attrs) -> Option<Turned> {
    let mut attrs = original.with("data_format", "NHWC");
    for (name, width) in [
        ("strides", 1),
        ("dilations", 1),
        ("ksize", 1),
        ("explicit_paddings", 2),
    ] {
        match original.ints(name).unwrap_or_default() {
            [] => {}
            values if values.len() == 4 * width => {
                attrs = attrs.with(name, reordered(values, width).collect::<Vec<_>>())
            }
            _ => return None,
        }
    }
    Some(Turned {
        attrs,
        images: 1,
        axes: None,
    })
}

fn transpose(editor: &mut Editor<'_>, value: Value, order: [i64; 4]) -> Result<Value> {
    let order = editor.add_constant(Tensor::from_slice(&[4], &order)?);
    editor.add("Transpose", Attrs::default(), &[value, order])
}

/// An image, or a constant that broadcasts over one, with its channels last.
fn to_last(editor: &mut Editor<'_>, mut value: Value) -> Result<Value> {
    match editor
        .constant(value)
        .map(|constant| constant.shape().rank())
    {
        Some(0) => return Ok(value),
        Some(rank @ 1..4) => {
            for _ in rank..4 {
                let front = editor.add_constant(Tensor::scalar(0i32)?);
                value = editor.add("ExpandDims", Attrs::default(), &[value, front])?;
            }
        }
        _ => {}
    }
    transpose(editor, value, TO_LAST)
}
