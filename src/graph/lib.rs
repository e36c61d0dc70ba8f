//! Op signatures, graphs, functions and shape inference.
//!
//! A [`Graph`] grows by [`Graph::add_node`] or [`Graph::import_graph_def`], both of which check each
//! [`Node`] against its [`OpSignature`] and apply its [`ShapeRule`]. A [`Function`] stays encoded
//! until [`Function::instantiate`] turns it into nodes of the same type.

#![forbid(unsafe_code)]

mod api_def;
mod attr;
mod excerpt;
mod function;
mod graph;
mod handles;
mod import;
mod inference;
mod names;
mod node;
mod op_table;
mod order;
mod registry;
mod shape_rule;
mod signature;
mod snapshot;
mod spec;
#[cfg(test)]
mod tests;

pub use api_def::ApiDefMap;
pub use attr::{AttrKind, AttrType, AttrValue, Attrs, FunctionRef, TensorAttr};
pub use excerpt::{Excerpt, Properties, Values};
pub use function::{Function, FunctionBody, FunctionLibrary, FunctionSpec};
pub use graph::{Consumer, GRAPH_DEF_VERSION, Graph, LoopPart, Revision};
pub use handles::Content;
pub use import::{ImportOptions, ImportResults, TensorName};
pub use names::split_output_name;
pub use node::{COLOCATION_ATTR, COLOCATION_PREFIX, Node, NodeId, Output};
pub use registry::{AddedOp, OpRegistry};
pub use shape_rule::{AnyShapeRule, ConstantEvaluator, InputFacts, ShapeContext, ShapeRule};
pub use signature::{
    ArgSignature, ArgType, AttrSignature, FlatTypes, MAX_TENSORS, OpSignature, check_tensor_count,
};
pub use snapshot::Snapshot;
pub use spec::{ArgInput, NodeSpec};
