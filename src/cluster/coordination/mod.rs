//! TensorFlow's coordination service. One task, the leader, keeps a store of keys, the barriers and
//! the state of every task; each task has an [`Agent`] that talks to it.

mod agent;
mod leader;
mod roster;
mod service;
mod store;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use agent::{Agent, AgentSlot};
use leader::Leader;
use millrace_proto::decode;
use millrace_tensor::{Result, bail, ensure};
use parking_lot::Mutex;
pub(crate) use service::serve;

use crate::messages::{CoordinatedTask, CoordinationOptions, CoordinationServiceConfig, ServerDef};
use crate::{Cluster, Task, parse_task, task_name};

/// TensorFlow's default.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);

/// A task, as this service names them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Name {
    job: String,
    index: i32,
}

impl Name {
    fn parse(task: &str) -> Result<Self> {
        let (job, _, index) = parse_task(task)?;
        let job = job.to_owned();
        Ok(Self { job, index })
    }

    fn of(task: Option<&CoordinatedTask>) -> Self {
        let task = task.cloned().unwrap_or_default();
        let (job, index) = (task.job_name, task.task_id);
        Self { job, index }
    }

    fn to_proto(&self) -> CoordinatedTask {
        CoordinatedTask {
            job_name: self.job.clone(),
            task_id: self.index,
            recoverable: false,
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&task_name(&self.job, 0, self.index))
    }
}

/// What a `ServerDef` says about coordination, with the defaults filled in.
struct Terms {
    config: CoordinationServiceConfig,
    cluster: Cluster,
    own: Name,
    leader: Name,
    /// The tasks that take part.
    tasks: Vec<Name>,
    heartbeat_timeout: Duration,
    register_timeout: Duration,
    shutdown_timeout: Option<Duration>,
}

impl Terms {
    fn of(task: &Task, def: &ServerDef) -> Result<Option<Self>> {
        let encoded =
            (def.default_session_config.as_ref()).and_then(|all| all.experimental.clone());
        let options: CoordinationOptions = decode(encoded.unwrap_or_default())?;
        let config = options.coordination_config.unwrap_or_default();
        match &*config.service_type {
            _ if config.force_disable => return Ok(None),
            "" => return Ok(None),
            "standalone" => {}
            other => bail!(
                InvalidArgument,
                "the coordination service's type must be \"standalone\", not {other:?}"
            ),
        }
        let (cluster, own) = (
            task.view(Some(def), false)?.cluster,
            Name::parse(&def.task_name())?,
        );
        let leaders = [&config.service_leader, &options.collective_group_leader];
        let leader = match leaders.into_iter().find(|name| !name.is_empty()) {
            Some(name) => Name::parse(name)?,
            None => Name {
                index: 0,
                ..own.clone()
            },
        };
        ensure!(
            cluster.address(&leader.to_string()).is_some(),
            "the coordination service's leader, {leader}, is not in the cluster"
        );
        let mut tasks = cluster
            .tasks()
            .map(Name::parse)
            .collect::<Result<Vec<_>>>()?;
        let jobs = &config.coordinated_job_list;
        if !jobs.is_empty() {
            tasks.retain(|task| {
                jobs.iter()
                    .any(|job| job.name == task.job && task.index < job.num_tasks)
            });
            let wanted: i64 = jobs.iter().map(|job| i64::from(job.num_tasks)).sum();
            ensure!(
                tasks.len() as i64 == wanted,
                "the coordinated jobs have {wanted} tasks, of which the cluster has {}",
                tasks.len()
            );
        }
        Ok(Some(Self {
            heartbeat_timeout: positive(config.heartbeat_timeout_in_ms)
                .unwrap_or(HEARTBEAT_TIMEOUT),
            register_timeout: (positive(config.cluster_register_timeout_in_ms))
                .unwrap_or(task.settings().startup_timeout),
            shutdown_timeout: positive(config.shutdown_barrier_timeout_in_ms),
            config,
            cluster,
            own,
            leader,
            tasks,
        }))
    }
}

fn positive(milliseconds: i64) -> Option<Duration> {
    (milliseconds > 0).then(|| Duration::from_millis(milliseconds as u64))
}

/// Every task has an agent, and one has the leader too.
type Parts = (Arc<Agent>, Option<Arc<Leader>>);

/// A task's part in the service.
#[derive(Default)]
struct Roles(Mutex<Option<Parts>>);

impl Drop for Roles {
    fn drop(&mut self) {
        self.0.get_mut().iter().for_each(|(agent, _)| agent.stop());
    }
}

/// The task's agent, if `def` asks for coordination. The first definition that does so sets the
/// terms, and makes the task the leader if it says so. An agent that has failed starts afresh.
pub(crate) fn start(task: &Task, def: &ServerDef) -> Result<Option<Arc<Agent>>> {
    let Some(terms) = Terms::of(task, def)?.map(Arc::new) else {
        return Ok(None);
    };
    let roles = task.state::<Roles>();
    let mut roles = roles.0.lock();
    if roles.as_ref().is_none_or(|(agent, _)| agent.has_failed()) {
        let agent = Agent::new(terms.clone(), task.device_attributes(), roles.is_some())?;
        let leader = roles.take().and_then(|(failed, leader)| {
            failed.stop();
            leader
        });
        let leader = leader.or_else(|| (terms.own == terms.leader).then(|| Leader::new(terms)));
        *roles = Some((agent, leader));
    }
    Ok(roles.as_ref().map(|(agent, _)| agent.clone()))
}
