//! Element-wise ops of one input.

use std::borrow::Cow;

use millrace_compute::Activation;
use millrace_compute::elementwise::{Unary, unary};
use millrace_exec::{Context, Kernel, Prepare, Registry, Setup, kernel};
use millrace_graph::Attrs;
use millrace_tensor::{Bool, Complex64 as C128, DType, Element, Result, Tensor, error};

use super::broadcasting::PLAIN_COST;
use super::for_type;
use super::formulas::{
    SELU_NEGATIVE_SCALE, SELU_SCALE, complex_reciprocal, complex_tanh, maximum, minimum, softplus,
};
use crate::in_place::{overwrite, owned_or, recycle};
use crate::types::{FLOATS, FLOATS_AND_COMPLEX, NUMBERS, REALS, SIGNED_NUMBERS, SIGNED_REALS};
use crate::widen::{convert, narrow, wide_type};
use crate::{shapes, unary_op as op};

/// Computes an op for one type, given the rough cycles for an element.
pub type Formula = fn(&Context<'_>, &Tensor, usize) -> Result<Tensor>;

/// A line in a table of ops; see [`unary_op!`](crate::unary_op).
pub struct Entry {
    names: &'static [&'static str],
    /// The values of the attribute `T`; none for an op without it.
    types: &'static [DType],
    /// Serves `f32` and the halves.
    vector: Option<Unary>,
    formulas: &'static [(DType, Formula)],
    cost: usize,
}

/// `unary_op!("Name" | "Alias", all its types, |x| [types] formula; [other types] their formula)`.
///
/// A type without a formula is computed in its [wide type](crate::widen::wide_type).
#[macro_export]
macro_rules! unary_op {
    ($($name:literal)|+, $types:expr, $(f32 => $floats:expr,)?
        |$x:ident| $([$($type:ty),+] $formula:expr);+) => {
        $crate::elementwise::unary::Entry::new(&[$($name),+], $types, &[
            $((<f32 as millrace_tensor::Element>::DTYPE, $floats),)?
            $($((<$type as millrace_tensor::Element>::DTYPE, |cx, input, cost| {
                $crate::elementwise::unary::map::<$type, _>(cx, input, cost, |values, results| {
                    $crate::elementwise::vectorized_for::<$type>(#[inline(always)] || {
                        for (result, &$x) in results.iter_mut().zip(values) {
                            *result = $formula;
                        }
                    })
                })
            })),+),+
        ])
    };
}

impl Entry {
    /// An op with a formula for each type that it computes in.
    pub const fn new(
        names: &'static [&'static str],
        types: &'static [DType],
        formulas: &'static [(DType, Formula)],
    ) -> Self {
        Self {
            names,
            types,
            vector: None,
            formulas,
            cost: PLAIN_COST,
        }
    }

    /// The rough cycles for an element, which decide when threads share the work.
    pub const fn cost(self, cost: usize) -> Self {
        Self { cost, ..self }
    }

    const fn vector(self, function: Unary) -> Self {
        Self {
            vector: Some(function),
            ..self
        }
    }

    const fn activation(self, activation: Activation) -> Self {
        self.vector(Unary::Activation(activation))
    }

    fn find(table: &'static [Self], op: &str) -> Option<&'static Self> {
        table.iter().find(|entry| entry.names.contains(&op))
    }
}

const fn elu(scale: f64, negative_scale: f64) -> Unary {
    Unary::Elu {
        scale: scale as f32,
        negative_scale: negative_scale as f32,
    }
}

