//! What an op's shape rule is given.

use millrace_tensor::{DType, PartialShape, Result, Tensor};

use crate::{Attrs, Node};

/// Gives the shape of each output of a node, or an error if its inputs cannot fit.
pub type ShapeRule = fn(&ShapeContext<'_>) -> Result<Vec<PartialShape>>;

/// A [`ShapeRule`], or a closure of the same kind.
pub type AnyShapeRule = dyn Fn(&ShapeContext<'_>) -> Result<Vec<PartialShape>> + Send + Sync;

/// What is known of a node's inputs before it runs.
pub trait InputFacts {
    /// The number of inputs.
    fn count(&self) -> usize;
    /// The type of input `i`.
    fn dtype(&self, i: usize) -> DType;
    /// The shape of input `i`, as far as it is known.
    fn shape(&self, i: usize) -> &PartialShape;
    /// The value of input `i`, if it is the same in every run.
    fn constant(&self, i: usize) -> Option<Tensor>;
    /// The shape that input `i` describes, if something is known of its elements one by one.
    fn as_shape(&self, _i: usize) -> Option<PartialShape> {
        None
    }
}

/// Runs single nodes for shape inference, which has no kernels of its own.
pub trait ConstantEvaluator: Send + Sync {
    /// The outputs of the stateless `node` for these inputs.
    fn evaluate(&self, node: &Node, inputs: &[Tensor]) -> Result<Vec<Tensor>>;
}

/// One node, as a [`ShapeRule`] sees it.
pub struct ShapeContext<'a> {
    attrs: &'a Attrs,
    inputs: &'a dyn InputFacts,
    output_count: usize,
}

impl<'a> ShapeContext<'a> {
    /// Describes a node with the complete attributes `attrs`.
    pub fn new(attrs: &'a Attrs, inputs: &'a dyn InputFacts, output_count: usize) -> Self {
        ShapeContext {
            attrs,
            inputs,
            output_count,
        }
    }

    /// The node's attributes, defaults included.
    pub fn attrs(&self) -> &'a Attrs {
        self.attrs
    }

    /// The number of inputs.
    pub fn input_count(&self) -> usize {
        self.inputs.count()
    }

    /// The number of shapes that the rule must give.
    pub fn output_count(&self) -> usize {
        self.output_count
    }

    /// The shape of input `i`, as far as it is known.
    pub fn shape(&self, i: usize) -> &'a PartialShape {
        self.inputs.shape(i)
    }

    /// The type of input `i`.
    pub fn dtype(&self, i: usize) -> DType {
        self.inputs.dtype(i)
    }

    /// The value of input `i`, if it is the same in every run.
    pub fn constant(&self, i: usize) -> Option<Tensor> {
        self.inputs.constant(i)
    }

    /// What is known of the shape that the vector of sizes in input `i` describes, for a rule to
    /// fall back on when the vector is not constant.
    pub fn as_shape(&self, i: usize) -> PartialShape {
        let only_rank = || match self.shape(i).dims()? {
            &[Some(rank)] => PartialShape::of_rank(rank).ok(),
            _ => None,
        };
        (self.inputs.as_shape(i).or_else(only_rank)).unwrap_or_else(PartialShape::unknown)
    }
}
