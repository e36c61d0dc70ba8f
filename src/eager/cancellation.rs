//! Cancelling ops, and calling back whoever else wants to know.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use millrace_exec::Cancellation;
use millrace_tensor::error;
use parking_lot::{Condvar, Mutex};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Open,
    /// This thread is running the callbacks.
    Cancelling(ThreadId),
    Cancelled,
}

#[derive(Default)]
struct State {
    phase: Phase,
    tokens: i64,
    callbacks: BTreeMap<i64, Box<dyn FnOnce() + Send>>,
}

/// A switch that is thrown once.
#[derive(Default)]
pub struct CancellationManager {
    signal: Arc<Cancellation>,
    state: Mutex<State>,
    finished: Condvar,
}

impl CancellationManager {
    /// Stops the ops that watch it, and runs the callbacks on this thread, in the order of their
    /// tokens. Only the first call does anything.
    pub fn cancel(&self) {
        let callbacks = {
            let mut state = self.state.lock();
            if state.phase != Phase::Open {
                return;
            }
            state.phase = Phase::Cancelling(thread::current().id());
            std::mem::take(&mut state.callbacks)
        };
        self.signal
            .cancel(error!(Cancelled, "the op was cancelled"));
        callbacks.into_values().for_each(|callback| callback());
        self.state.lock().phase = Phase::Cancelled;
        self.finished.notify_all();
    }

    /// Cancels if any callback is registered, as a manager does before it goes.
    pub fn cancel_if_watched(&self) {
        if !self.state.lock().callbacks.is_empty() {
            self.cancel();
        }
    }

    /// Whether the callbacks are being run.
    pub fn is_cancelling(&self) -> bool {
        matches!(self.state.lock().phase, Phase::Cancelling(_))
    }

    /// Whether it has been cancelled and the callbacks have returned.
    pub fn is_cancelled(&self) -> bool {
        self.state.lock().phase == Phase::Cancelled
    }

    /// A number under which to register a callback.
    pub fn new_token(&self) -> i64 {
        let mut state = self.state.lock();
        state.tokens += 1;
        state.tokens - 1
    }

    /// Registers a callback, or returns false if cancelling has begun.
    pub fn register(&self, token: i64, callback: impl FnOnce() + Send + 'static) -> bool {
        let mut state = self.state.lock();
        let is_open = state.phase == Phase::Open;
        if is_open {
            state.callbacks.insert(token, Box::new(callback));
        }
        is_open
    }

    /// Removes a callback, or returns false if cancelling has begun.
    pub fn try_deregister(&self, token: i64) -> bool {
        let mut state = self.state.lock();
        state.callbacks.remove(&token);
        state.phase == Phase::Open
    }

    /// Like [`Self::try_deregister`], but waits for the callbacks that another thread is running.
    pub fn deregister(&self, token: i64) -> bool {
        let removed = self.try_deregister(token);
        if !removed {
            let this = thread::current().id();
            let is_busy =
                |state: &mut State| matches!(state.phase, Phase::Cancelling(id) if id != this);
            self.finished.wait_while(&mut self.state.lock(), is_busy);
        }
        removed
    }

    pub(crate) fn signal(&self) -> &Arc<Cancellation> {
        &self.signal
    }
}
