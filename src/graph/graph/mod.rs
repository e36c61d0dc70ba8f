//! A dataflow graph.

mod from_function;
mod mutate;
mod undo;
mod while_loop;

use std::sync::Arc;

use millrace_proto::{GraphDef, NodeDef, VersionDef};
use millrace_tensor::{Code, DType, PartialShape, Result, ResultExt, bail, ensure, error};
use rustc_hash::FxHashMap;

use crate::names::split_output_name;
use crate::node::in_node;
use crate::{
    ArgInput, Content, Function, FunctionLibrary, Node, NodeId, NodeSpec, OpRegistry, Output,
    check_tensor_count, handles, inference,
};
pub use mutate::Revision;
pub use while_loop::LoopPart;

/// The GraphDef version of TensorFlow 2.21, which this library reads and writes.
pub const GRAPH_DEF_VERSION: i32 = 2474;

/// The first GraphDef version whose readers know function libraries.
const FUNCTIONS_VERSION: i32 = 12;

/// An edge, seen from the node that it leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Consumer {
    /// The node that reads the tensor.
    pub node: NodeId,
    /// Which of that node's inputs it is.
    pub input: usize,
}

/// What the graph has worked out about one node.
#[derive(Clone, Default)]
struct Derived {
    /// One for each output, or none while all are unknown.
    shapes: Vec<PartialShape>,
    /// What is behind each output that is a handle. Outputs of which nothing is known may lack one.
    contents: Vec<Vec<Content>>,
    /// Each with the index of the output that it reads.
    consumers: Vec<(usize, Consumer)>,
    control_consumers: Vec<NodeId>,
}

/// Nodes and the functions that they may call.
///
/// Nodes are never removed. Each is added after its inputs, but a loop's back edge or a changed
/// one may lead to an earlier node. Methods that take a [`NodeId`] and cannot fail panic if it is
/// not of this graph.
#[derive(Clone)]
pub struct Graph {
    ops: Arc<OpRegistry>,
    nodes: Vec<Arc<Node>>,
    derived: Vec<Derived>,
    by_name: FxHashMap<Arc<str>, NodeId>,
    pub(crate) functions: FunctionLibrary,
    pub(crate) versions: VersionDef,
    revision: Revision,
    /// The node of each call of [`Graph::extend_node`].
    extended: Vec<NodeId>,
}

impl Graph {
    /// An empty graph.
    pub fn new(ops: Arc<OpRegistry>) -> Graph {
        Graph {
            ops,
            nodes: Vec::new(),
            derived: Vec::new(),
            by_name: FxHashMap::default(),
            functions: FunctionLibrary::default(),
            versions: VersionDef {
                producer: GRAPH_DEF_VERSION,
                ..VersionDef::default()
            },
            revision: Revision::default(),
            extended: Vec::new(),
        }
    }

    /// The ops that the graph may use.
    pub fn ops(&self) -> &Arc<OpRegistry> {
        &self.ops
    }

    /// Every node, indexed by [`NodeId::index`].
    pub fn nodes(&self) -> &[Arc<Node>] {
        &self.nodes
    }

    /// One node.
    pub fn node(&self, id: NodeId) -> &Arc<Node> {
        &self.nodes[id.index()]
    }

    /// The node called `name`.
    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    /// Like [`Graph::find`], for a node that must be there.
    pub fn require(&self, name: &str) -> Result<NodeId> {
        (self.find(name)).ok_or_else(|| error!(NotFound, "the graph has no node '{name}'"))
    }

    /// The tensor called `node:index`, or `node` for its first output.
    pub fn find_output(&self, name: &str) -> Result<Output> {
        let (node, index) = split_output_name(name);
        let node = self.require(node)?;
        self.node(node).output_type(index)?;
        Ok(node.output(index))
    }

    /// The type of a tensor, or `OutOfRange` if its node has no such output.
    pub fn output_type(&self, output: Output) -> Result<DType> {
        self.checked_node(output.node)?.output_type(output.index)
    }

    pub(crate) fn checked_node(&self, id: NodeId) -> Result<&Arc<Node>> {
        let index = id.index();
        self.nodes
            .get(index)
            .ok_or_else(|| error!(InvalidArgument, "the graph has no node number {index}"))
    }

