//! Which of TensorFlow 1's loops each node is in.

use millrace_graph::{Graph, Node, NodeId, Output};
use millrace_tensor::{Result, ensure, error};
use rustc_hash::FxHashMap;

/// The frame of what is in no loop.
pub(super) const ROOT: usize = 0;

pub(super) struct Loop {
    pub(super) parent: usize,
    /// One of the nodes that enter it, which has its name.
    pub(super) entry: NodeId,
    pub(super) condition: Option<NodeId>,
}

/// Frames by number. Each loop's is higher than its parent's.
#[derive(Default)]
pub(super) struct Frames {
    loops: Vec<Loop>,
    /// The frame that each node's outputs are in.
    of_outputs: FxHashMap<NodeId, usize>,
}

impl Frames {
    /// `needed` is in the graph's order, in which only a loop's back edges point backwards.
    pub(super) fn new(
        graph: &Graph,
        needed: &[NodeId],
        is_fed: &dyn Fn(&Output) -> bool,
    ) -> Result<Self> {
        let (mut frames, mut by_name) = (Self::default(), FxHashMap::default());
        for &id in needed {
            let node = graph.node(id);
            let here = frames.of_inputs(node, is_fed)?;
            let outputs = match (node.op(), here) {
                ("Enter" | "RefEnter", parent) => {
                    let name = node.attrs().bytes("frame_name")?;
                    *by_name.entry((parent, name)).or_insert_with(|| {
                        let (entry, condition) = (id, None);
                        frames.loops.push(Loop {
                            parent,
                            entry,
                            condition,
                        });
                        frames.loops.len()
                    })
                }
                (_, ROOT) => ROOT,
                ("Exit" | "RefExit", _) => frames.get(here).parent,
                ("LoopCond", _) => {
                    frames.loops[here - 1].condition = Some(id);
                    here
                }
                _ => here,
            };
            frames.of_outputs.insert(id, outputs);
        }
        Ok(frames)
    }

    fn of_inputs(&self, node: &Node, is_fed: &dyn Fn(&Output) -> bool) -> Result<usize> {
        let known = |id: &NodeId| self.of_outputs.get(id).copied();
        let data = node.inputs().iter().map(|input| match is_fed(input) {
            true => Some(ROOT),
            false => known(&input.node),
        });
        let mut all = (data.chain(node.control_inputs().iter().map(known))).flatten();
        let frame = all.next().unwrap_or(ROOT);
        ensure!(
            all.all(|other| other == frame),
            "node '{}' has inputs from different frames",
            node.name()
        );
        Ok(frame)
    }

    /// The loop of any frame but the root.
    pub(super) fn get(&self, frame: usize) -> &Loop {
        &self.loops[frame - 1]
    }

    pub(super) fn of_outputs(&self, node: NodeId) -> usize {
        self.of_outputs.get(&node).copied().unwrap_or(ROOT)
    }

    /// The node that says whether the loop of `frame` goes on.
    pub(super) fn condition(&self, graph: &Graph, frame: usize) -> Result<NodeId> {
        let Loop {
            entry, condition, ..
        } = self.get(frame);
        condition.ok_or_else(|| {
            let entry = graph.node(*entry).name();
            error!(
                InvalidArgument,
                "the loop that '{entry}' enters spans devices, but has no LoopCond"
            )
        })
    }
}
