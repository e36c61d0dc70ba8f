//! Collectives between tasks: the worker service's methods for them, and their client.

mod client;
mod service;
mod wire;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use client::Peers;
use millrace_eager::Context;
use millrace_exec::{Device, DeviceSpec, Runtime};
use millrace_kernels_collective::{Collectives, Hub};
use millrace_proto::{ConfigProto, decode};
use millrace_tensor::{Result, bail, ensure, error};
pub(crate) use service::serve;

use crate::eager::Client;
use crate::messages::{
    CollectiveSettings, CompleteGroupRequest, CompleteGroupResponse, CompleteInstanceRequest,
    CompleteInstanceResponse, Empty, GetStepSequenceRequest, GetStepSequenceResponse,
    MarkRecvFinishedRequest, RecvBufRequest, ServerDef,
};
use crate::rpc::{Method, Wire, block_on, within};
use crate::worker::GET_STATUS;
use crate::{Cluster, Task, task_of};

const COMPLETE_GROUP: Method<CompleteGroupRequest, CompleteGroupResponse> =
    Method::new("/tensorflow.WorkerService/CompleteGroup");
const COMPLETE_INSTANCE: Method<CompleteInstanceRequest, CompleteInstanceResponse> =
    Method::new("/tensorflow.WorkerService/CompleteInstance");
const GET_STEP_SEQUENCE: Method<GetStepSequenceRequest, GetStepSequenceResponse> =
    Method::new("/tensorflow.WorkerService/GetStepSequence");
const RECV_BUF: Method<RecvBufRequest, Wire> = Method::new("/tensorflow.WorkerService/RecvBuf");
const MARK_RECV_FINISHED: Method<MarkRecvFinishedRequest, Empty> =
    Method::new("/tensorflow.WorkerService/MarkRecvFinished");

/// A task's collectives, which end with it.
#[derive(Default)]
struct OfTask(OnceLock<Arc<Collectives>>);

impl Drop for OfTask {
    fn drop(&mut self) {
        if let Some(collectives) = self.0.get() {
            let cause = error!(Unavailable, "the task has stopped");
            collectives.hub().abort(&cause);
        }
    }
}

/// The full name of the task at which groups form, or nothing if each task keeps its own.
fn leader_in(config: &ConfigProto) -> Result<Option<String>> {
    let settings: CollectiveSettings = decode(config.experimental.clone().unwrap_or_default())?;
    let name = DeviceSpec::parse(&settings.collective_group_leader)?.to_string();
    Ok(Some(name).filter(|name| !name.is_empty()))
}

impl Task {
    fn new_hub(&self, leader: Result<Option<String>>, cluster: Cluster) -> Hub {
        let name = self.def().task_name();
        let leader = leader.map(|leader| leader.filter(|leader| *leader != name));
        let peers = Peers::new(cluster, leader);
        Hub::new(&name, self.incarnation(), Some(Box::new(peers)))
    }

    fn collectives(&self) -> Arc<Collectives> {
        let hub = || self.new_hub(leader_in(self.config()), self.own().cluster.clone());
        let make = || Arc::new(Collectives::new(hub()));
        self.state::<OfTask>().0.get_or_init(make).clone()
    }

    /// Makes the CPUs of a runtime this task's, as far as collectives are concerned.
    pub(crate) fn lend_collectives(&self, runtime: &Runtime) {
        self.collectives().lend_to(runtime.services());
    }

    /// Takes the cluster of a client's context, if its configuration or the task's own names a
    /// leader. That ends the collectives under way, and forgets every group and any failure.
    pub(crate) fn restart_collectives(&self, config: &ConfigProto, cluster: &Cluster) {
        let leader = match leader_in(config) {
            Ok(None) => leader_in(self.config()),
            named => named,
        };
        if matches!(leader, Ok(None)) {
            return;
        }
        // With this code, a member that asks the leader meanwhile asks again.
        let name = self.def().task_name();
        let cause = error!(Unavailable, "{name} has restarted its collectives");
        self.collectives()
            .replace(self.new_hub(leader, cluster.clone()), &cause);
    }

    /// Takes the leader of a new context, if the task has been given none of its own.
    pub(crate) fn adopt_leader(&self, config: &ConfigProto, cluster: &Cluster) {
        if matches!(leader_in(self.config()), Ok(None)) {
            self.restart_collectives(config, cluster);
        }
    }
}

/// Makes a context a task of a cluster, for the sake of collectives. One that runs ops on other
/// tasks stays as it is, and only starts its collectives afresh.
pub fn enable(context: &Context, def: &ServerDef) -> Result<()> {
    let config = def.default_session_config.clone().unwrap_or_default();
    let cluster = Cluster::new(&def.cluster.clone().unwrap_or_default())?;
    if let Some(leader) = leader_in(&config)? {
        ensure!(
            cluster.tasks().any(|task| task == leader),
            "the collective_group_leader, {leader}, is not the full name of a task of the cluster"
        );
    }
    let is_here = |device: &&Device| task_of(&device.to_string()) == def.task_name();
    let devices = context.devices();
    match Client::of(context).filter(|_| is_here(&devices[0]) && !devices.iter().all(is_here)) {
        Some(client) => (client.server().task()).restart_collectives(&config, &cluster),
        None => return start(context, def),
    }
    Ok(())
}

/// With a coordination service, it waits for all tasks, and the failure of any aborts collectives.
fn start(context: &Context, def: &ServerDef) -> Result<()> {
    let client = Client::start(context, def)?;
    let Some(agent) = client.agent() else {
        return Ok(());
    };
    let collectives = client.server().task().collectives();
    agent.on_failure(move |cause| collectives.hub().abort(cause));
    agent.connect()
}

/// Fails unless a task answers in time, and is the process that its groups were formed with.
pub fn check_peer(context: &Context, name: &str, timeout: Option<Duration>) -> Result<()> {
    let name = DeviceSpec::parse(name)?.to_string();
    if task_of(&context.host().to_string()) == name {
        return Ok(());
    }
    let Some(client) = Client::of(context) else {
        bail!(
            InvalidArgument,
            "the context is in no cluster, so it has no peer {name}"
        );
    };
    let task = client.server().task();
    let status = task.own().cluster.peer(&name)?.call(GET_STATUS, &Empty {});
    let devices = block_on(within(timeout, status))?.device_attributes;
    let is_there = |&known: &u64| devices.iter().any(|device| device.incarnation == known);
    let known = task.collectives().hub().incarnations(task_of(&name));
    if !known.iter().all(is_there) {
        bail!(
            FailedPrecondition,
            "{name} has restarted since it joined a group"
        );
    }
    Ok(())
}
