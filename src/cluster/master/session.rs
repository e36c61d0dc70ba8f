//! One client's graph on a master.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use millrace_exec::log::{self, Severity};
use millrace_graph::{Graph, Output, split_output_name};
use millrace_proto::{ConfigProto, GraphDef, RunOptions, TensorProto, decode};
use millrace_session::timeout;
use millrace_tensor::{Code, DType, Result, ResultExt, bail, ensure, error};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use tokio::sync::watch;

use super::partial::PartialRun;
use super::partition::{Signature, partition};
use super::placer::{Placement, place};
use super::step::{Step, Values, tell};
use super::team::{Team, all, members};
use crate::messages::{
    CallableOptions, CreateSessionRequest, CreateWorkerSessionRequest, DeleteWorkerSessionRequest,
    Empty, RegisterGraphRequest, SessionExperiments,
};
use crate::rpc::{BoxFuture, blocking, within};
use crate::worker::{self, graphs};
use crate::{Task, unique_id};

/// The most sets of feeds, fetches and targets that stay registered.
const MOST_STEPS: usize = 1024;

pub(super) struct Session {
    pub(super) handle: String,
    config: ConfigProto,
    pub(super) team: Team,
    /// The graph, and how often it has been extended. It is replaced whole, so that the network's
    /// threads never wait for an import.
    graph: RwLock<(Arc<Graph>, i64)>,
    settled: Mutex<Placement>,
    steps_cut: AtomicU64,
    steps: Mutex<FxHashMap<Signature, Arc<Step>>>,
    pub(super) partial_runs: Mutex<FxHashMap<String, Arc<PartialRun>>>,
    pub(super) callables: Mutex<FxHashMap<i64, CallableOptions>>,
    is_closed: watch::Sender<bool>,
}

impl Session {
    pub(super) async fn open(task: Arc<Task>, request: CreateSessionRequest) -> Result<Self> {
        let config = request.config.unwrap_or_default();
        let (given, filters) = (config.cluster_def.as_ref(), &config.device_filters);
        let members = members(&task, given, &request.target, filters)?;
        let (mut graph, definition) =
            (Graph::new(task.registry().ops().clone()), request.graph_def);
        let graph = blocking(move |_| {
            definition.map_or(Ok(()), |definition| graph.extend(&definition))?;
            Ok(Arc::new(graph))
        });
        let graph = graph.await?;
        let limit = timeout(config.operation_timeout_in_ms);
        let session = Self {
            handle: format!("{:016x}", unique_id()),
            team: within(limit, Team::gather(members, filters)).await?,
            config,
            graph: RwLock::new((graph, 0)),
            settled: Mutex::default(),
            steps_cut: AtomicU64::new(0),
            steps: Mutex::default(),
            partial_runs: Mutex::default(),
            callables: Mutex::default(),
            is_closed: watch::Sender::new(false),
        };
        within(limit, session.open_on_workers(&task)).await?;
        Ok(session)
    }

    /// As in TensorFlow, a session that brings its own cluster is isolated unless it asks not to be.
    async fn open_on_workers(&self, task: &Task) -> Result<()> {
        let experiments: SessionExperiments =
            decode(self.config.experimental.clone().unwrap_or_default())?;
        let is_isolated = match self.team.members[0].role {
            Some(_) => !experiments.share_session_state_in_clusterspec_propagation,
            None => self.config.isolate_session_state || task.config().isolate_session_state,
        };
        let mut calls: Vec<BoxFuture<'static, _>> = Vec::new();
        for member in &self.team.members {
            let request = CreateWorkerSessionRequest {
                session_handle: self.handle.clone(),
                server_def: member.role.clone(),
                isolate_session_state: is_isolated,
                cluster_device_attributes: Vec::new(),
                // Names that a session brings need not tell one master from another.
                master_task: (member.role.as_ref()).map_or(task.own().name.clone(), |_| "".into()),
                master_incarnation: task.incarnation() as i64,
            };
            let call = (member.link).call(worker::CREATE_SESSION, graphs::create_session, request);
            let name = member.name.clone();
            calls.push(Box::pin(async { call.await.within(|| name) }));
        }
        all(calls).await.map(drop)
    }

