//! A context that has joined a cluster, and made a context of its own in each of the other tasks.

use std::any::Any;
use std::sync::{Arc, Weak};
use std::time::Duration;

use millrace_eager::{Backlog, Context, Dispatch, SharedHandle};
use millrace_exec::{Device, DeviceSpec};
use millrace_tensor::{Code, Result, ResultExt, bail, ensure, error};
use parking_lot::Mutex;

use super::link::Link;
use super::member::{Call, Member, Placement, Role};
use super::view::{HERE, View};
use super::{CLOSE_CONTEXT, CREATE_CONTEXT, KEEP_ALIVE, UPDATE_CONTEXT};
use crate::coordination::{self, Agent};
use crate::messages::eager::{
    CloseContextRequest, CreateContextRequest, KeepAliveRequest, UpdateContextRequest,
};
use crate::messages::{DeviceAttributes, Empty, ServerDef};
use crate::rpc::{BoxFuture, Peer, Spawned, block_on, detach, spawn, within};
use crate::worker::GET_STATUS;
use crate::{Cluster, Server, parse_task, task_of, unique_id};

/// How long a context that is being deleted waits for its queued ops, and then for its goodbyes.
const PARTING_GRACE: Duration = Duration::from_secs(2);

/// How long to wait for the tasks that join a context.
#[derive(Clone, Copy, Default)]
pub struct Patience {
    /// For each attempt. Without it, the startup timeout applies.
    pub timeout: Option<Duration>,
    /// How many attempts may follow the first.
    pub retries: u32,
}

impl Patience {
    fn total(self) -> Option<Duration> {
        (self.timeout).map(|each| each.saturating_mul(self.retries.saturating_add(1)))
    }
}

/// What changes with an update. Its lock orders the updates.
struct Settings {
    def: ServerDef,
    keep_alive: Option<Spawned<()>>,
}

/// A context's place in a cluster.
pub struct Client {
    server: Arc<Server>,
    member: Arc<Member>,
    agent: Option<Arc<Agent>>,
    settings: Mutex<Settings>,
}

impl Client {
    /// The client of a context that has joined a cluster.
    pub fn of(context: &Context) -> Option<Arc<Self>> {
        let cluster = context.cluster()? as Arc<dyn Any + Send + Sync>;
        cluster.downcast().ok()
    }

    /// Makes `context` the task that `def` names: starts its server and renames its CPUs. It leaves
    /// any former cluster, and does not reach for the other tasks yet.
    pub fn start(context: &Context, def: &ServerDef) -> Result<Arc<Self>> {
        if context.runtime().confinement().is_some() {
            bail!(
                PermissionDenied,
                "a context for untrusted models may not join a cluster"
            );
        }
        Cluster::new(&def.cluster.clone().unwrap_or_default())?;
        // The new server may want the old one's port.
        context.leave_cluster();
        let registry = context.runtime().shared_registry();
        let server = Arc::new(Server::new(registry, def)?);
        let (task, def) = (server.task(), server.task().def().clone());
        let agent = coordination::start(task, &def)?;
        task.lend_collectives(context.runtime());
        server.start()?;
        // A context keeps the logical CPUs that it had.
        let cpus = task.devices().len().max(context.devices().len());
        let local = Device::cpus(&def.task_name(), cpus as i32)?;
        let (config, view) = (context.runtime().config(), View::new(0, local, Vec::new()));
        let keep_alive = None;
        let client = Arc::new(Self {
            member: Arc::new(Member::new(unique_id() as u64, Role::Client, config, view)),
            server,
            agent,
            settings: Mutex::new(Settings { def, keep_alive }),
        });
        client.publish(context);
        if let Some(agent) = &client.agent {
            agent.attach(context.runtime().services());
        }
        Ok(client)
    }

    /// Like [`Client::start`], and makes the context in every other task, or else in none. With
    /// `is_exclusive`, those close their other contexts.
    pub fn connect(
        context: &Context,
        def: &ServerDef,
        keep_alive_secs: i32,
        patience: Patience,
        is_exclusive: bool,
    ) -> Result<()> {
        let client = Self::start(context, def)?;
        let change = Change {
            view_id: 0,
            keep_alive_secs,
            patience,
            is_exclusive,
        };
        let outcome = client.change(context, &mut client.settings.lock(), def, &change);
        match &outcome {
            Ok(()) => client.coordinate_later(),
            Err(_) => context.leave_cluster(),
        }
        outcome
    }

