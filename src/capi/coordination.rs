//! `millrace/coordination.h`: what TensorFlow's coordination functions offer only to C++.

#![cfg_attr(not(feature = "cluster"), allow(unused))]

use std::ffi::c_char;

use millrace_tensor::{Error, Result};

use crate::boundary::{guard, in_cluster, required, text};
use crate::eager::c_api::context::TFE_Context;
#[cfg(feature = "cluster")]
use crate::eager::c_api_experimental::coordination::agent;
use crate::tf_status::TF_Status;

/// Asks the coordination service about a task, such as "/job:worker/replica:0/task:1". `state` becomes the error that
/// the task reported, or `TF_UNAVAILABLE` if its heartbeats have stopped, or else `TF_OK`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_GetTaskState(
    ctx: *mut TFE_Context,
    task: *const c_char,
    state: Option<&mut TF_Status>,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and a name.
    guard(status, || unsafe {
        let (task, state) = (text(task, "task")?, required(state, "state")?);
        let error: Result<Option<Error>> =
            in_cluster!(agent(TFE_Context::get(ctx)?)?.task_error(task));
        state.report(error?.as_ref());
        Ok(())
    });
}
