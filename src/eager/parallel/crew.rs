//! Running one op on every component at once.

use std::sync::{Arc, mpsc};

use millrace_exec::Cancellation;
use millrace_tensor::Result;
use parking_lot::Mutex;

use crate::{Context, Executor, Op, PlacementPolicy, SharedHandle, custom};

/// The settings of a thread that hands its work to another.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    policy: PlacementPolicy,
    depth: usize,
}

impl Caller {
    pub(super) fn current(context: &Context) -> Self {
        Self {
            policy: context.placement_policy(),
            depth: custom::depth(),
        }
    }

    /// Does `work` for the caller on an executor's thread, whose own ops must not be queued.
    pub(super) fn act<T>(self, context: &Context, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if context.async_executor().is_some() {
            context.set_thread_executor(Executor::new(false, 0));
        }
        if context.placement_policy() != self.policy {
            context.set_thread_policy(self.policy);
        }
        custom::at_depth(self.depth, work)
    }
}

/// Threads for components. An op may wait for another caller's, so each takes threads of its own.
#[derive(Default)]
pub(super) struct Crew {
    idle: Mutex<Vec<Executor>>,
}

impl Crew {
    /// Runs the first op on this thread and each other on its own, and returns the outputs of each.
    /// The first failure cancels the rest, and is the one reported.
    pub(super) fn run(
        &self,
        context: &Context,
        ops: Vec<Op>,
        room: usize,
    ) -> Result<Vec<Vec<SharedHandle>>> {
        let switch = Arc::new(Cancellation::under(ops[0].cancellation.clone()));
        let (caller, mut ops) = (Caller::current(context), ops.into_iter());
        let (first, mut hired) = (ops.next(), Vec::new());
        for op in ops {
            let executor = self.idle.lock().pop();
            let executor = executor.unwrap_or_else(|| Executor::new(true, 0));
            let (sender, receiver) = mpsc::channel();
            let (shared, its_switch) = (context.share(), switch.clone());
            let job = move || {
                _ = sender.send(caller.act(&shared, || execute(&shared, op, room, &its_switch)));
                Ok(Vec::new())
            };
            match executor.queue().map(|queue| queue.push(Vec::new(), job)) {
                Some(Err(error)) => switch.cancel(error),
                _ => hired.push((executor, receiver)),
            }
        }
        let mut outcomes = Vec::from_iter(first.map(|op| execute(context, op, room, &switch)));
        for (executor, receiver) in hired {
            // Only a panic fails the executor itself.
            match executor.wait() {
                Ok(()) => self.idle.lock().push(executor),
                Err(error) => switch.cancel(error),
            }
            outcomes.extend(receiver.try_recv());
        }
        switch.check()?;
        outcomes.into_iter().collect()
    }
}

fn execute(
    context: &Context,
    mut op: Op,
    room: usize,
    switch: &Arc<Cancellation>,
) -> Result<Vec<SharedHandle>> {
    op.cancellation = Some(switch.clone());
    let mut outputs = Vec::new();
    (context.execute(&mut op, room, |made| outputs.push(made)))
        .inspect_err(|error| switch.cancel(error.clone()))?;
    Ok(outputs)
}
