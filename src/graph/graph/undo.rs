//! Taking back what was added to a graph.

use rustc_hash::FxHashSet;

use super::Graph;
use crate::{FunctionLibrary, Node, NodeId};

impl Graph {
    /// Calls `build`, which may add nodes and functions and [extend](Graph::extend_node) nodes.
    /// If it fails, all that is undone.
    pub fn all_or_nothing<T, E>(
        &mut self,
        build: impl FnOnce(&mut Graph) -> Result<T, E>,
    ) -> Result<T, E> {
        let (first, functions) = (self.nodes.len(), self.functions.clone());
        let extended = self.extended.len();
        build(self).inspect_err(|_| self.undo(first, extended, functions))
    }

    fn undo(&mut self, first: usize, extended: usize, functions: FunctionLibrary) {
        for id in self.extended.split_off(extended).into_iter().rev() {
            if let Some(older) = self.node(id).extends().cloned() {
                let derived = &mut self.derived[id.index()];
                derived.shapes.truncate(older.output_types().len());
                derived.contents.truncate(older.output_types().len());
                self.put(older);
            }
        }
        self.remove_from(first);
        self.functions = functions;
    }

    /// Removes the newest nodes, which no older one reads.
    fn remove_from(&mut self, first: usize) {
        let mut sources = FxHashSet::default();
        for node in self.nodes.drain(first..) {
            self.by_name.remove(node.name());
            sources.extend(Node::sources(&node).filter(|id| id.index() < first));
        }
        self.derived.truncate(first);
        for source in sources {
            let derived = &mut self.derived[source.index()];
            let stays = |id: &NodeId| id.index() < first;
            derived.consumers.retain(|edge| stays(&edge.1.node));
            derived.control_consumers.retain(stays);
        }
    }
}
