//! What the op of a dataset is given.

use std::sync::Arc;
use std::vec;

use millrace_exec::{Callable, Context};
use millrace_graph::Attrs;
use millrace_tensor::{Bool, Result, TString, Tensor, bail, ensure, error};

use super::{Cursor, Dataset};
use crate::element::{Element, Spec};

/// The number that leaves a choice to the library.
const AUTOTUNE: i64 = -1;

/// An op's attributes and inputs. The inputs are taken in order; later versions of an op mostly
/// add theirs at the end.
pub(super) struct Operands<'a> {
    pub(super) cx: &'a Context<'a>,
    pub(super) op: &'a str,
    pub(super) attrs: &'a Attrs,
    /// What the op declares of its elements.
    pub(super) spec: &'a Spec,
    inputs: vec::IntoIter<Tensor>,
}

impl<'a> Operands<'a> {
    pub(super) fn new(
        cx: &'a Context<'a>,
        op: &'a str,
        attrs: &'a Attrs,
        spec: &'a Spec,
        inputs: Vec<Tensor>,
    ) -> Self {
        Self {
            cx,
            op,
            attrs,
            spec,
            inputs: inputs.into_iter(),
        }
    }

    /// How many inputs have not been taken.
    pub(super) fn remaining(&self) -> usize {
        self.inputs.len()
    }

    pub(super) fn tensor(&mut self) -> Result<Tensor> {
        (self.inputs.next()).ok_or_else(|| error!(Internal, "{} has too few inputs", self.op))
    }

    pub(super) fn tensors(&mut self, count: usize) -> Vec<Tensor> {
        self.inputs.by_ref().take(count).collect()
    }

    /// The list of inputs whose types are in the attribute `types`.
    pub(super) fn list(&mut self, types: &str) -> Result<Vec<Tensor>> {
        Ok(self.tensors(self.attrs.dtypes(types)?.len()))
    }

    pub(super) fn dataset(&mut self) -> Result<Dataset> {
        Dataset::of(&self.tensor()?).cloned()
    }

    /// All the remaining inputs.
    pub(super) fn datasets(&mut self) -> Result<Vec<Dataset>> {
        (0..self.remaining()).map(|_| self.dataset()).collect()
    }

    fn scalar(&mut self, what: &str) -> Result<Tensor> {
        let tensor = self.tensor()?;
        tensor.dims::<0>(what)?;
        Ok(tensor)
    }

    pub(super) fn int(&mut self, what: &str) -> Result<i64> {
        self.scalar(what)?.int(what)
    }

    pub(super) fn at_least(&mut self, least: u32, what: &str) -> Result<usize> {
        let value = self.int(what)?;
        ensure!(
            value >= least.into(),
            "{what} must be at least {least}, but is {value}"
        );
        Ok(value as usize)
    }

    /// Like [`Operands::at_least`], or `None` if the choice is left to the library.
    pub(super) fn tunable(&mut self, least: u32, what: &str) -> Result<Option<usize>> {
        let value = self.int(what)?;
        ensure!(
            value == AUTOTUNE || value >= least.into(),
            "{what} must be at least {least}, or {AUTOTUNE} for autotuning, but is {value}"
        );
        Ok(value.try_into().ok())
    }

    /// A count in which any negative number stands for no limit.
    pub(super) fn limit(&mut self, what: &str) -> Result<Option<u64>> {
        Ok(self.int(what)?.try_into().ok())
    }

    pub(super) fn flag(&mut self, what: &str) -> Result<bool> {
        Ok(self.scalar(what)?.item::<Bool>(what)?.get())
    }

    /// A last input that older versions of the op lack.
    pub(super) fn drop_remainder(&mut self) -> Result<bool> {
        Ok(self.remaining() > 0 && self.flag("drop_remainder")?)
    }

    pub(super) fn string(&mut self, what: &str) -> Result<Vec<u8>> {
        Ok(self
            .scalar(what)?
            .item::<TString>(what)?
            .as_bytes()
            .to_vec())
    }

    /// The function in the attribute `name`, with the captured inputs whose types are in `types`.
    pub(super) fn function(&mut self, name: &str, types: &str) -> Result<Function> {
        Ok(Function {
            callable: self.cx.function(self.attrs.function(name)?)?,
            captured: self.list(types)?.into(),
        })
    }
}

/// A function and the last of its arguments.
#[derive(Clone)]
pub(super) struct Function {
    callable: Arc<Callable>,
    captured: Arc<[Tensor]>,
}

impl Function {
    pub(super) fn call(&self, cx: &Context<'_>, mut arguments: Element) -> Result<Element> {
        arguments.extend_from_slice(&self.captured);
        cx.call_planned(&self.callable, arguments)
    }

    /// Shares the calls among the pool.
    pub(super) fn call_each(
        &self,
        cx: &Context<'_>,
        mut lists: Vec<Element>,
    ) -> Vec<Result<Element>> {
        (lists.iter_mut()).for_each(|arguments| arguments.extend_from_slice(&self.captured));
        cx.call_each(&self.callable, lists)
    }

    /// Calls a function that gives one scalar.
    pub(super) fn scalar(&self, cx: &Context<'_>, arguments: Element) -> Result<Tensor> {
        only_scalar(self.call(cx, arguments)?, "the function's result")
    }

    /// Calls a predicate.
    pub(super) fn holds(&self, cx: &Context<'_>, element: &Element) -> Result<bool> {
        Ok(self
            .scalar(cx, element.clone())?
            .item::<Bool>("the predicate")?
            .get())
    }

    /// Calls a function that gives a dataset, and opens that.
    pub(super) fn open(&self, cx: &Context<'_>, arguments: Element) -> Result<Cursor> {
        Dataset::of(&self.scalar(cx, arguments)?)?.open(cx)
    }
}

/// The tensor of an element that must be one scalar.
pub(super) fn only_scalar(element: Element, what: &str) -> Result<Tensor> {
    match &element[..] {
        [only] if only.rank() == 0 => Ok(only.clone()),
        _ => bail!(
            InvalidArgument,
            "{what} must be one scalar, but is {element:?}"
        ),
    }
}
