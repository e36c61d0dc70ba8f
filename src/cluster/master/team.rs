//! The tasks and devices that a session may use.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use millrace_exec::DeviceSpec;
use millrace_proto::decode;
use millrace_tensor::{Result, ResultExt, ensure, error};

use crate::messages::{ClusterDef, DeviceAttributes, Empty, ServerDef};
use crate::rpc::{BoxFuture, Method, Payload, Peer};
use crate::worker::GET_STATUS;
use crate::{Cluster, Task, task_name, task_of};

/// The way to a task's worker service. The master's own is called without a socket.
#[derive(Clone)]
pub(super) enum Link {
    Local(Arc<Task>),
    Remote(Peer),
}

impl Link {
    /// Calls `method`, whose handler is `local`.
    pub(super) fn call<Q: Payload, R: Payload, F>(
        &self,
        method: Method<Q, R>,
        local: fn(Arc<Task>, Q) -> F,
        request: Q,
    ) -> BoxFuture<'static, Result<R>>
    where
        F: Future<Output = Result<R>> + Send + 'static,
    {
        match self {
            Self::Local(task) => Box::pin(local(task.clone(), request)),
            Self::Remote(peer) => Box::pin(peer.call(method, &request)),
        }
    }
}

/// Makes the calls side by side. The first to fail cancels the others.
pub(super) async fn all<T>(
    calls: impl IntoIterator<Item = BoxFuture<'static, Result<T>>>,
) -> Result<Vec<T>> {
    let mut calls: Vec<_> = calls.into_iter().map(|call| (call, None)).collect();
    poll_fn(move |task| {
        for (call, answer) in calls.iter_mut().filter(|(_, answer)| answer.is_none()) {
            if let Poll::Ready(result) = call.as_mut().poll(task) {
                *answer = Some(result?);
            }
        }
        match calls.iter().all(|(_, answer)| answer.is_some()) {
            true => Poll::Ready(Ok(calls.drain(..).filter_map(|call| call.1).collect())),
            false => Poll::Pending,
        }
    })
    .await
}

pub(super) struct Member {
    pub(super) name: String,
    pub(super) link: Link,
    /// The name and the cluster that it takes on, if the session has brought a cluster.
    pub(super) role: Option<ServerDef>,
}

/// A device of one of the members.
pub(super) struct Site {
    pub(super) attributes: DeviceAttributes,
    pub(super) spec: DeviceSpec,
    pub(super) member: usize,
}

pub(super) struct Team {
    /// The master's own task comes first.
    pub(super) members: Vec<Member>,
    /// In the order of preference: CPUs first, and the master's first among them.
    pub(super) sites: Vec<Site>,
}

/// The master's own task and those that `filters` admit, from the master's cluster, or else from
/// `given`, an encoded `ClusterDef` in which the master is at `target`.
pub(super) fn members(
    task: &Arc<Task>,
    given: Option<&millrace_proto::Bytes>,
    target: &str,
    filters: &[String],
) -> Result<Vec<Member>> {
    let given: Option<ClusterDef> = given.cloned().map(decode).transpose()?;
    let given = given.filter(|cluster| !cluster.job.is_empty());
    let (cluster, own_name) = match &given {
        None => (task.own().cluster.clone(), task.own().name.clone()),
        Some(def) => {
            let cluster = Cluster::new(def)?;
            let address = target.strip_prefix("grpc://").unwrap_or(target);
            let is_own = |name: &&str| cluster.address(name) == Some(address);
            let own = cluster.tasks().find(is_own).map(str::to_owned);
            let absent = || {
                error!(
                    InvalidArgument,
                    "The master, {address}, is not in cluster_def"
                )
            };
            (cluster, own.ok_or_else(absent)?)
        }
    };
    let filters = parse_all(filters)?;
    let mut members = Vec::new();
    for name in cluster.tasks().filter(|&name| name != own_name) {
        if admits(&filters, &DeviceSpec::parse(name)?) {
            members.push((name, Link::Remote(cluster.peer(name)?)));
        }
    }
    members.insert(0, (&own_name, Link::Local(task.clone())));
    let member = |(name, link): (&str, _)| Member {
        name: name.to_owned(),
        link,
        role: given.as_ref().and_then(|cluster| role(cluster, name)),
    };
    Ok(members.into_iter().map(member).collect())
}

fn role(cluster: &ClusterDef, name: &str) -> Option<ServerDef> {
    for job in &cluster.job {
        for (&task_index, replicas) in &job.tasks {
            let mut replicas = (0..).take(replicas.split(',').count());
            if let Some(replica) = replicas.find(|&n| task_name(&job.name, n, task_index) == name) {
                return Some(ServerDef {
                    cluster: Some(cluster.clone()),
                    job_name: job.name.clone(),
                    task_index,
                    replica,
                    protocol: "grpc".into(),
                    ..ServerDef::default()
                });
            }
        }
    }
    None
}

fn parse_all(filters: &[String]) -> Result<Vec<DeviceSpec>> {
    filters.iter().map(|name| DeviceSpec::parse(name)).collect()
}

fn admits(filters: &[DeviceSpec], spec: &DeviceSpec) -> bool {
    filters.is_empty() || filters.iter().any(|filter| filter.merged(spec).is_some())
}

impl Team {
    /// Asks each member for its devices, and waits for those that have not started yet.
    pub(super) async fn gather(members: Vec<Member>, filters: &[String]) -> Result<Self> {
        let ask = |member: &Member| -> BoxFuture<'static, _> {
            let (name, link) = (member.name.clone(), member.link.clone());
            Box::pin(async move {
                match link {
                    Link::Local(task) => Ok(task.device_attributes()),
                    Link::Remote(peer) => (peer.call_when_up(GET_STATUS, &Empty {}, None).await)
                        .map(|status| status.device_attributes)
                        .within(|| name),
                }
            })
        };
        let lists = all(members.iter().map(ask).collect::<Vec<_>>()).await?;
        let (filters, mut sites) = (parse_all(filters)?, Vec::new());
        for (member, devices) in lists.into_iter().enumerate() {
            let Member { name, role, .. } = &members[member];
            for mut attributes in devices {
                let (own, device) = attributes.name.split_at(task_of(&attributes.name).len());
                ensure!(
                    role.is_some() || own == name,
                    "the server at the address of {name} says that it is {own}"
                );
                attributes.name = format!("{name}{device}");
                let spec = DeviceSpec::parse(&attributes.name)?;
                if member == 0 || admits(&filters, &spec) {
                    sites.push(Site {
                        attributes,
                        spec,
                        member,
                    });
                }
            }
        }
        sites.sort_by_key(|site| site.attributes.device_type != "CPU");
        Ok(Self { members, sites })
    }

    /// The first device of the task that has the device `site`.
    pub(super) fn host_of(&self, site: usize) -> usize {
        let member = self.sites[site].member;
        (self.sites.iter().position(|other| other.member == member)).unwrap_or(site)
    }
}
