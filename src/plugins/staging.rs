//! Holding back what a library registers while it loads, so that it takes effect whole or not at all.

use std::cell::RefCell;

use millrace_exec::{Additions, Registry};
use millrace_proto::Bytes;
use millrace_tensor::{Error, Result};

thread_local! {
    /// One for each load that this thread is inside: a plugin may load another.
    static OPEN: RefCell<Vec<Staged>> = const { RefCell::new(Vec::new()) };
}

/// What some of a library's code has registered.
#[derive(Clone, Default)]
pub struct Staged {
    additions: Additions,
    /// The first registration that was refused. Plugins seldom look at those statuses.
    fault: Option<Error>,
}

impl Staged {
    /// Runs `code`, and collects what it registers on this thread. `code` must not unwind.
    pub fn collect<R>(code: impl FnOnce() -> R) -> (R, Self) {
        OPEN.with_borrow_mut(|open| open.push(Self::default()));
        let result = code();
        (result, OPEN.with_borrow_mut(Vec::pop).unwrap_or_default())
    }

    /// Adds what later code has registered.
    pub fn extend(&mut self, later: Self) {
        self.additions.ops.extend(later.additions.ops);
        self.additions.kernels.extend(later.additions.kernels);
        self.fault = self.fault.take().or(later.fault);
    }

    /// Fails as [`Self::commit`] would, but registers nothing.
    pub fn check(&self, registry: &Registry) -> Result<()> {
        self.fault.clone().map_or(Ok(()), Err)?;
        registry.check(&self.additions)
    }

    /// Registers everything and returns the ops' definitions, or fails and changes nothing.
    pub fn commit(&self, registry: &Registry) -> Result<Vec<Bytes>> {
        self.fault.clone().map_or(Ok(()), Err)?;
        registry.add(&self.additions)?;
        let signatures = self.additions.ops.iter().map(|op| &op.signature);
        Ok(signatures.map(|op| op.definition().clone()).collect())
    }
}

/// Registers `additions`, or stages them if this thread is loading a library. An error in their
/// place is passed on, and fails that load too.
pub fn register(registry: &Registry, additions: Result<Additions>) -> Result<()> {
    let (additions, fault) = match additions {
        Ok(additions) => (additions, None),
        Err(error) => (Additions::default(), Some(error)),
    };
    let outcome = fault.clone().map_or(Ok(()), Err);
    let staged = Staged { additions, fault };
    OPEN.with_borrow_mut(|open| match open.last_mut() {
        Some(load) => {
            load.extend(staged);
            outcome
        }
        None => staged.commit(registry).map(drop),
    })
}
