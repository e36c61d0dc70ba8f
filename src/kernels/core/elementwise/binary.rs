//! Element-wise ops of two inputs, and `AddN`.

use std::borrow::Cow;

use millrace_compute::elementwise::{Binary, Operand, Unary, binary};
use millrace_exec::{Context, Inputs, Kernel, Prepare, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::DType::{
    BF16, Complex64, Complex128, F16, F32, F64, I8, I16, I32, I64, QI8, QI16, QI32, QU8, QU16, U8,
    U16, U32, U64,
};
use millrace_tensor::{
    Bool, Complex64 as C128, DType, PartialShape, Result, TString, Tensor, ensure, error,
    with_element,
};

use super::broadcasting::{
    FUNCTION_COST, Layout, PLAIN_COST, broadcast_all, broadcast_dims, merge_all, zip_by_reference,
};
use super::for_type;
use super::formulas::{
    complex_quotient, concatenate, floored, integer_power, maximum, minimum, opposes,
};
use super::unary::apply_vector;
use crate::binary_op as op;
use crate::cast::storage;
use crate::in_place::{owned_or, recycle};
use crate::shapes::unchanged;
use crate::types::{NUMBERS, REALS, SIGNED_NUMBERS};
use crate::widen::{convert, narrow, wide_type};

/// Computes an op for one type, given the rough cycles for an element.
pub type Formula = fn(&Context<'_>, &Tensor, &Tensor, usize) -> Result<Tensor>;

/// A line in a table of ops; see [`binary_op!`](crate::binary_op).
pub struct Entry {
    names: &'static [&'static str],
    /// The values of the attribute `T`; none for an op without it.
    types: &'static [DType],
    /// Serves `f32` and the halves.
    vector: Option<Binary>,
    formulas: &'static [(DType, Formula)],
    strings: Option<Formula>,
    shapes: Shapes,
    integers: Option<Demand>,
    cost: usize,
}

/// How the shapes of an op's inputs must be related.
#[derive(Clone, Copy, PartialEq)]
pub enum Shapes {
    /// They broadcast.
    Broadcast,
    /// They are the same.
    Equal,
    /// They have as many elements, and the result has the first one.
    EqualCounts,
    /// They broadcast. If they do not, an attribute may ask for this scalar answer instead of an error.
    BroadcastOr(bool),
}

/// What an op's second input must be if it holds integers.
#[derive(Clone, Copy)]
pub enum Demand {
    /// A divisor.
    NotZero,
    /// An exponent.
    NotNegative,
}

/// `binary_op!("Name" | "Alias", all its types, |a, b| [types] formula; [other types] their formula)`.
///
/// A type without a formula is computed in its [wide type](crate::widen::wide_type).
#[macro_export]
macro_rules! binary_op {
    ($($name:literal)|+, $types:expr, |$a:ident, $b:ident| $([$($type:ty),+] $formula:expr);+) => {
        $crate::elementwise::binary::Entry::new(&[$($name),+], $types, &[
            $($((<$type as millrace_tensor::Element>::DTYPE, |cx, a, b, cost| {
                $crate::elementwise::broadcasting::zip::<$type, _>(cx, a, b, cost, |a, b, results| {
                    $crate::elementwise::vectorized_for::<$type>(#[inline(always)] || {
                        for (result, (&$a, &$b)) in results.iter_mut().zip(a.iter().zip(b)) {
                            *result = $formula;
                        }
                    })
                })
            })),+),+
        ])
    };
}

impl Entry {
    /// An op that broadcasts, with a formula for each type that it computes in.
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
            strings: None,
            shapes: Shapes::Broadcast,
            integers: None,
            cost: PLAIN_COST,
        }
    }

    /// The rule for the shapes, if it is not broadcasting.
    pub const fn shapes(self, shapes: Shapes) -> Self {
        Self { shapes, ..self }
    }

    /// Refuses integers for which the formula is not defined.
    pub const fn integers(self, demand: Demand) -> Self {
        Self {
            integers: Some(demand),
            ..self
        }
    }

    /// The rough cycles for an element, which decide when threads share the work.
    pub const fn cost(self, cost: usize) -> Self {
        Self { cost, ..self }
    }

    const fn vector(self, function: Binary) -> Self {
        Self {
            vector: Some(function),
            ..self
        }
    }

    const fn strings(self, formula: Formula) -> Self {
        Self {
            strings: Some(formula),
            ..self
        }
    }

    fn find(table: &'static [Self], op: &str) -> Result<&'static Self> {
        (table.iter().find(|entry| entry.names.contains(&op)))
            .ok_or_else(|| error!(Internal, "{op} is not an element-wise op of two inputs"))
    }
}

