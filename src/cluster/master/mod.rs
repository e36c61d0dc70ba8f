//! The master service: it keeps a client's graph, cuts each step by task and drives the workers.

mod client;
mod frames;
mod partial;
mod partition;
mod placer;
mod session;
mod step;
mod team;

use std::sync::Arc;

use millrace_exec::Cancellation;
use millrace_proto::{RunMetadata, RunOptions, TensorProto};
use millrace_tensor::{Result, bail, error};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub use client::connect;
use partial::PartialRun;
use session::Session;
use step::{Portion, Run};
use team::{Team, all, members};

use crate::messages::{
    CallableOptions, CallableRequest, CleanupAllRequest, CreateSessionRequest,
    CreateSessionResponse, Empty, ExtendSessionRequest, ExtendSessionResponse, ListDevicesResponse,
    MakeCallableRequest, MakeCallableResponse, NamedTensorProto, PartialRunSetupRequest,
    PartialRunSetupResponse, ResetRequest, RunCallableResponse, RunStepRequest, RunStepResponse,
    SessionRequest,
};
use crate::rpc::{Method, Routes, status_for_body};
use crate::worker::{self, graphs};
use crate::{Task, unique_id};

const CREATE_SESSION: Method<CreateSessionRequest, CreateSessionResponse> =
    Method::new("/tensorflow.MasterService/CreateSession");
const EXTEND_SESSION: Method<ExtendSessionRequest, ExtendSessionResponse> =
    Method::new("/tensorflow.MasterService/ExtendSession");
const PARTIAL_RUN_SETUP: Method<PartialRunSetupRequest, PartialRunSetupResponse> =
    Method::new("/tensorflow.MasterService/PartialRunSetup");
const RUN_STEP: Method<RunStepRequest, RunStepResponse> =
    Method::new("/tensorflow.MasterService/RunStep");
const CLOSE_SESSION: Method<SessionRequest, Empty> =
    Method::new("/tensorflow.MasterService/CloseSession");
const LIST_DEVICES: Method<SessionRequest, ListDevicesResponse> =
    Method::new("/tensorflow.MasterService/ListDevices");
const RESET: Method<ResetRequest, Empty> = Method::new("/tensorflow.MasterService/Reset");
const MAKE_CALLABLE: Method<MakeCallableRequest, MakeCallableResponse> =
    Method::new("/tensorflow.MasterService/MakeCallable");
const RUN_CALLABLE: Method<CallableRequest, RunCallableResponse> =
    Method::new("/tensorflow.MasterService/RunCallable");
const RELEASE_CALLABLE: Method<CallableRequest, Empty> =
    Method::new("/tensorflow.MasterService/ReleaseCallable");

pub(crate) fn serve(routes: &mut Routes) {
    routes.unary(CREATE_SESSION, create_session);
    routes.blocking(EXTEND_SESSION, extend_session);
    routes.unary(PARTIAL_RUN_SETUP, partial_run_setup);
    routes.unary(RUN_STEP, run_step);
    routes.unary(CLOSE_SESSION, close_session);
    routes.unary(LIST_DEVICES, list_devices);
    routes.unary(RESET, reset);
    routes.unary(MAKE_CALLABLE, make_callable);
    routes.unary(RUN_CALLABLE, run_callable);
    routes.unary(RELEASE_CALLABLE, release_callable);
}

#[derive(Default)]
struct Sessions(Mutex<FxHashMap<String, Arc<Session>>>);

fn find(task: &Task, handle: &str) -> Result<Arc<Session>> {
    let session = task.state::<Sessions>().0.lock().get(handle).cloned();
    session.ok_or_else(|| {
        error!(
            Aborted,
            "Session {handle} is not found. Possibly, this master has restarted."
        )
    })
}

async fn create_session(
    task: Arc<Task>,
    request: CreateSessionRequest,
) -> Result<CreateSessionResponse> {
    let session = Session::open(task.clone(), request).await?;
    let session_handle = session.handle.clone();
    (task.state::<Sessions>().0.lock()).insert(session_handle.clone(), Arc::new(session));
    Ok(CreateSessionResponse {
        session_handle,
        graph_version: 0,
    })
}

fn extend_session(
    task: &Arc<Task>,
    request: ExtendSessionRequest,
    _: &Arc<Cancellation>,
) -> Result<ExtendSessionResponse> {
    let session = find(task, &request.session_handle)?;
    let definition = request.graph_def.unwrap_or_default();
    let new_graph_version = session.extend(request.current_graph_version, &definition)?;
    Ok(ExtendSessionResponse { new_graph_version })
}

async fn close_session(task: Arc<Task>, request: SessionRequest) -> Result<Empty> {
    let session = find(&task, &request.session_handle)?;
    task.state::<Sessions>().0.lock().remove(&session.handle);
    session.close().await
}

async fn list_devices(task: Arc<Task>, request: SessionRequest) -> Result<ListDevicesResponse> {
    let list = |team: &Team| {
        let of = |is_local| {
            let sites = team.sites.iter();
            let sites = sites.filter(|site| (site.member == 0) == is_local);
            sites.map(|site| site.attributes.clone()).collect()
        };
        ListDevicesResponse {
            local_device: of(true),
            remote_device: of(false),
        }
    };
    Ok(match &*request.session_handle {
        "" => list(&Team::gather(members(&task, None, "", &[])?, &[]).await?),
        handle => list(&find(&task, handle)?.team),
    })
}

