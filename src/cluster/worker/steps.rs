//! Tensors between tasks. A sender leaves one in its step's rendezvous, and the receiver fetches it.

use std::sync::Arc;

use millrace_exec::{Courier, Delivery, Parcel, Rendezvous};
use millrace_tensor::{DType, Error, Result, ResultExt, Tensor, bail, ensure, error};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::messages::{Empty, MarkRecvFinishedRequest, RecvTensorRequest, RecvTensorResponse};
use crate::rpc::{Method, Payload, Peer, Routes, Wire, spawn};
use crate::{Task, WorkerSession, task_of, tensors, unique_id};

const RECV_TENSOR: Method<RecvTensorRequest, Wire> =
    Method::new("/tensorflow.WorkerService/RecvTensor");
const MARK_RECV_FINISHED: Method<MarkRecvFinishedRequest, Empty> =
    Method::new("/tensorflow.WorkerService/MarkRecvFinished");

/// The number of `RecvTensorResponse.tensor`.
const TENSOR: u32 = 1;

pub(super) fn serve(routes: &mut Routes) {
    routes.unary(RECV_TENSOR, recv_tensor);
}

/// A rendezvous for each step, made by whoever mentions the step first.
#[derive(Default)]
pub struct Steps(Mutex<FxHashMap<i64, Arc<Rendezvous>>>);

impl Steps {
    /// The step's rendezvous, to send to peers.
    pub fn rendezvous(&self, step: i64) -> Arc<Rendezvous> {
        self.0.lock().entry(step).or_default().clone()
    }

    /// The step's rendezvous for a run, in which `_Recv` reaches the session's other tasks.
    pub fn connected(&self, step: i64, session: &Arc<WorkerSession>) -> Arc<Rendezvous> {
        let rendezvous = self.rendezvous(step);
        rendezvous.connect(|| {
            let session = session.clone();
            Box::new(StepCourier { step, session })
        });
        rendezvous
    }

    /// Forgets a step, and fails whoever still waits in it.
    pub fn end(&self, step: i64) {
        let ended = self.0.lock().remove(&step);
        ended.inspect(|rendezvous| rendezvous.abort(error!(Aborted, "Step {step} has ended")));
    }

    pub(crate) fn abort_all(&self, reason: &Error) {
        let all = std::mem::take(&mut *self.0.lock());
        (all.values()).for_each(|rendezvous| rendezvous.abort(reason.clone()));
    }
}

/// A request that comes after its step has ended brings the step back, and must take it away again.
struct Visit<'a>(&'a Steps, i64);

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        let mut steps = self.0.0.lock();
        let is_idle = |step: &Arc<Rendezvous>| Arc::strong_count(step) == 1 && step.is_unused();
        if steps.get(&self.1).is_some_and(is_idle) {
            steps.remove(&self.1);
        }
    }
}

struct StepCourier {
    step: i64,
    session: Arc<WorkerSession>,
}

impl Courier for StepCourier {
    fn fetch(&self, key: &str) -> Option<Delivery> {
        let sender = task_of(sender_of(key).ok()?.0).to_owned();
        if sender == self.session.name {
            return None;
        }
        let (peer, step) = (self.session.cluster.peer(&sender), self.step);
        let key = key.to_owned();
        Some(Box::pin(spawn(async move {
            (receive_tensor(&peer?, step, key).await).within(|| format!("receiving from {sender}"))
        })))
    }
}

/// The device and its incarnation in a [`Rendezvous::wire_key`].
fn sender_of(key: &str) -> Result<(&str, u64)> {
    let mut parts = key.split(';');
    let (device, incarnation) = (parts.next().unwrap_or_default(), parts.next());
    match incarnation.and_then(|hex| u64::from_str_radix(hex, 16).ok()) {
        Some(incarnation) if parts.count() == 3 => Ok((device, incarnation)),
        _ => bail!(InvalidArgument, "Invalid rendezvous key: {key}"),
    }
}

/// Waits for the tensor that a peer sends in a step, under a [`Rendezvous::wire_key`].
pub async fn receive_tensor(peer: &Peer, step_id: i64, rendezvous_key: String) -> Result<Parcel> {
    let request_id = unique_id();
    let request = RecvTensorRequest {
        step_id,
        rendezvous_key,
        request_id,
    };
    let mut wire = peer.call(RECV_TENSOR, &request).await?;
    let tensor = wire.detach(TENSOR)?.pop();
    let response = RecvTensorResponse::from_wire(wire)?;
    if response.require_ack {
        // It only frees the peer's copy, which the end of the step does too.
        _ = (peer.call(MARK_RECV_FINISHED, &MarkRecvFinishedRequest { request_id })).await;
    }
    let is_dead = response.is_dead;
    ensure!(is_dead || tensor.is_some(), "the response has no tensor");
    let tensor = match tensor.filter(|_| !is_dead) {
        Some(tensor) => tensors::from_wire(tensor)?,
        None => Tensor::zeros(DType::F32, &[0])?,
    };
    Ok(Parcel { tensor, is_dead })
}

async fn recv_tensor(task: Arc<Task>, request: RecvTensorRequest) -> Result<Wire> {
    let key: Arc<str> = request.rendezvous_key.into();
    let (device, incarnation) = sender_of(&key)?;
    if incarnation != task.incarnation() {
        bail!(
            Aborted,
            "RecvTensor expects a different device incarnation: {incarnation} vs. {}. \
             The task of {device} was probably restarted.",
            task.incarnation()
        );
    }
    let visit = Visit(task.steps(), request.step_id);
    let parcel = visit.0.rendezvous(visit.1).receive_here(key).await?;
    let response = RecvTensorResponse {
        is_dead: parcel.is_dead,
        require_ack: false,
    };
    let mut wire = response.to_wire()?;
    wire.attach(TENSOR, tensors::to_wire(&parcel.tensor)?);
    Ok(wire)
}
