//! Keeping a session's view of its graph steady while the graph is changed.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use millrace_exec::log::{self, Severity};
use millrace_graph::{Graph, Revision, Snapshot};
use parking_lot::Mutex;

pub(crate) struct Seen {
    snapshot: Mutex<Snapshot>,
    revision: Revision,
    checked_at: AtomicU64,
}

impl Seen {
    pub(crate) fn new(graph: &Graph) -> Self {
        Self {
            snapshot: Mutex::default(),
            revision: graph.revision().clone(),
            checked_at: AtomicU64::new(0),
        }
    }

    /// Whether the graph has been changed since the last call of [`Seen::with`].
    #[inline]
    pub(crate) fn is_behind(&self) -> bool {
        self.revision.get() != self.checked_at.load(Relaxed)
    }

    /// Takes in the new nodes, and calls `read` with each node as it was first seen.
    pub(crate) fn with<T>(&self, graph: &Graph, read: impl FnOnce(&Graph) -> T) -> T {
        let mut snapshot = self.snapshot.lock();
        let has_warned = snapshot.changed().is_some();
        snapshot.extend(graph);
        self.checked_at.store(self.revision.get(), Relaxed);
        if let Some(name) = snapshot.changed().filter(|_| !has_warned) {
            log::write(
                Severity::Warning,
                format_args!(
                    "'{name}' was changed after a session had seen it. That session keeps the old meaning; make a new one to run the change."
                ),
            );
        }
        let view = snapshot.view(graph);
        drop(snapshot);
        read(&view)
    }
}
