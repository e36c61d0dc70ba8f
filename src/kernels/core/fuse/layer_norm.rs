//! Layer normalisation, from the ways in which front ends spell it.

use millrace_compute::Source;
use millrace_compute::layer_norm::LayerNorm;
use millrace_exec::{Editor, Kernel, Operation, Program, Setup, Value, kernel};
use millrace_tensor::{DType, Result};

use super::pattern::{
    ADD, DIV, MUL, addition, either, float_output, ints, is_per_column, made_by, operands, scalar,
    width,
};

/// Normalises each row of its first input. The inputs that it has follow in this order.
#[derive(Clone, Copy)]
struct Normalize {
    width: usize,
    epsilon: f32,
    has_gamma: bool,
    has_beta: bool,
}

struct Match {
    x: Value,
    epsilon: f32,
    gamma: Option<Value>,
    beta: Option<Value>,
}

pub(super) fn fuse(editor: &mut Editor<'_>) -> Result<()> {
    let Some(root) = float_output(editor) else {
        return Ok(());
    };
    let forms = [
        scaled_and_shifted,
        centred_and_scaled,
        through_batch_norm,
        with_gamma,
        with_beta,
    ];
    let Some(Match {
        x,
        epsilon,
        gamma,
        beta,
    }) = forms.iter().find_map(|form| form(editor, root))
    else {
        return Ok(());
    };
    let fits = |&vector: &Value| is_per_column(editor.shape(vector), editor.shape(x));
    if let Some(width @ 1..) = width(editor.shape(x))
        && gamma.iter().chain(&beta).all(fits)
    {
        let op = Normalize {
            width,
            epsilon,
            has_gamma: gamma.is_some(),
            has_beta: beta.is_some(),
        };
        editor.fuse(
            op,
            &[x].into_iter().chain(gamma).chain(beta).collect::<Vec<_>>(),
        );
    }
    Ok(())
}

/// The `x` of a mean over each of its rows that keeps the axis.
fn row_mean(program: &Program, value: Value) -> Option<Value> {
    let [x, axes] = operands(program, value, &["Mean"])?;
    let last = program.shape(x).rank()? as i64 - 1;
    let over_rows = matches!(ints(program, axes)?[..], [axis] if axis == -1 || axis == last);
    (over_rows && program.node(value.node).attrs().bool("keep_dims").ok()?).then_some(x)
}

/// The `x` of `x - mean(x)` or of the like op.
fn centred(program: &Program, value: Value, op: &str) -> Option<Value> {
    let [x, mean] = operands(program, value, &[op])?;
    (row_mean(program, mean)? == x).then_some(x)
}

/// The `x` and `epsilon` of `root(variance(x) + epsilon)`.
fn spread(program: &Program, value: Value, root: &str) -> Option<(Value, f32)> {
    let [sum] = operands(program, value, &[root])?;
    either(program, sum, ADD, |variance, epsilon| {
        let squares = row_mean(program, variance)?;
        let x = centred(program, squares, "SquaredDifference").or_else(|| {
            centred(
                program,
                operands::<1>(program, squares, &["Square"])?[0],
                "Sub",
            )
        })?;
        Some((x, scalar(program, epsilon)?))
    })
}

/// The spread and `gamma` of `rsqrt(variance + epsilon) * gamma`, in which `gamma` is optional.
fn scale_of(program: &Program, scale: Value) -> Option<((Value, f32), Option<Value>)> {
    let inverse = |value, gamma| Some((spread(program, value, "Rsqrt")?, gamma));
    inverse(scale, None).or_else(|| either(program, scale, MUL, |r, gamma| inverse(r, Some(gamma))))
}

/// `x * scale + (beta - mean * scale)`, with `scale = rsqrt(variance + epsilon) * gamma`.
fn scaled_and_shifted(program: &Program, root: Value) -> Option<Match> {
    either(program, root, ADD, |scaled, shift| {
        either(program, scaled, MUL, |x, scale| {
            let ((normalized, epsilon), gamma) = scale_of(program, scale)?;
            // The other factor of a product with `scale`.
            let factor = |value| either(program, value, MUL, |a, b| (b == scale).then_some(a));
            let is_mean = |value| (row_mean(program, value)? == x).then_some(());
            let negated = |value| is_mean(operands::<1>(program, factor(value)?, &["Neg"])?[0]);
            let beta = match operands(program, shift, &["Sub"]) {
                Some([beta, taken]) => is_mean(factor(taken)?).map(|()| Some(beta)),
                None => either(program, shift, ADD, |a, beta| {
                    negated(a).map(|()| Some(beta))
                }),
            };
            let beta = beta.or_else(|| negated(shift).map(|()| None))?;
            (normalized == x).then_some(Match {
                x,
                epsilon,
                gamma,
                beta,
            })
        })
    })
}

