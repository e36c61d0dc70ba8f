//! The methods of the coordination service. All but one are the leader's.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use millrace_tensor::{Result, ensure, error};

use super::leader::Leader;
use super::{Name, Roles};
use crate::Task;
use crate::messages::{
    BarrierRequest, BarrierResponse, CancelBarrierRequest, DeleteKeyValueRequest, Empty,
    GetKeyValueDirResponse, GetTaskStateRequest, GetTaskStateResponse, HeartbeatRequest,
    IncrementKeyValueRequest, InsertKeyValueRequest, KeyRequest, KeyValueEntry, KeyValueResponse,
    LeaderResponse, RegisterTaskRequest, ReportErrorToServiceRequest, ReportErrorToTaskRequest,
    TaskRequest, WaitForAllTasksRequest,
};
use crate::rpc::{Method, Routes, error_in_body};

/// Declares each method's constant, and `serve`.
macro_rules! methods {
    ($($constant:ident, $path:literal, $handler:ident: $request:ty => $response:ty;)*) => {
        $(pub(super) const $constant: Method<$request, $response> =
            Method::new(concat!("/tensorflow.CoordinationService/", $path));)*

        pub(crate) fn serve(routes: &mut Routes) {
            $(routes.unary($constant, $handler);)*
        }
    };
}

methods! {
    REGISTER_TASK, "RegisterTask", register: RegisterTaskRequest => LeaderResponse;
    HEARTBEAT, "Heartbeat", heartbeat: HeartbeatRequest => LeaderResponse;
    WAIT_FOR_ALL_TASKS, "WaitForAllTasks", wait_for_all: WaitForAllTasksRequest => LeaderResponse;
    SHUTDOWN_TASK, "ShutdownTask", shut_down: TaskRequest => Empty;
    RESET_TASK, "ResetTask", reset: TaskRequest => Empty;
    POLL_FOR_ERROR, "PollForError", poll_for_error: TaskRequest => Empty;
    REPORT_ERROR_TO_TASK, "ReportErrorToTask", hear_error: ReportErrorToTaskRequest => Empty;
    REPORT_ERROR, "ReportErrorToService", report_error: ReportErrorToServiceRequest => Empty;
    GET_TASK_STATE, "GetTaskState", task_states: GetTaskStateRequest => GetTaskStateResponse;
    INSERT, "InsertKeyValue", insert: InsertKeyValueRequest => Empty;
    GET, "GetKeyValue", get: KeyRequest => KeyValueResponse;
    TRY_GET, "TryGetKeyValue", try_get: KeyRequest => KeyValueResponse;
    INCREMENT, "IncrementKeyValue", increment: IncrementKeyValueRequest => KeyValueResponse;
    GET_DIRECTORY, "GetKeyValueDir", list: KeyRequest => GetKeyValueDirResponse;
    DELETE, "DeleteKeyValue", delete: DeleteKeyValueRequest => Empty;
    BARRIER, "Barrier", barrier: BarrierRequest => BarrierResponse;
    CANCEL_BARRIER, "CancelBarrier", cancel_barrier: CancelBarrierRequest => Empty;
}

/// The code is TensorFlow's, and tells its agents to try again.
fn leader(task: &Task) -> Result<Arc<Leader>> {
    let roles = task.state::<Roles>().0.lock().clone();
    (roles.and_then(|(_, leader)| leader))
        .ok_or_else(|| error!(Internal, "Coordination service is not enabled."))
}

fn signed(leader: &Leader) -> LeaderResponse {
    LeaderResponse {
        leader_incarnation: leader.incarnation,
        device_info: None,
    }
}

fn entry(key: Bytes, value: Bytes) -> KeyValueResponse {
    let kv = Some(KeyValueEntry { key, value });
    KeyValueResponse { kv }
}

async fn register(task: Arc<Task>, request: RegisterTaskRequest) -> Result<LeaderResponse> {
    let (leader, source) = (leader(&task)?, request.source_task.as_ref());
    let is_recoverable = source.is_some_and(|source| source.recoverable);
    (leader.register(&Name::of(source), request.incarnation, is_recoverable)).await?;
    Ok(signed(&leader))
}

async fn heartbeat(task: Arc<Task>, request: HeartbeatRequest) -> Result<LeaderResponse> {
    let leader = leader(&task)?;
    leader.heartbeat(&Name::of(request.source_task.as_ref()), request.incarnation)?;
    Ok(signed(&leader))
}

async fn wait_for_all(task: Arc<Task>, request: WaitForAllTasksRequest) -> Result<LeaderResponse> {
    let (leader, source) = (leader(&task)?, Name::of(request.source_task.as_ref()));
    let own = request.device_info.unwrap_or_default();
    Ok(LeaderResponse {
        device_info: Some(leader.exchange_devices(&source, own).await?),
        ..signed(&leader)
    })
}

