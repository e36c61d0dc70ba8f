//! Carrying values from a function's forward run to its gradient.

use millrace_graph::{AttrValue, Graph, Node, NodeId, Output};
use millrace_tensor::{DType, PartialShape, Result, bail};
use rustc_hash::{FxHashMap, FxHashSet};

use super::body::Body;
use super::site::{Fact, Slot, Start};
use crate::{Builder, Emitter, Value};

/// The most elements of a constant that a gradient function gets a copy of.
const MOST_COPIED: usize = 1024;

/// What a tensor holds, whichever node gives it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Meaning {
    Whole(Output),
    ShapeOf(Output),
}

/// The tensor that `Identity` nodes have passed on as `tensor`.
pub(super) fn origin<'n>(node: impl Fn(NodeId) -> &'n Node, mut tensor: Output) -> Output {
    // A limit keeps the work linear. A longer chain is merely saved again.
    for _ in 0..16 {
        let maker = node(tensor.node);
        match (maker.op(), maker.attrs().get("_gradient_op_type")) {
            ("Identity", None) if !node(maker.inputs()[0].node).output_is_ref(0) => {
                tensor = maker.inputs()[0];
            }
            _ => break,
        }
    }
    tensor
}

pub(super) fn origin_in(graph: &Graph, tensor: Output) -> Output {
    origin(|id| graph.node(id), tensor)
}

fn meaning(graph: &Graph, tensor: Output) -> Meaning {
    let tensor = origin_in(graph, tensor);
    let node = graph.node(tensor.node);
    match (node.op(), node.output_types()[0]) {
        ("Shape", DType::I32) => Meaning::ShapeOf(origin_in(graph, node.inputs()[0])),
        _ => Meaning::Whole(tensor),
    }
}

/// Whether a node is better copied than saved.
pub(super) fn is_copied(node: &Node) -> bool {
    let is_small = matches!(node.attrs().get("value"), Some(AttrValue::Tensor(value))
        if value.header().is_ok_and(|(_, shape)| shape.elements() <= MOST_COPIED));
    node.op() == "Const" && node.control_inputs().is_empty() && is_small
}

/// A body, and where the values of its forward run can be had afterwards.
///
/// A branch returns them. A loop pushes them on lists, which its gradient pops in reverse.
pub(super) struct Saving<'a> {
    pub(super) body: Body<'a>,
    slots: FxHashMap<Meaning, Slot>,
    /// For a loop, the first values of the variables that it has gained.
    pub(super) starts: Option<Vec<Start>>,
    has_switch: bool,
}

impl<'a> Saving<'a> {
    pub(super) fn of_branch(body: Body<'a>) -> Self {
        let results = body
            .tensors(&body.results)
            .into_iter()
            .zip((0..).map(Slot::Output));
        let arguments = body
            .tensors(&body.arguments)
            .into_iter()
            .zip((0..).map(Slot::Input));
        let slots = results.chain(arguments).collect();
        Self::new(body, slots, None)
    }

    pub(super) fn of_loop(body: Body<'a>) -> Self {
        let graph = body.emitter.graph();
        let variables = body
            .tensors(&body.arguments)
            .into_iter()
            .zip(body.tensors(&body.results));
        let (mut lists, mut invariants) = (Vec::new(), Vec::new());
        for (i, (argument, result)) in variables.enumerate() {
            let result = origin_in(&graph, result);
            let maker = graph.node(result.node);
            if result == argument {
                invariants.push((argument, Slot::Input(i)));
            } else if maker.op() == "TensorListPushBack"
                && origin_in(&graph, maker.inputs()[0]) == argument
            {
                lists.push((maker.inputs()[1], Slot::Output(i)));
            }
        }
        drop(graph);
        Self::new(body, [lists, invariants].concat(), Some(Vec::new()))
    }

    /// Of two slots for one value, the later is used.
    fn new(body: Body<'a>, slots: Vec<(Output, Slot)>, starts: Option<Vec<Start>>) -> Self {
        let graph = body.emitter.graph();
        let slots = slots
            .into_iter()
            .map(|(tensor, slot)| (meaning(&graph, tensor), slot));
        let slots = slots.collect();
        let has_switch = graph
            .nodes()
            .iter()
            .any(|node| node.op().ends_with("Switch"));
        drop(graph);
        Self {
            body,
            slots,
            starts,
            has_switch,
        }
    }

    /// Whether the forward run leaves the elements of a tensor somewhere.
    pub(super) fn has(&self, tensor: Output) -> bool {
        (self.slots).contains_key(&meaning(&self.body.emitter.graph(), tensor))
    }

    /// Where a value can be had, after making the function save it if need be.
    pub(super) fn save(&mut self, value: Value) -> Result<Slot> {
        let tensor = self.body.emitter.output(value);
        let meaning = meaning(&self.body.emitter.graph(), tensor);
        if let Some(&slot) = self.slots.get(&meaning) {
            return Ok(slot);
        }
        if self.has_switch {
            bail!(
                Unimplemented,
                "function {} has Switch nodes, so it may not compute what its gradient reads; use If or While",
                self.body.name()
            );
        }
        let slot = Slot::Output(self.body.results.len());
        self.slots.insert(meaning, slot);
        if self.starts.is_none() {
            self.body.results.push(value);
            return Ok(slot);
        }
        let start = Start::EmptyList(self.body.emitter.dtype(value));
        self.add_variable(start, "TensorListPushBack", value)?;
        Ok(slot)
    }

    /// Gives a loop a variable that each iteration combines with `operand`.
    pub(super) fn add_variable(&mut self, start: Start, op: &str, operand: Value) -> Result<()> {
        let variable =
            (self.body).add_argument(&Fact::new(start.dtype(), PartialShape::scalar()))?;
        let builder = Builder::new(&self.body.emitter);
        let next = builder
            .term(variable)
            .with(op, builder.term(operand))
            .checked()?;
        self.body.results.push(next);
        self.starts.get_or_insert_default().push(start);
        Ok(())
    }

    /// The values of the forward run from which the gradient's nodes compute `outputs`. Where they
    /// need only a tensor's shape, it is the shape.
    pub(super) fn captures(&self, outputs: &[Value]) -> Vec<Value> {
        let (body, graph) = (&self.body, self.body.emitter.graph());
        let (mut wholes, mut shapes) = (Vec::new(), Vec::new());
        let (mut pending, mut seen) = (body.tensors(outputs), FxHashSet::default());
        while let Some(tensor) = pending.pop() {
            let node = graph.node(tensor.node);
            if body.owns(tensor.node) {
                if !is_copied(node) && seen.insert(tensor) {
                    wholes.push(tensor);
                }
            } else if seen.insert(tensor.node.output(0)) {
                match (node.op(), node.inputs()) {
                    ("Shape", &[of]) if body.owns(of.node) => shapes.push((tensor, of)),
                    (_, inputs) => pending.extend(inputs),
                }
            }
        }
        for (shape, of) in shapes {
            if seen.contains(&of) || is_copied(graph.node(of.node)) {
                continue;
            }
            let whole_is_saved = self.has(of) && !self.has(shape);
            wholes.push(if whole_is_saved { of } else { shape });
            seen.extend(whole_is_saved.then_some(of));
        }
        wholes
            .into_iter()
            .map(|tensor| body.emitter.value(tensor))
            .collect()
    }
}
