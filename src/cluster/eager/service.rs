//! The methods of the eager service, and the contexts that they make.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use millrace_exec::Cancellation;
use millrace_tensor::{Error, Result, bail, ensure, error};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::served::Served;
use super::{
    CLOSE_CONTEXT, CREATE_CONTEXT, ENQUEUE, KEEP_ALIVE, RUN_COMPONENT_FUNCTION, STREAMING_ENQUEUE,
    UPDATE_CONTEXT, WAIT_QUEUE_DONE,
};
use crate::messages::Empty;
use crate::messages::eager::queue_item::Item;
use crate::messages::eager::{
    CloseContextRequest, CreateContextRequest, CreateContextResponse, EnqueueRequest,
    EnqueueResponse, KeepAliveRequest, KeepAliveResponse, QueueResponse,
    RunComponentFunctionRequest, UpdateContextRequest, UpdateContextResponse,
};
use crate::rpc::{Inbox, Outbox, Routes, Spawned, blocking, spawn};
use crate::{Task, coordination};

pub(crate) fn serve(routes: &mut Routes) {
    routes.blocking(CREATE_CONTEXT, create_context);
    routes.blocking(UPDATE_CONTEXT, update_context);
    routes.blocking(CLOSE_CONTEXT, close_context);
    routes.blocking(RUN_COMPONENT_FUNCTION, run_component_function);
    routes.unary(ENQUEUE, enqueue);
    routes.unary(KEEP_ALIVE, keep_alive);
    routes.unary(WAIT_QUEUE_DONE, wait_queue_done);
    routes.streaming(STREAMING_ENQUEUE, streaming_enqueue);
}

/// A context, which is closed when this goes.
struct Entry {
    served: Arc<Served>,
    _expiry: Option<Spawned<()>>,
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.served.close(&missing(self.served.member.context_id));
    }
}

#[derive(Default)]
struct Contexts(Mutex<FxHashMap<u64, Entry>>);

impl Contexts {
    /// A context, whose client has hereby been heard from.
    fn get(&self, id: u64) -> Result<Arc<Served>> {
        let served = self.0.lock().get(&id).map(|entry| entry.served.clone());
        let served = served.ok_or_else(|| missing(id))?;
        *served.last_used.lock() = Instant::now();
        Ok(served)
    }

    fn close(&self, is_meant: impl Fn(&Arc<Served>) -> bool) {
        let mut contexts = self.0.lock();
        let closed: Vec<_> = (contexts.extract_if(|_, entry| is_meant(&entry.served))).collect();
        drop(contexts);
        drop(closed);
    }
}

/// Clients match on the start of this message.
fn missing(id: u64) -> Error {
    error!(
        Aborted,
        "Unable to find a context_id matching the specified one ({id}): the context was closed, \
         its client was silent for too long, or the task has restarted"
    )
}

fn create_context(
    task: &Arc<Task>,
    request: CreateContextRequest,
    _: &Arc<Cancellation>,
) -> Result<CreateContextResponse> {
    let (contexts, id) = (task.state::<Contexts>(), request.context_id);
    if let Ok(known) = contexts.get(id) {
        ensure!(
            request.context_view_id >= known.member.view().id,
            "the context {id} already exists, with a later view"
        );
    }
    contexts.close(|known| request.clear_existing_contexts || known.member.context_id == id);
    if request.clear_existing_contexts {
        task.own().resources.clear_container("");
    }
    let served = Arc::new(Served::new(task, &request)?);
    if let Some(def) = &request.server_def
        && let Some(agent) = coordination::start(task, def)?
    {
        agent.attach(served.runtime().services());
        if agent.checks_health() {
            agent.connect_later();
        }
    }
    let patience = u64::try_from(request.keep_alive_secs)
        .ok()
        .filter(|&secs| secs > 0);
    let _expiry = patience.map(Duration::from_secs).map(|patience| {
        spawn(expire(
            Arc::downgrade(&contexts),
            Arc::downgrade(&served),
            patience,
        ))
    });
    let device_attributes = served.device_attributes();
    let former = contexts.0.lock().insert(id, Entry { served, _expiry });
    drop(former);
    Ok(CreateContextResponse { device_attributes })
}