    /// The functions that nodes may call.
    pub fn functions(&self) -> &FunctionLibrary {
        &self.functions
    }

    /// Adds a function and perhaps its gradient to the library, or on failure neither.
    pub fn add_function(
        &mut self,
        function: &Arc<Function>,
        gradient: Option<&Arc<Function>>,
    ) -> Result<()> {
        let Some(gradient) = gradient else {
            return self.functions.add(function.clone(), &self.ops);
        };
        let mut functions = self.functions.clone();
        functions.add(function.clone(), &self.ops)?;
        functions.add(gradient.clone(), &self.ops)?;
        functions.set_gradient(function.name(), gradient.name())?;
        self.functions = functions;
        Ok(())
    }

    /// The oldest version that wrote a part of the graph, and the versions that can read it all.
    pub fn versions(&self) -> VersionDef {
        let mut versions = self.versions.clone();
        if !self.functions.is_empty() {
            versions.min_consumer = versions.min_consumer.max(FUNCTIONS_VERSION);
        }
        versions
    }

    /// The inputs that read `output`.
    pub fn consumers(&self, output: Output) -> impl Iterator<Item = Consumer> {
        let edges = self.derived[output.node.index()].consumers.iter();
        edges
            .filter(move |edge| edge.0 == output.index)
            .map(|edge| edge.1)
    }

    /// The nodes that have `node` as a control input.
    pub fn control_consumers(&self, node: NodeId) -> &[NodeId] {
        &self.derived[node.index()].control_consumers
    }

    /// What is known of a tensor's shape.
    pub fn shape(&self, output: Output) -> &PartialShape {
        static UNKNOWN: PartialShape = PartialShape::unknown();
        self.derived[output.node.index()]
            .shapes
            .get(output.index)
            .unwrap_or(&UNKNOWN)
    }

    /// Adds to what is known of a tensor's shape, for the nodes that are added from now on.
    pub fn refine_shape(&mut self, output: Output, shape: &PartialShape) -> Result<()> {
        self.output_type(output)?;
        let node = &self.nodes[output.node.index()];
        let merged = (self.shape(output).merge(shape))
            .within(|| format!("the shape of '{}:{}'", node.name(), output.index))?;
        let shapes = &mut self.derived[output.node.index()].shapes;
        shapes.resize(node.output_types().len(), PartialShape::unknown());
        shapes[output.index] = merged;
        Ok(())
    }

    /// What is known to be behind a resource or variant tensor.
    pub fn contents(&self, handle: Output) -> &[Content] {
        let all = &self.derived[handle.node.index()].contents;
        all.get(handle.index).map_or(&[], Vec::as_slice)
    }

    /// Says what is behind a resource or variant tensor, for the nodes that are added from now on.
    pub fn set_contents(&mut self, handle: Output, contents: Vec<Content>) -> Result<()> {
        self.output_type(handle)?;
        let all = &mut self.derived[handle.node.index()].contents;
        all.resize(all.len().max(handle.index + 1), Vec::new());
        all[handle.index] = contents;
        Ok(())
    }

    /// Adds a node, after completing its attributes and checking them, its inputs and their shapes.
    /// As in TensorFlow, any unused name will do, although an import is stricter.
    pub fn add_node(&mut self, spec: NodeSpec) -> Result<NodeId> {
        ensure!(
            self.find(&spec.name).is_none(),
            "Duplicate node name in graph: '{}'",
            spec.name
        );
        let mut node = self
            .node_without_edges(&spec)
            .map_err(|error| in_node(error, &spec.name, &spec.op))?;
        node.inputs = spec
            .inputs
            .iter()
            .flat_map(ArgInput::tensors)
            .copied()
            .collect();
        node.control_inputs = spec.control_inputs;
        node.dedup_control_inputs();
        node.device = spec.device;
        let id = node.id();
        self.append(vec![node], |_, _| Ok(()))?;
        Ok(id)
    }

