//! What a case is, and the words that describe one.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use millrace_graph::AttrValue;
use millrace_tape::{Argument, Builder, Term};
use millrace_tensor::{Bool, Element};
pub use millrace_tensor::{DType, Tensor};

use crate::numbers::{from_reals, seeded};

type Formula = dyn for<'a> Fn(&'a Builder<'a>, &[Term<'a>]) -> Vec<Term<'a>> + Send + Sync;

#[derive(Clone)]
enum Elements {
    /// Drawn evenly from a range.
    Seeded(f64, f64),
    Given(Vec<f64>),
    Other(Tensor),
    List(Vec<Input>),
}

/// One input argument of a case.
#[derive(Clone)]
pub struct Input {
    elements: Elements,
    dtype: DType,
    dims: Vec<usize>,
    pub is_differentiated: bool,
    pub is_variable: bool,
    pub is_reference: bool,
    pub is_constant: bool,
}

fn input(elements: Elements, dtype: DType, dims: &[usize]) -> Input {
    Input {
        is_differentiated: !matches!(elements, Elements::Other(_)),
        elements,
        dtype,
        dims: dims.to_vec(),
        is_variable: false,
        is_reference: false,
        is_constant: false,
    }
}

/// Seeded float64 numbers between -1 and 1.
pub fn real(dims: &[usize]) -> Input {
    input(Elements::Seeded(-1.0, 1.0), DType::F64, dims)
}

/// Seeded complex128 numbers with both parts between -1 and 1.
pub fn complex(dims: &[usize]) -> Input {
    input(Elements::Seeded(-1.0, 1.0), DType::Complex128, dims)
}

/// A float64 vector.
pub fn values(values: &[f64]) -> Input {
    input(Elements::Given(values.into()), DType::F64, &[values.len()])
}

/// A float64 scalar.
pub fn scalar(value: f64) -> Input {
    values(&[value]).shaped(&[])
}

/// Any tensor, which is not differentiated.
pub fn tensor(tensor: Tensor) -> Input {
    let (dtype, shape) = (tensor.dtype(), tensor.shape().clone());
    input(Elements::Other(tensor), dtype, &shape)
}

fn vector<T: Element>(values: &[T]) -> Input {
    tensor(Tensor::from_slice(&[values.len()], values).unwrap())
}

/// An int32 scalar.
pub fn int(value: i32) -> Input {
    ints(&[value]).shaped(&[])
}

/// An int32 vector.
pub fn ints(values: &[i32]) -> Input {
    vector(values)
}

/// An int64 vector.
pub fn longs(values: &[i64]) -> Input {
    vector(values)
}

/// A boolean vector.
pub fn bools(values: &[bool]) -> Input {
    vector(&values.iter().map(|&b| Bool::from(b)).collect::<Vec<_>>())
}

/// An argument that is a list.
pub fn list(items: impl IntoIterator<Item = Input>) -> Input {
    input(Elements::List(Vec::from_iter(items)), DType::F64, &[])
}

impl Input {
    /// Draws the numbers from another range.
    pub fn within(mut self, low: f64, high: f64) -> Self {
        self.elements = Elements::Seeded(low, high);
        self
    }

    /// The same elements in another shape.
    pub fn shaped(mut self, dims: &[usize]) -> Self {
        self.dims = dims.to_vec();
        self
    }

    /// In float32 or complex64, for an op that has nothing wider.
    pub fn single(mut self) -> Self {
        self.dtype = match self.dtype {
            DType::Complex128 => DType::Complex64,
            _ => DType::F32,
        };
        self
    }

    /// Not differentiated.
    pub fn fixed(mut self) -> Self {
        self.is_differentiated = false;
        self
    }

    /// A `Const` in every graph, for a rule that must know the elements. Not differentiated.
    pub fn constant(mut self) -> Self {
        self.is_constant = true;
        self.fixed()
    }

    /// The handle of a variable with this value.
    pub fn variable(mut self) -> Self {
        self.is_variable = true;
        self
    }

    /// A reference variable with this value, which only a graph can have.
    pub fn reference(mut self) -> Self {
        self.is_reference = true;
        self.variable()
    }

    fn tensor(&self, seed: u64) -> Tensor {
        match &self.elements {
            &Elements::Seeded(low, high) => seeded(self.dtype, &self.dims, low..high, seed),
            Elements::Given(values) => from_reals(self.dtype, &self.dims, values),
            Elements::Other(tensor) => tensor.clone().reshaped(&self.dims).unwrap(),
            Elements::List(_) => panic!("lists do not nest"),
        }
    }