#[rustfmt::skip]
static OPS: &[Entry] = &[
    op!("Abs", SIGNED_REALS, |x| [f64] x.abs(); [i32, i64] x.wrapping_abs()).vector(Unary::Abs),
    op!("Neg", SIGNED_NUMBERS, |x| [f64, C128] -x; [i32, i64] x.wrapping_neg()).vector(Unary::Neg),
    op!("Square", NUMBERS, |x| [f64, C128] x * x; [i32, i64, u64] x.wrapping_mul(x)).vector(Unary::Square),
    op!("Sqrt", FLOATS_AND_COMPLEX, |x| [f64, C128] x.sqrt()).vector(Unary::Sqrt),
    op!("Rsqrt", FLOATS_AND_COMPLEX, |x| [f64] 1.0 / x.sqrt(); [C128] complex_reciprocal(x.sqrt()))
        .vector(Unary::Rsqrt),
    op!("Reciprocal" | "Inv", FLOATS_AND_COMPLEX, |x| [f64] 1.0 / x; [C128] complex_reciprocal(x))
        .vector(Unary::Reciprocal),
    op!("Exp", FLOATS_AND_COMPLEX, |x| [f64, C128] x.exp()).vector(Unary::Exp),
    op!("Log", FLOATS_AND_COMPLEX, |x| [f64, C128] x.ln()).vector(Unary::Log),
    op!("Erf", FLOATS, |x| [f64] libm::erf(x)).vector(Unary::Erf),
    op!("Erfc", FLOATS, |x| [f64] libm::erfc(x)).vector(Unary::Erfc),
    op!("Tanh", FLOATS_AND_COMPLEX, |x| [f64] x.tanh(); [C128] complex_tanh(x)).activation(Activation::Tanh),
    op!("Sigmoid", FLOATS_AND_COMPLEX, |x| [f64] 1.0 / (1.0 + (-x).exp()); [C128] 0.5 + 0.5 * complex_tanh(0.5 * x))
        .activation(Activation::Sigmoid),
    op!("Relu", REALS, |x| [f64, i32, i64, u64] maximum(x, 0u8.into())).activation(Activation::RELU),
    op!("Relu6", REALS, |x| [f64, i32, i64, u64] minimum(maximum(x, 0u8.into()), 6u8.into()))
        .activation(Activation::RELU6),
    op!("Elu", FLOATS, |x| [f64] if x < 0.0 { x.exp_m1() } else { x }).vector(elu(1.0, 1.0)),
    op!("Selu", FLOATS, |x| [f64] if x < 0.0 { x.exp_m1() * SELU_NEGATIVE_SCALE } else { x * SELU_SCALE })
        .vector(elu(SELU_SCALE, SELU_NEGATIVE_SCALE)),
    op!("Softplus", FLOATS, |x| [f64] softplus(x)).vector(Unary::Softplus),
    op!("LogicalNot", &[], |x| [Bool] Bool::from(!x.get())),
];

pub(super) fn register(registry: &mut Registry) {
    register_table(registry, OPS, prepare);
    registry
        .op("LeakyRelu")
        .types("T", FLOATS)
        .shape(shapes::unchanged)
        .kernel(leaky_relu);
}

/// Adds the ops of a table. `prepare` passes that table to [`prepare_formula`].
pub fn register_table(registry: &mut Registry, table: &[Entry], prepare: Prepare) {
    for entry in table {
        for name in entry.names {
            let mut op = registry.op(name);
            op.shape(shapes::unchanged).kernel(prepare);
            if !entry.types.is_empty() {
                op.types("T", entry.types);
            }
        }
    }
}

/// What an op does to `f32` values, if `compute` has that function.
pub(crate) fn unary_function(op: &str, attrs: &Attrs) -> Option<Unary> {
    match op {
        "LeakyRelu" => Some(Unary::Activation(Activation::LeakyRelu(
            attrs.float("alpha").ok()?,
        ))),
        _ => Entry::find(OPS, op)?.vector,
    }
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.dtype(0);
    let function = unary_function(setup.op(), setup.attrs());
    let (Some(function), DType::F32) = (function, wide_type(dtype)) else {
        return prepare_formula(OPS, setup);
    };
    kernel(move |cx, inputs| {
        let input = convert(
            cx,
            owned_or(inputs.take_unique(0), || &inputs[0]),
            DType::F32,
        )?;
        Ok(narrow(cx, apply_vector(cx, function, input)?, dtype)?.into())
    })
}

/// The kernel of an op in `table`.
pub fn prepare_formula(table: &'static [Entry], setup: &Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (op, result_type) = (setup.op(), setup.outputs()[0].dtype);
    let entry = Entry::find(table, op)
        .ok_or_else(|| error!(Internal, "{op} is not an element-wise op of one input"))?;
    let (work_type, formula) = for_type(op, entry.formulas, setup.dtype(0))?;
    kernel(move |cx, inputs| {
        let input = convert(cx, Cow::Borrowed(&inputs[0]), work_type)?;
        let result = formula(cx, &input, entry.cost)?;
        recycle(cx, input);
        Ok(narrow(cx, result, result_type)?.into())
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

/// Has `block` compute the output from slices of the input, at `cost` cycles an element.
///
/// `block` is a pointer so that this is compiled once for a pair of types, not once for each op.
pub fn map<T: Element, U: Element>(
    cx: &Context<'_>,
    input: &Tensor,
    cost: usize,
    block: fn(&[T], &mut [U]),
) -> Result<Tensor> {
    let (values, mut output) = (input.values()?, cx.alloc(U::DTYPE, input.shape())?);
    cx.pool()
        .split_rows(output.values_mut()?, 1, cost, |range, results| {
            block(&values[range], results)
        });
    Ok(output)
}
