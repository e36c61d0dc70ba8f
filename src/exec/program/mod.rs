//! The form that the planner works on: a list of nodes, in an order in which they can run.
//!
//! Nodes with effects keep their order through every pass, so a program needs control edges only
//! if it runs as dataflow, and such a program is not rewritten unless it can be [`structured`].

mod lower;
mod node;
mod order;
mod structure;

pub(crate) use lower::Lowering;
use millrace_tensor::{DType, PartialShape};
pub use node::{Fact, Node};
pub(crate) use node::{Label, Op};
pub(crate) use structure::structured;

use crate::Constant;

/// A node's place in its program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);

impl NodeId {
    /// One of the node's outputs.
    pub fn output(self, index: usize) -> Value {
        Value {
            node: self,
            index: index as u32,
        }
    }

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// One output of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value {
    /// The node that makes it.
    pub node: NodeId,
    index: u32,
}

impl Value {
    /// Which of the node's outputs it is.
    pub fn index(self) -> usize {
        self.index as usize
    }
}

/// A computation from arguments to results.
#[derive(Clone, Default)]
pub struct Program {
    /// Every node that was ever added. Those that count are in `order`, and not removed.
    nodes: Vec<Node>,
    pub(crate) order: Vec<NodeId>,
    arguments: Vec<Value>,
    pub(crate) results: Vec<Value>,
    pub(crate) is_dataflow: bool,
}

/// Reading.
impl Program {
    /// The values that the caller supplies.
    pub fn arguments(&self) -> &[Value] {
        &self.arguments
    }

    /// The values that the caller gets.
    pub fn results(&self) -> &[Value] {
        &self.results
    }

    /// The nodes, in running order.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> {
        self.order
            .iter()
            .map(|&id| (id, self.node(id)))
            .filter(|(_, node)| !node.is_removed())
    }

    /// A node.
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    /// What is known about a value.
    pub fn fact(&self, value: Value) -> &Fact {
        &self.node(value.node).outputs[value.index()]
    }

    /// A value's type.
    pub fn dtype(&self, value: Value) -> DType {
        self.fact(value).dtype
    }

    /// What is known of a value's shape.
    pub fn shape(&self, value: Value) -> &PartialShape {
        &self.fact(value).shape
    }

    /// A value, if it is the same in every run.
    pub fn constant(&self, value: Value) -> Option<&Constant> {
        self.fact(value).constant.as_ref()
    }

    /// How many inputs and results refer to a value.
    pub fn uses(&self, value: Value) -> usize {
        self.fact(value).uses
    }

    /// Whether a value's one use is all that its node runs for, so that fusing it there saves
    /// the node.
    pub fn is_private(&self, value: Value) -> bool {
        let node = self.node(value.node);
        self.uses(value) == 1 && node.total_uses() == 1 && !node.must_run
    }

    /// Whether it needs the dataflow executor. Passes leave such a program as it is.
    pub fn is_dataflow(&self) -> bool {
        self.is_dataflow
    }

    pub(crate) fn id_limit(&self) -> usize {
        self.nodes.len()
    }
}

/// Changing. Use counts are kept exact, and a node goes as soon as nothing needs it.
impl Program {
    /// Adds an argument after the others.
    pub fn add_argument(&mut self, fact: &Fact) -> Value {
        let id = self.insert(Node::new(
            "argument".into(),
            Op::Argument,
            [],
            [fact.unused()],
        ));
        self.order.push(id);
        self.arguments.push(id.output(0));
        id.output(0)
    }

    /// States what every caller will pass as an argument. A pass then spreads the knowledge.
    pub fn assume(&mut self, argument: usize, shape: PartialShape, constant: Option<Constant>) {
        let fact = self.fact_mut(self.arguments[argument]);
        (fact.shape, fact.constant) = (shape, constant);
    }

    /// Removes the arguments for which `keep` is false. Each must be constant or unused.
    pub fn retain_arguments(&mut self, keep: impl Fn(usize) -> bool) {
        for (index, argument) in std::mem::take(&mut self.arguments).into_iter().enumerate() {
            if keep(index) {
                self.arguments.push(argument);
            } else {
                self.node_mut(argument.node).op = Op::Constant;
                self.collect(argument.node);
            }
        }
    }

    /// Replaces the results.
    pub fn set_results(&mut self, results: Vec<Value>) {
        results
            .iter()
            .for_each(|&result| self.fact_mut(result).uses += 1);
        let old = std::mem::replace(&mut self.results, results);
        self.release(old, |_, _| {});
    }

    pub(crate) fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.index()]
    }

    pub(crate) fn fact_mut(&mut self, value: Value) -> &mut Fact {
        &mut self.node_mut(value.node).outputs[value.index()]
    }

    /// Adds a node, which the caller must put in `order`.
    pub(crate) fn insert(&mut self, node: Node) -> NodeId {
        node.inputs
            .iter()
            .for_each(|&input| self.fact_mut(input).uses += 1);
        self.nodes.push(node);
        NodeId(self.nodes.len() as u32 - 1)
    }

    /// Gives up one use of each value, and shows `removed` each node that goes as a result.
    pub(crate) fn release(
        &mut self,
        values: impl IntoIterator<Item = Value>,
        mut removed: impl FnMut(NodeId, &mut Node),
    ) {
        let mut pending: smallvec::SmallVec<[Value; 16]> = values.into_iter().collect();
        while let Some(value) = pending.pop() {
            self.fact_mut(value).uses -= 1;
            let node = self.node_mut(value.node);
            if node.is_needless() {
                removed(value.node, node);
                pending.extend(node.remove());
            }
        }
    }

    /// Removes a node if nothing needs it.
    pub(crate) fn collect(&mut self, id: NodeId) {
        if self.node(id).is_needless() {
            let inputs = self.node_mut(id).remove();
            self.release(inputs, |_, _| {});
        }
    }

    /// Drops the removed nodes and renumbers the rest, which makes copies cheap.
    pub(crate) fn compact(&mut self) {
        let mut new_ids = vec![NodeId(u32::MAX); self.nodes.len()];
        let mut old: Vec<_> = std::mem::take(&mut self.nodes)
            .into_iter()
            .map(Some)
            .collect();
        for id in std::mem::take(&mut self.order) {
            if let Some(node) = old[id.index()].take().filter(|node| !node.is_removed()) {
                new_ids[id.index()] = NodeId(self.nodes.len() as u32);
                self.order.push(new_ids[id.index()]);
                self.nodes.push(node);
            }
        }
        let inputs = self.nodes.iter_mut().flat_map(|node| &mut node.inputs);
        for value in inputs.chain(&mut self.arguments).chain(&mut self.results) {
            value.node = new_ids[value.node.index()];
        }
    }
}