    /// Registers with the coordination service, if there is one, without waiting for that.
    pub fn coordinate_later(&self) {
        self.agent.iter().for_each(Agent::connect_later);
    }

    /// Takes in new tasks, lets go of those that `def` lacks, and starts afresh with those that
    /// have moved or restarted. The others keep their values.
    pub fn update(
        self: &Arc<Self>,
        context: &Context,
        def: &ServerDef,
        keep_alive_secs: i32,
        patience: Patience,
    ) -> Result<()> {
        let mut settings = self.settings.lock();
        let change = Change {
            view_id: self.member.view().id + 1,
            keep_alive_secs,
            patience,
            is_exclusive: false,
        };
        self.change(context, &mut settings, def, &change)
    }

    /// The context's own server.
    pub fn server(&self) -> &Arc<Server> {
        &self.server
    }

    /// The number by which every task knows the context.
    pub fn context_id(&self) -> u64 {
        self.member.context_id
    }

    /// Its way to the coordination service, if the cluster has one.
    pub fn agent(&self) -> Option<&Arc<Agent>> {
        self.agent.as_ref()
    }

    /// Whether a task answers, whether or not it has the context.
    pub fn is_alive(&self, task: &str) -> Result<bool> {
        let (job, replica, index) = parse_task(task)?;
        let cluster = &self.server.task().own().cluster;
        let peer = cluster.peer(&crate::task_name(job, replica, index))?;
        Ok(block_on(peer.call(GET_STATUS, &Empty {})).is_ok())
    }

    fn publish(self: &Arc<Self>, context: &Context) {
        let view = self.member.view();
        context.join(self.clone(), &view.local, view.remote_devices().collect());
    }

    fn change(
        self: &Arc<Self>,
        context: &Context,
        settings: &mut Settings,
        def: &ServerDef,
        change: &Change,
    ) -> Result<()> {
        let def = self.checked(def, &settings.def)?;
        let cluster = Cluster::new(&def.cluster.clone().unwrap_or_default())?;
        let former = self.member.view();
        let kept = self.survivors(&former, &cluster, change.patience);
        let is_new =
            |name: &&str| *name != def.task_name() && !kept.iter().any(|link| link.task() == *name);
        let added = self.meet(&cluster, cluster.tasks().filter(is_new), change.patience)?;

        // From here on the tasks change, so the update is carried through. One that misses it is
        // started afresh by the next.
        let mut links = [&kept[..], &added].concat();
        links.sort_by_key(|link| link.host().spec());
        let mut devices = self.server.task().device_attributes();
        devices.extend(links.iter().flat_map(|link| link.attributes()).cloned());
        let tell = |link: &Arc<Link>| {
            let is_new = added.iter().any(|new| Arc::ptr_eq(new, link));
            self.tell(link, is_new, &def, &devices, change)
        };
        let told = gather(links.iter().map(tell).collect::<Result<_>>()?);
        for link in &former.links {
            if cluster.address(link.task()) != Some(link.peer().address()) {
                detach(self.goodbye(link, former.id));
            }
        }
        if change.view_id > 0 {
            let config = def.default_session_config.clone().unwrap_or_default();
            self.server.task().restart_collectives(&config, &cluster);
        }
        self.server.task().set_cluster(cluster);
        self.member.set_view(change.view_id, links);
        self.publish(context);
        let period = u64::try_from(change.keep_alive_secs)
            .ok()
            .filter(|&secs| secs > 0);
        let member = Arc::downgrade(&self.member);
        settings.keep_alive =
            period.map(|secs| spawn(keep_alive(member, Duration::from_secs(secs) / 3)));
        settings.def = def;
        told.into_iter().collect()
    }

    /// `def`, with what an update cannot change taken from `former`.
    fn checked(&self, def: &ServerDef, former: &ServerDef) -> Result<ServerDef> {
        let (name, mut def) = (former.task_name(), def.clone());
        ensure!(
            def.task_name() == name,
            "the context is {name}, and an update cannot make it {}",
            def.task_name()
        );
        let address = self.server.target().trim_start_matches("grpc://");
        crate::server::set_own_address(&mut def, address);
        def.cluster_device_filters
            .clone_from(&former.cluster_device_filters);
        Ok(def)
    }