/// `(x - mean) * scale`, or `(x - mean) / sqrt(variance + epsilon)`.
fn centred_and_scaled(program: &Program, root: Value) -> Option<Match> {
    let pair = |difference, ((x, epsilon), gamma)| {
        (centred(program, difference, "Sub")? == x).then_some(Match {
            x,
            epsilon,
            gamma,
            beta: None,
        })
    };
    either(program, root, MUL, |a, b| pair(a, scale_of(program, b)?)).or_else(|| {
        let [a, b] = operands(program, root, DIV)?;
        pair(a, (spread(program, b, "Sqrt")?, None))
    })
}

/// A batch norm in training mode, on rows reshaped to be the channels of one image.
fn through_batch_norm(program: &Program, root: Value) -> Option<Match> {
    let [normalized, _] = operands(program, root, &["Reshape"])?;
    let norm = made_by(program, normalized, &["FusedBatchNormV3"])?;
    let (image, attrs) = (norm.inputs()[0], norm.attrs());
    let [x, _] = operands(program, image, &["Reshape"])?;
    let shape = program.shape(x).to_shape()?;
    let &[1, rows, width, 1] = &*program.shape(image).to_shape()? else {
        return None;
    };
    let is_all = |input: usize, wanted: f32| {
        let tensor = program.constant(norm.inputs()[input])?.tensor().ok()?;
        let values = tensor.values::<f32>().ok()?;
        Some(**tensor.shape() == [rows] && values.iter().all(|&value| value == wanted))
    };
    let fits = attrs.bool("is_training").ok()?
        && attrs.string("data_format").ok()? == "NCHW"
        && shape.last() == Some(&width)
        && program.shape(root) == program.shape(x)
        && is_all(1, 1.0)?
        && is_all(2, 0.0)?;
    fits.then_some(Match {
        x,
        epsilon: attrs.float("epsilon").ok()?,
        gamma: None,
        beta: None,
    })
}

/// A normalisation that has been fused already, has no `beta` yet, and has no other user.
fn extensible(program: &Program, value: Value) -> Option<Match> {
    let node = program.node(value.node);
    let op = node
        .fused::<Normalize>()
        .filter(|op| !op.has_beta && program.is_private(value))?;
    let (x, gamma) = (node.inputs()[0], node.inputs().get(1).copied());
    Some(Match {
        x,
        epsilon: op.epsilon,
        gamma,
        beta: None,
    })
}

fn with_gamma(program: &Program, root: Value) -> Option<Match> {
    either(program, root, MUL, |inner, gamma| {
        let inner = extensible(program, inner).filter(|inner| inner.gamma.is_none())?;
        Some(Match {
            gamma: Some(gamma),
            ..inner
        })
    })
}

fn with_beta(program: &Program, root: Value) -> Option<Match> {
    let [a, b] = addition(program, root)?;
    [(a, b), (b, a)].into_iter().find_map(|(inner, beta)| {
        Some(Match {
            beta: Some(beta),
            ..extensible(program, inner)?
        })
    })
}

impl Operation for Normalize {
    fn name(&self) -> String {
        "LayerNorm".into()
    }

    fn prepare(&self, _: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
        let Self {
            width,
            epsilon,
            has_gamma,
            has_beta,
        } = *self;
        kernel(move |cx, inputs| {
            let reused = inputs.take_unique(0);
            let mut output = reused.map_or_else(|| cx.alloc(DType::F32, inputs[0].shape()), Ok)?;
            let source = inputs
                .get(0)
                .map_or(Ok(Source::Output), |x| x.values().map(Source::Slice))?;
            let gamma = has_gamma.then(|| inputs[1].values()).transpose()?;
            let beta = has_beta
                .then(|| inputs[inputs.count() - 1].values())
                .transpose()?;
            LayerNorm {
                width,
                epsilon,
                gamma,
                beta,
            }
            .run(cx.pool(), source, None, output.values_mut()?);
            Ok(output.into())
        })
    }
}
