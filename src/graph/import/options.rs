//! What an import is asked to do, and what it answers.

use std::collections::BTreeMap;

use crate::{NodeId, Output};

/// A tensor of a `GraphDef`: a node's name and the index of one of its outputs.
pub type TensorName = (String, usize);

/// How [`Graph::import_graph_def`](crate::Graph::import_graph_def) joins new nodes to a graph.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// Put before each imported name, with a slash between.
    pub prefix: String,
    /// Numbers a name that the graph already has, instead of failing.
    pub uniquify_names: bool,
    /// Numbers the prefix if the graph already has it.
    pub uniquify_prefix: bool,
    /// The device of the nodes that name none.
    pub default_device: String,
    /// Tensors of the graph that imported nodes read in place of the named ones.
    pub input_map: BTreeMap<TensorName, Output>,
    /// Nodes of the graph that imported nodes wait for in place of the named ones.
    pub control_map: BTreeMap<String, NodeId>,
    /// Nodes of the graph that every imported node runs after.
    pub control_dependencies: Vec<NodeId>,
    /// The tensors to list in [`ImportResults::outputs`].
    pub return_outputs: Vec<TensorName>,
    /// The nodes to list in [`ImportResults::nodes`].
    pub return_nodes: Vec<String>,
    /// Accepts a node that asks to be placed with one that the `GraphDef` lacks.
    pub allow_unknown_colocation: bool,
    /// Accepts the names that only [`Graph::add_node`](crate::Graph::add_node) otherwise does.
    pub allow_any_name: bool,
}

/// What an import made of the names in its [`ImportOptions`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ImportResults {
    /// One for each of `return_outputs`; a mapped tensor gives what it is mapped to.
    pub outputs: Vec<Output>,
    /// One for each of `return_nodes`.
    pub nodes: Vec<NodeId>,
    /// The keys of `input_map` and, with no index, of `control_map` that the `GraphDef` neither
    /// defines nor reads.
    pub missing_unused_mappings: Vec<(String, Option<usize>)>,
}
