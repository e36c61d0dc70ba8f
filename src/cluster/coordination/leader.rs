//! The leader: it watches the tasks' heartbeats, and tells the others when one fails.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use millrace_proto::{Message, decode};
use millrace_tensor::{Code, Error, Result, bail, error};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::roster::{Arrival, Entry, Health, Roster};
use super::service::REPORT_ERROR_TO_TASK;
use super::store::Store;
use super::{Name, Terms};
use crate::messages::coordinated_task_state_info::State;
use crate::messages::{
    CoordinatedTaskStateInfo, CoordinationServiceError, DeviceAttributes, DeviceInfo,
    ReportErrorToTaskRequest,
};
use crate::rpc::{detach, status_for_body, within};
use crate::unique_id;

// The leader's own barriers. No client's name for one starts with a line break.
const REGISTER_BARRIER: &str = "\nregister";
const DEVICES_BARRIER: &str = "\ndevices";
const SHUTDOWN_BARRIER: &str = "\nshutdown";

pub(super) struct Leader {
    terms: Arc<Terms>,
    pub(super) incarnation: u64,
    pub(super) store: Store,
    roster: Mutex<Roster>,
    /// The first failure that concerns all, for those who poll for it.
    failure: watch::Sender<Option<Error>>,
}

impl Leader {
    pub(super) fn new(terms: Arc<Terms>) -> Arc<Self> {
        let mut roster = Roster::default();
        (roster.tasks).extend(
            terms
                .tasks
                .iter()
                .map(|name| (name.clone(), Entry::default())),
        );
        let leader = Arc::new(Self {
            terms,
            incarnation: unique_id() as u64,
            store: Store::default(),
            roster: roster.into(),
            failure: watch::Sender::default(),
        });
        detach(Box::pin(watch_heartbeats(Arc::downgrade(&leader))));
        leader
    }

    pub(super) async fn register(
        &self,
        task: &Name,
        incarnation: u64,
        is_recoverable: bool,
    ) -> Result<()> {
        let may_restart = is_recoverable || self.terms.config.allow_new_incarnation_to_reconnect;
        let refusal = {
            let mut roster = self.roster.lock();
            let entry = roster.entry(task)?;
            entry.is_recoverable = is_recoverable;
            match &entry.health {
                Health::Disconnected => None,
                Health::Connected(_) if entry.incarnation == incarnation || is_recoverable => None,
                Health::Connected(_) => Some(error!(Aborted, "{task} has restarted")),
                Health::Failed(error) if may_restart && error.code() == Code::Unavailable => None,
                Health::Failed(error) => {
                    bail!(Aborted, "{task} must be reset, as it has failed: {error}")
                }
            }
        };
        if let Some(refusal) = refusal {
            self.fail(task, &refusal, false);
            return Err(refusal);
        }
        if self.terms.config.cluster_register_with_barrier {
            let timeout = Some(self.terms.register_timeout);
            self.meet(REGISTER_BARRIER, 0, task, BTreeSet::new(), timeout)
                .await?;
        }
        let mut roster = self.roster.lock();
        let entry = roster.entry(task)?;
        (entry.health, entry.incarnation) = (Health::Connected(Instant::now()), incarnation);
        Ok(())
    }

    pub(super) fn heartbeat(&self, task: &Name, incarnation: u64) -> Result<()> {
        let mut roster = self.roster.lock();
        let entry = roster.entry(task)?;
        match &mut entry.health {
            Health::Failed(error) => bail!(Aborted, "{task} has failed: {error}"),
            _ if entry.incarnation != incarnation => {
                bail!(
                    Aborted,
                    "{task} is not the process that registered under that name"
                )
            }
            Health::Connected(last) => *last = Instant::now(),
            // It may have been sent just before the task's shutdown.
            Health::Disconnected => {}
        }
        Ok(())
    }

    /// Waits until every task has brought its devices, and returns them all, numbered in order.
    pub(super) async fn exchange_devices(
        &self,
        task: &Name,
        devices: DeviceInfo,
    ) -> Result<DeviceInfo> {
        self.roster
            .lock()
            .entry(task)?
            .devices
            .get_or_insert(devices);
        let timeout = Some(self.terms.register_timeout);
        self.meet(DEVICES_BARRIER, 0, task, BTreeSet::new(), timeout)
            .await?;
        let roster = self.roster.lock();
        let all = roster.tasks.values().flat_map(|entry| &entry.devices);
        let mut device: Vec<_> = all.flat_map(|own| own.device.clone()).collect();
        for (number, packed) in (0..).zip(&mut device) {
            let mut attributes: DeviceAttributes = decode(packed.value.clone())?;
            attributes.xla_global_id = number;
            packed.value = attributes.encode_to_vec().into();
        }
        Ok(DeviceInfo { device })
    }

    pub(super) async fn shut_down(&self, task: &Name) -> Result<()> {
        let staying: BTreeSet<_> = (self.roster.lock().tasks.iter())
            .filter(|(_, entry)| !entry.is_recoverable)
            .map(|(name, _)| name.clone())
            .collect();
        let met = match self
            .terms
            .shutdown_timeout
            .filter(|_| staying.contains(task))
        {
            Some(timeout) => {
                self.meet(SHUTDOWN_BARRIER, 0, task, staying, Some(timeout))
                    .await
            }
            None => Ok(0),
        };
        met.and(self.disconnect(task))
    }

