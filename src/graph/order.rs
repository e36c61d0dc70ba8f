//! Orders nodes so that each comes after its inputs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::Node;

/// Whether an edge between these ops closes a loop, the one kind of cycle that a graph may have.
pub(crate) fn is_back_edge(from_op: &str, to_op: &str) -> bool {
    matches!(to_op, "Merge" | "RefMerge") && matches!(from_op, "NextIteration" | "RefNextIteration")
}

/// The indices of the nodes of a function's body, each after its inputs.
pub(crate) fn body_order(nodes: &[Node]) -> millrace_tensor::Result<Vec<usize>> {
    let mut edges = Vec::with_capacity(2 * nodes.len());
    for node in nodes {
        let forward =
            (node.sources()).filter(|source| !is_back_edge(nodes[source.index()].op(), node.op()));
        edges.extend(forward.map(|source| (source.index(), node.id().index())));
    }
    topological_order(nodes.len(), edges)
        .map_err(|index| nodes[index].error("it is in a cycle".to_owned()))
}

/// Orders `0..count` so that each of the `(from, to)` edges points forward, keeping the given
/// order where it can. If there is no such order, the error is a node that lies on a cycle.
pub(crate) fn topological_order(
    count: usize,
    mut edges: Vec<(usize, usize)>,
) -> Result<Vec<usize>, usize> {
    if edges.iter().all(|(from, to)| from < to) {
        return Ok((0..count).collect());
    }
    edges.sort_unstable();
    let mut pending = vec![0usize; count];
    for &(_, to) in &edges {
        pending[to] += 1;
    }
    let mut ready: BinaryHeap<_> = (0..count)
        .filter(|&node| pending[node] == 0)
        .map(Reverse)
        .collect();
    let mut order = Vec::with_capacity(count);
    while let Some(Reverse(node)) = ready.pop() {
        order.push(node);
        let first = edges.partition_point(|&(from, _)| from < node);
        for &(_, to) in edges[first..].iter().take_while(|&&(from, _)| from == node) {
            pending[to] -= 1;
            if pending[to] == 0 {
                ready.push(Reverse(to));
            }
        }
    }
    if order.len() == count {
        return Ok(order);
    }
    // Each node that is left waits for another, so `count` steps backwards end on a cycle.
    let (mut waits_for, mut node) = (vec![0; count], 0);
    for &(from, to) in edges.iter().filter(|&&(from, _)| pending[from] > 0) {
        (waits_for[to], node) = (from, to);
    }
    Err((0..count).fold(node, |node, _| waits_for[node]))
}
