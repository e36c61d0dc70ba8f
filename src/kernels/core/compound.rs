//! The ops that TensorFlow's optimiser makes of several others, and that a master sends to its
//! workers. Each is taken apart again, and our own rewrites then fuse the parts.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use millrace_exec::{Editor, Kernel, Registry, Setup, Value};
use millrace_graph::Attrs;
use millrace_tensor::DType::{self, BF16, F16, F32};
use millrace_tensor::{Result, Tensor, bail, ensure};

use crate::types::FLOATS;

/// The attributes that products and convolutions pass on, as far as they have them.
const LINEAR_ATTRS: &[&str] = &[
    "adj_x",
    "adj_y",
    "data_format",
    "dilations",
    "explicit_paddings",
    "padding",
    "strides",
    "transpose_a",
    "transpose_b",
];
const NORM_ATTRS: &[&str] = &[
    "data_format",
    "epsilon",
    "exponential_avg_factor",
    "is_training",
];

/// The plain ops of one input that may be named among the parts.
const UNARY: &[&str] = &[
    "Abs",
    "Acos",
    "Acosh",
    "Asin",
    "Asinh",
    "Atan",
    "Atanh",
    "Ceil",
    "Cos",
    "Cosh",
    "Elu",
    "Exp",
    "Expm1",
    "Floor",
    "Identity",
    "Inv",
    "Log",
    "Log1p",
    "Neg",
    "Reciprocal",
    "Relu",
    "Relu6",
    "Rint",
    "Round",
    "Rsqrt",
    "Selu",
    "Sigmoid",
    "Sin",
    "Sinh",
    "Sqrt",
    "Square",
    "Tan",
    "Tanh",
];

pub(crate) fn register(registry: &mut Registry) {
    for op in [
        "_FusedBatchNormEx",
        "_FusedConv2D",
        "_FusedConv3D",
        "_FusedDepthwiseConv2dNative",
        "_FusedMatMul",
        "_MklFusedBatchMatMulV2",
        "_MklFusedMish",
        "_MklLayerNorm",
        "_MklNativeConv2DBackpropFilterWithBias",
        "_MklSwish",
        "_UnaryOpsComposition",
    ] {
        registry
            .op(op)
            .types("T", FLOATS)
            .simplify(take_apart)
            .kernel(prepare);
    }
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    parts(setup.op(), setup.attrs(), setup.input_count())?;
    setup.expanded(take_apart)
}

/// One part. It takes the result so far, and as many of the remaining inputs as it needs.
#[derive(Clone, Copy)]
enum Part {
    Linear(&'static str),
    Bias,
    Add,
    Mul,
    LayerNorm,
    /// The gradients of a convolution's filter and of its bias.
    WeightGradients,
    /// Batch norm with fixed statistics.
    FixedNorm,
    /// Batch norm as the node's attributes describe it, which also gives the other outputs.
    Norm,
    Unary(&'static str),
    LeakyRelu,
    ExactGelu,
    ApproximateGelu,
    Swish,
    HardSwish,
    Mish,
}

impl Part {
    fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "BiasAdd" => Self::Bias,
            "Add" => Self::Add,
            "Mul" => Self::Mul,
            "FusedBatchNorm" => Self::FixedNorm,
            "LeakyRelu" => Self::LeakyRelu,
            "GeluExact" => Self::ExactGelu,
            "GeluApproximate" => Self::ApproximateGelu,
            "_MklSwish" => Self::Swish,
            "_FusedHardSwish" => Self::HardSwish,
            "_MklFusedMish" => Self::Mish,
            _ => match UNARY.iter().find(|&&op| op == name) {
                Some(op) => Self::Unary(op),
                None => bail!(Unimplemented, "Fusion is not implemented for '{name}'"),
            },
        })
    }

    fn operand_count(self) -> usize {
        match self {
            Self::Linear(_) | Self::Bias | Self::Add | Self::Mul => 1,
            Self::LayerNorm | Self::WeightGradients => 2,
            Self::FixedNorm | Self::Norm => 4,
            _ => 0,
        }
    }
}

