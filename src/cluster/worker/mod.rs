//! The worker service: graphs that a master registers and runs, and the tensors between them.

pub(crate) mod graphs;
mod registered;
mod steps;

use std::sync::Arc;

use millrace_tensor::Result;

pub use steps::{Steps, receive_tensor};

use crate::Task;
use crate::messages::{
    CleanupAllRequest, CleanupGraphRequest, CreateWorkerSessionRequest, DeleteWorkerSessionRequest,
    DeregisterGraphRequest, Empty, GetStatusResponse, RegisterGraphRequest, RegisterGraphResponse,
    RunGraphRequest, RunGraphResponse,
};
use crate::rpc::{Method, Routes};

/// Lists a task's devices.
pub const GET_STATUS: Method<Empty, GetStatusResponse> =
    Method::new("/tensorflow.WorkerService/GetStatus");

/// Ends a step, and frees what was sent in it and never received.
pub const CLEANUP_GRAPH: Method<CleanupGraphRequest, Empty> =
    Method::new("/tensorflow.WorkerService/CleanupGraph");

pub(crate) const CREATE_SESSION: Method<CreateWorkerSessionRequest, Empty> =
    Method::new("/tensorflow.WorkerService/CreateWorkerSession");
pub(crate) const DELETE_SESSION: Method<DeleteWorkerSessionRequest, Empty> =
    Method::new("/tensorflow.WorkerService/DeleteWorkerSession");
pub(crate) const REGISTER_GRAPH: Method<RegisterGraphRequest, RegisterGraphResponse> =
    Method::new("/tensorflow.WorkerService/RegisterGraph");
pub(crate) const DEREGISTER_GRAPH: Method<DeregisterGraphRequest, Empty> =
    Method::new("/tensorflow.WorkerService/DeregisterGraph");
pub(crate) const RUN_GRAPH: Method<RunGraphRequest, RunGraphResponse> =
    Method::new("/tensorflow.WorkerService/RunGraph");
pub(crate) const CLEANUP_ALL: Method<CleanupAllRequest, Empty> =
    Method::new("/tensorflow.WorkerService/CleanupAll");

pub(crate) fn serve(routes: &mut Routes) {
    routes.unary(GET_STATUS, get_status);
    routes.unary(CREATE_SESSION, graphs::create_session);
    routes.unary(DELETE_SESSION, graphs::delete_session);
    routes.unary(REGISTER_GRAPH, graphs::register);
    routes.unary(DEREGISTER_GRAPH, graphs::deregister);
    routes.unary(RUN_GRAPH, graphs::run);
    routes.unary(CLEANUP_GRAPH, graphs::cleanup_step);
    routes.unary(CLEANUP_ALL, graphs::cleanup_all);
    steps::serve(routes);
}

async fn get_status(task: Arc<Task>, _: Empty) -> Result<GetStatusResponse> {
    let device_attributes = task.device_attributes();
    Ok(GetStatusResponse { device_attributes })
}
