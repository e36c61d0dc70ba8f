//! The limit on a program's size, which is checked before its functions are inlined.

use millrace_graph::{FunctionRef, Node};
use millrace_tensor::{Result, bail};

use super::Lowering;

/// The most nodes after inlining, where a few functions that each call the next twice would
/// otherwise take all memory.
const MAX_NODES: usize = 2_000_000;

pub(super) fn check_size(nodes: usize) -> Result<()> {
    if nodes > MAX_NODES {
        bail!(
            ResourceExhausted,
            "the run has more than {MAX_NODES} nodes after inlining"
        );
    }
    Ok(())
}

impl Lowering<'_> {
    /// The nodes and calls that lowering a function here would give; for functions that call each
    /// other in a circle, roughly. Each is measured once for each level, however often it is called.
    pub(super) fn inlined_size(&mut self, function: &FunctionRef) -> usize {
        if !self.can_enter(function) {
            return 0;
        }
        let key = (function.clone(), self.active.len());
        if let Some(&size) = self.sizes.get(&key) {
            return size;
        }
        let mut size = 0usize;
        // Lowering reports a bad function, with the place of its call.
        if let Ok(instance) = self.instance(function) {
            self.active.push(function.name.clone());
            size = instance
                .order
                .len()
                .saturating_sub(instance.body.arguments.len());
            for id in &instance.order {
                let inner =
                    self.size_within(&instance.body.nodes[id.index()], instance.is_dataflow);
                size = size.saturating_add(inner);
            }
            self.active.pop();
        }
        self.sizes.insert(key, size);
        size
    }

    /// The size of the function that a node calls, or of its branches and loop bodies.
    fn size_within(&mut self, node: &Node, in_dataflow: bool) -> usize {
        if let Ok(Some(callee)) = self.callee(node) {
            let is_inlined = !in_dataflow && self.instance(&callee).is_ok_and(|it| !it.is_dataflow);
            return if is_inlined {
                self.inlined_size(&callee)
            } else {
                0
            };
        }
        let definition = self.registry.choose(node.op(), node.attrs());
        let bodies = definition.map_or(&[][..], |definition| definition.bodies);
        (bodies.iter().filter_map(|attr| node.attrs().get(attr)))
            .flat_map(|value| value.function_refs())
            .fold(0, |size, body| self.inlined_size(body).saturating_add(size))
    }
}
