//! The changes that a rule can make.

use std::ops::Deref;
use std::sync::Arc;

use millrace_graph::Attrs;
use millrace_tensor::{PartialShape, Result};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Planner, Sweep, resolve, simplify::simplify};
use crate::program::Op;
use crate::{Constant, Fact, Node, NodeId, Operation, Program, Resources, Value};

/// A program with a current node; it dereferences to the program.
///
/// A rule may read the current node and whatever that depends on, add nodes just before it, and
/// replace it. Nodes that are no longer needed go by themselves.
pub struct Editor<'a> {
    pub(super) planner: &'a Planner<'a>,
    program: &'a mut Program,
    current: NodeId,
    order: &'a mut Vec<NodeId>,
}

impl Deref for Editor<'_> {
    type Target = Program;

    fn deref(&self) -> &Program {
        self.program
    }
}

/// Looking.
impl<'a> Editor<'a> {
    pub(super) fn new(
        planner: &'a Planner<'a>,
        program: &'a mut Program,
        current: NodeId,
        order: &'a mut Vec<NodeId>,
    ) -> Self {
        Self {
            planner,
            program,
            current,
            order,
        }
    }

    /// The current node's id.
    pub fn id(&self) -> NodeId {
        self.current
    }

    /// The current node.
    pub fn current(&self) -> &Node {
        self.node(self.current)
    }

    /// An input of the current node.
    pub fn input(&self, index: usize) -> Value {
        self.current().inputs[index]
    }

    /// An output of the current node.
    pub fn output(&self, index: usize) -> Value {
        self.current.output(index)
    }

    /// The state that outlives a run.
    pub fn resources(&self) -> &Resources {
        self.planner.runtime.resources()
    }

    /// The value of the variable behind `handle`, if the plan may treat it as a constant. The plan
    /// is made again when the variable is next written.
    pub fn frozen(&self, handle: Value) -> Option<Constant> {
        self.planner
            .freezer
            .as_ref()?
            .borrow_mut()
            .freeze(self.constant(handle)?)
    }
}

/// Adding.
impl Editor<'_> {
    /// Adds a constant.
    pub fn add_constant(&mut self, constant: impl Into<Constant>) -> Value {
        let fact = Fact::of(constant.into());
        self.insert(Node::new(
            self.current().name.clone(),
            Op::Constant,
            [],
            [fact],
        ))
        .output(0)
    }

    /// Adds a TensorFlow op with one output, and simplifies it. Type attributes are inferred,
    /// unless the op takes a list.
    pub fn add(&mut self, op: &str, attrs: Attrs, inputs: &[Value]) -> Result<Value> {
        Ok(self.add_many(op, attrs, inputs)?[0])
    }

    /// Like [`Editor::add`], for an op with any number of outputs.
    pub fn add_many(
        &mut self,
        op: &str,
        attrs: Attrs,
        inputs: &[Value],
    ) -> Result<SmallVec<[Value; 1]>> {
        let registry = self.planner.runtime.registry();
        let signature = registry.ops().signature(op)?;
        let mut attrs = attrs;
        if !signature.inputs.iter().any(|input| input.is_list()) {
            let types: SmallVec<[_; 4]> = inputs.iter().map(|&input| [self.dtype(input)]).collect();
            attrs = signature.infer_attrs(&attrs, &types)?;
        }
        let attrs = signature.complete_attrs(&attrs)?;
        let types = signature.output_types(&attrs)?;
        let mut node = Node::named(registry, self.current().name.clone(), signature, attrs);
        node.inputs.extend_from_slice(inputs);
        node.outputs.extend(
            types
                .dtypes()
                .iter()
                .map(|&t| Fact::new(t, PartialShape::unknown())),
        );
        let id = self.insert_simplified(node)?;
        let outputs = 0..types.dtypes().len();
        Ok(outputs.map(|i| resolve(self, id.output(i))).collect())
    }

    /// Adds a fused node with outputs like those described.
    pub fn add_fused(&mut self, op: impl Operation, inputs: &[Value], outputs: &[Fact]) -> NodeId {
        let (name, outputs) = (
            self.current().name.clone(),
            outputs.iter().map(Fact::unused),
        );
        self.insert(Node::new(
            name,
            Op::Fused(Arc::new(op)),
            inputs.iter().copied(),
            outputs,
        ))
    }

    /// Adds a node with the current one's op and effects, and other inputs, bodies and outputs.
    pub fn add_with_bodies(
        &mut self,
        inputs: &[Value],
        bodies: Vec<Program>,
        outputs: &[Fact],
    ) -> NodeId {
        let like = self.current();
        let outputs = outputs.iter().map(Fact::unused);
        let node = Node::new(
            like.name.clone(),
            like.op.clone(),
            inputs.iter().copied(),
            outputs,
        );
        let (attrs, is_stateful, must_run) = (like.attrs.clone(), like.is_stateful, like.must_run);
        self.insert(Node {
            attrs,
            bodies,
            is_stateful,
            must_run,
            ..node
        })
    }

    /// Adds the nodes of `body` applied to `arguments`, and returns its results; or `None` for a
    /// body that runs as dataflow.
    pub fn inline(&mut self, body: &Program, arguments: &[Value]) -> Result<Option<Vec<Value>>> {
        if body.is_dataflow {
            return Ok(None);
        }
        let mut copies: FxHashMap<_, _> = body
            .arguments()
            .iter()
            .copied()
            .zip(arguments.to_vec())
            .collect();
        // Each copy is held until the end, or folding one of its users could remove it.
        let mut held = arguments.to_vec();
        held.iter()
            .for_each(|&value| self.program.fact_mut(value).uses += 1);
        for (id, node) in body
            .nodes()
            .filter(|(_, node)| !matches!(node.op, Op::Argument))
        {
            let mut copy = node.clone();
            copy.inputs
                .iter_mut()
                .for_each(|input| *input = copies[input]);
            copy.outputs
                .iter_mut()
                .for_each(|output| *output = output.unused());
            let copy = self.insert_simplified(copy)?;
            for index in 0..node.outputs.len() {
                let value = resolve(self, copy.output(index));
                self.program.fact_mut(value).uses += 1;
                held.push(value);
                copies.insert(id.output(index), value);
            }
        }
        held.iter()
            .for_each(|&value| self.program.fact_mut(value).uses -= 1);
        Ok(Some(
            body.results().iter().map(|result| copies[result]).collect(),
        ))
    }

    fn insert(&mut self, node: Node) -> NodeId {
        let id = self.program.insert(node);
        self.order.push(id);
        id
    }

    fn insert_simplified(&mut self, node: Node) -> Result<NodeId> {
        // The rule that is adding this node may go on to use its inputs, so they must stay.
        let inputs = node.inputs.clone();
        inputs
            .iter()
            .for_each(|&input| self.program.fact_mut(input).uses += 1);
        let id = self.program.insert(node);
        if self.node(id).is_step() {
            simplify(&mut Editor::new(self.planner, self.program, id, self.order))?;
        }
        self.order.push(id);
        inputs
            .iter()
            .for_each(|&input| self.program.fact_mut(input).uses -= 1);
        Ok(id)
    }
}

