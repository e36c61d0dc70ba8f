//! TensorFlow 1's loops, from `Enter` to `Exit`.
//!
//! Such a loop cannot be given more outputs, so its gradient is that of a `While` which does the same
//! again. That is right only if running it again changes nothing and gives the same values.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use millrace_graph::{ArgInput, Graph, Node, NodeId, NodeSpec, Output};
use millrace_tensor::{Result, ResultExt, bail, error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::body::Body;
use super::site::Fact;
use super::{FlowCache, Nest};
use crate::graph::paths::outputs;
use crate::{Builder, Emitter, GraphEmitter, Term};

const MAX_DEPTH: usize = 16;

/// The stateful ops that may run twice.
const REPEATABLE: &[&str] = &["Assert", "ReadVariableOp", "ResourceGather"];

/// Adds a `While` that repeats the loop of `exit`, and returns its output that stands for `exit`'s.
/// None of `sources` may lie within the loop.
pub(crate) fn repeat_as_while(
    emitter: &GraphEmitter<'_>,
    exit: &Node,
    sources: &FxHashSet<NodeId>,
) -> Result<Output> {
    let frame = {
        let graph = emitter.graph();
        let reader = Reader {
            graph: &graph,
            sources,
        };
        reader.frame(exit, 0).within(|| "its loop")?
    };
    let copy = frame.emit(emitter, &Ok)?;
    frame.last_value(copy, exit)
}

struct Variable {
    first: Output,
    merge: NodeId,
    switch: NodeId,
    next: Output,
}

/// The nodes of one loop.
struct Frame {
    goes_on: Output,
    variables: Vec<Variable>,
    /// The `Enter` nodes of values that do not change.
    invariants: Vec<Arc<Node>>,
    /// The others, each after its inputs. An inner loop is there only as its exits.
    members: Vec<Arc<Node>>,
    /// By their `LoopCond`.
    inner: FxHashMap<NodeId, Frame>,
    /// The `LoopCond` of each inner exit.
    inner_exits: FxHashMap<NodeId, NodeId>,
}

struct Reader<'a> {
    graph: &'a Graph,
    sources: &'a FxHashSet<NodeId>,
}

impl Reader<'_> {
    /// The node of one of `tensors` that runs `op`.
    fn among(&self, tensors: &[Output], op: &str) -> Result<&Node> {
        let mut nodes = tensors.iter().map(|tensor| &**self.graph.node(tensor.node));
        (nodes.find(|node| node.op() == op))
            .ok_or_else(|| error!(Unimplemented, "it lacks a {op} where one belongs"))
    }

    fn loop_cond(&self, exit: &Node) -> Result<&Node> {
        self.among(self.among(exit.inputs(), "Switch")?.inputs(), "LoopCond")
    }

    fn check_no_source(&self, node: &Node) -> Result<()> {
        if self.sources.contains(&node.id()) {
            let name = node.name();
            bail!(Unimplemented, "the source '{name}' is within it");
        }
        Ok(())
    }

    fn variable(&self, switch: &Node) -> Result<Variable> {
        let merge = self.among(switch.inputs(), "Merge")?;
        let enter = self.among(merge.inputs(), "Enter")?;
        let back_edge = self.among(merge.inputs(), "NextIteration")?;
        for node in [switch, merge, enter, back_edge] {
            self.check_no_source(node)?;
        }
        Ok(Variable {
            first: enter.inputs()[0],
            merge: merge.id(),
            switch: switch.id(),
            next: back_edge.inputs()[0],
        })
    }

    fn frame(&self, exit: &Node, depth: usize) -> Result<Frame> {
        if depth == MAX_DEPTH {
            bail!(Unimplemented, "loops nest more than {MAX_DEPTH} deep");
        }
        let loop_cond = self.loop_cond(exit)?;
        let readers = self.graph.consumers(loop_cond.id().output(0));
        let switches = (readers.map(|reader| self.graph.node(reader.node)))
            .filter(|node| node.op() == "Switch");
        let mut frame = Frame {
            goes_on: loop_cond.inputs()[0],
            variables: (switches.map(|switch| self.variable(switch))).collect::<Result<_>>()?,
            invariants: Vec::new(),
            members: Vec::new(),
            inner: FxHashMap::default(),
            inner_exits: FxHashMap::default(),
        };

        let mut seen: FxHashSet<_> = (frame.variables.iter())
            .flat_map(|variable| [variable.merge, variable.switch])
            .collect();
        let results = frame.variables.iter().map(|variable| variable.next);
        // Each node comes up twice: to list what it needs, and when those are done.
        let mut pending: Vec<_> = (results.chain([frame.goes_on]))
            .map(|result| (result.node, false))
            .collect();
        while let Some((id, is_ready)) = pending.pop() {
            let node = self.graph.node(id);
            if is_ready {
                frame.members.push(node.clone());
            } else if seen.insert(id) {
                self.check_no_source(node)?;
                if node.op() == "Enter" {
                    frame.invariants.push(node.clone());
                    continue;
                }
                pending.push((id, true));
                let needs = self.needs(node, &mut frame, depth)?;
                pending.extend(needs.into_iter().map(|id| (id, false)));
            }
        }
        Ok(frame)
    }

    /// The nodes that must precede a member of `frame`.
    fn needs(&self, node: &Node, frame: &mut Frame, depth: usize) -> Result<Vec<NodeId>> {
        let (name, op) = (node.name(), node.op());
        if op == "Exit" {
            let loop_cond = self.loop_cond(node)?.id();
            frame.inner_exits.insert(node.id(), loop_cond);
            if let Entry::Vacant(slot) = frame.inner.entry(loop_cond) {
                slot.insert(self.frame(node, depth + 1)?);
            }
            return Ok((frame.inner[&loop_cond].inputs().map(|input| input.node)).collect());
        }
        let is_routing = matches!(op, "Switch" | "Merge" | "NextIteration");
        let has_reference = (0..node.inputs().len()).any(|i| node.input_is_ref(i));
        let has_state = node.signature().is_stateful && !REPEATABLE.contains(&op);
        if is_routing || has_reference || has_state {
            bail!(
                Unimplemented,
                "it holds the {op} '{name}', and a TensorFlow 1 loop with state or branches has no gradient; use While"
            );
        }
        Ok(node.sources().collect())
    }
}