    /// The links whose tasks are where they were, and still have the context as it is.
    fn survivors(&self, view: &View, cluster: &Cluster, patience: Patience) -> Vec<Arc<Link>> {
        let has_stayed =
            |link: &&Arc<Link>| cluster.address(link.task()) == Some(link.peer().address());
        let stayed: Vec<_> = view.links.iter().filter(has_stayed).collect();
        let context_id = self.context_id();
        let ask = |link: &&Arc<Link>| {
            let answer = link
                .peer()
                .call(KEEP_ALIVE, &KeepAliveRequest { context_id });
            spawn(within(patience.total(), answer))
        };
        let answers = gather(stayed.iter().map(ask).collect());
        (stayed.into_iter().zip(answers))
            .filter(|(_, answer)| {
                answer
                    .as_ref()
                    .is_ok_and(|its| its.context_view_id == view.id)
            })
            .map(|(link, _)| link.clone())
            .collect()
    }

    /// Waits for tasks to come up, and learns their devices.
    fn meet<'a>(
        &self,
        cluster: &Cluster,
        tasks: impl Iterator<Item = &'a str>,
        patience: Patience,
    ) -> Result<Vec<Arc<Link>>> {
        let (context_id, timeout) = (self.context_id(), self.member.timeout);
        let meet = |name: &str| {
            let (peer, name) = (cluster.peer(name)?, name.to_owned());
            Ok(spawn(async move {
                let devices = list_devices(&peer, &name, patience).await;
                let devices = devices.within(|| format!("waiting for {name}"))?;
                Link::new(context_id, peer, devices, timeout)
            }))
        };
        gather(tasks.map(meet).collect::<Result<_>>()?)
            .into_iter()
            .collect()
    }

    /// Makes or updates the context in a task.
    fn tell(
        &self,
        link: &Link,
        is_new: bool,
        def: &ServerDef,
        devices: &[DeviceAttributes],
        change: &Change,
    ) -> Result<Spawned<()>> {
        let (job, replica, task_index) = parse_task(link.task())?;
        let cluster_device_attributes = visible(def, (job, task_index), link.task(), devices)?;
        let server_def = Some(ServerDef {
            job_name: job.to_owned(),
            replica,
            task_index,
            port: 0,
            ..def.clone()
        });
        let (peer, task) = (link.peer(), link.task().to_owned());
        let (context_id, context_view_id) = (self.context_id(), change.view_id);
        let told: BoxFuture<'static, Result<()>> = if is_new {
            let request = CreateContextRequest {
                server_def,
                keep_alive_secs: change.keep_alive_secs.into(),
                cluster_device_attributes,
                context_id,
                context_view_id,
                lazy_copy_remote_function_inputs: true,
                clear_existing_contexts: change.is_exclusive,
            };
            let answer = peer.call(CREATE_CONTEXT, &request);
            Box::pin(async { answer.await.map(drop) })
        } else {
            let request = UpdateContextRequest {
                server_def,
                cluster_device_attributes,
                context_id,
                context_view_id,
            };
            let answer = peer.call(UPDATE_CONTEXT, &request);
            Box::pin(async { answer.await.map(drop) })
        };
        let told = within(change.patience.total(), told);
        Ok(spawn(async move { told.await.within(|| task) }))
    }

    /// Closes the context in a task. If that cannot be reached, its keep-alive has to.
    fn goodbye(&self, link: &Link, context_view_id: u64) -> BoxFuture<'static, ()> {
        let request = CloseContextRequest {
            context_id: self.context_id(),
            context_view_id,
        };
        let answer = link.peer().call(CLOSE_CONTEXT, &request);
        Box::pin(async { _ = within(Some(PARTING_GRACE), answer).await })
    }
}

/// The terms of joining, or of an update.
struct Change {
    view_id: u64,
    keep_alive_secs: i32,
    patience: Patience,
    is_exclusive: bool,
}

