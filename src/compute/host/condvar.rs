//! A condition variable for waits that may last.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Instant;

use parking_lot::MutexGuard;

use super::{idle, os};

/// Its sleepers do not hold up a fork, and the child does not miss them. `parking_lot` would keep
/// them in a table, linked through their threads' own memory, which the child reuses.
///
/// A sleeper must hold no lock but the one that it passes.
#[derive(Default)]
pub struct Condvar {
    /// Only ever grows, and is odd while someone may be asleep.
    turn: AtomicU32,
}

impl Condvar {
    /// Sleeps until it is notified or any `deadline` has passed. It may also wake for no reason.
    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>, deadline: Option<Instant>) {
        let turn = self.turn.fetch_or(1, SeqCst) | 1;
        MutexGuard::unlocked(guard, || self.sleep(turn, deadline));
    }

    /// Sleeps for as long as `condition` holds.
    pub fn wait_while<T>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: impl FnMut(&mut T) -> bool,
    ) {
        while condition(guard) {
            self.wait(guard, None);
        }
    }

    /// Wakes the sleepers. Without any, it costs one load.
    #[inline]
    pub fn notify_all(&self) {
        let next = |turn: u32| (turn & 1 == 1).then(|| turn.wrapping_add(1));
        if self.turn.fetch_update(SeqCst, SeqCst, next).is_ok() {
            os::wake_all(&self.turn);
        }
    }

    fn sleep(&self, turn: u32, deadline: Option<Instant>) {
        let timeout = deadline.map(|end| end.saturating_duration_since(Instant::now()));
        idle(|| os::sleep_while_equal(&self.turn, turn, timeout));
    }
}
