//! Tensors passed by key from a sender to a receiver, whichever comes first.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};

use millrace_tensor::{Error, Result, Tensor};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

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

/// A queue of tensors for each key. Receivers are woken outside its lock, so they may use it.
#[derive(Default)]
pub struct Rendezvous {
    channels: Mutex<FxHashMap<Arc<str>, Channel>>,
    aborted: OnceLock<Error>,
}

impl Rendezvous {
    /// The key under which a `Send` and a `Recv` with these attributes meet.
    pub fn key(from: &str, incarnation: i64, to: &str, name: &str) -> Arc<str> {
        format!("{from};{incarnation};{to};{name}").into()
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

    /// The next tensor sent under `key`.
    pub async fn receive(self: Arc<Self>, key: Arc<str>) -> Result<Parcel> {
        poll_fn(|task| self.poll(&key, task.waker())).await
    }

    /// The next tensor sent under `key`; if there is none yet, `waker` hears of the next send.
    pub fn poll(&self, key: &Arc<str>, waker: &Waker) -> Poll<Result<Parcel>> {
        let mut channels = self.channels.lock();
        self.check()?;
        let channel = channels.entry(key.clone()).or_default();
        if let Some(parcel) = channel.sent.pop_front() {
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
