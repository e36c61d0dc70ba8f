//! Gradient rules run eagerly.

use std::cell::RefCell;
use std::sync::Arc;

use millrace_exec::Device;
use millrace_graph::{AttrValue, Content, Function, FunctionLibrary, OpRegistry};
use millrace_tape::{Argument, Builder, Emitter, FlowCache, Gradient, Term, Value, Values};
use millrace_tensor::{DType, PartialShape, Result, Tensor, error};

use super::saved::{Saved, variable};
use crate::parallel::components;
use crate::{Context, Op, SharedHandle, TensorHandle};

/// Executes each op that it is given, so that active tapes record it. It holds every value until
/// it is dropped.
pub struct EagerEmitter<'a> {
    context: &'a Context,
    values: RefCell<Vec<Saved>>,
    /// The number of the reverse pass that it serves.
    pub(super) pass: u64,
}

impl<'a> EagerEmitter<'a> {
    /// An emitter without values.
    pub fn new(context: &'a Context) -> Self {
        Self {
            context,
            values: Vec::with_capacity(16).into(),
            pass: 0,
        }
    }

    /// The value that stands for a handle.
    pub fn value(&self, handle: SharedHandle) -> Value {
        self.add(Saved::Whole(handle))
    }

    /// The handle that a value stands for.
    pub fn handle(&self, value: Value) -> Result<SharedHandle> {
        self.values.borrow()[value.0].handle().cloned()
    }

    pub(super) fn add(&self, saved: Saved) -> Value {
        let mut values = self.values.borrow_mut();
        values.push(saved);
        Value(values.len() - 1)
    }

    /// The type and shape of a variable's value, as far as its components agree.
    fn content(&self, handle: &SharedHandle) -> Result<Content> {
        if let Some(parts) = components(handle)? {
            let mut common = self.content(&parts[0])?;
            for part in &parts[1..] {
                common.shape = common.shape.generalize(&self.content(part)?.shape);
            }
            return Ok(common);
        }
        let variable = variable(handle)?;
        // Its assignment may still be queued.
        self.context.executor().wait()?;
        let held = variable.read()?;
        Ok(Content::new(held.dtype(), held.shape().into()))
    }

    /// Computes one formula.
    pub(super) fn compute(
        &self,
        formula: impl for<'b> FnOnce(&'b Builder<'b>) -> Option<Gradient<Term<'b>>>,
    ) -> Result<Gradient<SharedHandle>> {
        let builder = Builder::new(self);
        let result = formula(&builder).and_then(Gradient::values);
        builder.check()?;
        (result.ok_or_else(|| error!(Internal, "a formula has no result"))?)
            .try_map(|value| self.handle(value))
    }

    /// Like [`Self::compute`], as one tensor.
    pub(super) fn compute_dense(
        &self,
        formula: impl for<'b> FnOnce(&'b Builder<'b>) -> Term<'b>,
    ) -> Result<SharedHandle> {
        self.compute(|builder| Some(formula(builder).into()))
            .and_then(|gradient| self.context.dense_gradient(gradient))
    }
}

impl Context {
    /// The whole of a gradient, as one tensor.
    pub fn dense_gradient(&self, gradient: Gradient<SharedHandle>) -> Result<SharedHandle> {
        if let Gradient::Dense(whole) = gradient {
            return Ok(whole);
        }
        let emitter = EagerEmitter::new(self);
        let rows = gradient.map(|part| emitter.value(part));
        emitter.compute_dense(|builder| rows.map(|part| builder.term(part)).dense())
    }
}

impl Emitter for EagerEmitter<'_> {
    fn emit(&self, op: &str, inputs: &[Argument], attrs: &[(&str, AttrValue)]) -> Result<Values> {
        let mut op = Op::new(op);
        for (name, value) in attrs {
            op.set_attr(name, value.into())?;
        }
        for input in inputs {
            match input {
                &Argument::One(value) => op.add_input(self.handle(value)?),
                Argument::List(values) => {
                    let handles = values.iter().map(|&value| self.handle(value));
                    op.add_input_list(handles.collect::<Result<Vec<_>>>()?.into_iter());
                }
            }
        }
        let mut outputs = Values::new();
        (self.context).execute(&mut op, usize::MAX, |made| outputs.push(self.value(made)))?;
        Ok(outputs)
    }

    fn constant(&self, tensor: Tensor) -> Result<Value> {
        Ok(self.value(TensorHandle::new(tensor, Device::host())))
    }

    fn dtype(&self, value: Value) -> DType {
        self.values.borrow()[value.0].dtype()
    }

    fn shape(&self, value: Value) -> PartialShape {
        // The failure of a queued op comes out when the tensor is used.
        (self.values.borrow()[value.0].shape()).map_or(PartialShape::unknown(), PartialShape::from)
    }

    fn known(&self, value: Value) -> Option<Tensor> {
        self.handle(value).ok()?.tensor().ok().cloned()
    }

    fn contents(&self, value: Value) -> Vec<Content> {
        Vec::from_iter(self.handle(value).and_then(|handle| self.content(&handle)))
    }

    fn pass_name(&self) -> String {
        format!("tape_{}", self.pass)
    }

    fn ops(&self) -> Arc<OpRegistry> {
        self.context.engine.runtime.registry().ops().clone()
    }

    fn functions(&self) -> FunctionLibrary {
        self.context.engine.runtime.library()
    }

    fn cache(&self) -> Option<&FlowCache> {
        Some(&self.context.derived)
    }

    fn add_function(&self, function: Function) -> Result<()> {
        self.context.add_derived_function(Arc::new(function))
    }
}
