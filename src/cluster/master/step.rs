//! A step whose parts are registered with their tasks, and its runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use millrace_graph::Output;
use millrace_proto::{RunMetadata, RunOptions, TensorProto};
use millrace_tensor::{Result, ResultExt, bail};
use rustc_hash::FxHashMap;

use super::partition::{End, Part, Signature};
use super::team::{Link, Team, all};
use crate::messages::run_graph_request::ExecutorOpts;
use crate::messages::{
    CleanupGraphRequest, DeregisterGraphRequest, NamedTensorProto, RegisterGraphRequest,
    RunGraphRequest,
};
use crate::rpc::{BoxFuture, detach, error_in_body};
use crate::unique_id;
use crate::worker::{self, graphs};

/// Tensors pass through a master still encoded.
pub(super) type Values = FxHashMap<Output, TensorProto>;

/// Makes a call whose answer changes nothing.
pub(super) fn tell<T: 'static>(call: BoxFuture<'static, Result<T>>) {
    detach(Box::pin(async { _ = call.await }));
}

struct Registration {
    task: String,
    link: Link,
    session: String,
    graph: String,
    feeds: Vec<End>,
    fetches: Vec<End>,
}

impl Drop for Registration {
    fn drop(&mut self) {
        let request = DeregisterGraphRequest {
            graph_handle: self.graph.clone(),
            session_handle: self.session.clone(),
            create_worker_session_called: true,
        };
        tell((self.link).call(worker::DEREGISTER_GRAPH, graphs::deregister, request));
    }
}

pub(super) struct Step {
    pub(super) signature: Signature,
    parts: Vec<Registration>,
}

impl Step {
    /// `request` has all but the graph.
    pub(super) async fn register(
        signature: Signature,
        parts: BTreeMap<usize, Part>,
        team: &Team,
        request: RegisterGraphRequest,
    ) -> Result<Self> {
        let register = |(member, part): (usize, Part)| -> BoxFuture<'static, _> {
            let member = &team.members[member];
            let (task, link) = (member.name.clone(), member.link.clone());
            let session = request.session_handle.clone();
            let mut ops = part.graph.node.iter().map(|node| &node.op);
            let has_collectives = ops.any(|op| op.starts_with("Collective"));
            let request = RegisterGraphRequest {
                // Without some key, TensorFlow's workers refuse collective ops.
                collective_graph_key: i64::from(has_collectives),
                graph_def: Some(part.graph),
                ..request.clone()
            };
            let call = link.call(worker::REGISTER_GRAPH, graphs::register, request);
            Box::pin(async move {
                Ok(Registration {
                    graph: call.await.within(|| &task)?.graph_handle,
                    task,
                    link,
                    session,
                    feeds: part.feeds,
                    fetches: part.fetches,
                })
            })
        };
        let parts = all(parts.into_iter().map(register).collect::<Vec<_>>()).await?;
        Ok(Self { signature, parts })
    }
}

/// Whether a call is the whole of a run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Portion {
    Whole,
    Part,
    LastPart,
}

/// One run of a step. Dropping it ends the run on every task.
pub(super) struct Run {
    pub(super) step: Arc<Step>,
    id: i64,
}

impl Run {
    pub(super) fn new(step: Arc<Step>) -> Self {
        // TensorFlow's collectives keep the top bits of a step's number for themselves.
        let id = unique_id() >> 7;
        Self { step, id }
    }

    /// Gives the tasks `feeds`, and waits for `fetches`.
    pub(super) async fn advance(
        &self,
        feeds: &Values,
        fetches: &[Output],
        options: &RunOptions,
        portion: Portion,
    ) -> Result<(Values, RunMetadata)> {
        let is_wanted = |end: &&End| fetches.contains(&end.0);
        let call = |part: &Registration| -> BoxFuture<'static, _> {
            let feed = |(output, key): &End| {
                let (name, tensor) = (key.to_string(), Some(feeds.get(output)?.clone()));
                Some(NamedTensorProto { name, tensor })
            };
            let wanted = part.fetches.iter().filter(is_wanted);
            let request = RunGraphRequest {
                graph_handle: part.graph.clone(),
                step_id: self.id,
                send: part.feeds.iter().filter_map(feed).collect(),
                recv_key: wanted.map(|(_, key)| key.to_string()).collect(),
                exec_opts: Some(ExecutorOpts {
                    record_timeline: options.trace_level != 0,
                    record_partition_graphs: options.output_partition_graphs,
                }),
                is_partial: portion != Portion::Whole,
                is_last_partial_run: portion == Portion::LastPart,
                session_handle: part.session.clone(),
                store_errors_in_response_body: true,
                create_worker_session_called: true,
                request_id: unique_id(),
            };
            let call = part.link.call(worker::RUN_GRAPH, graphs::run, request);
            let task = part.task.clone();
            Box::pin(async move {
                let checked = call.await.and_then(|response| {
                    error_in_body(response.status_code, &response.status_error_message)?;
                    Ok(response)
                });
                checked.within(|| task)
            })
        };
        let responses = all(self.step.parts.iter().map(call).collect::<Vec<_>>()).await?;

        let (mut values, mut metadata) = (Values::default(), RunMetadata::default());
        for (part, response) in self.step.parts.iter().zip(responses) {
            let mut sent: FxHashMap<_, _> = (response.recv.into_iter())
                .filter_map(|named| Some((named.name, named.tensor?)))
                .collect();
            for (output, key) in part.fetches.iter().filter(is_wanted) {
                let Some(tensor) = sent.remove(&**key) else {
                    bail!(Internal, "{} did not send {key}", part.task);
                };
                values.insert(*output, tensor);
            }
            if let Some(stats) = response.step_stats {
                let all = metadata.step_stats.get_or_insert_default();
                all.dev_stats.extend(stats.dev_stats);
            }
            metadata.partition_graphs.extend(response.partition_graph);
        }
        Ok((values, metadata))
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let request = CleanupGraphRequest { step_id: self.id };
        for part in &self.step.parts {
            tell((part.link).call(worker::CLEANUP_GRAPH, graphs::cleanup_step, request));
        }
    }
}
