//! A context's dealings with one other task.

use std::future::Future;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use millrace_exec::{Cancellation, Device};
use millrace_proto::{TensorProto, shape_from_proto};
use millrace_tensor::{Error, Result, bail, error};
use parking_lot::Mutex;

use super::library::Registered;
use super::member::Call;
use super::numbers::{Numbers, POSITIVE};
use super::pipeline::Pipelines;
use super::value::Away;
use super::wait::Limits;
use super::{ENQUEUE, STREAMING_ENQUEUE, UNKEPT};
use crate::messages::eager::operation::{Input, input};
use crate::messages::eager::queue_item::Item;
use crate::messages::eager::{
    EnqueueRequest, EnqueueResponse, Operation, QueueItem, QueueResponse, RemoteTensorHandle,
};
use crate::messages::{DeviceAttributes, Empty};
use crate::rpc::{Inbox, Outbox, Peer, Spawned, detach, spawn};
use crate::task_of;

/// How long the word that a value can go waits for an op to travel with.
const RELEASE_DELAY: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Released {
    values: Vec<(i64, i32)>,
    has_timer: bool,
}

/// One life of a context in another task. If the task is replaced, so is the link.
pub(super) struct Link {
    context_id: u64,
    peer: Peer,
    task: String,
    /// With the first CPU first.
    devices: Vec<(&'static Device, DeviceAttributes)>,
    timeout: Option<Duration>,
    pub(super) numbers: Mutex<Numbers>,
    closed: Cancellation,
    released: Mutex<Released>,
    /// Open calls that nobody is using. They spare each op the headers of a call of its own.
    idle_streams: Mutex<Vec<(Outbox, Inbox)>>,
    pub(super) pipelines: Pipelines,
    pub(super) functions: Registered,
}

/// An op that has been sent.
pub(super) struct Started {
    link: Arc<Link>,
    outputs: Vec<Arc<Away>>,
    position: usize,
    response: Spawned<EnqueueResponse>,
}

impl Started {
    pub(super) fn finish(self, limits: Limits<'_>) -> Result<Vec<Arc<Away>>> {
        let response = self.link.wait(limits, self.response)?;
        settle(&self.outputs, answer(response, self.position)?)?;
        Ok(self.outputs)
    }
}

impl Link {
    /// A link to the task that has these devices.
    pub(super) fn new(
        context_id: u64,
        peer: Peer,
        attributes: Vec<DeviceAttributes>,
        timeout: Option<Duration>,
    ) -> Result<Arc<Self>> {
        let named = |each: DeviceAttributes| Ok((Device::named(&each.name)?, each));
        let mut devices = (attributes.into_iter().map(named)).collect::<Result<Vec<_>>>()?;
        devices.sort_by_key(|(device, _)| (device.kind() != c"CPU", device.id()));
        let Some((host, _)) = devices.first() else {
            bail!(Internal, "the task at {} has no devices", peer.address());
        };
        Ok(Arc::new(Self {
            context_id,
            peer,
            task: task_of(&host.to_string()).to_owned(),
            devices,
            timeout,
            numbers: Numbers::new(POSITIVE).into(),
            closed: Cancellation::default(),
            released: Mutex::default(),
            idle_streams: Mutex::default(),
            pipelines: Pipelines::default(),
            functions: Registered::default(),
        }))
    }

    pub(super) fn peer(&self) -> &Peer {
        &self.peer
    }

    /// The task's name.
    pub(super) fn task(&self) -> &str {
        &self.task
    }

    pub(super) fn host(&self) -> &'static Device {
        self.devices[0].0
    }

