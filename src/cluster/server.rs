//! A task on a port.

use std::sync::Arc;

use millrace_compute::host::Condvar;
use millrace_exec::Registry;
use millrace_tensor::{Result, bail, error};
use parking_lot::Mutex;

use crate::messages::ServerDef;
use crate::rpc::{Listener, split_address};
use crate::{Cluster, Settings, Task};

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    New,
    Started,
    Stopped,
}

/// Serves every service for one task. Dropping it stops it.
pub struct Server {
    task: Arc<Task>,
    listener: Listener,
    target: String,
    phase: Mutex<Phase>,
    stopped: Condvar,
}

impl Server {
    /// Binds the port of the task that `def` names, but does not answer yet.
    pub fn new(registry: Arc<Registry>, def: &ServerDef) -> Result<Self> {
        if def.protocol != "grpc" {
            bail!(
                NotFound,
                "No server factory registered for the given ServerDef: \
                 the protocol must be \"grpc\", but is {:?}",
                def.protocol
            );
        }
        let settings = Settings::from_environment()?;
        let cluster = Cluster::new(&def.cluster.clone().unwrap_or_default())?;
        let address = own_address(&cluster, def)?;
        let (host, port) = split_address(address)?;
        let port = match def.port {
            0 => port,
            other => (other.try_into())
                .map_err(|_| error!(InvalidArgument, "{other} is not the number of a port"))?,
        };
        let listener = Listener::bind(host, port)?;
        let host = address.rsplit_once(':').map_or(host, |(host, _)| host);
        let bound = format!("{host}:{}", listener.port());

        let mut def = def.clone();
        if port == 0 {
            set_own_address(&mut def, &bound);
        }
        Ok(Self {
            task: Arc::new(Task::new(registry, def, settings)?),
            listener,
            target: format!("grpc://{bound}"),
            phase: Mutex::new(Phase::New),
            stopped: Condvar::default(),
        })
    }

    /// What it serves.
    pub fn task(&self) -> &Arc<Task> {
        &self.task
    }

    /// The target for a session: `grpc://host:port`.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// Starts to answer, unless it does already.
    pub fn start(&self) -> Result<()> {
        let mut phase = self.phase.lock();
        match *phase {
            Phase::New => self.listener.serve(self.task.clone(), crate::routes())?,
            Phase::Started => {}
            Phase::Stopped => bail!(FailedPrecondition, "Server has stopped."),
        }
        *phase = Phase::Started;
        Ok(())
    }

    /// Frees the port, cuts the connections and cancels the task's work, for good.
    pub fn stop(&self) {
        let mut phase = self.phase.lock();
        self.listener.close();
        self.task.stop();
        *phase = Phase::Stopped;
        self.stopped.notify_all();
    }

    /// Waits until it is stopped. As in TensorFlow, one that was never started stops here.
    pub fn join(&self) {
        let mut phase = self.phase.lock();
        (self.stopped).wait_while(&mut phase, |phase| *phase == Phase::Started);
        drop(phase);
        self.stop();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The codes are TensorFlow's.
fn own_address<'a>(cluster: &'a Cluster, def: &ServerDef) -> Result<&'a str> {
    let (job, index) = (&def.job_name, def.task_index);
    let mut jobs = def.cluster.iter().flat_map(|cluster| &cluster.job);
    match cluster.address(&def.task_name()) {
        Some(address) => Ok(address),
        None if jobs.any(|known| known.name == *job) => {
            bail!(Internal, "Task {index} was not defined in job \"{job}\"")
        }
        None => bail!(Internal, "Job \"{job}\" was not defined in cluster"),
    }
}

pub(crate) fn set_own_address(def: &mut ServerDef, address: &str) {
    let jobs = def.cluster.iter_mut().flat_map(|cluster| &mut cluster.job);
    for job in jobs.filter(|job| job.name == def.job_name) {
        if let Some(replicas) = job.tasks.get_mut(&def.task_index) {
            let each = (0..).zip(replicas.split(','));
            let each =
                each.map(|(replica, old)| if replica == def.replica { address } else { old });
            *replicas = each.collect::<Vec<_>>().join(",");
        }
    }
}