    fn node_without_edges(&self, spec: &NodeSpec) -> Result<Node> {
        // TensorFlow's builder has one code for every mistake in a description.
        let signature = (self.functions.signature(&spec.op, &self.ops))
            .map_err(|error| error.with_code(Code::InvalidArgument))?;
        for (arg, input) in signature.inputs.iter().zip(&spec.inputs) {
            match (arg.is_list(), input) {
                (true, ArgInput::One(_)) => bail!(
                    InvalidArgument,
                    "input '{}' takes a list, not one tensor",
                    arg.name
                ),
                (false, ArgInput::List(_)) => bail!(
                    InvalidArgument,
                    "input '{}' takes one tensor, not a list",
                    arg.name
                ),
                _ => {}
            }
        }
        let types_of = |input: &ArgInput| {
            input
                .tensors()
                .iter()
                .map(|&tensor| self.output_type(tensor))
                .collect()
        };
        let input_types = (spec
            .inputs
            .iter()
            .map(types_of)
            .collect::<Result<Vec<Vec<DType>>>>())
        .map_err(|error| error.with_code(Code::InvalidArgument))?;
        for &id in &spec.control_inputs {
            self.checked_node(id)?;
        }
        let attrs = signature.infer_attrs(&spec.attrs, &input_types)?;
        signature.check_available(self.versions.producer)?;
        Node::new(
            NodeId(self.nodes.len()),
            spec.name.as_str().into(),
            signature,
            attrs,
        )
    }

    /// Adds all of `nodes` or none. Their ids must follow the graph's, their names must be free
    /// and their inputs must be nodes of either. `refine` is called once each has its shapes.
    pub(crate) fn append(
        &mut self,
        nodes: Vec<Node>,
        refine: impl Fn(&mut Graph, NodeId) -> Result<()>,
    ) -> Result<()> {
        check_tensor_count(nodes.iter().map(|node| node.output_types().len()).sum())?;
        let first = self.nodes.len();
        self.nodes.extend(nodes.into_iter().map(Arc::new));
        self.derived.resize_with(self.nodes.len(), Derived::default);
        let checked = (first..self.nodes.len()).try_for_each(|index| {
            let node = &self.nodes[index];
            node.check_inputs(|id| self.node(id))?;
            self.infer(NodeId(index))?;
            refine(self, NodeId(index))
        });
        if checked.is_err() {
            self.nodes.truncate(first);
            self.derived.truncate(first);
        }
        for index in first..self.nodes.len() {
            self.by_name
                .insert(self.nodes[index].name().clone(), NodeId(index));
            self.link(NodeId(index));
        }
        checked
    }

    /// Works out a node's shapes and contents from those of its inputs.
    fn infer(&mut self, id: NodeId) -> Result<()> {
        let node = self.node(id);
        let shapes = inference::output_shapes(self, node)?;
        let contents = match node.output_types().first() {
            Some(DType::Resource | DType::Variant) => {
                vec![handles::first_output(self, node); 1 + usize::from(node.op() == "Switch")]
            }
            _ => Vec::new(),
        };
        let derived = &mut self.derived[id.index()];
        (derived.shapes, derived.contents) = (shapes, contents);
        Ok(())
    }

    /// Enters a node's edges in its sources' lists of consumers.
    fn link(&mut self, id: NodeId) {
        let node = &self.nodes[id.index()];
        for (input, source) in node.inputs().iter().enumerate() {
            let consumer = Consumer { node: id, input };
            self.derived[source.node.index()]
                .consumers
                .push((source.index, consumer));
        }
        for source in node.control_inputs() {
            self.derived[source.index()].control_consumers.push(id);
        }
    }

    /// One node as a message.
    pub fn to_node_def(&self, id: NodeId) -> Result<NodeDef> {
        let node = self.node(id);
        node.to_node_def(node.input_names(|id| self.node(id)))
    }

    /// The whole graph as a message.
    pub fn to_graph_def(&self) -> Result<GraphDef> {
        Ok(GraphDef {
            node: self
                .nodes
                .iter()
                .map(|node| self.to_node_def(node.id()))
                .collect::<Result<_>>()?,
            library: Some(self.functions.to_proto()),
            versions: Some(self.versions()),
            ..GraphDef::default()
        })
    }
}
