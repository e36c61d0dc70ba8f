//! The worker service: graphs that a master registers and runs, and the tensors between them.

mod steps;

use std::sync::Arc;

use millrace_tensor::Result;

pub use steps::{Steps, receive_tensor};

use crate::Task;
use crate::messages::{CleanupGraphRequest, Empty, GetStatusResponse};
use crate::rpc::{Method, Routes};

/// Lists a task's devices.
pub const GET_STATUS: Method<Empty, GetStatusResponse> =
    Method::new("/tensorflow.WorkerService/GetStatus");

/// Ends a step, and frees what was sent in it and never received.
pub const CLEANUP_GRAPH: Method<CleanupGraphRequest, Empty> =
    Method::new("/tensorflow.WorkerService/CleanupGraph");

pub(crate) fn serve(routes: &mut Routes) {
    routes.unary(GET_STATUS, get_status);
    routes.unary(CLEANUP_GRAPH, cleanup_graph);
    steps::serve(routes);
}

async fn get_status(task: Arc<Task>, _: Empty) -> Result<GetStatusResponse> {
    let device_attributes = task.device_attributes();
    Ok(GetStatusResponse { device_attributes })
}

async fn cleanup_graph(task: Arc<Task>, request: CleanupGraphRequest) -> Result<Empty> {
    task.steps().end(request.step_id);
    Ok(Empty {})
}
