//! Executing an op while the context has tapes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use millrace_tape::rule_for;
use millrace_tensor::Result;
use parking_lot::RwLock;
use smallvec::SmallVec;

use super::saved::output_key;
use super::step::Method;
use super::{NO_THREAD, State};
use crate::engine::Kernel;
use crate::{Context, Op, SharedHandle};

/// A number that no other thread has or had.
pub(super) fn this_thread() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(NO_THREAD + 1);
    thread_local!(static NUMBER: u64 = NEXT.fetch_add(1, Relaxed));
    NUMBER.with(|&number| number)
}

/// The tapes of a context that can still record.
#[derive(Default)]
pub(crate) struct Tapes {
    states: RwLock<Vec<Arc<State>>>,
    /// Changes only under the lock, and is all that an op pays without a tape.
    has_any: AtomicBool,
}

impl Tapes {
    #[inline]
    pub(crate) fn has_any(&self) -> bool {
        self.has_any.load(Relaxed)
    }

    pub(super) fn add(&self, state: Arc<State>) {
        let mut states = self.states.write();
        states.push(state);
        self.has_any.store(true, Relaxed);
    }

    pub(super) fn remove(&self, state: &Arc<State>) {
        let mut states = self.states.write();
        states.retain(|other| !Arc::ptr_eq(other, state));
        self.has_any.store(!states.is_empty(), Relaxed);
    }

    /// Those that would record an op with these inputs.
    fn recording(&self, inputs: &[SharedHandle]) -> SmallVec<[Arc<State>; 2]> {
        let thread = this_thread();
        let is_here = |state: &&Arc<State>| state.thread.load(Relaxed) == thread;
        let mut found = SmallVec::from_iter(self.states.read().iter().filter(is_here).cloned());
        found.retain(|state: &mut Arc<State>| state.would_record(inputs));
        found
    }
}

impl Context {
    /// Like [`Context::execute`], and has the tapes that watch an input record the op.
    #[inline(never)]
    pub(crate) fn execute_on_tapes(
        &self,
        op: &mut Op,
        room: usize,
        emit: &mut dyn FnMut(SharedHandle),
    ) -> Result<()> {
        let tapes = self.tapes.recording(&op.inputs);
        if tapes.is_empty() {
            return self.run(op, room, emit);
        }
        let kernel = self
            .engine
            .with_kernel(op, |kernel, _| Ok(kernel.clone()))?;
        let inputs = op.inputs.clone();
        let mut outputs = SmallVec::<[_; 2]>::new();
        self.run(op, room, |made| outputs.push(made))?;
        if outputs.iter().any(|output| output_key(output).is_some()) {
            for tape in tapes {
                if let Some(method) = self.method(&tape, &kernel) {
                    tape.record(method, &inputs, &outputs);
                }
            }
        }
        outputs.into_iter().for_each(emit);
        Ok(())
    }

    /// Records a copy between devices as an `Identity`.
    pub(crate) fn record_copy(&self, source: &SharedHandle, copy: &SharedHandle) -> Result<()> {
        let mut op = Op::new("Identity");
        op.add_input(source.clone());
        for tape in self.tapes.recording(&op.inputs) {
            let kernel = self
                .engine
                .with_kernel(&op, |kernel, _| Ok(kernel.clone()))?;
            if let Some(method) = self.method(&tape, &kernel) {
                tape.record(method, &op.inputs, std::slice::from_ref(copy));
            }
        }
        Ok(())
    }

    /// How gradients pass through an op, unless none do.
    fn method(&self, tape: &State, kernel: &Arc<Kernel>) -> Option<Method> {
        let name = kernel.name();
        if let Some(custom) = tape
            .with(|record| record.overrides.get(name).cloned())
            .ok()?
        {
            return Some(Method::Custom(custom, Some(kernel.clone())));
        }
        match rule_for(name, &kernel.attrs, &self.engine.runtime.library()) {
            Ok(rule) => (rule.is_differentiable()).then(|| Method::Rule(rule, kernel.clone())),
            Err(error) => Some(Method::Missing(error)),
        }
    }
}
