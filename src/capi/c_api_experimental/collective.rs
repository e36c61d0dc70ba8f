//! Collectives between processes, and ending those that wait.

#![cfg_attr(not(feature = "cluster"), allow(unused))]

use std::ffi::{c_char, c_void};

#[cfg(feature = "cluster")]
use millrace_cluster::collective::{check_peer, enable};
use millrace_kernels_collective::Collectives;
use millrace_proto::decode;

use crate::boundary::{copy_bytes, in_cluster, required, text};
use crate::eager::c_api::context::TFE_Context;
use crate::eager::c_api_experimental::remote::timeout;
use crate::tf_status::TF_Status;

/// Makes the context the task that a serialised `ServerDef` names: starts its server and renames its CPUs, so that
/// they can form groups with other tasks'. Groups form at the task that `default_session_config` names as
/// `experimental.collective_group_leader`. It cannot run ops on other tasks, and waits for them only if the
/// configuration asks for a coordination service.
///
/// Calling it again starts afresh, with the context's variables kept. Every task does so after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_EnableCollectiveOps(
    ctx: *mut TFE_Context,
    proto: *const c_void,
    proto_len: usize,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and that many bytes.
    unsafe {
        TFE_Context::with(ctx, status, |context| -> millrace_tensor::Result<()> {
            let proto = copy_bytes(proto, proto_len, "proto")?;
            in_cluster!(enable(context, &decode(proto)?))
        });
    }
}

/// Ends the context's waiting collectives, and fails later ones, with the code and message in `status`. That is only
/// read, and nothing happens if it is `TF_OK`. Any thread may call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_AbortCollectiveOps(
    ctx: *mut TFE_Context,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context.
    unsafe {
        TFE_Context::with(ctx, None, |context| {
            if let Err(cause) = required(status, "status")?.to_result() {
                let collectives = Collectives::of(context.runtime().services())?;
                collectives.hub().abort(&cause);
            }
            Ok(())
        });
    }
}

/// Asks a task, such as "/job:worker/replica:0/task:1", for a sign of life. It gives `TF_UNAVAILABLE` if the task is
/// down, `TF_DEADLINE_EXCEEDED` if it is silent for `timeout_in_ms` and that is not 0, and `TF_FAILED_PRECONDITION`
/// if it has restarted since it joined a group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_CollectiveOpsCheckPeerHealth(
    ctx: *mut TFE_Context,
    task: *const c_char,
    timeout_in_ms: i64,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and a name.
    unsafe {
        TFE_Context::with(ctx, status, |context| -> millrace_tensor::Result<()> {
            let task = text(task, "task")?;
            in_cluster!(check_peer(context, task, timeout(timeout_in_ms)))
        });
    }
}
