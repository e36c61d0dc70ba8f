//! Shorthands for running queue ops that have agreed names.

use std::ffi::c_int;

use millrace_graph::NodeId;
use millrace_session::Request;
use millrace_tensor::{Result, error};

use crate::boundary::{guard, shared};
use crate::c_api::session::{TF_Session, run};
use crate::tf_status::TF_Status;
use crate::tf_tensor::TF_Tensor;

fn find(session: &TF_Session, prefix: &str, tensor_id: c_int) -> Result<NodeId> {
    let name = format!("{prefix}_{tensor_id}");
    (session.graph.graph().read().find(&name))
        .ok_or_else(|| error!(Internal, "the graph has no node '{name}'"))
}

/// Runs the node "fifo_queue_dequeue_<tensor_id>", which waits while its queue is empty, and returns its
/// first output. Free it with `TF_DeleteTensor`. Returns NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DequeueNamedTensor(
    session: *mut TF_Session,
    tensor_id: c_int,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Tensor>> {
    guard(status, || {
        // SAFETY: the caller passes a session.
        let session = unsafe { shared(session, "session") }?;
        let request = Request {
            feeds: &[],
            values: &[],
            fetches: &[find(session, "fifo_queue_dequeue", tensor_id)?.output(0)],
            targets: &[],
        };
        let mut results = [None];
        run(&session.session, request, None, None, &mut results)?;
        Ok(results[0].take())
    })
    .flatten()
}

/// Runs the node "fifo_queue_enqueue_<tensor_id>", which waits while its queue is full, with `tensor` fed
/// to "arg_tensor_enqueue_<tensor_id>". The tensor stays the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_EnqueueNamedTensor(
    session: *mut TF_Session,
    tensor_id: c_int,
    tensor: *mut TF_Tensor,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a session and a tensor.
        let (session, tensor) = unsafe { (shared(session, "session")?, shared(tensor, "tensor")?) };
        let request = Request {
            targets: &[find(session, "fifo_queue_enqueue", tensor_id)?],
            feeds: &[find(session, "arg_tensor_enqueue", tensor_id)?.output(0)],
            values: &[tensor.tensor()],
            fetches: &[],
        };
        run(&session.session, request, None, None, &mut [])
    });
}
