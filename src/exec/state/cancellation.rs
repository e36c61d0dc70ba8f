//! Stopping runs from another thread.

use std::sync::{Arc, OnceLock};
use std::task::Waker;

use millrace_tensor::{Error, Result};
use parking_lot::Mutex;

/// A switch that, once thrown, fails every run that watches it.
#[derive(Default)]
pub struct Cancellation {
    reason: OnceLock<Error>,
    sleepers: Mutex<Vec<Waker>>,
    parent: Option<Arc<Self>>,
}

impl Cancellation {
    /// A switch that also counts as thrown once `parent` is.
    pub fn under(parent: Option<Arc<Self>>) -> Self {
        Self {
            parent,
            ..Self::default()
        }
    }

    /// Fails the watching runs with `reason`. Only the first call counts.
    pub fn cancel(&self, reason: Error) {
        if self.reason.set(reason).is_ok() {
            self.sleepers.lock().iter().for_each(Waker::wake_by_ref);
        }
    }

    /// Fails if it has been cancelled.
    #[inline]
    pub fn check(&self) -> Result<()> {
        let reason = self.lineage().find_map(|switch| switch.reason.get());
        reason.map_or(Ok(()), |reason| Err(reason.clone()))
    }

    /// Calls `sleep`, which must return once `waker` is woken, unless it is already cancelled.
    pub fn interruptible(&self, waker: &Waker, sleep: impl FnOnce()) {
        (self.lineage()).for_each(|switch| switch.sleepers.lock().push(waker.clone()));
        if self.check().is_ok() {
            sleep();
        }
        for switch in self.lineage() {
            (switch.sleepers.lock()).retain(|sleeper| sleeper.data() != waker.data());
        }
    }

    #[inline]
    fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |switch| switch.parent.as_deref())
    }
}
