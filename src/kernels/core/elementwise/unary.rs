//! Element-wise ops of one input.

use std::borrow::Cow;

use millrace_compute::Activation;
use millrace_compute::elementwise::{Unary, unary};
use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_graph::Attrs;
use millrace_tensor::{Bool, Complex64 as C128, DType, Element, Result, Tensor, error};

use super::broadcasting::PLAIN_COST;
use super::for_type;
use super::formulas::{SELU_NEGATIVE_SCALE, SELU_SCALE, complex_tanh, maximum, minimum, softplus};
use crate::in_place::{overwrite, owned_or};
use crate::shapes;
use crate::widen::{convert, narrow, wide_type};

type Formula = fn(&Context<'_>, &Tensor) -> Result<Tensor>;

struct Entry {
    name: &'static str,
    /// Serves `f32` and the halves.
    vector: Option<Unary>,
    formulas: &'static [(DType, Formula)],
}

/// `op!("Name", vector function, |x| [types] formula; [other types] their formula)`.
macro_rules! op {
    ($name:literal, $vector:expr, |$x:ident| $([$($type:ty),+] $formula:expr);+) => {
        Entry {
            name: $name,
            vector: $vector,
            formulas: &[$($((<$type>::DTYPE, |cx, input| {
                map::<$type, _>(cx, input, |values, results| {
                    results.iter_mut().zip(values).for_each(|(result, &$x)| *result = $formula)
                })
            })),+),+],
        }
    };
}

const fn activation(activation: Activation) -> Option<Unary> {
    Some(Unary::Activation(activation))
}

const fn elu(scale: f64, negative_scale: f64) -> Option<Unary> {
    Some(Unary::Elu {
        scale: scale as f32,
        negative_scale: negative_scale as f32,
    })
}

#[rustfmt::skip]
static OPS: &[Entry] = &[
    op!("Abs", Some(Unary::Abs), |x| [f64] x.abs(); [i32, i64] x.wrapping_abs()),
    op!("Neg", Some(Unary::Neg), |x| [f64, C128] -x; [i32, i64] x.wrapping_neg()),
    op!("Square", Some(Unary::Square), |x| [f64, C128] x * x; [i32, i64, u64] x.wrapping_mul(x)),
    op!("Sqrt", Some(Unary::Sqrt), |x| [f64, C128] x.sqrt()),
    op!("Rsqrt", Some(Unary::Rsqrt), |x| [f64, C128] 1.0 / x.sqrt()),
    op!("Reciprocal", Some(Unary::Reciprocal), |x| [f64, C128] 1.0 / x),
    op!("Exp", Some(Unary::Exp), |x| [f64, C128] x.exp()),
    op!("Log", Some(Unary::Log), |x| [f64, C128] x.ln()),
    op!("Erf", Some(Unary::Erf), |x| [f64] libm::erf(x)),
    op!("Erfc", Some(Unary::Erfc), |x| [f64] libm::erfc(x)),
    op!("Tanh", activation(Activation::Tanh), |x| [f64] x.tanh(); [C128] complex_tanh(x)),
    op!("Sigmoid", activation(Activation::Sigmoid), |x| [f64, C128] 1.0 / (1.0 + (-x).exp())),
    op!("Relu", activation(Activation::RELU), |x| [f64, i32, i64, u64] maximum(x, 0u8.into())),
    op!("Relu6", activation(Activation::RELU6), |x| [f64, i32, i64, u64] minimum(maximum(x, 0u8.into()), 6u8.into())),
    op!("Elu", elu(1.0, 1.0), |x| [f64] if x < 0.0 { x.exp_m1() } else { x }),
    op!("Selu", elu(SELU_SCALE, SELU_NEGATIVE_SCALE),
        |x| [f64] if x < 0.0 { x.exp_m1() * SELU_NEGATIVE_SCALE } else { x * SELU_SCALE }),
    op!("Softplus", Some(Unary::Softplus), |x| [f64] softplus(x)),
    op!("LogicalNot", None, |x| [Bool] Bool::from(!x.get())),
];

pub(super) fn register(registry: &mut Registry) {
    for entry in OPS {
        registry
            .op(entry.name)
            .shape(shapes::unchanged)
            .kernel(prepare);
    }
    registry
        .op("LeakyRelu")
        .shape(shapes::unchanged)
        .kernel(leaky_relu);
}

/// What an op does to `f32` values, if `compute` has that function.
pub(crate) fn unary_function(op: &str, attrs: &Attrs) -> Option<Unary> {
    match op {
        "LeakyRelu" => activation(Activation::LeakyRelu(attrs.float("alpha").ok()?)),
        _ => OPS.iter().find(|entry| entry.name == op)?.vector,
    }
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (op, dtype, result_type) = (setup.op(), setup.dtype(0), setup.outputs()[0].dtype);
    if let Some(function) = unary_function(op, setup.attrs())
        && wide_type(dtype) == DType::F32
    {
        return kernel(move |cx, inputs| {
            let input = convert(
                cx,
                owned_or(inputs.take_unique(0), || &inputs[0]),
                DType::F32,
            )?;
            Ok(narrow(cx, apply_vector(cx, function, input)?, dtype)?.into())
        });
    }
    let entry = OPS.iter().find(|entry| entry.name == op);
    let entry =
        entry.ok_or_else(|| error!(Internal, "{op} is not an element-wise op of one input"))?;
    let (work_type, formula) = for_type(op, entry.formulas, dtype)?;
    kernel(move |cx, inputs| {
        let input = convert(cx, Cow::Borrowed(&inputs[0]), work_type)?;
        Ok(narrow(cx, formula(cx, &input)?, result_type)?.into())
    })
}

fn leaky_relu(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    if setup.dtype(0) != DType::F64 {
        return prepare(setup);
    }
    let slope = f64::from(setup.attrs().float("alpha")?);
    kernel(move |cx, inputs| {
        Ok(crate::widen::map(cx, &inputs[0], |x: f64| if x > 0.0 { x } else { x * slope })?.into())
    })
}

/// Applies `function` to an `f32` tensor, in place if it is owned.
pub(super) fn apply_vector(
    cx: &Context<'_>,
    function: Unary,
    input: Cow<'_, Tensor>,
) -> Result<Tensor> {
    overwrite(cx, input, |source, output| {
        unary(cx.pool(), function, source, output)
    })
}

/// `block` is a pointer so that this is compiled once for a pair of types, not once for each op.
fn map<T: Element, U: Element>(
    cx: &Context<'_>,
    input: &Tensor,
    block: fn(&[T], &mut [U]),
) -> Result<Tensor> {
    let (values, mut output) = (input.values()?, cx.alloc(U::DTYPE, input.shape())?);
    cx.pool()
        .split_rows(output.values_mut()?, 1, PLAIN_COST, |range, results| {
            block(&values[range], results)
        });
    Ok(output)
}
