//! Element-wise ops of two inputs, and `AddN`.

use std::borrow::Cow;

use millrace_compute::elementwise::{Binary, Operand, Unary, binary};
use millrace_exec::{Context, Inputs, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{
    Bool, Complex64 as C128, DType, Element, PartialShape, Result, TString, Tensor, ensure, error,
    with_element,
};

use super::broadcasting::{
    Layout, broadcast_all, broadcast_dims, merge_all, zip, zip_by_reference,
};
use super::for_type;
use super::formulas::{concatenate, floored, integer_power, maximum, minimum, opposes};
use super::unary::apply_vector;
use crate::in_place::{owned_or, recycle};
use crate::widen::{convert, narrow, wide_type};

type Formula = fn(&Context<'_>, &Tensor, &Tensor) -> Result<Tensor>;

struct Entry {
    names: &'static [&'static str],
    /// Serves `f32` and the halves.
    vector: Option<Binary>,
    formulas: &'static [(DType, Formula)],
    strings: Option<Formula>,
    shapes: Shapes,
    /// What the second input must be if it holds integers.
    integers: Option<Demand>,
}

#[derive(Clone, Copy, PartialEq)]
enum Shapes {
    Broadcast,
    Equal,
    /// They broadcast. If they do not, an attribute may ask for this scalar answer instead of an error.
    BroadcastOr(bool),
}

#[derive(Clone, Copy)]
enum Demand {
    NotZero,
    NotNegative,
}

/// `op!("Name" | "Alias", vector function, |a, b| [types] formula; [other types] their formula)`.
macro_rules! op {
    ($($name:literal)|+, $vector:expr, |$a:ident, $b:ident| $([$($type:ty),+] $formula:expr);+) => {
        Entry {
            names: &[$($name),+],
            vector: $vector,
            formulas: &[$($((<$type>::DTYPE, |cx, a, b| {
                zip::<$type, _>(cx, a, b, |a, b, results| {
                    results.iter_mut().zip(a.iter().zip(b)).for_each(|(result, (&$a, &$b))| *result = $formula)
                })
            })),+),+],
            strings: None,
            shapes: Shapes::Broadcast,
            integers: None,
        }
    };
}

impl Entry {
    const fn strings(self, formula: Formula) -> Self {
        Self {
            strings: Some(formula),
            ..self
        }
    }

    const fn shapes(self, shapes: Shapes) -> Self {
        Self { shapes, ..self }
    }

    const fn integers(self, demand: Demand) -> Self {
        Self {
            integers: Some(demand),
            ..self
        }
    }

    fn find(op: &str) -> Option<&'static Self> {
        OPS.iter().find(|entry| entry.names.contains(&op))
    }
}

#[rustfmt::skip]
static OPS: &[Entry] = &[
    op!("Add" | "AddV2", Some(Binary::Add), |a, b| [f64, C128] a + b; [i32, i64, u64] a.wrapping_add(b))
        .strings(|cx, a, b| zip_by_reference(cx, a, b, concatenate)),
    op!("Sub", Some(Binary::Sub), |a, b| [f64, C128] a - b; [i32, i64, u64] a.wrapping_sub(b)),
    op!("Mul", Some(Binary::Mul), |a, b| [f64, C128] a * b; [i32, i64, u64] a.wrapping_mul(b)),
    op!("Div" | "RealDiv", Some(Binary::Div), |a, b| [f64, C128] a / b; [i32, i64, u64] a.wrapping_div(b))
        .integers(Demand::NotZero),
    op!("FloorDiv", None, |a, b| [f32, f64] (a / b).floor(); [u64] a / b;
        [i32, i64] a.wrapping_div(b).wrapping_sub(opposes(a.wrapping_rem(b), b).into()))
        .integers(Demand::NotZero),
    op!("FloorMod", None, |a, b| [f32, f64, u64] floored(a % b, b); [i32, i64] floored(a.wrapping_rem(b), b))
        .integers(Demand::NotZero),
    op!("Pow", None, |a, b| [f32, f64] a.powf(b); [C128] a.powc(b); [i32, i64] integer_power(a, b))
        .integers(Demand::NotNegative),
    op!("Maximum", Some(Binary::Maximum), |a, b| [f64, i32, i64, u64] maximum(a, b)),
    op!("Minimum", Some(Binary::Minimum), |a, b| [f64, i32, i64, u64] minimum(a, b)),
    op!("SquaredDifference", Some(Binary::SquaredDifference), |a, b| [f64] (a - b) * (a - b);
        [C128] (a - b) * (a - b).conj(); [i32, i64] a.wrapping_sub(b).wrapping_pow(2)),
    op!("ReluGrad", Some(Binary::ReluGradient), |a, b| [f64] a * f64::from(b > 0.0);
        [i32, i64, u64] if b > 0 { a } else { 0 })
        .shapes(Shapes::Equal),
    op!("Relu6Grad", Some(Binary::Relu6Gradient), |a, b| [f64] a * f64::from(b > 0.0 && b < 6.0);
        [i32, i64, u64] if b > 0 && b < 6 { a } else { 0 })
        .shapes(Shapes::Equal),
    op!("Less", None, |a, b| [f32, f64, i32, i64, u64] Bool::from(a < b)),
    op!("LessEqual", None, |a, b| [f32, f64, i32, i64, u64] Bool::from(a <= b)),
    op!("Greater", None, |a, b| [f32, f64, i32, i64, u64] Bool::from(a > b)),
    op!("GreaterEqual", None, |a, b| [f32, f64, i32, i64, u64] Bool::from(a >= b)),
    op!("Equal", None, |a, b| [f32, f64, C128, i32, i64, u64, Bool] Bool::from(a == b))
        .strings(|cx, a, b| zip_by_reference::<TString, _>(cx, a, b, |a, b| Ok(Bool::from(a == b))))
        .shapes(Shapes::BroadcastOr(false)),
    op!("NotEqual", None, |a, b| [f32, f64, C128, i32, i64, u64, Bool] Bool::from(a != b))
        .strings(|cx, a, b| zip_by_reference::<TString, _>(cx, a, b, |a, b| Ok(Bool::from(a != b))))
        .shapes(Shapes::BroadcastOr(true)),
    op!("LogicalAnd", None, |a, b| [Bool] Bool::from(a.get() & b.get())),
    op!("LogicalOr", None, |a, b| [Bool] Bool::from(a.get() | b.get())),
];

