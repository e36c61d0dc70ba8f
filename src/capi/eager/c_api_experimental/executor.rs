//! Executors.

use std::ffi::c_int;

use millrace_eager::{Context, Executor};

use crate::boundary::{delete, guard, shared};
use crate::eager::c_api::context::TFE_Context;
use crate::tf_status::TF_Status;

/// Runs ops in order: at once on the caller's thread, or if it is asynchronous, on a thread of its own. Any
/// number of threads may use it at once.
pub struct TFE_Executor(Executor);

/// Makes an executor. Free it with `TFE_DeleteExecutor`. If `in_flight_nodes_limit` is positive, queuing an op
/// waits until fewer than that many are unfinished. `enable_streaming_enqueue` concerns only remote devices.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_NewExecutor(
    is_async: bool,
    _enable_streaming_enqueue: bool,
    in_flight_nodes_limit: c_int,
) -> Box<TFE_Executor> {
    let limit = usize::try_from(in_flight_nodes_limit).unwrap_or(0);
    Box::new(TFE_Executor(Executor::new(is_async, limit)))
}

/// Lets go of an executor without waiting. Its queued ops still run, and a thread that chose it keeps it. NULL
/// is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_DeleteExecutor(executor: Option<Box<TFE_Executor>>) {
    delete(executor);
}

/// Whether it queues ops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ExecutorIsAsync(executor: *mut TFE_Executor) -> bool {
    // SAFETY: the caller passes an executor.
    unsafe { shared(executor, "executor") }.is_ok_and(|executor| executor.0.is_async())
}

/// Waits for the ops queued so far, and reports the executor's error if it has one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ExecutorWaitForAllPendingNodes(
    executor: *mut TFE_Executor,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an executor.
    guard(status, || unsafe { shared(executor, "executor") }?.0.wait());
}

/// Makes the executor accept ops again. When a queued op fails, those behind it are dropped, the outputs of all
/// of them keep that error for good, and `TFE_Execute` reports it until this call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ExecutorClearError(executor: *mut TFE_Executor) {
    // SAFETY: the caller passes an executor.
    if let Ok(executor) = unsafe { shared(executor, "executor") } {
        executor.0.clear_error();
    }
}

/// Sends the ops that this thread executes in the context to `executor`, which the caller still owns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextSetExecutorForThread(
    ctx: *mut TFE_Context,
    executor: *mut TFE_Executor,
) {
    // SAFETY: the caller passes a context and an executor.
    unsafe {
        if let Ok(executor) = shared(executor, "executor") {
            TFE_Context::apply(ctx, None, |context| {
                context.set_thread_executor(executor.0.clone())
            });
        }
    }
}

/// This thread's executor, or else the context's own. Free the result with `TFE_DeleteExecutor`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextGetExecutorForThread(
    ctx: *mut TFE_Context,
) -> Option<Box<TFE_Executor>> {
    // SAFETY: the caller passes a context.
    unsafe {
        TFE_Context::apply(ctx, None, |context| {
            Box::new(TFE_Executor(context.executor()))
        })
    }
}

/// Waits for the context's executor and for those of all threads, clears their errors, and reports the first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextAsyncWait(
    ctx: *mut TFE_Context,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context.
    unsafe { TFE_Context::with(ctx, status, Context::wait_for_all) };
}