/// What a node does, in order. Whatever would keep its parts from being added is refused here.
fn parts(op: &str, attrs: &Attrs, input_count: usize) -> Result<Vec<Part>> {
    let listed = |attr: &str| {
        let names = attrs.strings(attr)?;
        ensure!(!names.is_empty(), "{attr} must name at least one op");
        names.into_iter().map(Part::named).collect::<Result<_>>()
    };
    let linear = |op| listed("fused_ops").map(|tail| [vec![Part::Linear(op)], tail].concat());
    let parts = match op {
        "_FusedMatMul" => linear("MatMul")?,
        "_FusedConv2D" => linear("Conv2D")?,
        "_FusedConv3D" if !attrs.ints("padding_list")?.is_empty() => {
            bail!(Unimplemented, "padding_list is not supported")
        }
        "_FusedConv3D" => linear("Conv3D")?,
        "_MklFusedBatchMatMulV2" => linear("BatchMatMulV2")?,
        "_MklNativeConv2DBackpropFilterWithBias" => vec![Part::WeightGradients],
        "_MklLayerNorm" => vec![Part::LayerNorm],
        "_FusedDepthwiseConv2dNative" => linear("DepthwiseConv2dNative")?,
        "_UnaryOpsComposition" => listed("op_names")?,
        "_FusedBatchNormEx" => {
            let side = (attrs.int("num_side_inputs")? > 0).then_some(Part::Add);
            let activation = Part::named(attrs.string("activation_mode")?)?;
            Vec::from_iter([Part::Norm].into_iter().chain(side).chain([activation]))
        }
        _ => vec![Part::named(op)?],
    };
    let needed = 1 + parts.iter().map(|part| part.operand_count()).sum::<usize>();
    ensure!(
        needed == input_count,
        "the fused ops take {needed} inputs, but there are {input_count}"
    );
    let layouts = [attrs.string("data_format"), attrs.string("filter_format")];
    let is_foreign = |layout: &&str| !matches!(*layout, "NHWC" | "NCHW" | "NDHWC" | "HWIO");
    if let Some(layout) = layouts.into_iter().flatten().find(is_foreign) {
        bail!(Unimplemented, "the layout {layout} is not supported");
    }
    let dtype = attrs.dtype("T")?;
    let normalises = parts.iter().any(|part| matches!(part, Part::FixedNorm));
    if !FLOATS.contains(&dtype) || (normalises && ![F16, BF16, F32].contains(&dtype)) {
        bail!(Unimplemented, "this fusion does not take {dtype}");
    }
    Ok(parts)
}

fn take_apart(editor: &mut Editor<'_>) -> Result<()> {
    let node = editor.current();
    let Ok(parts) = parts(node.op(), node.attrs(), node.inputs().len()) else {
        return Ok(());
    };
    let (attrs, inputs) = (node.attrs().clone(), node.inputs().to_vec());
    let (mut outputs, mut rest) = (vec![inputs[0]], &inputs[1..]);
    let mut builder = Builder { editor, attrs };
    for part in parts {
        let operands;
        (operands, rest) = rest.split_at(part.operand_count());
        let made = builder.apply(part, &[&outputs[..1], operands].concat())?;
        outputs.splice(..1, made);
    }
    editor.replace(&outputs);
    Ok(())
}

/// Adds plain ops in front of a node that has these attributes.
struct Builder<'a, 'b> {
    editor: &'a mut Editor<'b>,
    attrs: Attrs,
}

impl Builder<'_, '_> {
    fn apply(&mut self, part: Part, inputs: &[Value]) -> Result<Vec<Value>> {
        let x = inputs[0];
        let output = match part {
            Part::Norm => {
                let attrs = self.inherited(NORM_ATTRS);
                let outputs = self.editor.add_many("FusedBatchNormV3", attrs, inputs)?;
                return Ok(outputs.into_vec());
            }
            Part::WeightGradients => {
                let (all, layout) = (
                    self.inherited(LINEAR_ATTRS),
                    self.inherited(&["data_format"]),
                );
                return Ok(vec![
                    self.editor.add("Conv2DBackpropFilter", all, inputs)?,
                    self.editor.add("BiasAddGrad", layout, &inputs[2..])?,
                ]);
            }
            Part::Linear(op) => self.editor.add(op, self.inherited(LINEAR_ATTRS), inputs)?,
            Part::LayerNorm => self.layer_norm(x, inputs[1], inputs[2])?,
            Part::Bias | Part::Add | Part::Mul => {
                let operand = self.cast(inputs[1], self.editor.dtype(x))?;
                let (op, attrs) = match part {
                    // BiasAdd has one name for channels last, whatever the rank.
                    Part::Bias if self.attrs.string("data_format") == Ok("NCHW") => {
                        ("BiasAdd", self.inherited(&["data_format"]))
                    }
                    Part::Bias => ("BiasAdd", Attrs::default()),
                    Part::Mul => ("Mul", Attrs::default()),
                    _ => ("AddV2", Attrs::default()),
                };
                self.editor.add(op, attrs, &[x, operand])?
            }
            Part::FixedNorm => {
                let mut all = vec![x];
                for &vector in &inputs[1..] {
                    all.push(self.cast(vector, F32)?);
                }
                let attrs = self.inherited(NORM_ATTRS).with("is_training", false);
                self.editor.add("FusedBatchNormV3", attrs, &all)?
            }
            Part::Unary(op) => self.op(op, &[x])?,
            Part::LeakyRelu => {
                let alpha = self.attrs.float("leakyrelu_alpha").unwrap_or(0.2);
                let attrs = Attrs::default().with("alpha", alpha);
                self.editor.add("LeakyRelu", attrs, &[x])?
            }
            gated => {
                let gate = self.gate(gated, x)?;
                self.op("Mul", &[x, gate])?
            }
        };
        Ok(vec![output])
    }