pub(super) fn register(registry: &mut Registry) {
    for entry in OPS {
        let shape = match entry.shapes {
            Shapes::Broadcast => broadcast_all,
            Shapes::Equal => merge_all,
            Shapes::BroadcastOr(_) => comparison_shape,
        };
        for name in entry.names {
            registry.op(name).shape(shape).kernel(prepare);
        }
    }
    registry.op("AddN").shape(merge_all).kernel(add_n);
}

/// What an op does to `f32` values, if `compute` has that function.
pub(crate) fn binary_function(op: &str) -> Option<Binary> {
    Entry::find(op)?.vector
}

/// `Pow` with this exponent as a few multiplications, if it is a small whole number.
pub(crate) fn power_function(exponent: f32) -> Option<Unary> {
    (exponent.fract() == 0.0 && exponent.abs() <= 16.0).then_some(Unary::Power(exponent as i8))
}

fn comparison_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let shapes = broadcast_all(cx);
    if cx.attrs().bool("incompatible_shape_error")? {
        return shapes;
    }
    let certain = (0..2).all(|input| cx.shape(input).to_shape().is_some())
        || (0..2).any(|input| cx.shape(input).rank() == Some(0));
    match shapes {
        Ok(_) if !certain => Ok(vec![PartialShape::unknown()]),
        Ok(shapes) => Ok(shapes),
        Err(_) => Ok(vec![PartialShape::scalar()]),
    }
}

/// An op from the table, chosen for one type. Other kernels do their arithmetic through it.
pub(crate) struct BinaryOp {
    method: Method,
    dtype: DType,
    work_type: DType,
    integers: Option<Demand>,
    is_float_power: bool,
}

#[derive(Clone, Copy)]
enum Method {
    Vector(Binary),
    Plain(Formula),
}

impl BinaryOp {
    pub(crate) fn new(op: &str, dtype: DType) -> Result<Self> {
        let entry = Entry::find(op)
            .ok_or_else(|| error!(Internal, "{op} is not an element-wise op of two inputs"))?;
        let (work_type, method) = match (wide_type(dtype), entry.vector, entry.strings) {
            (DType::F32, Some(function), _) => (DType::F32, Method::Vector(function)),
            (DType::String, _, Some(formula)) => (DType::String, Method::Plain(formula)),
            _ => for_type(op, entry.formulas, dtype)
                .map(|(work_type, formula)| (work_type, Method::Plain(formula)))?,
        };
        Ok(Self {
            method,
            dtype,
            work_type,
            integers: entry
                .integers
                .filter(|_| matches!(wide_type(dtype), DType::I32 | DType::I64 | DType::U64)),
            is_float_power: op == "Pow" && work_type == DType::F32,
        })
    }

    /// Broadcasts and combines. An owned input must be unique: the result may take its buffer.
    pub(crate) fn apply(
        &self,
        cx: &Context<'_>,
        a: Cow<'_, Tensor>,
        b: Cow<'_, Tensor>,
    ) -> Result<Tensor> {
        let (a, b) = (
            convert(cx, a, self.work_type)?,
            convert(cx, b, self.work_type)?,
        );
        if let Some(demand) = self.integers.filter(|_| !a.is_empty()) {
            demand.check(&b)?;
        }
        let result = match self.method {
            Method::Vector(function) => combine_vectors(cx, function, a, b)?,
            Method::Plain(formula) => match self.small_power(&a, &b) {
                Some(function) => apply_vector(cx, function, a)?,
                None => {
                    let result = formula(cx, &a, &b)?;
                    [a, b].into_iter().for_each(|input| recycle(cx, input));
                    result
                }
            },
        };
        if result.dtype() == self.work_type {
            narrow(cx, result, self.dtype)
        } else {
            Ok(result)
        }
    }

