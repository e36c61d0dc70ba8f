//! What gradient rules need from a graph under construction, or from eager execution.

use std::sync::Arc;

use millrace_graph::{AttrValue, Attrs, Content, Function, FunctionLibrary, OpRegistry};
use millrace_tensor::{DType, PartialShape, Result, Tensor, bail};
use smallvec::SmallVec;

use crate::FlowCache;

/// A tensor, by a number that only its emitter understands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub usize);

/// The outputs of one op.
pub type Values = SmallVec<[Value; 2]>;

/// What is given to one input argument of an op.
#[derive(Clone, Debug)]
pub enum Argument {
    /// One tensor.
    One(Value),
    /// The tensors of an argument that is a list.
    List(Values),
}

/// Where the ops of a gradient go.
pub trait Emitter {
    /// Adds or runs an op. Attributes that follow from the inputs or have a default may be left out.
    fn emit(&self, op: &str, inputs: &[Argument], attrs: &[(&str, AttrValue)]) -> Result<Values>;

    /// A value that is always `tensor`.
    fn constant(&self, tensor: Tensor) -> Result<Value>;

    /// The type of a value's elements.
    fn dtype(&self, value: Value) -> DType;

    /// As much of a value's shape as is known now.
    fn shape(&self, value: Value) -> PartialShape;

    /// A value's elements, if they are known now. Meant for small inputs such as axes.
    fn known(&self, value: Value) -> Option<Tensor>;

    /// What is known of the tensors inside a resource or a variant.
    fn contents(&self, value: Value) -> Vec<Content>;

    /// A name that is the same throughout one computation of gradients, and another in the next.
    fn pass_name(&self) -> String {
        "gradients".to_owned()
    }

    /// The signatures and shape rules of ops.
    fn ops(&self) -> Arc<OpRegistry>;

    /// The functions that ops may call.
    fn functions(&self) -> FunctionLibrary;

    /// Makes a function callable by later ops.
    fn add_function(&self, function: Function) -> Result<()>;

    /// Where to keep what is derived from [`Emitter::functions`].
    fn cache(&self) -> Option<&FlowCache> {
        None
    }

    /// For a graph, how many functions enclose it. `None` if ops run at once.
    fn nesting(&self) -> Option<usize> {
        None
    }

    /// Replaces the op that made `output` with one that takes further `inputs` and returns more,
    /// and gives all its outputs. An op that has already run cannot be replaced.
    fn extend(
        &self,
        _output: Value,
        _op: &str,
        _attrs: &Attrs,
        _inputs: &[Value],
    ) -> Result<Values> {
        bail!(
            FailedPrecondition,
            "the forward run did not save what the gradient reads"
        )
    }
}
