//! Tensors passed by key from a sender to a receiver, whichever comes first.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};

use millrace_tensor::Tensor;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

#[derive(Default)]
struct Channel {
    sent: VecDeque<Tensor>,
    receivers: Vec<Waker>,
}

/// A queue of tensors for each key.
#[derive(Default)]
pub struct Rendezvous {
    channels: Mutex<FxHashMap<Arc<str>, Channel>>,
}

impl Rendezvous {
    /// The key under which a `Send` and a `Recv` with these attributes meet.
    pub fn key(from: &str, incarnation: i64, to: &str, name: &str) -> Arc<str> {
        format!("{from};{incarnation};{to};{name}").into()
    }

    /// Leaves a tensor for a receiver. It never waits.
    pub fn send(&self, key: Arc<str>, tensor: Tensor) {
        let mut channels = self.channels.lock();
        let channel = channels.entry(key).or_default();
        channel.sent.push_back(tensor);
        channel.receivers.drain(..).for_each(Waker::wake);
    }

    /// The next tensor sent under `key`.
    pub async fn receive(self: Arc<Self>, key: Arc<str>) -> Tensor {
        poll_fn(|task| {
            let mut channels = self.channels.lock();
            let channel = channels.entry(key.clone()).or_default();
            if let Some(tensor) = channel.sent.pop_front() {
                return Poll::Ready(tensor);
            }
            if !channel
                .receivers
                .iter()
                .any(|waker| waker.will_wake(task.waker()))
            {
                channel.receivers.push(task.waker().clone());
            }
            Poll::Pending
        })
        .await
    }
}