/// Frees a context once its client has been silent for so long.
async fn expire(contexts: Weak<Contexts>, served: Weak<Served>, patience: Duration) -> Result<()> {
    let silence = || Some(served.upgrade()?.last_used.lock().elapsed());
    while let Some(silence) = silence().filter(|&silence| silence < patience) {
        tokio::time::sleep(patience - silence).await;
    }
    blocking(move |_| {
        let is_it = |known: &Arc<Served>| Arc::as_ptr(known) == served.as_ptr();
        contexts.upgrade().inspect(|contexts| contexts.close(is_it));
        Ok(())
    })
    .await
}

fn update_context(
    task: &Arc<Task>,
    request: UpdateContextRequest,
    _: &Arc<Cancellation>,
) -> Result<UpdateContextResponse> {
    let served = task.state::<Contexts>().get(request.context_id)?;
    let (def, devices) = (
        request.server_def.as_ref(),
        &request.cluster_device_attributes,
    );
    served.update(request.context_view_id, def, devices)?;
    let device_attributes = served.device_attributes();
    Ok(UpdateContextResponse { device_attributes })
}

/// A request from an earlier view was meant for an earlier life of the context.
fn close_context(
    task: &Arc<Task>,
    request: CloseContextRequest,
    _: &Arc<Cancellation>,
) -> Result<Empty> {
    task.state::<Contexts>().close(|known| {
        known.member.context_id == request.context_id
            && known.member.view().id <= request.context_view_id
    });
    Ok(Empty {})
}

async fn keep_alive(task: Arc<Task>, request: KeepAliveRequest) -> Result<KeepAliveResponse> {
    let served = task.state::<Contexts>().get(request.context_id)?;
    let context_view_id = served.member.view().id;
    Ok(KeepAliveResponse { context_view_id })
}

/// An item is answered only when it is done, so nothing is ever left to wait for.
async fn wait_queue_done(task: Arc<Task>, request: KeepAliveRequest) -> Result<Empty> {
    keep_alive(task, request).await.map(|_| Empty {})
}

fn run_component_function(
    task: &Arc<Task>,
    request: RunComponentFunctionRequest,
    cancellation: &Arc<Cancellation>,
) -> Result<QueueResponse> {
    let served = task.state::<Contexts>().get(request.context_id)?;
    let Some(operation) = request.operation.filter(|each| each.is_component_function) else {
        bail!(InvalidArgument, "the request holds no component function");
    };
    served.run_component(&operation, &request.output_num, cancellation)
}

async fn enqueue(task: Arc<Task>, request: EnqueueRequest) -> Result<EnqueueResponse> {
    let served = task.state::<Contexts>().get(request.context_id)?;
    let mut queue_response = Vec::with_capacity(request.queue.len());
    for item in request.queue {
        let item =
            (item.item).ok_or_else(|| error!(Unimplemented, "an item is of no known kind"))?;
        queue_response.push(match &item {
            Item::Operation(operation) if operation.name == "_Recv" => {
                served.receive(operation).await?
            }
            _ => match served.try_at_once(&item)? {
                Some(response) => response,
                None => {
                    let served = served.clone();
                    blocking(move |switch| served.perform(&item, Some(switch))).await?
                }
            },
        });
    }
    Ok(EnqueueResponse { queue_response })
}

async fn streaming_enqueue(task: Arc<Task>, mut inbox: Inbox, outbox: Outbox) -> Result<()> {
    while let Some(request) = inbox.next().await? {
        outbox.send(&enqueue(task.clone(), request).await?)?;
    }
    Ok(())
}
