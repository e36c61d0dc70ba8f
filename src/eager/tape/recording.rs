//! Executing an op while the context has tapes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use millrace_exec::Device;
use millrace_tape::{forward_form, is_trainable, rule_for};
use millrace_tensor::{DType, Result};
use parking_lot::RwLock;
use smallvec::SmallVec;

use super::step::Method;
use super::{EagerEmitter, NO_THREAD, State};
use crate::engine::Kernel;
use crate::parallel::{PACK, UNPACK};
use crate::{Context, Op, SharedHandle};

type States = SmallVec<[Arc<State>; 2]>;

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

    /// Does `work` if no tape exists, not even one that has finished recording, and none can be made.
    pub(crate) fn if_none(self: &Arc<Self>, work: impl FnOnce()) {
        let states = self.states.write();
        // Each tape holds a reference, beside the context's.
        if states.is_empty() && Arc::strong_count(self) == 1 {
            work();
        }
    }

    /// Those that would record an op with these inputs.
    fn recording(&self, inputs: &[SharedHandle]) -> States {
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
        if self.custom.has_any() && matches!(op.name(), PACK | UNPACK) {
            return self.execute_packing(&tapes, op, room, emit);
        }
        let kernel = self.kernel(op)?;
        let mut methods = self.methods(tapes, &kernel);
        let count = kernel.output_types().len();
        let calls_functions = |(_, method): &(_, Method)| matches!(method, Method::Rule(rule, _) if rule.calls_functions());
        let form = match count <= room && methods.iter().any(calls_functions) {
            true => forward_form(
                &EagerEmitter::new(self),
                op.name(),
                &kernel.attrs,
                op.input_types(),
            )?,
            false => None,
        };

        let (inputs, mut outputs) = (op.inputs.clone(), SmallVec::<[_; 2]>::new());
        let collect = |made| outputs.push(made);
        match form {
            None => self.run(op, room, collect)?,
            // It also returns what its gradient will read.
            Some(name) => op.execute_as(&name, |wider| {
                let kernel = self.kernel(wider)?;
                let rule = rule_for(&name, &kernel.attrs, &self.engine.runtime.library())?;
                for (_, method) in methods.iter_mut().filter(|each| calls_functions(each)) {
                    *method = Method::Rule(rule, kernel.clone());
                }
                self.run(wider, usize::MAX, collect)
            })?,
        }
        for (tape, method) in methods {
            let is_rule = matches!(method, Method::Rule(..));
            tape.record(
                method,
                &inputs,
                if is_rule { &outputs } else { &outputs[..count] },
            );
        }
        outputs.into_iter().take(count).for_each(emit);
        Ok(())
    }

    /// Runs and records an op that puts values on a parallel device or takes them off.
    fn execute_packing(
        &self,
        tapes: &States,
        op: &mut Op,
        room: usize,
        emit: &mut dyn FnMut(SharedHandle),
    ) -> Result<()> {
        let (inputs, mut outputs) = (op.inputs.clone(), Vec::new());
        self.run(op, room, |made| outputs.push(made))?;
        for tape in tapes {
            let method = match op.name() {
                PACK => Method::Pack,
                _ => Method::Unpack(inputs[0].device()),
            };
            tape.record(method, &inputs, &outputs);
        }
        outputs.into_iter().for_each(emit);
        Ok(())
    }

    /// Records a copy between devices as an `Identity`.
    pub(crate) fn record_copy(&self, source: &SharedHandle, copy: &SharedHandle) -> Result<()> {
        let mut op = Op::new("Identity");
        op.add_input(source.clone());
        let tapes = self.tapes.recording(&op.inputs);
        for (tape, method) in self.methods(tapes, &self.kernel(&op)?) {
            tape.record(method, &op.inputs, std::slice::from_ref(copy));
        }
        Ok(())
    }

    fn kernel(&self, op: &Op) -> Result<Arc<Kernel>> {
        (self.engine).with_kernel(op, Device::host(), |kernel, _| Ok(kernel.clone()))
    }

    /// How gradients pass through an op on each of `tapes`, as far as any do.
    fn methods(&self, tapes: States, kernel: &Arc<Kernel>) -> SmallVec<[(Arc<State>, Method); 2]> {
        let has_gradient = |&dtype: &DType| is_trainable(dtype) && dtype != DType::Resource;
        if !kernel.output_types().iter().any(has_gradient) {
            return SmallVec::new();
        }
        let name = kernel.name();
        let rule = rule_for(name, &kernel.attrs, &self.engine.runtime.library());
        let with_method = |tape: Arc<State>| {
            let custom = tape.with(|record| record.overrides.get(name).cloned());
            let method = match (custom.ok()?, &rule) {
                (Some(custom), _) => Method::Custom(custom, Some(kernel.clone())),
                (None, Ok(rule)) if rule.is_differentiable() => Method::Rule(rule, kernel.clone()),
                (None, Ok(_)) => return None,
                (None, Err(error)) => Method::Missing(error.clone()),
            };
            Some((tape, method))
        };
        tapes.into_iter().filter_map(with_method).collect()
    }
}
