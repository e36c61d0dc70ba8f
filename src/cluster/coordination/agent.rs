//! A task's way to the leader.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use millrace_exec::Resources;
use millrace_proto::{Message, try_copy};
use millrace_tensor::{Code, Error, Result, ResultExt, bail, error};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::service::{
    BARRIER, DELETE, GET, GET_TASK_STATE, HEARTBEAT, INSERT, POLL_FOR_ERROR, REGISTER_TASK,
    REPORT_ERROR, RESET_TASK, SHUTDOWN_TASK, TRY_GET, WAIT_FOR_ALL_TASKS,
};
use super::{Name, Terms};
use crate::messages::device_info::Packed;
use crate::messages::{
    BarrierRequest, CoordinatedTask, DeleteKeyValueRequest, DeviceAttributes, DeviceInfo,
    GetTaskStateRequest, HeartbeatRequest, InsertKeyValueRequest, KeyRequest, KeyValueEntry,
    RegisterTaskRequest, ReportErrorToServiceRequest, TaskRequest, WaitForAllTasksRequest,
};
use crate::rpc::{
    BoxFuture, Peer, Spawned, block_on, error_in_body, spawn, status_for_body, within,
};
use crate::unique_id;

/// Between attempts to register with a leader that has not started yet.
const RETRY_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Default)]
enum Phase {
    #[default]
    Apart,
    Connecting,
    Connected,
    Failed(Error),
}

type Listener = Box<dyn FnOnce(&Error) + Send>;

/// Talks to the leader for one task. The store needs no more; barriers and reports need the task
/// to be connected.
pub struct Agent {
    terms: Arc<Terms>,
    leader: Peer,
    incarnation: u64,
    devices: Vec<DeviceAttributes>,
    /// Whether the leader may still hold the error of the task's former agent.
    follows_failure: bool,
    phase: watch::Sender<Phase>,
    /// Registers, and then sends heartbeats.
    work: Mutex<Option<Spawned<()>>>,
    /// How often each barrier has been used.
    barrier_counts: Mutex<BTreeMap<String, i64>>,
    listeners: Mutex<Vec<Listener>>,
}

