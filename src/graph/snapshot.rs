//! A graph as a session has seen it.

use std::borrow::Cow;
use std::sync::Arc;

use crate::{FunctionLibrary, Graph, Node};

/// Each node and function of one graph as it was when first seen, whatever has changed since.
#[derive(Default)]
pub struct Snapshot {
    nodes: Vec<Arc<Node>>,
    functions: FunctionLibrary,
    revision: u64,
    /// The name of the first node or function that changed after it was seen.
    changed: Option<Arc<str>>,
}

impl Snapshot {
    /// Takes in what has been added to `graph`.
    pub fn extend(&mut self, graph: &Graph) {
        let revision = graph.revision().get();
        if std::mem::replace(&mut self.revision, revision) != revision {
            self.take_extensions(graph);
            self.changed = self.changed.take().or_else(|| self.first_change(graph));
        }
        self.nodes
            .extend_from_slice(&graph.nodes()[self.nodes.len()..]);
        self.functions = match self.changed {
            None => graph.functions().clone(),
            Some(_) => graph.functions().overridden_by(&self.functions),
        };
    }

    /// The name of something that the graph no longer has as it was seen.
    pub fn changed(&self) -> Option<&str> {
        self.changed.as_deref()
    }

    /// `graph`, with which this was just extended, without the changes to what was seen before.
    pub fn view<'a>(&self, graph: &'a Graph) -> Cow<'a, Graph> {
        if self.changed.is_none() {
            return Cow::Borrowed(graph);
        }
        let mut view = graph.fork();
        self.replaced_nodes(graph)
            .for_each(|seen| view.put(seen.clone()));
        view.functions = self.functions.clone();
        Cow::Owned(view)
    }

    /// A node that has only gained outputs, as for a gradient, has not changed.
    fn take_extensions(&mut self, graph: &Graph) {
        for (seen, now) in self.nodes.iter_mut().zip(graph.nodes()) {
            let mut older = std::iter::successors(now.extends(), |node| node.extends());
            if older.any(|node| Arc::ptr_eq(node, seen)) {
                *seen = now.clone();
            }
        }
    }

    fn replaced_nodes(&self, graph: &Graph) -> impl Iterator<Item = &Arc<Node>> {
        (self.nodes.iter()).filter(|seen| !Arc::ptr_eq(seen, graph.node(seen.id())))
    }

    fn first_change(&self, graph: &Graph) -> Option<Arc<str>> {
        let functions = (self.functions.iter()).filter(|seen| {
            !(graph.functions().get(seen.name())).is_some_and(|now| Arc::ptr_eq(seen, now))
        });
        (self.replaced_nodes(graph).map(|node| node.name()))
            .chain(functions.map(|function| function.name()))
            .next()
            .cloned()
    }
}
