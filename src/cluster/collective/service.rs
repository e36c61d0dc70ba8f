//! What a task answers to the collectives of others.

use std::collections::BTreeSet;
use std::sync::Arc;

use millrace_kernels_collective::{Hub, Receipt};
use millrace_tensor::{Result, bail, ensure, error};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{
    COMPLETE_GROUP, COMPLETE_INSTANCE, GET_STEP_SEQUENCE, MARK_RECV_FINISHED, RECV_BUF, wire,
};
use crate::messages::get_step_sequence_response::Sequence;
use crate::messages::{
    CompleteGroupRequest, CompleteGroupResponse, CompleteInstanceRequest, CompleteInstanceResponse,
    Empty, GetStepSequenceRequest, GetStepSequenceResponse, MarkRecvFinishedRequest,
    RecvBufRequest,
};
use crate::rpc::{Routes, Spawned, Wire, spawn, within};
use crate::{Task, unique_id};

/// TensorFlow keeps the higher bits of a step's number for itself.
const STEP_BITS: i64 = (1 << 56) - 1;

/// By request, the parts that have been sent and not acknowledged. Each entry holds a part's
/// receipt, so that its op does not end, and perhaps its process, while bytes are on their way.
#[derive(Default)]
struct Unacknowledged(Mutex<FxHashMap<i64, Spawned<()>>>);

/// The number of the first step of each graph that masters run in lockstep.
#[derive(Default)]
struct FirstSteps(Mutex<FxHashMap<i64, i64>>);

pub(crate) fn serve(routes: &mut Routes) {
    routes.unary(COMPLETE_GROUP, complete_group);
    routes.unary(COMPLETE_INSTANCE, complete_instance);
    routes.unary(GET_STEP_SEQUENCE, get_step_sequence);
    routes.unary(RECV_BUF, recv_buf);
    routes.unary(MARK_RECV_FINISHED, mark_recv_finished);
}

fn leading_hub(task: &Arc<Task>) -> Result<Arc<Hub>> {
    let hub = task.collectives().hub();
    if !hub.is_leader() {
        let name = task.def().task_name();
        bail!(Internal, "{name} is not the collective_group_leader");
    }
    Ok(hub)
}

async fn complete_group(
    task: Arc<Task>,
    request: CompleteGroupRequest,
) -> Result<CompleteGroupResponse> {
    let (key, size) = (request.group_key, wire::group_size(request.group_size)?);
    let device = request.device_attributes.unwrap_or_default();
    let joiner = wire::member(&device.name, device.incarnation)?;
    let members = leading_hub(&task)?.form_group(key, size, &joiner).await?;
    let tasks: BTreeSet<_> = members.iter().map(|member| &member.task).collect();
    Ok(CompleteGroupResponse {
        group_key: key,
        group_size: request.group_size,
        device_type: wire::CPU.into(),
        num_tasks: tasks.len() as i32,
        device_attributes: members.iter().map(wire::attributes).collect(),
    })
}

async fn complete_instance(
    task: Arc<Task>,
    request: CompleteInstanceRequest,
) -> Result<CompleteInstanceResponse> {
    let (member, instance) = (wire::member(&request.device, 0)?, request.into_instance()?);
    let source = leading_hub(&task)?.agree(&instance, &member).await?;
    Ok(CompleteInstanceResponse {
        instance_key: instance.key,
        source_rank: source.map_or(-1, |rank| rank as i32),
    })
}

async fn get_step_sequence(
    task: Arc<Task>,
    request: GetStepSequenceRequest,
) -> Result<GetStepSequenceResponse> {
    leading_hub(&task)?;
    let steps = task.state::<FirstSteps>();
    let mut steps = steps.0.lock();
    let sequence = |graph_key| Sequence {
        graph_key,
        next_step_id: *(steps.entry(graph_key)).or_insert_with(|| unique_id() & STEP_BITS),
    };
    let step_sequence = request.graph_key.into_iter().map(sequence).collect();
    Ok(GetStepSequenceResponse { step_sequence })
}

async fn recv_buf(task: Arc<Task>, request: RecvBufRequest) -> Result<Wire> {
    let from = wire::member(&request.src_device, request.src_incarnation)?;
    let (to, key) = (
        wire::member(&request.dst_device, 0)?,
        &request.buf_rendezvous_key,
    );
    if *from.task != task.def().task_name() || from.incarnation != task.incarnation() {
        bail!(
            FailedPrecondition,
            "RecvBuf expects another incarnation of {from}: its task has probably restarted"
        );
    }
    let hub = task.collectives().hub();
    check_group(&task, &hub, key).await?;
    let (parcel, receipt) = hub.take(key, &from, &to).await?;
    let (len, wanted) = (parcel.byte_len(), request.num_bytes);
    if len as i64 != wanted {
        let error = error!(
            Internal,
            "the part {key} has {len} bytes, and {to} expects {wanted}"
        );
        hub.abort(&error);
        return Err(error);
    }
    await_acknowledgement(&task, request.request_id, receipt);
    wire::response(parcel, true)
}

/// A member may hear of its group a little later than another. If it never does, it has restarted
/// its collectives, and the caller would wait for ever.
async fn check_group(task: &Task, hub: &Hub, key: &str) -> Result<()> {
    let group = key.split(':').next().and_then(|group| group.parse().ok());
    ensure!(
        group.is_some(),
        "'{key}' is not the key of a collective's part"
    );
    let (group, patience) = (group.unwrap_or_default(), task.settings().peer_timeout);
    let known = within(Some(patience), async { Ok(hub.knows_group(group).await) }).await;
    known.map_err(|_| {
        let name = task.def().task_name();
        error!(
            Aborted,
            "{name} has restarted its collectives, and is not in group {group}"
        )
    })?
}

fn await_acknowledgement(task: &Arc<Task>, request_id: i64, receipt: Receipt) {
    let (waiting, patience) = (task.state::<Unacknowledged>(), task.settings().peer_timeout);
    let (weak, mut entries) = (Arc::downgrade(&waiting), waiting.0.lock());
    let expiry = spawn(async move {
        tokio::time::sleep(patience).await;
        drop(receipt);
        if let Some(all) = weak.upgrade() {
            all.0.lock().remove(&request_id);
        }
        Ok(())
    });
    entries.insert(request_id, expiry);
}

async fn mark_recv_finished(task: Arc<Task>, request: MarkRecvFinishedRequest) -> Result<Empty> {
    (task.state::<Unacknowledged>().0.lock()).remove(&request.request_id);
    Ok(Empty {})
}
