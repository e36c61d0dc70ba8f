//! Which tensors of a graph lie between some sources and some targets.

use millrace_graph::{Graph, Node, NodeId, Output};
use millrace_tensor::DType;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{is_trainable, rule_for};

/// The nodes that `targets` are computed from, each after its inputs except in a cycle.
pub(crate) fn ancestors(graph: &Graph, targets: impl Iterator<Item = Output>) -> Vec<NodeId> {
    let (mut order, mut seen) = (Vec::new(), FxHashSet::default());
    let mut stack = Vec::new();
    for target in targets {
        if seen.insert(target.node) {
            stack.push((target.node, graph.node(target.node).inputs().iter()));
        }
        while let Some((id, inputs)) = stack.last_mut() {
            match inputs.find(|input| seen.insert(input.node)) {
                Some(input) => stack.push((input.node, graph.node(input.node).inputs().iter())),
                None => {
                    order.push(*id);
                    stack.pop();
                }
            }
        }
    }
    order
}

/// The tensors from which a gradient could reach one of `sources`, by way of `nodes`. For each of
/// the `back_edges` of a loop, the second tensor takes the value of the first.
pub(crate) fn dependents(
    graph: &Graph,
    nodes: &[NodeId],
    sources: &[Output],
    back_edges: &[(Output, Output)],
) -> FxHashSet<Output> {
    let dtype = |tensor: Output| graph.node(tensor.node).output_types()[tensor.index];
    // As in TensorFlow's C API, integers have gradients for those who ask for them.
    let asked: FxHashSet<DType> = sources.iter().map(|&source| dtype(source)).collect();
    let carries = |&tensor: &Output| is_trainable(dtype(tensor)) || asked.contains(&dtype(tensor));

    let mut readers: FxHashMap<Output, Vec<NodeId>> = FxHashMap::default();
    for node in nodes.iter().map(|&id| graph.node(id)) {
        for &input in node.inputs() {
            readers.entry(input).or_default().push(node.id());
        }
    }
    let mut heirs: FxHashMap<Output, Vec<Output>> = FxHashMap::default();
    for &(from, to) in back_edges {
        heirs.entry(from).or_default().push(to);
    }

    let (mut reached, mut passed) = (FxHashSet::default(), FxHashSet::default());
    let mut pending = sources.to_vec();
    while let Some(tensor) = pending.pop() {
        if !reached.insert(tensor) {
            continue;
        }
        pending.extend(heirs.get(&tensor).into_iter().flatten());
        for &id in readers.get(&tensor).into_iter().flatten() {
            let node = graph.node(id);
            if passed.insert(id) && may_pass(graph, node) {
                pending.extend(outputs(node).filter(carries));
            }
        }
    }
    reached
}

/// Whether a gradient may pass a node. A missing rule is reported only once a gradient arrives.
pub(crate) fn may_pass(graph: &Graph, node: &Node) -> bool {
    rule_for(node.op(), node.attrs(), graph.functions())
        .map_or(true, |rule| rule.is_differentiable())
}

pub(crate) fn outputs(node: &Node) -> impl Iterator<Item = Output> {
    (0..node.output_types().len()).map(|index| node.id().output(index))
}