async fn shut_down(task: Arc<Task>, request: TaskRequest) -> Result<Empty> {
    let source = Name::of(request.source_task.as_ref());
    leader(&task)?.shut_down(&source).await.map(|()| Empty {})
}

async fn reset(task: Arc<Task>, request: TaskRequest) -> Result<Empty> {
    let source = Name::of(request.source_task.as_ref());
    leader(&task)?.disconnect(&source).map(|()| Empty {})
}

async fn poll_for_error(task: Arc<Task>, _: TaskRequest) -> Result<Empty> {
    Err(leader(&task)?.next_failure().await)
}

async fn hear_error(task: Arc<Task>, request: ReportErrorToTaskRequest) -> Result<Empty> {
    let roles = task.state::<Roles>().0.lock().clone();
    let (agent, _) = roles.ok_or_else(|| error!(Internal, "the task has no coordination agent"))?;
    let source = request
        .error_payload
        .and_then(|payload| payload.source_task);
    if let Err(error) = error_in_body(request.error_code, &request.error_message) {
        agent.fail(error.within(format!("Error reported from {}", Name::of(source.as_ref()))));
    }
    Ok(Empty {})
}

async fn report_error(task: Arc<Task>, request: ReportErrorToServiceRequest) -> Result<Empty> {
    let error = (error_in_body(request.error_code, &request.error_message).err())
        .ok_or_else(|| error!(InvalidArgument, "OK cannot be reported as an error"))?;
    let source = Name::of(request.error_origin.as_ref());
    leader(&task)?.report(&source, &error).map(|()| Empty {})
}

async fn task_states(
    task: Arc<Task>,
    request: GetTaskStateRequest,
) -> Result<GetTaskStateResponse> {
    let leader = leader(&task)?;
    let states = (request.source_task.iter()).map(|each| leader.state(&Name::of(Some(each))));
    let task_state = states.collect::<Result<_>>()?;
    Ok(GetTaskStateResponse { task_state })
}

async fn insert(task: Arc<Task>, request: InsertKeyValueRequest) -> Result<Empty> {
    let KeyValueEntry { key, value } = request.kv.unwrap_or_default();
    (leader(&task)?.store).insert(&key, &value, request.allow_overwrite)?;
    Ok(Empty {})
}

async fn get(task: Arc<Task>, KeyRequest { key }: KeyRequest) -> Result<KeyValueResponse> {
    let value = leader(&task)?.store.get(&key).await;
    Ok(entry(key, value))
}

async fn try_get(task: Arc<Task>, KeyRequest { key }: KeyRequest) -> Result<KeyValueResponse> {
    let value = leader(&task)?.store.find(&key)?;
    Ok(entry(key, value))
}

async fn increment(task: Arc<Task>, request: IncrementKeyValueRequest) -> Result<KeyValueResponse> {
    let value = (leader(&task)?.store).increment(&request.key, request.increment)?;
    Ok(entry(request.key, value))
}

async fn list(task: Arc<Task>, KeyRequest { key }: KeyRequest) -> Result<GetKeyValueDirResponse> {
    let found = leader(&task)?.store.list(&key).into_iter();
    Ok(GetKeyValueDirResponse {
        kv: found
            .map(|(key, value)| KeyValueEntry { key, value })
            .collect(),
        directory_key: key,
    })
}

/// As in TensorFlow, every key is taken for a directory too.
async fn delete(task: Arc<Task>, request: DeleteKeyValueRequest) -> Result<Empty> {
    leader(&task)?.store.delete(&request.key);
    Ok(Empty {})
}

async fn barrier(task: Arc<Task>, request: BarrierRequest) -> Result<BarrierResponse> {
    let (id, source) = (
        checked(&request.barrier_id)?,
        Name::of(request.source_task.as_ref()),
    );
    let tasks = request.tasks.iter().map(Some).map(Name::of).collect();
    let timeout = Duration::from_millis(request.barrier_timeout_in_ms.max(0) as u64);
    let counter = (leader(&task)?.meet(id, request.counter, &source, tasks, Some(timeout))).await?;
    Ok(BarrierResponse { counter })
}

async fn cancel_barrier(task: Arc<Task>, request: CancelBarrierRequest) -> Result<Empty> {
    let (id, source) = (
        checked(&request.barrier_id)?,
        Name::of(request.source_task.as_ref()),
    );
    leader(&task)?.cancel_barrier(id, request.counter, &source)?;
    Ok(Empty {})
}

fn checked(id: &str) -> Result<&str> {
    ensure!(
        !id.starts_with('\n'),
        "a barrier's name cannot start with a line break"
    );
    Ok(id)
}