    /// Also clears the task's error.
    pub(super) fn disconnect(&self, task: &Name) -> Result<()> {
        let mut roster = self.roster.lock();
        if let Health::Disconnected = roster.entry(task)?.health {
            bail!(FailedPrecondition, "{task} is not connected");
        }
        roster.set_health(task, Health::Disconnected)
    }

    pub(super) fn report(&self, task: &Name, error: &Error) -> Result<()> {
        if !matches!(self.roster.lock().entry(task)?.health, Health::Connected(_)) {
            bail!(
                FailedPrecondition,
                "{task} is not connected, or has failed already"
            );
        }
        self.fail(task, error, true);
        Ok(())
    }

    fn fail(&self, task: &Name, error: &Error, is_reported_error: bool) {
        let mut roster = self.roster.lock();
        let is_failed = roster
            .set_health(task, Health::Failed(error.clone()))
            .is_ok();
        let is_spared = self.terms.config.recoverable_jobs.contains(&task.job);
        if !is_failed || is_spared || roster.tasks[task].is_recoverable {
            return;
        }
        self.failure
            .send_modify(|first| _ = first.get_or_insert(error.clone()));
        let (error_code, error_message) = status_for_body(error);
        let request = ReportErrorToTaskRequest {
            error_code,
            error_message,
            error_payload: Some(CoordinationServiceError {
                is_reported_error,
                source_task: Some(task.to_proto()),
            }),
        };
        for (name, entry) in &roster.tasks {
            if let Health::Connected(_) = entry.health
                && let Ok(peer) = self.terms.cluster.peer(&name.to_string())
            {
                // A task that cannot be told is about to miss its own heartbeats.
                let told = peer.call(REPORT_ERROR_TO_TASK, &request);
                let timeout = Some(self.terms.heartbeat_timeout);
                detach(Box::pin(async move { _ = within(timeout, told).await }));
            }
        }
    }

    /// Waits for a failure that concerns all.
    pub(super) async fn next_failure(&self) -> Error {
        let mut failure = self.failure.subscribe();
        let first = failure
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|first| first.clone());
        first.unwrap_or_else(|| error!(Cancelled, "the coordination service has stopped"))
    }

    pub(super) fn state(&self, task: &Name) -> Result<CoordinatedTaskStateInfo> {
        let mut roster = self.roster.lock();
        let entry = roster.entry(task)?;
        let mut info = CoordinatedTaskStateInfo {
            task: Some(task.to_proto()),
            incarnation: entry.incarnation,
            ..<_>::default()
        };
        match &entry.health {
            Health::Disconnected => info.set_state(State::Disconnected),
            Health::Connected(_) => info.set_state(State::Connected),
            Health::Failed(error) => {
                info.set_state(State::Failed);
                (info.error_code, info.error_message) = status_for_body(error);
                info.error_payload = Some(CoordinationServiceError {
                    is_reported_error: false,
                    source_task: Some(task.to_proto()),
                });
            }
        }
        Ok(info)
    }

    /// Waits at a barrier, and returns which use of its name that was.
    pub(super) async fn meet(
        &self,
        id: &str,
        counter: i64,
        task: &Name,
        tasks: BTreeSet<Name>,
        timeout: Option<Duration>,
    ) -> Result<i64> {
        let (mut answer, deadline) = {
            let (mut roster, now) = (self.roster.lock(), Instant::now());
            roster.expire(now);
            let deadline = timeout.and_then(|timeout| now.checked_add(timeout));
            let arrival = Arrival {
                id,
                counter,
                task,
                tasks,
                deadline,
            };
            (roster.arrive(arrival)?, roster.deadline(id))
        };
        if let Some(deadline) = deadline {
            match tokio::time::timeout_at(deadline.into(), &mut answer).await {
                Ok(answer) => return answer.unwrap_or_else(|_| Err(superseded(id))),
                Err(_) => self.roster.lock().expire(deadline),
            }
        }
        answer.await.unwrap_or_else(|_| Err(superseded(id)))
    }

    pub(super) fn cancel_barrier(&self, id: &str, counter: i64, task: &Name) -> Result<()> {
        self.roster.lock().cancel(id, counter, task)
    }
}

fn superseded(id: &str) -> Error {
    error!(
        Cancelled,
        "the task has come to the barrier '{id}' again, or has left"
    )
}

async fn watch_heartbeats(leader: Weak<Leader>) {
    while let Some(leader) = leader.upgrade() {
        let timeout = leader.terms.heartbeat_timeout;
        let is_silent = |entry: &Entry| matches!(entry.health, Health::Connected(last) if last.elapsed() > timeout);
        let silent: Vec<_> = (leader.roster.lock().tasks.iter())
            .filter(|(_, entry)| is_silent(entry))
            .map(|(name, _)| name.clone())
            .collect();
        for task in silent {
            let limit = timeout.as_millis();
            let error = error!(Unavailable, "{task} has sent no heartbeat for {limit} ms");
            leader.fail(&task, &error, false);
        }
        drop(leader);
        tokio::time::sleep((timeout / 4).min(Duration::from_secs(1))).await;
    }
}