    /// Cancels the runs, and frees the session on the tasks that can be reached.
    pub(super) fn close(&self) -> BoxFuture<'static, Result<Empty>> {
        let mut calls: Vec<BoxFuture<'static, _>> = Vec::new();
        if !self.is_closed.send_replace(true) {
            self.partial_runs.lock().clear();
            for member in &self.team.members {
                let session_handle = self.handle.clone();
                let request = DeleteWorkerSessionRequest { session_handle };
                let link = &member.link;
                let call = link.call(worker::DELETE_SESSION, graphs::delete_session, request);
                calls.push(Box::pin(async { Ok(call.await.is_ok()) }));
            }
        }
        Box::pin(async { all(calls).await.map(|_| Empty {}) })
    }

    pub(super) fn graph(&self) -> Arc<Graph> {
        self.graph.read().0.clone()
    }

    /// Adds nodes to the graph of `version`, and returns the new version.
    pub(super) fn extend(&self, version: i64, definition: &GraphDef) -> Result<i64> {
        let mut graph = self.graph().fork();
        let extended = graph.extend(definition);
        let mut current = self.graph.write();
        if current.1 != version {
            bail!(
                Aborted,
                "Current version is {} but caller expected {version}.",
                current.1
            );
        }
        extended?;
        *current = (Arc::new(graph), version + 1);
        Ok(current.1)
    }

    /// Does `work`, unless time runs out or the session is closed first.
    pub(super) async fn bounded<T>(
        &self,
        options: &RunOptions,
        work: BoxFuture<'_, Result<T>>,
    ) -> Result<T> {
        let limit: Option<Duration> =
            timeout(options.timeout_in_ms).or(timeout(self.config.operation_timeout_in_ms));
        let mut is_closed = self.is_closed.subscribe();
        tokio::select! {
            biased;
            _ = is_closed.wait_for(|&is_closed| is_closed) => {
                bail!(Cancelled, "Session has been closed.")
            }
            result = within(limit, work) => result,
        }
    }

    /// The step with these feeds, fetches and targets, which is registered if it is new.
    pub(super) async fn step(
        self: &Arc<Self>,
        mut feeds: Vec<Output>,
        mut fetches: Vec<Output>,
        targets: &[String],
    ) -> Result<Arc<Step>> {
        let graph = self.graph();
        let find = |target: &String| {
            (graph.find(split_output_name(target).0))
                .ok_or_else(|| error!(NotFound, "the graph has no node '{target}'"))
        };
        let mut targets: Vec<_> = targets.iter().map(find).collect::<Result<_>>()?;
        ensure!(
            !(fetches.is_empty() && targets.is_empty()),
            "Must specify at least one target to fetch or execute."
        );
        for outputs in [&mut feeds, &mut fetches] {
            outputs.sort_unstable();
            outputs.dedup();
        }
        targets.sort_unstable();
        let signature = Signature {
            feeds,
            fetches,
            targets,
        };
        if let Some(step) = self.steps.lock().get(&signature) {
            return Ok(step.clone());
        }
        let step = Arc::new(self.clone().register(graph, signature.clone()).await?);
        let mut steps = self.steps.lock();
        if steps.len() == MOST_STEPS {
            steps.clear();
        }
        Ok(steps.entry(signature).or_insert(step).clone())
    }

    async fn register(self: Arc<Self>, graph: Arc<Graph>, signature: Signature) -> Result<Step> {
        let session = self.clone();
        let cut = blocking(move |_| {
            let Self { team, config, .. } = &*session;
            let (needed, _) = signature.reach(&graph, &signature.fetches, &signature.targets);
            let (is_soft, settled) = (config.allow_soft_placement, &session.settled);
            let placement = place(&graph, &needed, &team.sites, is_soft, &mut settled.lock())?;
            for id in needed.iter().filter(|_| config.log_device_placement) {
                let (node, site) = (graph.node(*id), &team.sites[placement[id]]);
                let (name, op, device) = (node.name(), node.op(), &site.attributes.name);
                log::write(Severity::Info, format_args!("{name}: ({op}): {device}"));
            }
            let number = session.steps_cut.fetch_add(1, Ordering::Relaxed);
            let parts = partition(number, &graph, &signature, &needed, &placement, team)?;
            Ok((signature, parts))
        });
        let (signature, parts) = cut.await?;
        let request = RegisterGraphRequest {
            session_handle: self.handle.clone(),
            create_worker_session_called: true,
            graph_options: self.config.graph_options.clone(),
            config_proto: Some(self.config.clone()),
            ..RegisterGraphRequest::default()
        };
        Step::register(signature, parts, &self.team, request).await
    }

    /// The tensors with these names.
    pub(super) fn outputs(&self, names: &[String]) -> Result<Vec<Output>> {
        let graph = self.graph();
        let find = |name: &String| {
            (graph.find_output(name)).map_err(|error| error.with_code(Code::InvalidArgument))
        };
        names.iter().map(find).collect()
    }

    /// Checks the feeds' names and types.
    pub(super) fn values(&self, names: &[String], tensors: Vec<TensorProto>) -> Result<Values> {
        let (expected, given) = (names.len(), tensors.len());
        ensure!(
            expected == given,
            "expected {expected} feeds, but got {given}"
        );
        let (outputs, graph, mut values) = (self.outputs(names)?, self.graph(), Values::default());
        for ((name, output), tensor) in names.iter().zip(outputs).zip(tensors) {
            let (dtype, given) = (
                graph.output_type(output)?,
                DType::from_number(tensor.dtype)?,
            );
            ensure!(
                dtype == given,
                "the feed '{name}' must be {dtype}, but {given} is provided"
            );
            let is_new = values.insert(output, tensor).is_none();
            ensure!(is_new, "Endpoint \"{name}\" fed more than once");
        }
        Ok(values)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        tell(self.close());
    }
}
