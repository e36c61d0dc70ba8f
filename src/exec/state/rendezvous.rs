//! Tensors passed by key from a sender to a receiver, whichever comes first.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use millrace_graph::Attrs;
use millrace_tensor::{Error, Result, Tensor};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::Iteration;

/// What a receiver gets.
pub struct Parcel {
    /// The value.
    pub tensor: Tensor,
    /// Whether it stands for an output of a branch that was not taken.
    pub is_dead: bool,
}

impl From<Tensor> for Parcel {
    fn from(tensor: Tensor) -> Self {
        let is_dead = false;
        Self { tensor, is_dead }
    }
}

#[derive(Default)]
struct Channel {
    sent: VecDeque<Parcel>,
    receivers: Vec<Waker>,
}

/// A parcel that is on its way from another process. Dropping it gives up the wait.
pub type Delivery = Pin<Box<dyn Future<Output = Result<Parcel>> + Send>>;

/// Fetches what other processes send.
pub trait Courier: Send + Sync {
    /// Asks for the tensor under `key`; `None` if its sender is in this process.
    fn fetch(&self, key: &str) -> Option<Delivery>;
}

struct Wait(Arc<Rendezvous>, Arc<str>, Option<Delivery>);

impl Wait {
    /// Nothing is sent here under a remote key, but waiting on it hears of an abort.
    fn poll(&mut self, task: &mut Context<'_>) -> Poll<Result<Parcel>> {
        match (self.0.poll(&self.1, task.waker()), &mut self.2) {
            (Poll::Pending, Some(delivery)) => delivery.as_mut().poll(task),
            (local, _) => local,
        }
    }
}

impl Drop for Wait {
    /// Loops and long-lived steps use ever new keys, so an empty channel must go. Any other
    /// receiver is woken to wait anew.
    fn drop(&mut self) {
        let mut channels = self.0.channels.lock();
        let is_empty = (channels.get(&self.1)).is_some_and(|channel| channel.sent.is_empty());
        let removed = is_empty.then(|| channels.remove(&self.1)).flatten();
        drop(channels);
        (removed.into_iter().flat_map(|channel| channel.receivers)).for_each(Waker::wake);
    }
}

/// A queue of tensors for each key. Receivers are woken outside its lock, so they may use it.
#[derive(Default)]
pub struct Rendezvous {
    channels: Mutex<FxHashMap<Arc<str>, Channel>>,
    aborted: OnceLock<Error>,
    courier: OnceLock<Box<dyn Courier>>,
}

impl Rendezvous {
    /// The key under which a `Send` and a `Recv` with these attributes meet.
    pub fn key(from: &str, incarnation: i64, to: &str, name: &str) -> Arc<str> {
        format!("{from};{incarnation};{to};{name}").into()
    }

    /// The key of a `_Send` and a `_Recv` in one pass of a loop, as TensorFlow's workers spell it.
    pub fn wire_key(from: &str, incarnation: u64, to: &str, name: &str, at: Iteration) -> Arc<str> {
        let Iteration { frame, index } = at;
        format!("{from};{incarnation:016x};{to};{name};{frame}:{index}").into()
    }

    /// The [`Rendezvous::wire_key`] of a `_Send` or `_Recv` with these attributes.
    pub fn key_of_node(attrs: &Attrs, at: Iteration) -> Result<Arc<str>> {
        let (from, to) = (attrs.string("send_device")?, attrs.string("recv_device")?);
        let incarnation = attrs.int("send_device_incarnation")? as u64;
        let name = attrs.string("tensor_name")?;
        Ok(Self::wire_key(from, incarnation, to, name, at))
    }

    /// Lets [`Rendezvous::receive`] reach other processes. Only the first call counts.
    pub fn connect(&self, courier: impl FnOnce() -> Box<dyn Courier>) {
        self.courier.get_or_init(courier);
    }

    /// Leaves a tensor for a receiver. It never waits.
    pub fn send(&self, key: Arc<str>, parcel: impl Into<Parcel>) -> Result<()> {
        self.check()?;
        let mut channels = self.channels.lock();
        let channel = channels.entry(key).or_default();
        channel.sent.push_back(parcel.into());
        let receivers = std::mem::take(&mut channel.receivers);
        drop(channels);
        receivers.into_iter().for_each(Waker::wake);
        Ok(())
    }

    /// The next tensor sent under `key`. If that is in another process, it is asked for at once.
    pub fn receive(self: Arc<Self>, key: Arc<str>) -> impl Future<Output = Result<Parcel>> {
        let delivery = self.courier.get().and_then(|courier| courier.fetch(&key));
        let mut wait = Wait(self, key, delivery);
        poll_fn(move |task| wait.poll(task))
    }

    /// Like [`Rendezvous::receive`], for a tensor that is sent in this process whatever its key.
    pub fn receive_here(self: Arc<Self>, key: Arc<str>) -> impl Future<Output = Result<Parcel>> {
        let mut wait = Wait(self, key, None);
        poll_fn(move |task| wait.poll(task))
    }

    /// Whether it holds no tensor, no receiver and no failure.
    pub fn is_unused(&self) -> bool {
        self.channels.lock().is_empty() && self.check().is_ok()
    }

    /// The next tensor sent under `key`; if there is none yet, `waker` hears of the next send.
    pub fn poll(&self, key: &Arc<str>, waker: &Waker) -> Poll<Result<Parcel>> {
        let mut channels = self.channels.lock();
        self.check()?;
        let channel = channels.entry(key.clone()).or_default();
        if let Some(parcel) = channel.sent.pop_front() {
            if channel.sent.is_empty() {
                channels.remove(key);
            }
            return Poll::Ready(Ok(parcel));
        }
        if !(channel.receivers.iter()).any(|known| known.will_wake(waker)) {
            channel.receivers.push(waker.clone());
        }
        Poll::Pending
    }

    /// Fails every send and receive, waiting or yet to come. Only the first reason counts.
    pub fn abort(&self, reason: Error) {
        _ = self.aborted.set(reason);
        let channels = std::mem::take(&mut *self.channels.lock());
        (channels.into_values().flat_map(|channel| channel.receivers)).for_each(Waker::wake);
    }

    fn check(&self) -> Result<()> {
        self.aborted.get().cloned().map_or(Ok(()), Err)
    }
}