impl millrace_eager::Cluster for Client {
    fn execute(
        &self,
        op: &Dispatch<'_>,
        backlog: Option<&Backlog>,
    ) -> Result<Option<Vec<SharedHandle>>> {
        let run = self.member.begin(op.runtime, op.cancellation);
        let call = Call::new(op.runtime, op.signature, op.attrs.clone(), op.device)?;
        // An op in a pipeline cannot be stopped without those around it.
        let is_limited = op.cancellation.is_some() || run.limits.deadline.is_some();
        match (run.place(&call, op.inputs)?, backlog) {
            (Placement::On(HERE, _), _) => return Ok(None),
            (Placement::On(task, device), _) if backlog.is_none() || !is_limited => {
                return (run.execute_on(task, device, &call, op.inputs, backlog)).map(Some);
            }
            (_, Some(backlog)) => backlog.wait()?,
            (_, None) => {}
        }
        run.execute(&call, op.inputs, 0).map(Some)
    }

    fn forget_function(&self, name: &str) {
        self.member.forget_function(name);
    }

    fn wind_down(&self) {
        let member = Arc::downgrade(&self.member);
        detach(Box::pin(async move {
            tokio::time::sleep(PARTING_GRACE).await;
            let reason = error!(Cancelled, "the context has been deleted");
            member.upgrade().inspect(|member| member.close(&reason));
        }));
    }

    fn leave(&self) {
        (self.member).close(&error!(Cancelled, "the context has left the cluster"));
        self.agent.iter().for_each(|agent| agent.leave());
        let view = self.member.view();
        let part = |link: &Arc<Link>| {
            let goodbye = self.goodbye(link, view.id);
            spawn(async {
                goodbye.await;
                Ok(())
            })
        };
        gather(view.links.iter().map(part).collect());
        self.server.stop();
    }
}

/// Waits for work that is going on side by side.
fn gather<T>(all: Vec<Spawned<T>>) -> Vec<Result<T>> {
    all.into_iter().map(block_on).collect()
}

/// A task's devices, named after it: a server need not know what this cluster calls it.
async fn list_devices(
    peer: &Peer,
    task: &str,
    patience: Patience,
) -> Result<Vec<DeviceAttributes>> {
    let status = peer.call_when_up(GET_STATUS, &Empty {}, patience.total());
    let mut devices = match within(patience.total(), status).await {
        Err(error) if patience.timeout.is_some() && error.code() == Code::Unavailable => {
            return Err(error.with_code(Code::DeadlineExceeded));
        }
        status => status?.device_attributes,
    };
    for device in &mut devices {
        device.name = format!("{task}{}", &device.name[task_of(&device.name).len()..]);
    }
    Ok(devices)
}

/// The devices that a task is told of: its own, and those that its filters let through.
fn visible(
    def: &ServerDef,
    (job, index): (&str, i32),
    task: &str,
    devices: &[DeviceAttributes],
) -> Result<Vec<DeviceAttributes>> {
    let mut jobs = def.cluster_device_filters.iter().flat_map(|all| &all.jobs);
    let Some(filters) = jobs
        .find(|each| each.name == job)
        .and_then(|job| job.tasks.get(&index))
    else {
        return Ok(devices.to_vec());
    };
    let filters = filters
        .device_filters
        .iter()
        .map(|filter| DeviceSpec::parse(filter));
    let filters = filters.collect::<Result<Vec<_>>>()?;
    let passes = |each: &&DeviceAttributes| {
        let matches = |device| filters.iter().any(|filter| filter.matches(device));
        task_of(&each.name) == task || Device::named(&each.name).is_ok_and(matches)
    };
    Ok(devices.iter().filter(passes).cloned().collect())
}

/// Tells the tasks again and again that the context is still wanted.
async fn keep_alive(member: Weak<Member>, period: Duration) -> Result<()> {
    loop {
        tokio::time::sleep(period).await;
        let Some(member) = member.upgrade() else {
            bail!(Cancelled, "the context has been deleted");
        };
        let context_id = member.context_id;
        for link in &member.view().links {
            let answer = link
                .peer()
                .call(KEEP_ALIVE, &KeepAliveRequest { context_id });
            // A task that has lost the context says so to the next op.
            detach(Box::pin(async move {
                _ = within(Some(3 * period), answer).await
            }));
        }
    }
}
