//! The coordination service, for a context whose `ServerDef` has a `coordination_config`. In any other, all of these
//! give `TF_FAILED_PRECONDITION`.

#![cfg_attr(not(feature = "cluster"), allow(unused))]

use std::ffi::{c_char, c_int, c_void};

#[cfg(feature = "cluster")]
use millrace_cluster::{coordination::Agent, eager::Client};
use millrace_eager::Context;
use millrace_tensor::{Code, Error, Result, bail, error};

use super::remote::timeout;
use crate::boundary::{c_str, guard, in_cluster, required, text};
use crate::eager::c_api::context::TFE_Context;
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

#[cfg(feature = "cluster")]
pub(crate) fn agent(context: &Context) -> Result<std::sync::Arc<Agent>> {
    (Client::of(context).and_then(|client| client.agent().cloned()))
        .ok_or_else(|| error!(FailedPrecondition, "Coordination service is not enabled."))
}

/// Stores a value under a key, for all tasks. A key that has one gives `TF_ALREADY_EXISTS`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_InsertConfigKeyValue(
    ctx: *mut TFE_Context,
    key: *const c_char,
    value: *const c_char,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and strings.
    guard::<()>(status, || unsafe {
        let (key, value) = (c_str(key, "key")?, c_str(value, "value")?);
        in_cluster!(agent(TFE_Context::get(ctx)?)?.insert(key.to_bytes(), value.to_bytes()))
    });
}

/// Waits until a key has a value, and fills the empty buffer `value_buf` with it. The wait ends after `timeout_in_ms`,
/// unless that is 0, and when a task fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_GetConfigKeyValue(
    ctx: *mut TFE_Context,
    key: *const c_char,
    timeout_in_ms: i64,
    value_buf: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and a string.
    guard::<()>(status, || unsafe {
        let (key, buffer) = (c_str(key, "key")?, required(value_buf, "value_buf")?);
        buffer.check_empty("value_buf")?;
        in_cluster!(
            buffer
                .fill(&agent(TFE_Context::get(ctx)?)?.get(key.to_bytes(), timeout(timeout_in_ms))?)
        )
    });
}

/// Deletes a key, and every key that starts with it and a slash.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_DeleteConfigKeyValue(
    ctx: *mut TFE_Context,
    key: *const c_char,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and a string.
    guard::<()>(status, || unsafe {
        in_cluster!(agent(TFE_Context::get(ctx)?)?.delete(c_str(key, "key")?.to_bytes()))
    });
}

/// Puts this task in an error state with a `TF_Code` other than `TF_OK`, and has the others told. From then on, barriers
/// fail.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ReportErrorToCluster(
    ctx: *mut TFE_Context,
    error_code: c_int,
    error_message: *const c_char,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and a string.
    guard::<()>(status, || unsafe {
        let code = (Code::from_number(error_code).filter(|&code| code != Code::Ok))
            .ok_or_else(|| error!(InvalidArgument, "{error_code} is not the code of an error"))?;
        let error = Error::new(
            code,
            c_str(error_message, "error_message")?.to_string_lossy(),
        );
        in_cluster!(agent(TFE_Context::get(ctx)?)?.report(error))
    });
}

/// In TensorFlow, `tasks` and `states` hold C++ objects, so asking for any task gives `TF_UNIMPLEMENTED`.
/// `Millrace_GetTaskState` takes a name instead.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_GetTaskStates(
    ctx: *mut TFE_Context,
    tasks: Option<&TF_Buffer>,
    _states: *mut c_void,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a context.
        let enabled: Result<()> = in_cluster!(agent(unsafe { TFE_Context::get(ctx) }?).map(drop));
        enabled?;
        if !required(tasks, "tasks")?.bytes()?.is_empty() {
            bail!(
                Unimplemented,
                "TFE_GetTaskStates takes C++ objects; use Millrace_GetTaskState"
            );
        }
        Ok(())
    });
}

/// Waits until every coordinated task has come to the barrier, whose name may then be used again. It fails for all if
/// one is not there `barrier_timeout_in_ms` after the first, or has failed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_WaitAtBarrier(
    ctx: *mut TFE_Context,
    barrier_id: *const c_char,
    barrier_timeout_in_ms: i64,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and a string.
    guard::<()>(status, || unsafe {
        let id = text(barrier_id, "barrier_id")?;
        in_cluster!(agent(TFE_Context::get(ctx)?)?.wait_at_barrier(id, barrier_timeout_in_ms))
    });
}