    /// Normalises the last axis.
    fn layer_norm(&mut self, x: Value, scale: Value, offset: Value) -> Result<Value> {
        let mean = self.mean_of_last_axis(x)?;
        let squares = self.op("SquaredDifference", &[x, mean])?;
        let variance = self.mean_of_last_axis(squares)?;
        let padded = self.with_number("AddV2", variance, self.attrs.float("epsilon")?)?;
        let factor = self.op("Rsqrt", &[padded])?;
        let centred = self.op("Sub", &[x, mean])?;
        let normal = self.op("Mul", &[centred, factor])?;
        let scaled = self.op("Mul", &[normal, scale])?;
        self.op("AddV2", &[scaled, offset])
    }

    fn mean_of_last_axis(&mut self, x: Value) -> Result<Value> {
        let axis = (self.editor).add_constant(Tensor::from_slice(&[1], &[-1_i32])?);
        let attrs = Attrs::default().with("keep_dims", true);
        self.editor.add("Mean", attrs, &[x, axis])
    }

    /// What an activation multiplies its argument by.
    fn gate(&mut self, activation: Part, x: Value) -> Result<Value> {
        let odd = match activation {
            Part::Swish => return self.op("Sigmoid", &[x]),
            Part::Mish => {
                let softened = self.op("Softplus", &[x])?;
                return self.op("Tanh", &[softened]);
            }
            Part::HardSwish => {
                let shifted = self.with_number("AddV2", x, 3.0)?;
                let clipped = self.op("Relu6", &[shifted])?;
                return self.with_number("Mul", clipped, 1.0 / 6.0);
            }
            Part::ExactGelu => {
                let scaled = self.with_number("Mul", x, FRAC_1_SQRT_2)?;
                self.op("Erf", &[scaled])?
            }
            _ => {
                let square = self.op("Square", &[x])?;
                let cube = self.op("Mul", &[square, x])?;
                let correction = self.with_number("Mul", cube, 0.044_715)?;
                let sum = self.op("AddV2", &[x, correction])?;
                let scaled = self.with_number("Mul", sum, FRAC_2_SQRT_PI * FRAC_1_SQRT_2)?;
                self.op("Tanh", &[scaled])?
            }
        };
        let shifted = self.with_number("AddV2", odd, 1.0)?;
        self.with_number("Mul", shifted, 0.5)
    }

    fn inherited(&self, names: &[&str]) -> Attrs {
        let kept = self.attrs.iter().filter(|(name, _)| names.contains(name));
        kept.fold(Attrs::default(), |all, (name, value)| {
            all.with(name, value.clone())
        })
    }

    fn op(&mut self, op: &str, inputs: &[Value]) -> Result<Value> {
        self.editor.add(op, Attrs::default(), inputs)
    }

    fn with_number(&mut self, op: &str, x: Value, number: f32) -> Result<Value> {
        let number = self
            .editor
            .add_constant(Tensor::from_slice(&[], &[number])?);
        let number = self.cast(number, self.editor.dtype(x))?;
        self.op(op, &[x, number])
    }

    fn cast(&mut self, x: Value, dtype: DType) -> Result<Value> {
        if self.editor.dtype(x) == dtype {
            return Ok(x);
        }
        let attrs = Attrs::default().with("DstT", dtype);
        self.editor.add("Cast", attrs, &[x])
    }
}
