//! The path of one op, from its description to its results.

use std::sync::Arc;

use millrace_exec::Device;
use millrace_tensor::{Result, ensure};

use crate::engine::{Call, Kernel};
use crate::executor::Queue;
use crate::{Context, Op, SharedHandle, TensorHandle, custom};

impl Context {
    /// Runs `op`, or queues it if this thread's executor is asynchronous. On success `emit` has
    /// been given each output, of which there may be at most `room`, and the op has no inputs left.
    #[inline]
    pub fn execute(
        &self,
        op: &mut Op,
        room: usize,
        mut emit: impl FnMut(SharedHandle),
    ) -> Result<()> {
        op.begin_execution()?;
        match self.is_taped() {
            true => self.execute_on_tapes(op, room, &mut emit),
            false => self.run(op, room, emit),
        }
    }

    /// The part of [`Context::execute`] that tapes do not see.
    #[inline]
    pub(crate) fn run(
        &self,
        op: &mut Op,
        room: usize,
        mut emit: impl FnMut(SharedHandle),
    ) -> Result<()> {
        if self.custom.has_any()
            && let Some(outputs) = self.execute_custom(op, room)?
        {
            outputs.into_iter().for_each(emit);
            return Ok(());
        }
        let device = match self.joined.has_any() {
            false => self.place(op)?,
            true => match self.execute_in_cluster(op, room)? {
                (device, None) => device,
                (device, Some(outputs)) => {
                    outputs.into_iter().for_each(emit);
                    op.end_execution(device);
                    return Ok(());
                }
            },
        };
        let executor = self.async_executor();
        let queued = self.engine.with_kernel(op, device, |kernel, scratch| {
            let count = kernel.output_types().len();
            check_room(count, room)?;
            let moved = self.bring_inputs(kernel, &op.inputs, device)?;
            let call = Call {
                kernel,
                inputs: moved.as_deref().unwrap_or(&op.inputs),
                device,
                cancellation: op.cancellation.as_ref(),
            };
            match executor.as_ref().and_then(|executor| executor.queue()) {
                Some(queue) => self.enqueue(queue, kernel.clone(), &call).map(Some),
                None => {
                    let wrap = |output| emit(TensorHandle::new(output, device));
                    self.engine.run(&call, scratch, wrap).map(|()| None)
                }
            }
        })?;
        if let Some(outputs) = queued {
            outputs.into_iter().for_each(emit);
        }
        op.end_execution(device);
        Ok(())
    }

    /// A handle to the same value on the device called `name`. Within a task, nothing moves.
    pub fn copy_to_device(&self, source: &SharedHandle, name: &str) -> Result<SharedHandle> {
        let copy = match self.copy_custom(source, name)? {
            Some(copy) => copy,
            None => {
                let device = self.device(name)?;
                (self.copy_remote(source, device)?)
                    .map_or_else(|| self.share_on(source, device), Ok)?
            }
        };
        if self.is_taped() {
            self.record_copy(source, &copy)?;
        }
        Ok(copy)
    }

    /// A tape sees the op that a custom device is given, and not those with which it does that op.
    #[inline]
    fn is_taped(&self) -> bool {
        self.tapes.has_any() && !custom::is_at_work()
    }

    fn share_on(&self, source: &SharedHandle, device: &'static Device) -> Result<SharedHandle> {
        let executor = self.async_executor().filter(|_| !source.is_ready());
        let Some(queue) = executor.as_ref().and_then(|executor| executor.queue()) else {
            return Ok(TensorHandle::new(source.tensor()?.clone(), device));
        };
        let (copy, source) = (
            TensorHandle::promised(source.dtype(), device),
            source.clone(),
        );
        queue.push(vec![copy.clone()], move || {
            Ok(vec![source.tensor()?.clone()])
        })?;
        Ok(copy)
    }

    fn enqueue(
        &self,
        queue: &Arc<Queue>,
        kernel: Arc<Kernel>,
        call: &Call<'_>,
    ) -> Result<Vec<SharedHandle>> {
        let inputs = (call.inputs.iter().map(without_loan)).collect::<Result<Vec<_>>>()?;
        let (engine, device) = (self.engine.clone(), call.device);
        let cancellation = call.cancellation.cloned();
        let outputs: Vec<_> = (kernel.output_types().iter())
            .map(|&dtype| TensorHandle::promised(dtype, device))
            .collect();
        queue.push(outputs.clone(), move || {
            engine.run_queued(&Call {
                kernel: &kernel,
                inputs: &inputs,
                device,
                cancellation: cancellation.as_ref(),
            })
        })?;
        Ok(outputs)
    }
}

/// Copies memory that the caller lent, whose deallocator must not run on an executor's thread.
pub(crate) fn without_loan(input: &SharedHandle) -> Result<SharedHandle> {
    match input.is_ready().then(|| input.tensor()) {
        Some(Ok(tensor)) if tensor.is_lent() => {
            Ok(TensorHandle::new(tensor.copy()?, input.device()))
        }
        _ => Ok(input.clone()),
    }
}

/// Refuses an op with `count` outputs, if its caller has room for fewer.
#[inline]
pub(crate) fn check_room(count: usize, room: usize) -> Result<()> {
    ensure!(
        count <= room,
        "Expecting {count} outputs, but *num_retvals is {room}"
    );
    Ok(())
}