#[rustfmt::skip]
const ADDENDS: &[DType] = &[
    F16, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Complex64, Complex128, DType::String,
];
#[rustfmt::skip]
const COMPARABLE: &[DType] = &[
    F16, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Complex64, Complex128, DType::String, DType::Bool,
    QI8, QI16, QI32, QU8, QU16,
];

#[rustfmt::skip]
static OPS: &[Entry] = &[
    op!("Add" | "AddV2", ADDENDS, |a, b| [f64, C128] a + b; [i32, i64, u64] a.wrapping_add(b))
        .vector(Binary::Add)
        .strings(|cx, a, b, _| zip_by_reference(cx, a, b, concatenate)),
    op!("Sub", NUMBERS, |a, b| [f64, C128] a - b; [i32, i64, u64] a.wrapping_sub(b)).vector(Binary::Sub),
    op!("Mul", NUMBERS, |a, b| [f64, C128] a * b; [i32, i64, u64] a.wrapping_mul(b)).vector(Binary::Mul),
    op!("Div" | "RealDiv", NUMBERS, |a, b| [f64] a / b; [C128] complex_quotient(a, b); [i32, i64, u64] a.wrapping_div(b))
        .vector(Binary::Div)
        .integers(Demand::NotZero),
    op!("FloorDiv", REALS, |a, b| [f32, f64] (a / b).floor(); [u64] a / b;
        [i32, i64] a.wrapping_div(b).wrapping_sub(opposes(a.wrapping_rem(b), b).into()))
        .integers(Demand::NotZero),
    op!("FloorMod", REALS, |a, b| [f32, f64, u64] floored(a % b, b); [i32, i64] floored(a.wrapping_rem(b), b))
        .integers(Demand::NotZero),
    op!("Pow", SIGNED_NUMBERS, |a, b| [f32, f64] a.powf(b); [C128] a.powc(b); [i32, i64] integer_power(a, b))
        .integers(Demand::NotNegative)
        .cost(FUNCTION_COST),
    op!("Maximum", REALS, |a, b| [f64, i32, i64, u64] maximum(a, b)).vector(Binary::Maximum),
    op!("Minimum", REALS, |a, b| [f64, i32, i64, u64] minimum(a, b)).vector(Binary::Minimum),
    op!("SquaredDifference", SIGNED_NUMBERS, |a, b| [f64] (a - b) * (a - b);
        [C128] (a - b) * (a - b).conj(); [i32, i64] a.wrapping_sub(b).wrapping_pow(2))
        .vector(Binary::SquaredDifference),
    op!("ReluGrad", REALS, |a, b| [f64] a * f64::from(b > 0.0); [i32, i64, u64] if b > 0 { a } else { 0 })
        .vector(Binary::ReluGradient)
        .shapes(Shapes::Equal),
    op!("Relu6Grad", REALS, |a, b| [f64] a * f64::from(b > 0.0 && b < 6.0);
        [i32, i64, u64] if b > 0 && b < 6 { a } else { 0 })
        .vector(Binary::Relu6Gradient)
        .shapes(Shapes::Equal),
    op!("Less", REALS, |a, b| [f32, f64, i32, i64, u64] Bool::from(a < b)),
    op!("LessEqual", REALS, |a, b| [f32, f64, i32, i64, u64] Bool::from(a <= b)),
    op!("Greater", REALS, |a, b| [f32, f64, i32, i64, u64] Bool::from(a > b)),
    op!("GreaterEqual", REALS, |a, b| [f32, f64, i32, i64, u64] Bool::from(a >= b)),
    op!("Equal", COMPARABLE, |a, b| [f32, f64, C128, i32, i64, u64, Bool] Bool::from(a == b))
        .strings(|cx, a, b, _| zip_by_reference::<TString, _>(cx, a, b, |a, b| Ok(Bool::from(a == b))))
        .shapes(Shapes::BroadcastOr(false)),
    op!("NotEqual", COMPARABLE, |a, b| [f32, f64, C128, i32, i64, u64, Bool] Bool::from(a != b))
        .strings(|cx, a, b, _| zip_by_reference::<TString, _>(cx, a, b, |a, b| Ok(Bool::from(a != b))))
        .shapes(Shapes::BroadcastOr(true)),
    op!("LogicalAnd", &[], |a, b| [Bool] Bool::from(a.get() & b.get())),
    op!("LogicalOr", &[], |a, b| [Bool] Bool::from(a.get() | b.get())),
];

pub(super) fn register(registry: &mut Registry) {
    register_table(registry, OPS, |setup| prepare(OPS, setup));
    registry.op("AddN").shape(merge_all).kernel(add_n);
}

