//! The tasks of a cluster: their names and addresses.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use millrace_exec::DeviceSpec;
use millrace_tensor::{Result, ensure, error};

use crate::messages::{ClusterDef, ServerDef};
use crate::rpc::{Peer, split_address};

/// A task's full name, such as `/job:worker/replica:0/task:1`.
pub fn task_name(job: &str, replica: i32, index: i32) -> String {
    format!("/job:{job}/replica:{replica}/task:{index}")
}

/// The job, replica and index in a task's name, of which the replica may be left out.
pub fn parse_task(name: &str) -> Result<(&str, i32, i32)> {
    let part = |prefix| name.split('/').find_map(|part| part.strip_prefix(prefix));
    let number = |prefix| part(prefix).and_then(|digits: &str| digits.parse().ok());
    DeviceSpec::parse(name)?;
    (part("job:").zip(number("task:")))
        .map(|(job, index)| (job, number("replica:").unwrap_or(0), index))
        .ok_or_else(|| error!(InvalidArgument, "'{name}' does not name a job and a task"))
}

/// The task in a device's full name. A task's own name comes back as it is.
pub fn task_of(device: &str) -> &str {
    let end = device.match_indices('/').nth(3);
    end.map_or(device, |(end, _)| &device[..end])
}

impl ServerDef {
    /// The name of the task that it defines.
    pub fn task_name(&self) -> String {
        task_name(&self.job_name, self.replica, self.task_index)
    }
}

struct Member {
    address: String,
    peer: OnceLock<Peer>,
}

/// A checked `ClusterDef`. Clones share its connections, which close with the last of them.
#[derive(Clone, Default)]
pub struct Cluster(Arc<BTreeMap<String, Member>>);

impl Cluster {
    /// Checks the names and addresses, and connects to nothing yet.
    pub fn new(def: &ClusterDef) -> Result<Self> {
        let mut members = BTreeMap::new();
        for job in &def.job {
            for (&index, replicas) in &job.tasks {
                for (replica, address) in (0..).zip(replicas.split(',')) {
                    let name = task_name(&job.name, replica, index);
                    let reads_back = DeviceSpec::parse(&name).is_ok_and(|s| s.to_string() == name);
                    ensure!(reads_back, "'{name}' is not a valid name for a task");
                    split_address(address)?;
                    let (address, peer) = (address.to_owned(), OnceLock::new());
                    let earlier = members.insert(name.clone(), Member { address, peer });
                    ensure!(earlier.is_none(), "the cluster defines {name} twice");
                }
            }
        }
        Ok(Self(Arc::new(members)))
    }

    /// The full names of the tasks, in alphabetical order.
    pub fn tasks(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The `host:port` of a task, or of a device's task.
    pub fn address(&self, name: &str) -> Option<&str> {
        self.0.get(task_of(name)).map(|member| &*member.address)
    }

    /// The connection to a task, or to a device's task.
    pub fn peer(&self, name: &str) -> Result<Peer> {
        let task = task_of(name);
        let member = (self.0.get(task))
            .ok_or_else(|| error!(InvalidArgument, "the cluster has no task {task}"))?;
        if let Some(peer) = member.peer.get() {
            return Ok(peer.clone());
        }
        let peer = Peer::at(&member.address)?;
        Ok(member.peer.get_or_init(|| peer).clone())
    }
}
