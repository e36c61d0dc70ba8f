//! Changing nodes that are already in a graph.
//!
//! A change replaces the node, so whoever holds the old one, as a [`Snapshot`](crate::Snapshot)
//! does, keeps its old meaning. Shapes that were inferred from it are not inferred again.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use millrace_tensor::{Result, ResultExt, bail, ensure};

use super::{Consumer, Graph};
use crate::order::is_back_edge;
use crate::{AttrValue, Attrs, Node, NodeId, Output};

/// Counts the changes to one graph. It can be read without the graph's lock.
#[derive(Clone, Debug, Default)]
pub struct Revision(Arc<AtomicU64>);

impl Revision {
    /// How many changes there have been. Adding nodes and functions is not a change.
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    fn advance(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

impl Graph {
    /// The count of changes.
    pub fn revision(&self) -> &Revision {
        &self.revision
    }

    /// A copy whose changes do not count as this graph's.
    pub fn fork(&self) -> Graph {
        Graph {
            revision: Revision::default(),
            ..self.clone()
        }
    }

    /// Makes an input read `source`, whose type and shape must fit the tensor that it read before.
    pub fn update_edge(
        &mut self,
        source: Output,
        Consumer { node, input }: Consumer,
    ) -> Result<()> {
        self.output_type(source)?;
        let target = self.checked_node(node)?;
        let Some(&old) = target.inputs().get(input) else {
            bail!(OutOfRange, "node '{}' has no input {input}", target.name());
        };
        if !is_back_edge(self.node(source.node).op(), target.op()) {
            (self.shape(source).merge(self.shape(old))).within(|| {
                format!(
                    "Cannot update input {input} of '{}', incompatible shapes",
                    target.name()
                )
            })?;
        }
        self.change(node, |node| node.inputs[input] = source)
    }

    /// Makes everything that reads `old` read `new`. What waits for a node that only makes `old`
    /// waits for the node of `new` instead.
    pub fn redirect(&mut self, old: Output, new: Output) -> Result<()> {
        self.output_type(old)?;
        for Consumer { node, input } in self.consumers(old).collect::<Vec<_>>() {
            self.change(node, |node| node.inputs[input] = new)?;
        }
        let maker = self.node(old.node);
        if maker.inputs().is_empty() && maker.output_types().len() == 1 {
            for waiter in self.control_consumers(old.node).to_vec() {
                self.change(waiter, |node| {
                    node.control_inputs.retain(|&id| id != old.node);
                    node.control_inputs.push(new.node);
                })?;
            }
        }
        Ok(())
    }

    /// Connects the next input of a loop whose attribute `T` has been made longer.
    pub fn add_while_input(&mut self, source: Output, node: NodeId) -> Result<()> {
        self.output_type(source)?;
        let target = self.checked_node(node)?;
        if !is_while(target) {
            bail!(
                Internal,
                "'{}' is a {}, not a While op",
                target.name(),
                target.op()
            );
        }
        self.change(node, |node| node.inputs.push(source))
    }

    /// Makes `node` wait for `source`.
    pub fn add_control_input(&mut self, node: NodeId, source: NodeId) -> Result<()> {
        self.checked_node(source)?;
        self.change(node, |node| node.control_inputs.push(source))
    }

    /// Makes `node` wait for nothing but its data.
    pub fn remove_control_inputs(&mut self, node: NodeId) -> Result<()> {
        self.change(node, |node| node.control_inputs.clear())
    }

    /// Changes the device that a node asks for.
    pub fn set_device(&mut self, node: NodeId, device: &str) -> Result<()> {
        self.change(node, |node| node.device = device.to_owned())
    }

    /// Sets a node's encoded `FullTypeDef`, which is only exported.
    pub fn set_full_type(&mut self, node: NodeId, full_type: Bytes) -> Result<()> {
        self.change(node, |node| node.set_full_type(full_type))
    }

    /// Sets an attribute; with no value, it takes its default or goes. The outputs that are in use
    /// must keep their types.
    pub fn set_attr(&mut self, node: NodeId, name: &str, value: Option<AttrValue>) -> Result<()> {
        let old = self.checked_node(node)?;
        let attrs: Attrs = value.map_or_else(
            || old.attrs().without(name),
            |value| old.attrs().with(name, value),
        );
        let new = old.with_attrs(&attrs)?;
        for &(index, consumer) in &self.derived[node.index()].consumers {
            ensure!(
                new.output_types().get(index) == old.output_types().get(index),
                "attr '{name}' would change output {index} of '{}', which '{}' reads",
                old.name(),
                self.node(consumer.node).name()
            );
        }
        self.replace(new)?;
        // A run reports attributes that do not fit the inputs.
        if !self.node(node).is_connected() || self.infer(node).is_err() {
            self.derived[node.index()].shapes.clear();
        }
        Ok(())
    }

    /// Puts in a node's place one that does the same and has further outputs, and that may read
    /// further `inputs`. The caller answers for that, and so sessions take the new node up.
    pub fn extend_node(
        &mut self,
        id: NodeId,
        op: &str,
        attrs: &Attrs,
        inputs: &[Output],
    ) -> Result<()> {
        let old = self.checked_node(id)?.clone();
        let signature = self.functions.signature(op, &self.ops)?;
        let mut attrs = signature.complete_attrs(attrs)?;
        let count = signature.output_types(&attrs)?.dtypes().len();
        let shapes: Vec<_> = (0..count)
            .map(|index| self.shape(id.output(index)).clone())
            .collect();
        if attrs.get("_output_shapes").is_some() {
            attrs = attrs.with("_output_shapes", shapes.clone());
        }
        let mut node = Node::new(id, old.name().clone(), signature, attrs)?;
        ensure!(
            node.output_types().starts_with(old.output_types()),
            "an extension of '{}' would change its outputs",
            old.name()
        );
        node.inputs = old.inputs().iter().chain(inputs).copied().collect();
        node.control_inputs.clone_from(&old.control_inputs);
        node.device.clone_from(&old.device);
        node.check_inputs(|id| self.node(id))?;
        node.set_extends(Some(old.clone()));

        // The old edges stay, and finding them among a source's consumers would take time.
        for (input, source) in (old.inputs().len()..).zip(inputs) {
            let consumers = &mut self.derived[source.node.index()].consumers;
            consumers.push((source.index, Consumer { node: id, input }));
        }
        self.nodes[id.index()] = Arc::new(node);
        self.derived[id.index()].shapes = shapes;
        self.extended.push(id);
        self.revision.advance();
        Ok(())
    }

    /// Takes a function out of the library.
    pub fn remove_function(&mut self, name: &str) -> Result<()> {
        self.functions.remove(name)?;
        self.revision.advance();
        Ok(())
    }

    fn change(&mut self, id: NodeId, edit: impl FnOnce(&mut Node)) -> Result<()> {
        let mut node = Node::clone(self.checked_node(id)?);
        edit(&mut node);
        self.replace(node)
    }

    fn replace(&mut self, mut node: Node) -> Result<()> {
        node.dedup_control_inputs();
        node.set_extends(None);
        // A loop gains a variable in two steps: first its type, then its input.
        if is_while(&node) && node.inputs().len() < node.input_types().len() {
            node.check_input_types(|id| self.node(id))?;
        } else {
            node.check_inputs(|id| self.node(id))?;
        }
        self.put(Arc::new(node));
        self.revision.advance();
        Ok(())
    }

    /// Puts a node in the place of the one with its id, unchecked.
    pub(crate) fn put(&mut self, node: Arc<Node>) {
        let id = node.id();
        self.unlink(id);
        self.nodes[id.index()] = node;
        self.link(id);
    }

    /// Takes the node's edges out of its sources' lists of consumers.
    pub(super) fn unlink(&mut self, id: NodeId) {
        let node = &self.nodes[id.index()];
        for source in node.inputs() {
            (self.derived[source.node.index()].consumers).retain(|edge| edge.1.node != id);
        }
        for source in node.control_inputs() {
            (self.derived[source.index()].control_consumers).retain(|&waiter| waiter != id);
        }
    }
}

fn is_while(node: &Node) -> bool {
    matches!(node.op(), "While" | "StatelessWhile")
}