/// Replacing.
impl Editor<'_> {
    /// Removes the current node, effects included; its users read `values` instead.
    pub fn replace(&mut self, values: &[Value]) {
        debug_assert_eq!(values.len(), self.current().outputs.len());
        // A pure node is made to run for the errors of what it reads, as an identity of a check is.
        let is_awaited = self.current().must_run && !self.current().is_stateful;
        for (index, &value) in values.iter().enumerate() {
            let source = self.program.node_mut(value.node);
            source.must_run |= is_awaited && source.is_step();
            let old = self.program.fact_mut(self.current.output(index));
            old.replacement = Some(value);
            let uses = std::mem::take(&mut old.uses);
            self.program.fact_mut(value).uses += uses;
        }
        let inputs = self.program.node_mut(self.current).remove();
        // An unused replacement must outlive the inputs, for whoever is adding the current node.
        values
            .iter()
            .for_each(|&value| self.program.fact_mut(value).uses += 1);
        self.program.release(inputs, |_, _| {});
        values
            .iter()
            .for_each(|&value| self.program.fact_mut(value).uses -= 1);
    }

    /// Replaces a node that has one output with a constant.
    pub fn replace_with_constant(&mut self, constant: impl Into<Constant>) {
        let value = self.add_constant(constant);
        self.replace(&[value]);
    }

    /// Makes the current node a fused one with the same outputs. The nodes that this leaves
    /// unused are counted as part of it in errors and profiles.
    pub fn fuse(&mut self, op: impl Operation, inputs: &[Value]) {
        inputs
            .iter()
            .for_each(|&input| self.program.fact_mut(input).uses += 1);
        let node = self.program.node_mut(self.current);
        (node.op, node.attrs) = (Op::Fused(Arc::new(op)), Attrs::default());
        let old_inputs = std::mem::replace(&mut node.inputs, inputs.into());
        let mut parts = Vec::new();
        self.program.release(old_inputs, |id, node| {
            if node.is_step() {
                parts.push((id, std::mem::take(&mut node.absorbed), node.name.clone()));
            }
        });
        parts.sort_unstable_by_key(|part| part.0);
        let names = parts
            .into_iter()
            .flat_map(|(_, absorbed, name)| absorbed.into_iter().chain([name]));
        self.program
            .node_mut(self.current)
            .absorbed
            .splice(..0, names);
    }

    /// Records what is known of an output's shape.
    pub fn set_shape(&mut self, output: usize, shape: PartialShape) {
        self.program.fact_mut(self.current.output(output)).shape = shape;
    }
}

/// Working on bodies.
impl Editor<'_> {
    /// Takes the current node's bodies, in order to replace the node with one that has new ones.
    pub fn take_bodies(&mut self) -> Vec<Program> {
        std::mem::take(&mut self.program.node_mut(self.current).bodies)
    }

    /// Simplifies a body, after more has been [assumed](Program::assume) about its arguments.
    pub fn simplify(&self, body: &mut Program) -> Result<()> {
        self.planner.simplify(body)
    }

    /// Tries a rule on every node of a body, producers first.
    pub fn edit(
        &self,
        body: &mut Program,
        rule: impl FnMut(&mut Editor<'_>) -> Result<()>,
    ) -> Result<()> {
        self.planner.sweep(body, Sweep::Forward, rule)
    }
}