    pub(super) fn devices(&self) -> impl Iterator<Item = &'static Device> {
        self.devices.iter().map(|&(device, _)| device)
    }

    pub(super) fn attributes(&self) -> impl Iterator<Item = &DeviceAttributes> {
        self.devices.iter().map(|(_, attributes)| attributes)
    }

    pub(super) fn incarnation(&self, device: &Device) -> u64 {
        let found = self.devices.iter().find(|(known, _)| known.is(device));
        found.map_or(0, |(_, attributes)| attributes.incarnation)
    }

    /// The limits of what is not part of an op.
    pub(super) fn default_limits(&self) -> Limits<'static> {
        Limits {
            cancellation: None,
            deadline: (self.timeout).and_then(|timeout| Instant::now().checked_add(timeout)),
        }
    }

    /// Fails whatever waits for the task, and every later use of its values.
    pub(super) fn close(&self, reason: &Error) {
        self.closed.cancel(reason.clone());
        self.idle_streams.lock().clear();
        self.pipelines.close(reason);
    }

    pub(super) fn check(&self) -> Result<()> {
        self.closed.check()
    }

    /// Tells the task, before long, that a value can go.
    pub(super) fn release(self: &Arc<Self>, id: i64, output: i32) {
        if self.check().is_err() {
            return;
        }
        let mut released = self.released.lock();
        released.values.push((id, output));
        if !std::mem::replace(&mut released.has_timer, true) {
            detach(Box::pin(release_later(Arc::downgrade(self))));
        }
    }

    /// A request with `items`, after the releases that are due.
    fn request(&self, items: impl IntoIterator<Item = Item>) -> EnqueueRequest {
        let released = std::mem::take(&mut self.released.lock().values);
        let releases = released.into_iter().map(|(op_id, output_num)| {
            Item::HandleToDecref(RemoteTensorHandle {
                op_id,
                output_num,
                ..RemoteTensorHandle::default()
            })
        });
        let queue = releases
            .chain(items)
            .map(|item| QueueItem { item: Some(item) });
        EnqueueRequest {
            context_id: self.context_id,
            queue: queue.collect(),
        }
    }

    /// The request for an op, and the op's position in it.
    fn op_request(
        &self,
        id: i64,
        call: &Call,
        inputs: Vec<input::Item>,
    ) -> Result<(EnqueueRequest, usize)> {
        self.check()?;
        let inputs = inputs.into_iter().map(|item| Input { item: Some(item) });
        let request = self.request([Item::Operation(Operation {
            id,
            name: call.name.to_string(),
            attrs: call.attrs.encode()?,
            device: call.device.name().to_string_lossy().into_owned(),
            is_function: call.is_function,
            op_inputs: inputs.collect(),
            ..Operation::default()
        })]);
        let position = request.queue.len() - 1;
        Ok((request, position))
    }

    /// Like [`Link::op_request`] for an op whose outputs stay there, and with those.
    pub(super) fn prepare(
        self: &Arc<Self>,
        call: &Call,
        inputs: Vec<input::Item>,
    ) -> Result<(EnqueueRequest, usize, Vec<Arc<Away>>)> {
        let id = self.numbers.lock().take(call.output_types.len())?;
        let outputs = Away::outputs(self, id, call);
        let (request, position) = self.op_request(id, call, inputs)?;
        Ok((request, position, outputs))
    }

    /// Runs an op, and waits for it.
    pub(super) fn run(
        self: &Arc<Self>,
        call: &Call,
        inputs: Vec<input::Item>,
        limits: Limits<'_>,
    ) -> Result<Vec<Arc<Away>>> {
        let (mut request, position, outputs) = self.prepare(call, inputs)?;
        if !call.may_wait {
            answer_when_done(&mut request, call);
        }
        let response = self.exchange(&request, call.may_wait, limits)?;
        settle(&outputs, answer(response, position)?)?;
        Ok(outputs)
    }

    /// Sends an op, and does not wait for it.
    pub(super) fn start(
        self: &Arc<Self>,
        call: &Call,
        inputs: Vec<input::Item>,
    ) -> Result<Started> {
        let (request, position, outputs) = self.prepare(call, inputs)?;
        Ok(Started {
            link: self.clone(),
            outputs,
            position,
            response: spawn(self.peer.call(ENQUEUE, &request)),
        })
    }

    /// Runs an op, and brings its only output back.
    pub(super) fn evaluate(
        &self,
        call: &Call,
        inputs: Vec<input::Item>,
        limits: Limits<'_>,
    ) -> Result<TensorProto> {
        let (request, position) = self.op_request(UNKEPT, call, inputs)?;
        let response = self.exchange(&request, call.may_wait, limits)?;
        (answer(response, position)?.tensor.pop())
            .ok_or_else(|| error!(Internal, "{} answered without the tensor", self.task))
    }

    /// Sends items that are not ops, and waits for them.
    pub(super) fn tell(&self, items: Vec<Item>, limits: Limits<'_>) -> Result<()> {
        self.check()?;
        self.exchange(&self.request(items), true, limits).map(drop)
    }

    /// TensorFlow serves all streams on one thread, so what may wait gets a call of its own.
    fn exchange(
        &self,
        request: &EnqueueRequest,
        may_wait: bool,
        limits: Limits<'_>,
    ) -> Result<EnqueueResponse> {
        limits.check()?;
        if may_wait {
            return self.wait(limits, self.peer.call(ENQUEUE, request));
        }
        let (outbox, mut inbox) = self.stream();
        outbox.send(request)?;
        let response = (self.wait(limits, inbox.next())?).ok_or_else(|| self.cut_short())?;
        self.idle_streams.lock().push((outbox, inbox));
        Ok(response)
    }

    fn stream(&self) -> (Outbox, Inbox) {
        while let Some((outbox, mut inbox)) = self.idle_streams.lock().pop() {
            // An idle stream has nothing to read, unless its connection has been lost.
            let idle = &mut Context::from_waker(Waker::noop());
            if pin!(inbox.next::<EnqueueResponse>())
                .poll(idle)
                .is_pending()
            {
                return (outbox, inbox);
            }
        }
        self.peer.stream(STREAMING_ENQUEUE)
    }

    fn wait<T>(&self, limits: Limits<'_>, future: impl Future<Output = Result<T>>) -> Result<T> {
        (limits.wait(&self.closed, future)).map_err(|error| error.within(&self.task))
    }

    pub(super) fn cut_short(&self) -> Error {
        error!(Unavailable, "{} ended a call without an answer", self.task)
    }
}