/// Adds the ops of a table. `kernel` passes that table to [`prepare`].
pub fn register_table(registry: &mut Registry, table: &[Entry], kernel: Prepare) {
    for entry in table {
        let shape = match entry.shapes {
            Shapes::Broadcast => broadcast_all,
            Shapes::Equal => merge_all,
            Shapes::EqualCounts => unchanged,
            Shapes::BroadcastOr(_) => comparison_shape,
        };
        for name in entry.names {
            let mut op = registry.op(name);
            op.shape(shape).kernel(kernel);
            if !entry.types.is_empty() {
                op.types("T", entry.types);
            }
        }
    }
}

/// What an op does to `f32` values, if `compute` has that function.
pub(crate) fn binary_function(op: &str) -> Option<Binary> {
    OPS.iter().find(|entry| entry.names.contains(&op))?.vector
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
pub struct BinaryOp {
    method: Method,
    dtype: DType,
    work_type: DType,
    integers: Option<Demand>,
    is_float_power: bool,
    cost: usize,
}

#[derive(Clone, Copy)]
enum Method {
    Vector(Binary),
    Plain(Formula),
}

impl BinaryOp {
    /// One of this module's ops, such as `Add` or `Maximum`.
    pub fn new(op: &str, dtype: DType) -> Result<Self> {
        Self::from_entry(Entry::find(OPS, op)?, dtype)
    }

    fn from_entry(entry: &Entry, dtype: DType) -> Result<Self> {
        let op = entry.names[0];
        let (work_type, method) = match (wide_type(dtype), entry.vector, entry.strings) {
            (F32, Some(function), _) => (F32, Method::Vector(function)),
            (DType::String, _, Some(formula)) => (DType::String, Method::Plain(formula)),
            _ => for_type(op, entry.formulas, storage(dtype))
                .map(|(work_type, formula)| (work_type, Method::Plain(formula)))?,
        };
        Ok(Self {
            method,
            dtype,
            work_type,
            integers: entry
                .integers
                .filter(|_| matches!(wide_type(dtype), I32 | I64 | U64)),
            is_float_power: op == "Pow" && work_type == F32,
            cost: entry.cost,
        })
    }

    /// Broadcasts and combines. An owned input must be unique: the result may take its buffer.
    pub fn apply(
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
                    let result = formula(cx, &a, &b, self.cost)?;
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
    pub fn update(&self, cx: &Context<'_>, target: &mut Tensor, other: &Tensor) -> Result<()> {
        ensure_same_shape(target, other)?;
        if let (Method::Vector(function), F32) = (self.method, self.dtype) {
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
        None => cx.alloc(F32, &layout.shape)?,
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

/// Fails unless two inputs have the same shape.
pub fn ensure_same_shape(a: &Tensor, b: &Tensor) -> Result<()> {
    let (a, b) = (a.shape(), b.shape());
    ensure!(
        a == b,
        "Inputs must have the same size and shape: {a} vs. {b}"
    );
    Ok(())
}

/// The kernel of an op in `table`.
pub fn prepare(table: &'static [Entry], setup: &Setup<'_>) -> Result<Box<dyn Kernel>> {
    let entry = Entry::find(table, setup.op())?;
    let op = BinaryOp::from_entry(entry, setup.dtype(0))?;
    let shapes = match entry.shapes {
        Shapes::BroadcastOr(_) if setup.attrs().bool("incompatible_shape_error")? => {
            Shapes::Broadcast
        }
        shapes => shapes,
    };
    kernel(move |cx, inputs| {
        match shapes {
            Shapes::Equal => ensure_same_shape(&inputs[0], &inputs[1])?,
            Shapes::EqualCounts if inputs[0].shape() != inputs[1].shape() => {
                let (a, b) = (&inputs[0], &inputs[1]);
                ensure!(
                    a.len() == b.len(),
                    "Inputs must have the same number of elements: {} vs. {}",
                    a.shape(),
                    b.shape()
                );
                let b = b.clone().reshaped(a.shape())?;
                return Ok(op.apply(cx, Cow::Borrowed(a), Cow::Borrowed(&b))?.into());
            }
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
    if setup.dtype(0) == DType::Variant {
        return kernel(crate::variant::add_all);
    }
    let add = BinaryOp::new("Add", setup.dtype(0))?;
    kernel(move |cx, inputs| {
        ensure_same_shape(&inputs[0], &inputs[1])?;
        let mut sum = add.apply_to_inputs(cx, inputs)?;
        (2..inputs.count()).try_for_each(|term| add.update(cx, &mut sum, &inputs[term]))?;
        Ok(sum.into())
    })
}
