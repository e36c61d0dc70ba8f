//! The sessions that masters open on a task, and the graphs that they register and run in them.

use std::sync::Arc;

use millrace_exec::{Cancellation, Rendezvous, RunControl, Runtime};
use millrace_proto::StepStats;
use millrace_tensor::{Result, bail, ensure, error};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::registered::Registered;
use crate::messages::{
    CleanupAllRequest, CleanupGraphRequest, CreateWorkerSessionRequest, DeleteWorkerSessionRequest,
    DeregisterGraphRequest, Empty, NamedTensorProto, RegisterGraphRequest, RegisterGraphResponse,
    RunGraphRequest, RunGraphResponse,
};
use crate::rpc::{Spawned, blocking, spawn, status_for_body};
use crate::{Task, WorkerSession, unique_id};

/// What the graphs of one session share.
struct Shared {
    view: Arc<WorkerSession>,
    /// Each graph runs on a sibling of it.
    runtime: Runtime,
    /// The master's task and its incarnation.
    master: (String, i64),
    graphs: Mutex<FxHashMap<String, Arc<Registered>>>,
}

/// The partial runs that have begun, by step.
#[derive(Default)]
struct PartialRuns(Mutex<FxHashMap<i64, Spawned<()>>>);

#[derive(Default)]
struct Sessions(Mutex<FxHashMap<String, Arc<Shared>>>);

impl Shared {
    fn new(task: &Arc<Task>, view: Arc<WorkerSession>, master: (String, i64)) -> Arc<Self> {
        let resources = view.resources.with_own_kernel_state();
        Arc::new(Self {
            runtime: task.new_runtime(&view).with_resources(resources),
            view,
            master,
            graphs: Mutex::default(),
        })
    }

    /// A master need not open a session. All that do not have the one without a name.
    fn find(task: &Arc<Task>, handle: &str, was_opened: bool) -> Result<Arc<Self>> {
        let sessions = task.state::<Sessions>();
        let mut sessions = sessions.0.lock();
        if !was_opened {
            let unnamed = || Self::new(task, task.own(), Default::default());
            return Ok((sessions.entry(String::new()).or_insert_with(unnamed)).clone());
        }
        sessions.get(handle).cloned().ok_or_else(|| {
            error!(
                Aborted,
                "Session handle is not found: {handle}. Possibly this worker just restarted."
            )
        })
    }

    fn all(task: &Task) -> Vec<Arc<Self>> {
        let sessions = task.state::<Sessions>();
        sessions.0.lock().values().cloned().collect()
    }

    fn graph(&self, handle: &str) -> Result<Arc<Registered>> {
        (self.graphs.lock().get(handle).cloned())
            .ok_or_else(|| error!(Aborted, "Graph handle is not found: {handle}"))
    }
}

pub(crate) async fn create_session(
    task: Arc<Task>,
    request: CreateWorkerSessionRequest,
) -> Result<Empty> {
    let handle = request.session_handle;
    ensure!(!handle.is_empty(), "Session must be non-empty.");
    let view = task.view(request.server_def.as_ref(), request.isolate_session_state)?;
    let master = (request.master_task, request.master_incarnation);
    let session = Shared::new(&task, Arc::new(view), master.clone());
    let sessions = task.state::<Sessions>();
    let mut sessions = sessions.0.lock();
    // A master that has restarted will never close the sessions of its earlier life.
    if !master.0.is_empty() {
        sessions.retain(|_, old| old.master.0 != master.0 || old.master.1 == master.1);
    }
    sessions.entry(handle).or_insert(session);
    Ok(Empty {})
}

pub(crate) async fn delete_session(
    task: Arc<Task>,
    request: DeleteWorkerSessionRequest,
) -> Result<Empty> {
    let sessions = task.state::<Sessions>();
    let session = sessions.0.lock().remove(&request.session_handle);
    // Its last act is to wait for its threads.
    blocking(|_| {
        drop(session);
        Ok(())
    })
    .await?;
    Ok(Empty {})
}

pub(crate) async fn register(
    task: Arc<Task>,
    request: RegisterGraphRequest,
) -> Result<RegisterGraphResponse> {
    let was_opened = request.create_worker_session_called;
    let session = Shared::find(&task, &request.session_handle, was_opened)?;
    let runtime = session.runtime.sibling();
    let definition = request.graph_def.unwrap_or_default();
    let graph = blocking(move |_| Registered::new(runtime, &definition).map(Arc::new)).await?;
    let graph_handle = format!("{:016x}", unique_id());
    session.graphs.lock().insert(graph_handle.clone(), graph);
    Ok(RegisterGraphResponse { graph_handle })
}

pub(crate) async fn deregister(task: Arc<Task>, request: DeregisterGraphRequest) -> Result<Empty> {
    let was_opened = request.create_worker_session_called;
    let session = Shared::find(&task, &request.session_handle, was_opened)?;
    session.graph(&request.graph_handle)?;
    session.graphs.lock().remove(&request.graph_handle);
    Ok(Empty {})
}

