//! Contexts in a cluster.

#![cfg_attr(not(feature = "cluster"), allow(unused))]

use std::ffi::{c_char, c_int, c_void};
use std::time::Duration;

#[cfg(feature = "cluster")]
use millrace_cluster::eager::{Client, Patience};
use millrace_proto::decode;
use millrace_tensor::error;

use crate::boundary::{copy_bytes, in_cluster, text};
use crate::eager::c_api::context::TFE_Context;
use crate::tf_status::TF_Status;

/// A timeout in milliseconds, of which 0 or less means none.
pub(crate) fn timeout(milliseconds: i64) -> Option<Duration> {
    (milliseconds > 0).then(|| Duration::from_millis(milliseconds as u64))
}

/// The number by which a cluster knows the context, or 0 if it has joined none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_GetContextId(ctx: *mut TFE_Context) -> u64 {
    // SAFETY: the caller passes a context.
    unsafe {
        TFE_Context::with(ctx, None, |context| {
            in_cluster!(Ok(
                Client::of(context).map_or(0, |client| client.context_id())
            ))
        })
    }
    .unwrap_or(0)
}

/// Like `TFE_ContextSetServerDef`, but gives `TF_DEADLINE_EXCEEDED` if a task has not answered within
/// `init_timeout_in_ms`, unless that is 0. With `clear_existing_contexts`, the tasks close the contexts of all other
/// clients.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextSetServerDefWithTimeout(
    ctx: *mut TFE_Context,
    keep_alive_secs: c_int,
    proto: *const c_void,
    proto_len: usize,
    init_timeout_in_ms: i64,
    status: Option<&mut TF_Status>,
    clear_existing_contexts: bool,
) {
    // SAFETY: the contract is the same.
    unsafe {
        TFE_ContextSetServerDefWithTimeoutAndRetries(
            ctx,
            keep_alive_secs,
            proto,
            proto_len,
            init_timeout_in_ms,
            0,
            status,
            clear_existing_contexts,
        );
    }
}

/// Like `TFE_ContextSetServerDefWithTimeout`, and waits as long again for each of `retries`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextSetServerDefWithTimeoutAndRetries(
    ctx: *mut TFE_Context,
    keep_alive_secs: c_int,
    proto: *const c_void,
    proto_len: usize,
    init_timeout_in_ms: i64,
    retries: c_int,
    status: Option<&mut TF_Status>,
    clear_existing_contexts: bool,
) {
    let (timeout, retries) = (timeout(init_timeout_in_ms), retries.max(0) as u32);
    // SAFETY: the caller passes a context and that many bytes.
    unsafe {
        TFE_Context::with(ctx, status, |context| -> millrace_tensor::Result<()> {
            in_cluster!({
                let def = decode(copy_bytes(proto, proto_len, "proto")?)?;
                let patience = Patience { timeout, retries };
                Client::connect(
                    context,
                    &def,
                    keep_alive_secs,
                    patience,
                    clear_existing_contexts,
                )
            })
        });
    }
}

/// Gives a context that is in a cluster a new `ServerDef` for the same task. Tasks that it adds must be up. A task
/// that has a new address or has restarted loses its values, and the others keep theirs. If a task cannot be reached,
/// nothing changes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextUpdateServerDef(
    ctx: *mut TFE_Context,
    keep_alive_secs: c_int,
    proto: *const c_void,
    proto_len: usize,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the contract is the same.
    unsafe {
        TFE_ContextUpdateServerDefWithTimeout(ctx, keep_alive_secs, proto, proto_len, 0, status)
    }
}

/// Like `TFE_ContextUpdateServerDef`, but gives `TF_DEADLINE_EXCEEDED` if a task has not answered within
/// `init_timeout_in_ms`, unless that is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextUpdateServerDefWithTimeout(
    ctx: *mut TFE_Context,
    keep_alive_secs: c_int,
    proto: *const c_void,
    proto_len: usize,
    init_timeout_in_ms: i64,
    status: Option<&mut TF_Status>,
) {
    let (timeout, retries) = (timeout(init_timeout_in_ms), 0);
    // SAFETY: the caller passes a context and that many bytes.
    unsafe {
        TFE_Context::with(ctx, status, |context| -> millrace_tensor::Result<()> {
            in_cluster!({
                let def = decode(copy_bytes(proto, proto_len, "proto")?)?;
                let client = Client::of(context).ok_or_else(|| {
                    error!(
                        InvalidArgument,
                        "the context is in no cluster, so there is none to update"
                    )
                })?;
                client.update(
                    context,
                    &def,
                    keep_alive_secs,
                    Patience { timeout, retries },
                )
            })
        });
    }
}

/// Starts the context's own server and renames its CPUs, as `TFE_ContextSetServerDef` does, but does not reach for the
/// other tasks. `TFE_ContextUpdateServerDef` takes those in, and its `keep_alive_secs` is the one that counts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_InitializeLocalOnlyContext(
    ctx: *mut TFE_Context,
    _keep_alive_secs: c_int,
    proto: *const c_void,
    proto_len: usize,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and that many bytes.
    unsafe {
        TFE_Context::with(ctx, status, |context| -> millrace_tensor::Result<()> {
            in_cluster!({
                let def = decode(copy_bytes(proto, proto_len, "proto")?)?;
                Client::start(context, &def).map(|client| client.coordinate_later())
            })
        });
    }
}

/// Whether a task of the cluster, such as "/job:worker/replica:0/task:1", answers. It need not have the context. The
/// status is not `TF_OK` only if there is no such task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextCheckAlive(
    ctx: *mut TFE_Context,
    worker_name: *const c_char,
    status: Option<&mut TF_Status>,
) -> bool {
    // SAFETY: the caller passes a context and a name.
    unsafe {
        TFE_Context::with(ctx, status, |context| {
            in_cluster!(
                (Client::of(context))
                    .ok_or_else(|| error!(FailedPrecondition, "the context is in no cluster"))?
                    .is_alive(text(worker_name, "worker_name")?)
            )
        })
    }
    .unwrap_or(false)
}