    fn items(&self) -> &[Self] {
        match &self.elements {
            Elements::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }
}

/// A function of some tensors, and the point at which its gradient is checked.
pub struct Case {
    pub name: String,
    arguments: Vec<Input>,
    /// Without one, the name is that of an op.
    formula: Option<Box<Formula>>,
    attrs: Vec<(&'static str, AttrValue)>,
    outputs: Option<Vec<usize>>,
    pub is_twice: bool,
    pub is_graph_only: bool,
    pub graph_version: Option<i32>,
    pub step: Option<f64>,
    pub tolerance: Option<f64>,
}

/// One op.
pub fn op(name: &str, inputs: impl IntoIterator<Item = Input>) -> Case {
    Case {
        name: name.into(),
        arguments: Vec::from_iter(inputs),
        formula: None,
        attrs: Vec::new(),
        outputs: None,
        is_twice: false,
        is_graph_only: false,
        graph_version: None,
        step: None,
        tolerance: None,
    }
}

/// Any ops. `formula` gets the inputs with lists flattened.
pub fn formula(
    name: &str,
    inputs: impl IntoIterator<Item = Input>,
    formula: impl for<'a> Fn(&'a Builder<'a>, &[Term<'a>]) -> Vec<Term<'a>> + Send + Sync + 'static,
) -> Case {
    Case {
        formula: Some(Box::new(formula)),
        ..op(name, inputs)
    }
}

/// The words that qualify a case.
impl Case {
    /// Sets an attribute of the op.
    pub fn attr(mut self, name: &'static str, value: impl Into<AttrValue>) -> Self {
        self.attrs.push((name, value.into()));
        self
    }

    /// Checks these outputs, instead of all that are real or complex.
    pub fn outputs(mut self, outputs: &[usize]) -> Self {
        self.outputs = Some(outputs.to_vec());
        self
    }

    /// Checks second derivatives too.
    pub fn twice(mut self) -> Self {
        self.is_twice = true;
        self
    }

    /// For ops that cannot run eagerly.
    pub fn graph_only(mut self) -> Self {
        self.is_graph_only = true;
        self
    }

    /// For ops that only old graphs may have.
    pub fn graph_version(mut self, version: i32) -> Self {
        self.graph_version = Some(version);
        self
    }

    /// Sets the step of the finite differences.
    pub fn step(mut self, step: f64) -> Self {
        self.step = Some(step);
        self
    }

    /// Sets the largest error, relative to the gradient's largest element or to 1.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.tolerance = Some(tolerance);
        self
    }
}

/// The name, and enough of the rest to tell the cases of one op apart.
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inputs = self.arguments.iter().flat_map(Input::items);
        let inputs = inputs.map(|input| format!("{} {:?}", input.dtype, input.dims));
        let attrs = self
            .attrs
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        write!(
            f,
            "{}({})",
            self.name,
            Vec::from_iter(inputs.chain(attrs)).join(", ")
        )
    }
}

/// What the checks ask of a case.
impl Case {
    /// The inputs with lists flattened, and their values, which no other case affects.
    pub fn inputs(&self) -> Vec<(Input, Tensor)> {
        let inputs = self.arguments.iter().flat_map(Input::items).enumerate();
        let with_value = |(index, input): (usize, &Input)| {
            let mut seed = DefaultHasher::new();
            (&self.name, index).hash(&mut seed);
            (input.clone(), input.tensor(seed.finish()))
        };
        inputs.map(with_value).collect()
    }

    /// Emits the ops, and returns the outputs that are checked.
    pub fn emit<'a>(&self, builder: &'a Builder<'a>, inputs: &[Term<'a>]) -> Vec<Term<'a>> {
        let mut all = match &self.formula {
            Some(formula) => formula(builder, inputs),
            None => self.emit_op(builder, inputs),
        };
        if let Some(chosen) = &self.outputs {
            return chosen.iter().filter_map(|&i| all.get(i).copied()).collect();
        }
        all.retain(|term| term.is_complex() || matches!(term.dtype(), DType::F32 | DType::F64));
        all
    }

    fn emit_op<'a>(&self, builder: &'a Builder<'a>, inputs: &[Term<'a>]) -> Vec<Term<'a>> {
        let mut values = inputs.iter().filter_map(|term| term.value());
        let argument = |input: &Input| match &input.elements {
            Elements::List(items) => {
                Some(Argument::List(values.by_ref().take(items.len()).collect()))
            }
            _ => values.next().map(Argument::One),
        };
        let arguments: Vec<_> = self.arguments.iter().filter_map(argument).collect();
        match builder.emitter().emit(&self.name, &arguments, &self.attrs) {
            Ok(outputs) => outputs.iter().map(|&value| builder.term(value)).collect(),
            Err(error) => vec![builder.fail(error)],
        }
    }
}
