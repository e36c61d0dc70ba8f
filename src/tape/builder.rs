//! Emitting ops without a `?` after each.

use std::cell::OnceCell;

use millrace_graph::{AttrValue, Attrs};
use millrace_tensor::{DType, Element, Error, Result, Tensor, error};
use smallvec::SmallVec;

use crate::{Argument, Emitter, Term, Value, Values};

/// Makes [`Term`]s. After the first failure it emits nothing more, and keeps that error for
/// [`Builder::check`], so that a rule reads as its formula.
pub struct Builder<'a> {
    emitter: &'a dyn Emitter,
    failure: OnceCell<Error>,
}

impl<'a> Builder<'a> {
    /// A builder that hands its ops to `emitter`.
    pub fn new(emitter: &'a dyn Emitter) -> Self {
        Self {
            emitter,
            failure: OnceCell::new(),
        }
    }

    /// Where the ops go.
    pub fn emitter(&self) -> &'a dyn Emitter {
        self.emitter
    }

    /// The first failure, if there was one.
    pub fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// The term for a value of the emitter.
    pub fn term(&self, value: Value) -> Term<'_> {
        Term::new(self, Some(value))
    }

    /// Notes a failure, and returns a term that stands for what could not be made.
    pub fn fail(&self, error: Error) -> Term<'_> {
        self.failure.get_or_init(|| error);
        Term::new(self, None)
    }

    /// Starts to describe an op.
    pub fn call<'b>(&'b self, op: &'b str) -> Call<'b> {
        Call {
            builder: self,
            op,
            inputs: SmallVec::new(),
            attrs: SmallVec::new(),
        }
    }

    /// The first output of an op that needs no attributes.
    pub fn apply<'b>(&'b self, op: &'b str, inputs: &[Term<'b>]) -> Term<'b> {
        self.call(op).inputs(inputs).output()
    }

    /// A constant.
    pub fn constant(&self, tensor: Result<Tensor>) -> Term<'_> {
        match tensor.and_then(|tensor| self.emitter.constant(tensor)) {
            Ok(value) => self.term(value),
            Err(error) => self.fail(error),
        }
    }

    /// A constant vector.
    pub fn vector<T: Element>(&self, values: &[T]) -> Term<'_> {
        self.constant(Tensor::from_slice(&[values.len()], values))
    }

    /// An int32 scalar.
    pub fn int(&self, value: i32) -> Term<'_> {
        self.constant(Tensor::scalar(value))
    }

    /// A scalar of any numeric type.
    pub fn number(&self, value: f64, dtype: DType) -> Term<'_> {
        match dtype {
            DType::F32 => self.constant(Tensor::scalar(value as f32)),
            DType::I32 => self.int(value as i32),
            DType::I64 => self.constant(Tensor::scalar(value as i64)),
            _ => self.constant(Tensor::scalar(value)).cast(dtype),
        }
    }
}

/// An op being described. Its inputs come in the order of its signature.
#[must_use]
pub struct Call<'a> {
    builder: &'a Builder<'a>,
    op: &'a str,
    inputs: SmallVec<[Argument; 4]>,
    attrs: SmallVec<[(&'a str, AttrValue); 4]>,
}

impl<'a> Call<'a> {
    /// Gives one tensor to the next input argument.
    pub fn input(mut self, term: Term<'a>) -> Self {
        self.inputs.extend(term.value().map(Argument::One));
        self
    }

    /// Gives one tensor to each of the next input arguments.
    pub fn inputs(self, terms: &[Term<'a>]) -> Self {
        terms.iter().copied().fold(self, Self::input)
    }

    /// Gives a list of tensors to the next input argument.
    pub fn list(mut self, terms: impl IntoIterator<Item = Term<'a>>) -> Self {
        let values = terms.into_iter().filter_map(Term::value).collect();
        self.inputs.push(Argument::List(values));
        self
    }

    /// Sets an attribute.
    pub fn attr(mut self, name: &'a str, value: impl Into<AttrValue>) -> Self {
        self.attrs.push((name, value.into()));
        self
    }

    /// Copies those of the attributes `names` that `attrs` has.
    pub fn attrs_from(mut self, attrs: &Attrs, names: &[&'a str]) -> Self {
        let found = |&name| Some((name, attrs.get(name)?.clone()));
        self.attrs.extend(names.iter().filter_map(found));
        self
    }

    /// Emits the op, and returns its first output.
    pub fn output(self) -> Term<'a> {
        let [first] = self.outputs();
        first
    }

    /// Emits the op, and returns its first `N` outputs.
    pub fn outputs<const N: usize>(self) -> [Term<'a>; N] {
        let values = self.emit();
        std::array::from_fn(|i| self.nth(&values, i))
    }

    /// Emits the op, and returns its first `count` outputs.
    pub fn output_list(self, count: usize) -> Vec<Term<'a>> {
        let values = self.emit();
        (0..count).map(|i| self.nth(&values, i)).collect()
    }

    fn emit(&self) -> Values {
        let emitter = self.builder.emitter;
        let emitted =
            (self.builder.check()).and_then(|()| emitter.emit(self.op, &self.inputs, &self.attrs));
        emitted.unwrap_or_else(|error| {
            self.builder.fail(error);
            Values::new()
        })
    }

    fn nth(&self, values: &[Value], i: usize) -> Term<'a> {
        match values.get(i) {
            Some(&value) => self.builder.term(value),
            None => (self.builder).fail(error!(Internal, "{} has no output {i}", self.op)),
        }
    }
}