pub(crate) async fn cleanup_step(task: Arc<Task>, request: CleanupGraphRequest) -> Result<Empty> {
    task.steps().end(request.step_id);
    (task.state::<PartialRuns>().0.lock()).remove(&request.step_id);
    Ok(Empty {})
}

pub(crate) async fn cleanup_all(task: Arc<Task>, mut request: CleanupAllRequest) -> Result<Empty> {
    if request.container.is_empty() {
        request.container.push(String::new());
    }
    blocking(move |_| {
        for container in &request.container {
            task.own().resources.clear_container(container);
        }
        for session in Shared::all(&task) {
            let graphs: Vec<_> = session.graphs.lock().values().cloned().collect();
            graphs.iter().for_each(|graph| graph.forget_plans());
        }
        Ok(Empty {})
    })
    .await
}

pub(crate) async fn run(task: Arc<Task>, request: RunGraphRequest) -> Result<RunGraphResponse> {
    let (step, errors_in_body) = (request.step_id, request.store_errors_in_response_body);
    let outcome = async {
        let was_opened = request.create_worker_session_called;
        let session = Shared::find(&task, &request.session_handle, was_opened)?;
        let graph = session.graph(&request.graph_handle)?;
        let rendezvous = task.steps().connected(step, &session.view);
        match request.is_partial {
            true => run_part(&task.state(), graph, rendezvous, request).await,
            false => run_whole(task.clone(), &session, graph, rendezvous, request).await,
        }
    };
    match outcome.await {
        Err(error) if errors_in_body => {
            let (status_code, status_error_message) = status_for_body(&error);
            Ok(RunGraphResponse {
                status_code,
                status_error_message,
                ..RunGraphResponse::default()
            })
        }
        outcome => outcome,
    }
}

fn control(step: i64, rendezvous: &Arc<Rendezvous>, switch: &Arc<Cancellation>) -> RunControl {
    let mut control = RunControl::default();
    control.set_step_id(step);
    control.set_collective_step(step);
    control.set_rendezvous(rendezvous.clone());
    control.set_cancellation(switch.clone());
    control
}

async fn run_whole(
    task: Arc<Task>,
    session: &Shared,
    graph: Arc<Registered>,
    rendezvous: Arc<Rendezvous>,
    request: RunGraphRequest,
) -> Result<RunGraphResponse> {
    let (device, view) = (task.devices()[0], session.view.clone());
    blocking(move |switch| {
        let options = request.exec_opts.unwrap_or_default();
        let mut control = control(request.step_id, &rendezvous, switch);
        if options.record_timeline {
            control.start_profile();
        }
        let recv = (graph.run(&control, &request.send, request.recv_key)).inspect_err(|error| {
            // The other tasks may be waiting for this one.
            rendezvous.abort(error.clone());
            // A master that has gone will not come to end the step.
            if switch.check().is_err() {
                task.steps().end(request.step_id);
            }
        })?;
        let step_stats = control.profile().map(|profile| {
            let mut stats = profile.device_stats(device);
            stats.device = format!("{}/device:CPU:0", view.name);
            let dev_stats = vec![stats];
            StepStats { dev_stats }
        });
        let definition = options.record_partition_graphs.then(|| graph.definition());
        Ok(RunGraphResponse {
            recv,
            step_stats,
            partition_graph: definition.into_iter().collect::<Result<_>>()?,
            ..RunGraphResponse::default()
        })
    })
    .await
}

/// The first call starts the whole graph, which waits for the feeds that later calls bring.
async fn run_part(
    begun: &PartialRuns,
    graph: Arc<Registered>,
    rendezvous: Arc<Rendezvous>,
    request: RunGraphRequest,
) -> Result<RunGraphResponse> {
    let step = request.step_id;
    (request.recv_key.iter()).try_for_each(|key| graph.check_sends(key))?;
    begun.0.lock().entry(step).or_insert_with(|| {
        let rendezvous = rendezvous.clone();
        spawn(blocking(move |switch| {
            (graph.run_piecemeal(&control(step, &rendezvous, switch)))
                .inspect_err(|error| rendezvous.abort(error.clone()))
        }))
    });
    let exchange = async {
        for feed in &request.send {
            rendezvous.send(feed.name.as_str().into(), feed.to_tensor()?)?;
        }
        let mut recv = Vec::new();
        for key in request.recv_key {
            let parcel = rendezvous.clone().receive(key.as_str().into()).await?;
            if parcel.is_dead {
                bail!(InvalidArgument, "{key} is in a branch that was not taken");
            }
            recv.push(NamedTensorProto::new(key, &parcel.tensor)?);
        }
        Ok(recv)
    };
    let recv = exchange.await;
    let is_over = request.is_last_partial_run || recv.is_err();
    let whole = is_over.then(|| begun.0.lock().remove(&step));
    let recv = recv?;
    if let Some(whole) = whole.flatten() {
        whole.await?;
    }
    Ok(RunGraphResponse {
        recv,
        ..RunGraphResponse::default()
    })
}
