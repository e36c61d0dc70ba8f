//! One application of a rule.

use std::cell::RefCell;

use millrace_graph::Attrs;
use millrace_tensor::{Result, error};

use crate::{Builder, Call, Gradient, Term, Value};

/// An op as it ran, or stands in a graph. Lists of tensors are flattened.
#[derive(Clone, Copy)]
pub struct Forward<'a> {
    /// The name of the op or function.
    pub op: &'a str,
    /// Its attributes, defaults included.
    pub attrs: &'a Attrs,
    /// Its inputs.
    pub inputs: &'a [Value],
    /// Its outputs.
    pub outputs: &'a [Value],
}

/// What a rule works with: the op, the gradients of its outputs, and a place for those of its inputs.
pub struct Backward<'a> {
    builder: &'a Builder<'a>,
    forward: Forward<'a>,
    output_gradients: &'a [Option<Gradient>],
    wanted: &'a [bool],
    input_gradients: RefCell<Vec<Option<Gradient>>>,
}

impl<'a> Backward<'a> {
    pub(crate) fn new(
        builder: &'a Builder<'a>,
        forward: Forward<'a>,
        output_gradients: &'a [Option<Gradient>],
        wanted: &'a [bool],
    ) -> Self {
        Self {
            builder,
            forward,
            output_gradients,
            wanted,
            input_gradients: vec![None; forward.inputs.len()].into(),
        }
    }

    pub(crate) fn finish(self) -> Result<Vec<Option<Gradient>>> {
        self.builder.check()?;
        Ok(self.input_gradients.into_inner())
    }

    /// Makes constants and ops.
    pub fn builder(&self) -> &'a Builder<'a> {
        self.builder
    }

    /// Starts to describe an op of the gradient.
    pub fn call(&self, op: &'a str) -> Call<'a> {
        self.builder.call(op)
    }

    pub(crate) fn forward(&self) -> Forward<'a> {
        self.forward
    }

    /// The name of the op.
    pub fn name(&self) -> &'a str {
        self.forward.op
    }

    /// The attributes of the op.
    pub fn attrs(&self) -> &'a Attrs {
        self.forward.attrs
    }

    /// How many inputs the op has.
    pub fn input_count(&self) -> usize {
        self.forward.inputs.len()
    }

    /// How many outputs the op has.
    pub fn output_count(&self) -> usize {
        self.forward.outputs.len()
    }

    /// Input `i` of the op.
    pub fn input(&self, i: usize) -> Term<'a> {
        self.nth(self.forward.inputs, "input", i)
    }

    /// The first `N` inputs of the op.
    pub fn inputs<const N: usize>(&self) -> [Term<'a>; N] {
        std::array::from_fn(|i| self.input(i))
    }

    /// Output `i` of the op.
    pub fn output(&self, i: usize) -> Term<'a> {
        self.nth(self.forward.outputs, "output", i)
    }

    /// The gradient of output `i` as it came, if one came.
    pub fn given(&self, i: usize) -> Option<Gradient<Term<'a>>> {
        let gradient = (*self.output_gradients.get(i)?)?;
        Some(gradient.map(|value| self.builder.term(value)))
    }

    /// The gradient of output `i` as one tensor. If none came, zeros are made now.
    pub fn grad(&self, i: usize) -> Term<'a> {
        (self.given(i)).map_or_else(|| self.output(i).zeros_like(), Gradient::dense)
    }

    /// The gradient of every output, as [`Backward::grad`] gives it.
    pub fn grads(&self) -> impl Iterator<Item = Term<'a>> {
        (0..self.output_count()).map(|i| self.grad(i))
    }

    /// Whether anyone needs the gradient of input `i`.
    pub fn wants(&self, i: usize) -> bool {
        self.wanted.get(i) == Some(&true)
    }

    /// Sets the gradient of input `i`. The formula is emitted only if that gradient is wanted.
    pub fn give<G: Into<Gradient<Term<'a>>>>(&self, i: usize, formula: impl FnOnce() -> G) {
        if self.wants(i) {
            self.set(i, formula().into());
        }
    }

    /// Sets the gradients of the inputs from `first` on, for a formula that makes them together.
    pub fn give_all(&self, first: usize, gradients: impl IntoIterator<Item = Term<'a>>) {
        ((first..).zip(gradients)).for_each(|(i, gradient)| self.give(i, || gradient));
    }

    /// Like [`Backward::give`] for an input that was broadcast to the shape of the formula.
    pub fn give_broadcast(&self, i: usize, formula: impl FnOnce() -> Term<'a>) {
        self.give(i, || formula().unbroadcast(self.input(i)));
    }

    fn set(&self, i: usize, gradient: Gradient<Term<'a>>) {
        self.input_gradients.borrow_mut()[i] = gradient.values();
    }

    fn nth(&self, values: &[Value], side: &str, i: usize) -> Term<'a> {
        match values.get(i) {
            Some(&value) => self.builder.term(value),
            None => (self.builder).fail(error!(Internal, "{} has no {side} {i}", self.name())),
        }
    }
}
