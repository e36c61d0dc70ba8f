//! The settings that a thread may choose for itself in a context.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::executor::Queue;
use crate::{Executor, PlacementPolicy};

/// The queues that threads have chosen. Its address also identifies a context.
type Chosen = Mutex<Vec<Weak<Queue>>>;

#[derive(Default)]
struct Settings {
    context: Weak<Chosen>,
    policy: Option<PlacementPolicy>,
    executor: Option<Executor>,
}

thread_local! {
    static SETTINGS: RefCell<Vec<Settings>> = const { RefCell::new(Vec::new()) };
}

/// One context's settings on each thread. They go when their thread ends.
#[derive(Default)]
pub(crate) struct PerThread {
    chosen: Arc<Chosen>,
    /// Whether any thread has settings, which in most programs none has.
    is_used: AtomicBool,
}

impl PerThread {
    pub(crate) fn policy(&self) -> Option<PlacementPolicy> {
        self.read(|settings| settings.policy)
    }

    #[inline]
    pub(crate) fn executor(&self) -> Option<Executor> {
        self.read(|settings| settings.executor.clone())
    }

    pub(crate) fn set_policy(&self, policy: PlacementPolicy) {
        self.write(|settings| settings.policy = Some(policy));
    }

    pub(crate) fn set_executor(&self, executor: Executor) {
        if let Some(queue) = executor.queue().map(Arc::downgrade) {
            let mut chosen = self.chosen.lock();
            chosen.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&queue));
            chosen.push(queue);
        }
        self.write(|settings| settings.executor = Some(executor));
    }

    /// The queues that any thread has chosen and that may still have work.
    pub(crate) fn queues(&self) -> Vec<Arc<Queue>> {
        let chosen = self.chosen.lock();
        chosen.iter().filter_map(Weak::upgrade).collect()
    }

    fn owns(&self, settings: &Settings) -> bool {
        settings.context.as_ptr() == Arc::as_ptr(&self.chosen)
    }

    #[inline]
    fn read<T>(&self, get: impl FnOnce(&Settings) -> Option<T>) -> Option<T> {
        if !self.is_used.load(Relaxed) {
            return None;
        }
        let find =
            |all: &RefCell<Vec<Settings>>| get(all.borrow().iter().find(|s| self.owns(s))?);
        SETTINGS.try_with(find).ok()?
    }

    fn write(&self, set: impl FnOnce(&mut Settings)) {
        self.is_used.store(true, Relaxed);
        _ = SETTINGS.try_with(|all| {
            let mut all = all.borrow_mut();
            // A context that was deleted on another thread could not remove its settings here.
            all.retain(|settings| settings.context.strong_count() > 0);
            let index = all.iter().position(|s| self.owns(s)).unwrap_or_else(|| {
                all.push(Settings {
                    context: Arc::downgrade(&self.chosen),
                    ..Settings::default()
                });
                all.len() - 1
            });
            set(&mut all[index]);
        });
    }
}

impl Drop for PerThread {
    fn drop(&mut self) {
        _ = SETTINGS.try_with(|all| all.borrow_mut().retain(|settings| !self.owns(settings)));
    }
}
