//! Telling what a forked child has inherited from what it has made.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// How many forks lie between the process that loaded the library and this one.
static GENERATION: AtomicU32 = AtomicU32::new(0);
/// The latest generation whose parent was forked with another thread at work in the library.
static TORN_AT: AtomicU32 = AtomicU32::new(0);

pub(crate) fn note_fork(is_torn: bool) {
    let generation = GENERATION.fetch_add(1, Relaxed) + 1;
    if is_torn {
        TORN_AT.store(generation, Relaxed);
    }
}

/// The process in which something was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Birth(u32);

impl Birth {
    /// This process.
    #[inline]
    pub fn now() -> Self {
        Self(GENERATION.load(Relaxed))
    }

    /// Whether it was an ancestor, whose threads this process lacks.
    #[inline]
    pub fn is_inherited(self) -> bool {
        self != Self::now()
    }

    /// Whether a fork since then could not wait for some thread, whose locks are now held for good.
    #[inline]
    pub fn is_torn(self) -> bool {
        self.0 < TORN_AT.load(Relaxed)
    }
}

/// A value that owns threads or sockets. A forked child can neither use it nor drop it: the threads
/// are not there, and the sockets still serve the parent.
pub struct ProcessBound<T> {
    value: Option<T>,
    birth: Birth,
}

impl<T> ProcessBound<T> {
    /// Binds `value` to this process.
    pub fn new(value: T) -> Self {
        let (value, birth) = (Some(value), Birth::now());
        Self { value, birth }
    }

    /// The value, unless it is inherited.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| !self.birth.is_inherited())
    }

    /// Takes the value out, unless it is inherited.
    pub fn take(&mut self) -> Option<T> {
        self.value.take_if(|_| !self.birth.is_inherited())
    }
}

impl<T> Drop for ProcessBound<T> {
    fn drop(&mut self) {
        if self.birth.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}
