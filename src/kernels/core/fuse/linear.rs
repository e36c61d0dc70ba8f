//! Growing a product or convolution, one neighbour at a time, into a step that also pads, scales,
//! adds and activates.

use millrace_compute::Activation;
use millrace_exec::{Editor, Kernel, Operation, Program, Setup, Value, kernel};
use millrace_graph::Attrs;
use millrace_tensor::{DType, Result, Shape, Tensor};

use super::activation::activation;
use super::pattern::{
    DIV, MUL, PRODUCTS, RESHAPES, addition, float_output, ints, is_channels_last, is_per_column,
    made_by, operands, width,
};
use crate::conv::{Conv, Pass};
use crate::matmul::MatMul;
use crate::tail::Tail;

#[derive(Clone, Copy)]
pub(super) enum Core {
    Product(MatMul),
    Conv(Conv),
}

/// A product or convolution with what has been fused into it.
#[derive(Clone)]
pub(super) struct Linear {
    pub(super) core: Core,
    /// The shape that a fused `Reshape` gives the result. It keeps the last dimension.
    pub(super) reshape: Option<Shape>,
}

/// A [`Linear`] with its inputs.
pub(super) struct Layer {
    pub(super) op: Linear,
    pub(super) operands: Vec<Value>,
    pub(super) scale: Option<Value>,
    pub(super) bias: Option<Value>,
    pub(super) residual: Option<Value>,
}

impl Core {
    fn tail(&mut self) -> &mut Tail {
        match self {
            Self::Product(product) => &mut product.tail,
            Self::Conv(conv) => &mut conv.tail,
        }
    }

    fn operation(&self) -> &dyn Operation {
        match self {
            Self::Product(product) => product,
            Self::Conv(conv) => conv,
        }
    }
}

impl Layer {
    /// The layer that makes `value`, if it is one on floats with channels last.
    pub(super) fn of(program: &Program, value: Value) -> Option<Self> {
        let node = program.node(value.node);
        let core = match node.op() {
            op if op == "MatMul" || PRODUCTS.contains(&op) => {
                MatMul::new(op, node.attrs()).ok().map(Core::Product)
            }
            op @ ("Conv2D" | "DepthwiseConv2dNative" | "Conv2DBackpropInput") => {
                Conv::new(op, node.attrs())
                    .ok()
                    .filter(|_| is_channels_last(node))
                    .map(Core::Conv)
            }
            _ => None,
        };
        let mut op = core
            .map(|core| Linear {
                core,
                reshape: None,
            })
            .or_else(|| node.fused().cloned())?;
        let (tail, mut operands) = (*op.core.tail(), node.inputs().to_vec());
        let [residual, bias, scale] =
            [tail.residual, tail.bias, tail.scale].map(|has| operands.pop_if(|_| has));
        let all_floats = [value, operands[1]]
            .iter()
            .all(|&value| program.dtype(value) == DType::F32);
        all_floats.then_some(Self {
            op,
            operands,
            scale,
            bias,
            residual,
        })
    }

    /// The layer that makes `value` for the current node alone.
    fn private(program: &Program, value: Value) -> Option<Self> {
        program
            .is_private(value)
            .then(|| Self::of(program, value))?
    }

    /// Such a layer, if it has no activation yet.
    fn open(program: &Program, value: Value) -> Option<Self> {
        let mut layer = Self::private(program, value)?;
        (layer.op.core.tail().activation == Activation::Identity).then_some(layer)
    }

    /// Makes the editor's current node this layer.
    pub(super) fn install(mut self, editor: &mut Editor<'_>) {
        let extras = [self.scale, self.bias, self.residual];
        let tail = self.op.core.tail();
        [tail.scale, tail.bias, tail.residual] = extras.map(|extra| extra.is_some());
        self.operands.extend(extras.into_iter().flatten());
        editor.fuse(self.op, &self.operands);
    }
}

pub(super) fn grow(editor: &mut Editor<'_>) -> Result<()> {
    let Some(root) = float_output(editor) else {
        return Ok(());
    };
    if let Some(layer) = padded(editor, root)
        .or_else(|| reshaped(editor, root))
        .or_else(|| activated(editor, root))
    {
        layer.install(editor);
        return Ok(());
    }
    let commuted = |[a, b]: [Value; 2]| [[b, a], [a, b]];
    if let Some(pair) = addition(editor, root) {
        for [x, term] in commuted(pair) {
            if add(editor, x, term)? {
                break;
            }
        }
    } else if let Some(pair) = operands(editor, root, MUL) {
        for [x, factor] in commuted(pair) {
            if multiply(editor, x, factor)? {
                break;
            }
        }
    } else if let Some([x, y]) = operands(editor, root, &["Sub"]) {
        if let Some(term) = inverse(editor, x, y, "Neg")? {
            add(editor, x, term)?;
        }
    } else if let Some([x, y]) = operands(editor, root, DIV)
        && let Some(factor) = inverse(editor, x, y, "Reciprocal")?
    {
        multiply(editor, x, factor)?;
    }
    Ok(())
}