/// Closes all of this master's sessions, and empties containers on the tasks that are asked for.
async fn reset(task: Arc<Task>, request: ResetRequest) -> Result<Empty> {
    let members = members(&task, None, "", &request.device_filters)?;
    let sessions = std::mem::take(&mut *task.state::<Sessions>().0.lock());
    all(sessions.values().map(|s| s.close()).collect::<Vec<_>>()).await?;
    let mut calls = Vec::new();
    for member in &members {
        let container = request.container.clone();
        let request = CleanupAllRequest { container };
        calls.push((member.link).call(worker::CLEANUP_ALL, graphs::cleanup_all, request));
    }
    all(calls).await.map(|_| Empty {})
}

async fn partial_run_setup(
    task: Arc<Task>,
    request: PartialRunSetupRequest,
) -> Result<PartialRunSetupResponse> {
    let session = find(&task, &request.session_handle)?;
    let (feeds, fetches) = (&request.feed, &request.fetch);
    let step = session.step(
        session.outputs(feeds)?,
        session.outputs(fetches)?,
        &request.target,
    );
    let run = Arc::new(PartialRun::new(step.await?));
    let partial_run_handle = unique_id().to_string();
    (session.partial_runs.lock()).insert(partial_run_handle.clone(), run);
    Ok(PartialRunSetupResponse { partial_run_handle })
}

/// Runs a step or, given a partial run's handle, a part of one. The results are in order.
async fn run(
    session: Arc<Session>,
    names: &CallableOptions,
    tensors: Vec<TensorProto>,
    partial_handle: &str,
) -> Result<(Vec<TensorProto>, RunMetadata)> {
    let feeds = session.values(&names.feed, tensors)?;
    let fetches = session.outputs(&names.fetch)?;
    let options: RunOptions = names.run_options.clone().unwrap_or_default();
    let whole = async {
        let fed = feeds.keys().copied().collect();
        let run = Run::new(session.step(fed, fetches.clone(), &names.target).await?);
        run.advance(&feeds, &fetches, &options, Portion::Whole)
            .await
    };
    let (values, metadata) = if partial_handle.is_empty() {
        session.bounded(&options, Box::pin(whole)).await?
    } else {
        let Some(partial) = session.partial_runs.lock().get(partial_handle).cloned() else {
            bail!(
                InvalidArgument,
                "Must run 'setup' before performing partial runs!"
            );
        };
        let portion = partial.claim(&session.graph(), &feeds, &fetches)?;
        let part = partial.run.advance(&feeds, &fetches, &options, portion);
        let result = session.bounded(&options, Box::pin(part)).await;
        if portion == Portion::LastPart || result.is_err() {
            session.partial_runs.lock().remove(partial_handle);
        }
        result?
    };
    let results = fetches.iter().filter_map(|fetch| values.get(fetch));
    Ok((results.cloned().collect(), metadata))
}

async fn run_step(task: Arc<Task>, request: RunStepRequest) -> Result<RunStepResponse> {
    let (feed, tensors) = (request.feed.into_iter())
        .map(|feed| (feed.name, feed.tensor.unwrap_or_default()))
        .unzip();
    let names = CallableOptions {
        feed,
        fetch: request.fetch,
        target: request.target,
        run_options: request.options,
        ..CallableOptions::default()
    };
    let session = find(&task, &request.session_handle)?;
    let mut response = RunStepResponse::default();
    match run(session, &names, tensors, &request.partial_run_handle).await {
        Ok((results, metadata)) => {
            let named = names.fetch.into_iter().zip(results.into_iter().map(Some));
            response.tensor =
                (named.map(|(name, tensor)| NamedTensorProto { name, tensor })).collect();
            response.metadata = Some(metadata);
        }
        Err(error) if request.store_errors_in_response_body => {
            (response.status_code, response.status_error_message) = status_for_body(&error);
        }
        Err(error) => return Err(error),
    }
    Ok(response)
}

async fn make_callable(
    task: Arc<Task>,
    request: MakeCallableRequest,
) -> Result<MakeCallableResponse> {
    let session = find(&task, &request.session_handle)?;
    let names = request.options.unwrap_or_default();
    let extras = [
        &names.tensor_connection,
        &names.feed_devices,
        &names.fetch_devices,
    ];
    if extras.iter().any(|extra| !extra.is_empty()) {
        bail!(
            Unimplemented,
            "a callable cannot have tensor_connection, feed_devices or fetch_devices"
        );
    }
    let (feeds, fetches) = (
        session.outputs(&names.feed)?,
        session.outputs(&names.fetch)?,
    );
    session.step(feeds, fetches, &names.target).await?;
    let handle = unique_id();
    session.callables.lock().insert(handle, names);
    Ok(MakeCallableResponse { handle })
}

async fn run_callable(task: Arc<Task>, request: CallableRequest) -> Result<RunCallableResponse> {
    let (session, handle) = (find(&task, &request.session_handle)?, request.handle);
    let names = session.callables.lock().get(&handle).cloned();
    let names =
        names.ok_or_else(|| error!(InvalidArgument, "No such callable handle: {handle}"))?;
    let (fetch, metadata) = run(session, &names, request.feed, "").await?;
    let metadata = Some(metadata);
    Ok(RunCallableResponse { fetch, metadata })
}

async fn release_callable(task: Arc<Task>, request: CallableRequest) -> Result<Empty> {
    let session = find(&task, &request.session_handle)?;
    session.callables.lock().remove(&request.handle);
    Ok(Empty {})
}