impl Frame {
    /// What the loop reads from outside, in the order of the `While`'s inputs.
    fn inputs(&self) -> impl Iterator<Item = Output> {
        let firsts = self.variables.iter().map(|variable| variable.first);
        firsts.chain(self.invariants.iter().map(|enter| enter.inputs()[0]))
    }

    /// The output of the `While` called `copy` that stands for `exit`'s.
    fn last_value(&self, copy: NodeId, exit: &Node) -> Result<Output> {
        let leaves = |variable: &Variable| exit.inputs() == [variable.switch.output(0)];
        let index = (self.variables.iter().position(leaves))
            .ok_or_else(|| error!(Unimplemented, "'{}' ends no loop", exit.name()))?;
        Ok(copy.output(index))
    }

    /// Adds the `While`. `outside` finds one of [`Self::inputs`] in the emitter's graph.
    fn emit(
        &self,
        emitter: &GraphEmitter<'_>,
        outside: &dyn Fn(Output) -> Result<Output>,
    ) -> Result<NodeId> {
        let inputs: Vec<_> = (self
            .inputs()
            .map(|input| Ok(emitter.value(outside(input)?))))
        .collect::<Result<_>>()?;
        let facts: Vec<_> = (inputs
            .iter()
            .map(|&input| Fact::unknown(emitter.dtype(input))))
        .collect();
        let own_cache = FlowCache::default();
        let body = Body::empty(Nest::inside(emitter, &own_cache)?, "loop", &facts)?;
        let copies = self.copy_into(&body)?;
        let value = |tensor| Ok(body.emitter.value(copy_of(&copies, tensor)?));

        let mut results = body.arguments.clone();
        for (result, variable) in results.iter_mut().zip(&self.variables) {
            *result = value(variable.next)?;
        }
        let condition = body.extract("cond", &body.arguments, &[value(self.goes_on)?])?;
        let step = body.extract("body", &body.arguments, &results)?;
        let builder = Builder::new(emitter);
        let terms: Vec<Term<'_>> = inputs.iter().map(|&input| builder.term(input)).collect();
        let last = (builder.call("While").list(terms))
            .attr("cond", condition.function)
            .attr("body", step.function)
            .output_list(inputs.len());
        Ok(emitter.output(last[0].checked()?).node)
    }

    /// Copies the members, and returns the copy of each tensor.
    fn copy_into(&self, body: &Body<'_>) -> Result<FxHashMap<Output, Output>> {
        let mut copies = FxHashMap::default();
        let mut arguments = body.tensors(&body.arguments).into_iter();
        for (variable, argument) in self.variables.iter().zip(arguments.by_ref()) {
            copies.insert(variable.merge.output(0), argument);
            copies.insert(variable.switch.output(1), argument);
        }
        copies.extend((self.invariants.iter().map(|enter| enter.id().output(0))).zip(arguments));

        let mut inner_copies = FxHashMap::default();
        for (number, node) in self.members.iter().enumerate() {
            if let Some(loop_cond) = self.inner_exits.get(&node.id()) {
                let inner = &self.inner[loop_cond];
                if !inner_copies.contains_key(loop_cond) {
                    let copy = inner.emit(&body.emitter, &|input| copy_of(&copies, input))?;
                    inner_copies.insert(loop_cond, copy);
                }
                let last = inner.last_value(inner_copies[loop_cond], node)?;
                copies.insert(node.id().output(0), last);
                continue;
            }
            let mut spec = NodeSpec::new(node.op(), &format!("n{number}/{}", node.name()));
            // Colocation names nodes that the function does not have.
            let attrs = node.attrs().iter().filter(|(name, _)| *name != "_class");
            spec.attrs = attrs.map(|(name, value)| (name, value.clone())).collect();
            for arg in &node.signature().inputs {
                let inputs = node.inputs()[node.input_range(&arg.name)?].iter();
                let inputs: Vec<_> =
                    (inputs.map(|&input| copy_of(&copies, input))).collect::<Result<_>>()?;
                spec.inputs.push(match (arg.is_list(), &inputs[..]) {
                    (false, &[one]) => ArgInput::One(one),
                    _ => ArgInput::List(inputs),
                });
            }
            let copy = body.emitter.graph_mut().add_node(spec)?;
            copies.extend(outputs(node).map(|tensor| (tensor, copy.output(tensor.index))));
        }
        Ok(copies)
    }
}

fn copy_of(copies: &FxHashMap<Output, Output>, tensor: Output) -> Result<Output> {
    (copies.get(&tensor).copied())
        .ok_or_else(|| error!(Unimplemented, "its loop is wired in an unusual way"))
}
