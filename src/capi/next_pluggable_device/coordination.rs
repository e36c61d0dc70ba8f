//! The coordination service's keys and values, for kernels.

#![cfg_attr(not(feature = "cluster"), allow(unused))]

use std::ffi::c_char;
use std::time::Duration;

#[cfg(feature = "cluster")]
use millrace_cluster::coordination::{Agent, AgentSlot};
use millrace_tensor::{Result, ensure};

use crate::boundary::{array, guard, in_cluster, shared};
use crate::kernels::context::TF_OpKernelContext;
use crate::kernels_experimental::TF_CoordinationServiceAgent;
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

/// # Safety
/// `agent` is NULL or came from [`TF_GetCoordinationServiceAgent`], and its context is alive.
#[cfg(feature = "cluster")]
unsafe fn live(agent: *mut TF_CoordinationServiceAgent) -> Result<std::sync::Arc<Agent>> {
    // SAFETY: by the contract.
    unsafe { shared(agent.cast::<AgentSlot>(), "agent") }?.agent()
}

/// The way to the coordination service, or NULL if the kernel's task has none. It belongs to the session or the eager
/// context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetCoordinationServiceAgent(
    ctx: *mut TF_OpKernelContext,
) -> *mut TF_CoordinationServiceAgent {
    // SAFETY: the caller passes a context.
    unsafe {
        TF_OpKernelContext::with(ctx, None, |call| {
            in_cluster!({
                let slot = AgentSlot::of(&call.services);
                Ok(slot
                    .as_ref()
                    .map(std::sync::Arc::as_ptr)
                    .unwrap_or_default()
                    .cast_mut()
                    .cast())
            })
        })
    }
    .unwrap_or_default()
}

/// Whether the agent can be used: it is not NULL, and its task has not left the cluster.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CoordinationServiceIsInitialized(
    agent: *mut TF_CoordinationServiceAgent,
) -> bool {
    // SAFETY: the caller passes an agent or NULL.
    guard::<()>(None, || in_cluster!(unsafe { live(agent) }.map(drop))).is_some()
}

/// Stores a value under a key, for all tasks. A key that has one gives `TF_ALREADY_EXISTS`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CoordinationServiceInsertKeyValue(
    key: *const c_char,
    key_size: i64,
    value: *const c_char,
    value_size: i64,
    agent: *mut TF_CoordinationServiceAgent,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes that many bytes, and an agent.
    guard::<()>(status, || unsafe {
        let key: &[u8] = array(key.cast(), key_size, "key")?;
        let value: &[u8] = array(value.cast(), value_size, "value")?;
        in_cluster!(live(agent)?.insert(key, value))
    });
}

/// Waits until a key has a value or a task fails. Free the value with `TF_DeleteBuffer`. Returns NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CoordinationServiceGetKeyValue(
    key: *const c_char,
    key_size: i64,
    agent: *mut TF_CoordinationServiceAgent,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Buffer>> {
    // SAFETY: the caller passes that many bytes, and an agent.
    guard(status, || unsafe {
        let key: &[u8] = array(key.cast(), key_size, "key")?;
        in_cluster!(TF_Buffer::holding(&live(agent)?.get(key, None)?))
    })
}

/// Like `TF_CoordinationServiceGetKeyValue`, but gives `TF_DEADLINE_EXCEEDED` after `timeout_seconds`, which must be
/// positive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CoordinationServiceGetKeyValueWithTimeout(
    key: *const c_char,
    key_size: i64,
    timeout_seconds: i64,
    agent: *mut TF_CoordinationServiceAgent,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Buffer>> {
    // SAFETY: the caller passes that many bytes, and an agent.
    guard(status, || unsafe {
        ensure!(
            timeout_seconds > 0,
            "the timeout must be positive, but is {timeout_seconds}"
        );
        let timeout = Some(Duration::from_secs(timeout_seconds as u64));
        let key: &[u8] = array(key.cast(), key_size, "key")?;
        in_cluster!(TF_Buffer::holding(&live(agent)?.get(key, timeout)?))
    })
}

/// Like `TF_CoordinationServiceGetKeyValue`, but gives `TF_NOT_FOUND` instead of waiting.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CoordinationServiceTryGetKeyValue(
    key: *const c_char,
    key_size: i64,
    agent: *mut TF_CoordinationServiceAgent,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Buffer>> {
    // SAFETY: the caller passes that many bytes, and an agent.
    guard(status, || unsafe {
        let key: &[u8] = array(key.cast(), key_size, "key")?;
        in_cluster!(TF_Buffer::holding(&live(agent)?.try_get(key)?))
    })
}

/// Deletes a key, and every key that starts with it and a slash.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CoordinationServiceDeleteKeyValue(
    key: *const c_char,
    key_size: i64,
    agent: *mut TF_CoordinationServiceAgent,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes that many bytes, and an agent.
    guard::<()>(status, || unsafe {
        let key: &[u8] = array(key.cast(), key_size, "key")?;
        in_cluster!(live(agent)?.delete(key))
    });
}
