//! Runs whose feeds and fetches come in several calls.

use std::sync::Arc;

use millrace_graph::{Graph, Output};
use millrace_tensor::{Result, ensure};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::step::{Portion, Run, Step, Values};

pub(super) struct PartialRun {
    pub(super) run: Run,
    /// The feeds and the fetches that have not been used yet.
    pending: Mutex<[FxHashSet<Output>; 2]>,
}

impl PartialRun {
    pub(super) fn new(step: Arc<Step>) -> Self {
        let ends = [&step.signature.feeds, &step.signature.fetches];
        Self {
            pending: Mutex::new(ends.map(|ends| ends.iter().copied().collect())),
            run: Run::new(step),
        }
    }

    /// Uses up feeds and fetches, or refuses a call that would wait for ever.
    pub(super) fn claim(
        &self,
        graph: &Graph,
        feeds: &Values,
        fetches: &[Output],
    ) -> Result<Portion> {
        let name = |at: &Output| format!("'{}:{}'", graph.node(at.node).name(), at.index);
        let mut pending = self.pending.lock();
        let mut left = pending.clone();
        let feeds: Vec<_> = feeds.keys().copied().collect();
        for ((role, used), left) in [("feed", &*feeds), ("fetch", fetches)]
            .iter()
            .zip(&mut left)
        {
            for output in *used {
                ensure!(
                    left.remove(output),
                    "The {role} {} was not specified in partial_run_setup, or has been used already.",
                    name(output)
                );
            }
        }
        for needed in &self.run.step.signature.reach(graph, fetches, &[]).1 {
            ensure!(
                !left[0].contains(needed),
                "The fetches can't be computed from the feeds that have been fed so far: they need {}.",
                name(needed)
            );
        }
        *pending = left;
        Ok(match pending.iter().all(FxHashSet::is_empty) {
            true => Portion::LastPart,
            false => Portion::Part,
        })
    }
}