/// A convolution of an image with zeros around it.
fn padded(program: &Program, root: Value) -> Option<Layer> {
    let mut layer = Layer::of(program, root)?;
    let Core::Conv(
        conv @ Conv {
            pass: Pass::Forward,
            ..
        },
    ) = &mut layer.op.core
    else {
        return None;
    };
    let [image, amounts] = operands(program, layer.operands[0], &["Pad"])?;
    let fits =
        program.shape(image).rank() == Some(4) && **program.constant(amounts)?.shape() == [4, 2];
    let [0, 0, top, bottom, left, right, 0, 0] = ints(program, amounts).filter(|_| fits)?[..]
    else {
        return None;
    };
    let [top, bottom, left, right] =
        [top, bottom, left, right].map(|n| u16::try_from(n).ok().map(usize::from));
    let was_plain = conv.margins == <[[usize; 2]; 2]>::default();
    conv.margins = [[top?, bottom?], [left?, right?]];
    layer.operands[0] = image;
    was_plain.then_some(layer)
}

fn reshaped(program: &Program, root: Value) -> Option<Layer> {
    let node = made_by(program, root, RESHAPES)?;
    let (x, shape) = (node.inputs()[0], program.shape(root).to_shape()?);
    let mut layer = Layer::private(program, x)?;
    let fits = shape.last() == Some(&width(program.shape(x))?);
    layer.op.reshape = Some(shape);
    fits.then_some(layer)
}

fn activated(program: &Program, root: Value) -> Option<Layer> {
    let (activation, x) = activation(program, root)?;
    let mut layer = Layer::open(program, x)?;
    layer.op.core.tail().activation = activation;
    Some(layer)
}

/// `op` of a small constant that is subtracted from a layer, or divides it.
fn inverse(editor: &mut Editor<'_>, x: Value, y: Value, op: &str) -> Result<Option<Value>> {
    if editor.constant(y).is_none() || Layer::open(editor, x).is_none() {
        return Ok(None);
    }
    per_column(editor, x, y)?
        .map(|y| editor.add(op, Attrs::default(), &[y]))
        .transpose()
}

/// `operand` with one element for each column of `x`, if that is how it broadcasts.
fn per_column(editor: &mut Editor<'_>, x: Value, operand: Value) -> Result<Option<Value>> {
    if is_per_column(editor.shape(operand), editor.shape(x)) {
        return Ok(Some(operand));
    }
    let (Some(constant), Some(width)) = (editor.constant(operand), width(editor.shape(x))) else {
        return Ok(None);
    };
    if constant.shape().elements() != 1 || Some(constant.shape().rank()) > editor.shape(x).rank() {
        return Ok(None);
    }
    let mut vector = Tensor::zeros(DType::F32, &[width])?;
    vector
        .values_mut()?
        .fill(*constant.tensor()?.item::<f32>("the operand")?);
    Ok(Some(editor.add_constant(vector)))
}

/// `op` of an operand that the layer has and a new one. Only constants are combined: infinities
/// in data would otherwise cancel differently.
fn combine(editor: &mut Editor<'_>, op: &str, old: Value, new: Value) -> Result<Option<Value>> {
    let both_constant = editor.constant(old).is_some() && editor.constant(new).is_some();
    both_constant
        .then(|| editor.add(op, Attrs::default(), &[old, new]))
        .transpose()
}

/// Fuses `x + term`, and says whether it could.
fn add(editor: &mut Editor<'_>, x: Value, term: Value) -> Result<bool> {
    let Some(mut layer) = Layer::open(editor, x) else {
        return Ok(false);
    };
    let is_alike = editor.shape(x).to_shape().is_some() && editor.shape(term) == editor.shape(x);
    let bias = match (per_column(editor, x, term)?, layer.bias) {
        (Some(new), Some(old)) => combine(editor, "AddV2", old, new)?,
        (new, _) => new,
    };
    if bias.is_some() {
        layer.bias = bias;
    } else if is_alike && layer.residual.is_none() {
        layer.residual = Some(term);
    } else {
        return Ok(false);
    }
    layer.install(editor);
    Ok(true)
}

/// Fuses `x * factor`, and says whether it could.
fn multiply(editor: &mut Editor<'_>, x: Value, factor: Value) -> Result<bool> {
    let Some(mut layer) = Layer::open(editor, x).filter(|layer| layer.residual.is_none()) else {
        return Ok(false);
    };
    let Some(factor) = per_column(editor, x, factor)? else {
        return Ok(false);
    };
    for old in [&mut layer.scale, &mut layer.bias].into_iter().flatten() {
        let Some(scaled) = combine(editor, "Mul", *old, factor)? else {
            return Ok(false);
        };
        *old = scaled;
    }
    layer.scale.get_or_insert(factor);
    layer.install(editor);
    Ok(true)
}

impl Operation for Linear {
    fn name(&self) -> String {
        self.core.operation().name()
    }

    fn prepare(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
        let core = self.core.operation().prepare(setup)?;
        let Some(shape) = self.reshape.clone() else {
            return Ok(core);
        };
        kernel(move |cx, inputs| Ok(core.run(cx, inputs)?.into_only()?.reshaped(&shape)?.into()))
    }
}