async fn release_later(link: Weak<Link>) {
    tokio::time::sleep(RELEASE_DELAY).await;
    let Some(link) = link.upgrade() else {
        return;
    };
    link.released.lock().has_timer = false;
    let request = link.request([]);
    if !request.queue.is_empty() && link.check().is_ok() {
        // If the task cannot be reached, the values go with the context.
        _ = link.peer.call(ENQUEUE, &request).await;
    }
}

/// In a stream, TensorFlow waits for an op only to learn its outputs' shapes, unless it is told to.
/// Outside one it must not be told: it would wait for all its ops, of which one may be our caller.
pub(super) fn answer_when_done(request: &mut EnqueueRequest, call: &Call) {
    if call.output_types.is_empty() {
        let item = Some(Item::SyncRemoteExecutorForStream(Empty {}));
        request.queue.push(QueueItem { item });
    }
}

/// What a response says of the item at `position` in its request.
pub(super) fn answer(mut response: EnqueueResponse, position: usize) -> Result<QueueResponse> {
    (response
        .queue_response
        .get_mut(position)
        .map(std::mem::take))
    .ok_or_else(|| error!(Internal, "the task's response leaves the op out"))
}

/// Gives an op's outputs their shapes.
pub(super) fn settle(outputs: &[Arc<Away>], answer: QueueResponse) -> Result<()> {
    let (expected, given) = (outputs.len(), answer.shape.len());
    if expected != given {
        bail!(Internal, "the task gave {given} outputs, not {expected}");
    }
    for (output, shape) in outputs.iter().zip(&answer.shape) {
        output.settle(Ok(shape_from_proto(shape)?));
    }
    Ok(())
}