impl Agent {
    pub(super) fn new(
        terms: Arc<Terms>,
        devices: Vec<DeviceAttributes>,
        follows_failure: bool,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            leader: terms.cluster.peer(&terms.leader.to_string())?,
            terms,
            incarnation: unique_id() as u64,
            devices,
            follows_failure,
            phase: watch::Sender::default(),
            work: Mutex::default(),
            barrier_counts: Mutex::default(),
            listeners: Mutex::default(),
        }))
    }

    /// Lets the kernels of the runtime with these services find the agent.
    pub(crate) fn attach(self: &Arc<Self>, services: &Resources) {
        let slot = services.handle("", AgentSlot::NAME, AgentSlot::default);
        if let Some(slot) = slot.share::<AgentSlot>() {
            *slot.0.lock() = Arc::downgrade(self);
        }
    }

    pub(crate) fn checks_health(&self) -> bool {
        self.terms.config.enable_health_check
    }

    pub(super) fn has_failed(&self) -> bool {
        matches!(*self.phase.borrow(), Phase::Failed(_))
    }

    fn own(&self) -> Option<CoordinatedTask> {
        Some(self.terms.own.to_proto())
    }

    /// Starts to register, unless it has done so or is not among the coordinated tasks.
    pub(crate) fn connect_later(self: &Arc<Self>) {
        let mut work = self.work.lock();
        if self.terms.tasks.contains(&self.terms.own)
            && matches!(*self.phase.borrow(), Phase::Apart)
        {
            self.phase.send_replace(Phase::Connecting);
            let agent = self.clone();
            *work = Some(spawn(async move {
                let Err(error) = agent.stay_connected().await;
                agent.fail(error.within("the coordination service"));
                Ok(())
            }));
        }
    }

    /// Registers, and waits until every task has.
    pub fn connect(self: &Arc<Self>) -> Result<()> {
        self.connect_later();
        self.check_connected()?;
        let pack = |device: &DeviceAttributes| Packed {
            type_url: "type.googleapis.com/tensorflow.DeviceAttributes".into(),
            value: device.encode_to_vec().into(),
        };
        let device = self.devices.iter().map(pack).collect();
        let request = WaitForAllTasksRequest {
            source_task: self.own(),
            device_info: Some(DeviceInfo { device }),
        };
        let all = self.leader.call(WAIT_FOR_ALL_TASKS, &request);
        block_on(within(Some(self.terms.register_timeout), all)).map(drop)
    }

    async fn stay_connected(&self) -> Result<std::convert::Infallible> {
        let leader = within(Some(self.terms.register_timeout), self.register()).await?;
        self.phase.send_if_modified(|phase| {
            let is_connecting = matches!(phase, Phase::Connecting);
            is_connecting.then(|| *phase = Phase::Connected);
            is_connecting
        });
        if self.terms.config.poll_for_error_from_service_at_startup {
            let source_task = self.own();
            tokio::select! {
                Err(error) = self.leader.call(POLL_FOR_ERROR, &TaskRequest { source_task }) => return Err(error),
                silence = self.beat(leader) => return silence,
            }
        }
        self.beat(leader).await
    }

    /// Returns the leader's incarnation.
    async fn register(&self) -> Result<u64> {
        if self.follows_failure {
            let source_task = self.own();
            // A new leader refuses it, having nothing to reset.
            _ = self
                .leader
                .call(RESET_TASK, &TaskRequest { source_task })
                .await;
        }
        let request = RegisterTaskRequest {
            incarnation: self.incarnation,
            source_task: self.own(),
        };
        loop {
            match self.leader.call(REGISTER_TASK, &request).await {
                // The second comes from a server that has not been made the leader yet.
                Err(error) if matches!(error.code(), Code::Unavailable | Code::Internal) => {}
                answer => return Ok(answer?.leader_incarnation),
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    async fn beat(&self, leader: u64) -> Result<std::convert::Infallible> {
        let timeout = self.terms.heartbeat_timeout;
        let request = HeartbeatRequest {
            incarnation: self.incarnation,
            source_task: self.own(),
        };
        loop {
            tokio::time::sleep(timeout / 4).await;
            let answer = self
                .leader
                .call_when_up(HEARTBEAT, &request, Some(timeout / 2));
            if within(Some(timeout), answer).await?.leader_incarnation != leader {
                bail!(Aborted, "the leader has restarted");
            }
        }
    }

    /// Has `listener` called once, on any thread, when this task or another fails.
    pub fn on_failure(&self, listener: impl FnOnce(&Error) + Send + 'static) {
        let mut listeners = self.listeners.lock();
        let phase = self.phase.borrow().clone();
        match phase {
            Phase::Failed(error) => listener(&error),
            _ => listeners.push(Box::new(listener)),
        }
    }

    pub(super) fn fail(&self, error: Error) {
        let mut listeners = self.listeners.lock();
        if !self.has_failed() {
            self.phase.send_replace(Phase::Failed(error.clone()));
        }
        let waiting = std::mem::take(&mut *listeners);
        drop(listeners);
        waiting.into_iter().for_each(|listener| listener(&error));
    }

    /// Tells the leader that the task goes of its own will, and waits for the others if the terms
    /// say so.
    pub(crate) fn leave(&self) {
        let is_connected = matches!(*self.phase.borrow(), Phase::Connected);
        if is_connected && !self.terms.config.agent_destruction_without_shutdown {
            let source_task = self.own();
            let answer = self
                .leader
                .call(SHUTDOWN_TASK, &TaskRequest { source_task });
            let meeting = self.terms.shutdown_timeout.unwrap_or_default();
            // Nobody is left to hear of a failure.
            _ = block_on(within(Some(meeting + self.terms.heartbeat_timeout), answer));
        }
        self.stop();
    }

    pub(super) fn stop(&self) {
        let work = self.work.lock().take();
        drop(work);
        self.listeners.lock().clear();
        self.fail(error!(Cancelled, "the task has left the cluster"));
    }

    fn check_connected(&self) -> Result<()> {
        let mut phase = self.phase.subscribe();
        _ = block_on(phase.wait_for(|phase| !matches!(phase, Phase::Connecting)));
        match &*phase.borrow() {
            Phase::Connected => Ok(()),
            Phase::Failed(error) => {
                bail!(FailedPrecondition, "the task is in an error state: {error}")
            }
            _ => bail!(
                FailedPrecondition,
                "{} is not connected to the coordination service",
                self.terms.own
            ),
        }
    }

    /// Gives a key its value, which it must not have yet.
    pub fn insert(&self, key: &[u8], value: &[u8]) -> Result<()> {
        let (key, value) = (try_copy(key)?, try_copy(value)?);
        let request = InsertKeyValueRequest {
            kv: Some(KeyValueEntry { key, value }),
            allow_overwrite: false,
        };
        self.ask(self.leader.call(INSERT, &request)).map(drop)
    }

    /// Waits for a key's value. A task that fails meanwhile ends the wait, since it may be the one
    /// that was to insert it.
    pub fn get(&self, key: &[u8], timeout: Option<Duration>) -> Result<Bytes> {
        let answer = self.leader.call(
            GET,
            &KeyRequest {
                key: try_copy(key)?,
            },
        );
        let answer = self.ask(within(timeout, async {
            tokio::select! {
                biased;
                answer = answer => answer,
                error = self.next_failure() => Err(error),
            }
        }));
        let answer = answer.within(|| format!("waiting for the key {}", key.escape_ascii()))?;
        Ok(answer.kv.unwrap_or_default().value)
    }

    /// Never ends if the failure has come already.
    fn next_failure(&self) -> BoxFuture<'static, Error> {
        let mut phase = self.phase.subscribe();
        Box::pin(async move {
            while phase.changed().await.is_ok() {
                if let Phase::Failed(error) = &*phase.borrow() {
                    return error.clone();
                }
            }
            error!(Cancelled, "the task has left the cluster")
        })
    }

    /// A key's value, or `NotFound`.
    pub fn try_get(&self, key: &[u8]) -> Result<Bytes> {
        let answer = self.ask(self.leader.call(
            TRY_GET,
            &KeyRequest {
                key: try_copy(key)?,
            },
        ))?;
        Ok(answer.kv.unwrap_or_default().value)
    }

    /// Deletes a key, and all those that it is a directory of.
    pub fn delete(&self, key: &[u8]) -> Result<()> {
        let (key, is_directory) = (try_copy(key)?, true);
        let request = DeleteKeyValueRequest { key, is_directory };
        self.ask(self.leader.call(DELETE, &request)).map(drop)
    }

    /// Waits until every task has come to the barrier. Its name may then be used again.
    pub fn wait_at_barrier(&self, id: &str, timeout_in_ms: i64) -> Result<()> {
        self.check_connected()?;
        let request = BarrierRequest {
            barrier_id: id.to_owned(),
            barrier_timeout_in_ms: timeout_in_ms,
            tasks: Vec::new(),
            source_task: self.own(),
            counter: self.barrier_counts.lock().get(id).copied().unwrap_or(0),
        };
        let outcome = block_on(self.leader.call(BARRIER, &request));
        if !outcome
            .as_ref()
            .is_err_and(|error| error.code() == Code::Unavailable)
        {
            (self.barrier_counts.lock()).insert(id.to_owned(), request.counter + 1);
        }
        outcome.map(drop)
    }

    /// Puts this task in an error state, and has the leader tell the others.
    pub fn report(&self, error: Error) -> Result<()> {
        self.check_connected()?;
        let (error_code, error_message) = status_for_body(&error);
        let request = ReportErrorToServiceRequest {
            error_code,
            error_message,
            error_origin: self.own(),
        };
        self.fail(error);
        block_on(self.leader.call(REPORT_ERROR, &request)).map(drop)
    }

    /// The error of a task that has failed.
    pub fn task_error(&self, task: &str) -> Result<Option<Error>> {
        let source_task = vec![Name::parse(task)?.to_proto()];
        let answer = self.ask(
            self.leader
                .call(GET_TASK_STATE, &GetTaskStateRequest { source_task }),
        )?;
        let state = (answer.task_state.first())
            .ok_or_else(|| error!(Internal, "the leader's answer leaves {task} out"))?;
        Ok(error_in_body(state.error_code, &state.error_message).err())
    }

    /// Waits for an answer, once the leader is known to be up if the task is registering.
    fn ask<T>(&self, answer: impl Future<Output = Result<T>>) -> Result<T> {
        _ = self.check_connected();
        block_on(answer)
    }
}

/// Where kernels find their task's agent. It lasts as long as their runtime.
#[derive(Default)]
pub struct AgentSlot(Mutex<Weak<Agent>>);

impl AgentSlot {
    const NAME: &str = "coordination agent";

    /// The slot among a runtime's services, if it has ever had an agent.
    pub fn of(services: &Resources) -> Option<Arc<Self>> {
        services.find::<Self>("", Self::NAME)?.share()
    }

    /// The agent, unless its task has stopped.
    pub fn agent(&self) -> Result<Arc<Agent>> {
        (self.0.lock().upgrade())
            .ok_or_else(|| error!(FailedPrecondition, "Coordination service is not enabled."))
    }
}