    /// Replaces `target`, which is unique, by its combination with a tensor of the same shape.
    pub(crate) fn update(
        &self,
        cx: &Context<'_>,
        target: &mut Tensor,
        other: &Tensor,
    ) -> Result<()> {
        ensure_same_shape(target, other)?;
        if let (Method::Vector(function), DType::F32) = (self.method, self.dtype) {
            binary(
                cx.pool(),
                function,
                Operand::Output,
                Operand::full(other.values()?),
                target.values_mut()?,
            );
        } else {
            let result = self.apply(cx, Cow::Borrowed(target), Cow::Borrowed(other))?;
            cx.recycle(std::mem::replace(target, result));
        }
        Ok(())
    }

    /// Applies the op to a kernel's first two inputs.
    fn apply_to_inputs(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Tensor> {
        let (a, b) = (inputs.take_unique(0), inputs.take_unique(1));
        self.apply(cx, owned_or(a, || &inputs[0]), owned_or(b, || &inputs[1]))
    }

    fn small_power(&self, base: &Tensor, exponent: &Tensor) -> Option<Unary> {
        let applies = self.is_float_power && exponent.len() == 1 && exponent.rank() <= base.rank();
        power_function(*applies.then(|| exponent.values().ok())??.first()?)
    }
}

impl Demand {
    fn check(self, tensor: &Tensor) -> Result<()> {
        with_element!(tensor.dtype(), [i32, i64, u64], T => {
            let (values, zero) = (tensor.values::<T>()?, T::default());
            match self {
                Self::NotZero => ensure!(!values.contains(&zero), "Integer division by zero"),
                Self::NotNegative => ensure!(
                    values.iter().all(|value| *value >= zero),
                    "Integers to negative integer powers are not allowed"
                ),
            }
            Ok(())
        })
    }
}

fn combine_vectors(
    cx: &Context<'_>,
    function: Binary,
    a: Cow<'_, Tensor>,
    b: Cow<'_, Tensor>,
) -> Result<Tensor> {
    let layout = Layout::new([a.shape(), b.shape()])?;
    let mut inputs = [Some(a), Some(b)];
    let reusable = |input: &mut Cow<'_, Tensor>| matches!(input, Cow::Owned(tensor) if tensor.len() == layout.shape.elements());
    let mut output = match inputs.iter_mut().find_map(|input| input.take_if(reusable)) {
        Some(input) if input.rank() == layout.shape.rank() && !input.is_empty() => {
            input.into_owned()
        }
        Some(input) => input.into_owned().reshaped(&layout.shape)?,
        None => cx.alloc(DType::F32, &layout.shape)?,
    };
    let operand = |index: usize| match &inputs[index] {
        Some(input) => input
            .values()
            .map(|values| Operand::Array(values, &layout.inputs[index])),
        None => Ok(Operand::Output),
    };
    binary(
        cx.pool(),
        function,
        operand(0)?,
        operand(1)?,
        output.values_mut()?,
    );
    inputs
        .into_iter()
        .flatten()
        .for_each(|input| recycle(cx, input));
    Ok(output)
}

pub(super) fn ensure_same_shape(a: &Tensor, b: &Tensor) -> Result<()> {
    let (a, b) = (a.shape(), b.shape());
    ensure!(
        a == b,
        "Inputs must have the same size and shape: {a} vs. {b}"
    );
    Ok(())
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let op = BinaryOp::new(setup.op(), setup.dtype(0))?;
    let shapes = match Entry::find(setup.op()).map(|entry| entry.shapes) {
        Some(Shapes::Equal) => Shapes::Equal,
        Some(lenient @ Shapes::BroadcastOr(_))
            if !setup.attrs().bool("incompatible_shape_error")? =>
        {
            lenient
        }
        _ => Shapes::Broadcast,
    };
    kernel(move |cx, inputs| {
        match shapes {
            Shapes::Equal => ensure_same_shape(&inputs[0], &inputs[1])?,
            Shapes::BroadcastOr(answer)
                if broadcast_dims(&[inputs[0].shape(), inputs[1].shape()]).is_none() =>
            {
                return Ok(cx.tensor(&[], &[Bool::from(answer)])?.into());
            }
            _ => {}
        }
        Ok(op.apply_to_inputs(cx, inputs)?.into())
    })
}

fn add_n(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    if setup.input_count() == 1 {
        return kernel(|_, inputs| Ok(inputs.take(0).into()));
    }
    let add = BinaryOp::new("Add", setup.dtype(0))?;
    kernel(move |cx, inputs| {
        ensure_same_shape(&inputs[0], &inputs[1])?;
        let mut sum = add.apply_to_inputs(cx, inputs)?;
        (2..inputs.count()).try_for_each(|term| add.update(cx, &mut sum, &inputs[term]))?;
        Ok(sum.into())
    })
}
