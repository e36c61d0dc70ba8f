//! A run's rendezvous as plugins use it, with TensorFlow's keys and with callbacks.

use std::sync::{Arc, Weak};
use std::task::{Poll, Wake, Waker};

use millrace_exec::{DeviceSpec, Parcel, Rendezvous};
use millrace_tensor::{Error, Result, error};
use parking_lot::Mutex;

type Callback = Box<dyn FnOnce(Result<Parcel>) + Send>;

/// One call's end of a rendezvous.
pub struct Exchange {
    rendezvous: Arc<Rendezvous>,
    receivers: Mutex<Vec<Weak<Receiver>>>,
}

impl Exchange {
    pub(crate) fn new(rendezvous: Arc<Rendezvous>) -> Self {
        let receivers = Mutex::default();
        Self {
            rendezvous,
            receivers,
        }
    }

    /// Leaves a tensor for a receiver, which may be a `Recv` op.
    pub fn send(&self, key: &str, parcel: Parcel) -> Result<()> {
        self.rendezvous.send(our_key(key)?, parcel)
    }

    /// Calls `arrived` once: with the next tensor sent under `key`, or with why there will be none.
    pub fn receive(
        &self,
        key: Result<&str>,
        arrived: impl FnOnce(Result<Parcel>) + Send + 'static,
    ) {
        let key = match key.and_then(our_key) {
            Ok(key) => key,
            Err(fault) => return arrived(Err(fault)),
        };
        let receiver = Arc::new(Receiver {
            rendezvous: Arc::downgrade(&self.rendezvous),
            key,
            arrived: Mutex::new(Some(Box::new(arrived))),
        });
        self.receivers.lock().push(Arc::downgrade(&receiver));
        receiver.wake();
    }

    /// Fails every send and receive of the run.
    pub fn abort(&self, reason: Error) {
        self.rendezvous.abort(reason);
    }

    /// Tells the receivers that nothing will come.
    pub(crate) fn give_up(&self) {
        // Not under the lock: a callback may ask to receive again.
        let next = || self.receivers.lock().pop();
        while let Some(receiver) = next() {
            receiver.upgrade().inspect(|receiver| receiver.give_up());
        }
    }
}

/// Owned by the rendezvous, as the waker of its key.
struct Receiver {
    rendezvous: Weak<Rendezvous>,
    key: Arc<str>,
    arrived: Mutex<Option<Callback>>,
}

impl Receiver {
    fn give_up(&self) {
        let arrived = self.arrived.lock().take();
        if let Some(arrived) = arrived {
            let key = &self.key;
            arrived(Err(error!(
                Cancelled,
                "the run ended without sending {key}"
            )));
        }
    }
}

impl Wake for Receiver {
    fn wake(self: Arc<Self>) {
        let mut slot = self.arrived.lock();
        if let Some(rendezvous) = self.rendezvous.upgrade().filter(|_| slot.is_some())
            && let Poll::Ready(parcel) = rendezvous.poll(&self.key, &Waker::from(self.clone()))
            && let Some(arrived) = slot.take()
        {
            drop(slot);
            arrived(parcel);
        }
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.give_up();
    }
}

/// From `sender;incarnation;receiver;name;frame:iteration`, with the incarnation in hexadecimal.
/// Our own ops leave out the last part: their iterations never overlap, and a key has a queue.
fn our_key(key: &str) -> Result<Arc<str>> {
    let is_device = |name: &str| !name.is_empty() && DeviceSpec::parse(name).is_ok();
    if let [from, incarnation, to, name, pass] = key.split(';').collect::<Vec<_>>()[..]
        && let Ok(incarnation) = u64::from_str_radix(incarnation, 16)
        && is_device(from)
        && is_device(to)
        && !name.is_empty()
        && !pass.is_empty()
    {
        return Ok(Rendezvous::key(from, incarnation as i64, to, name));
    }
    Err(error!(InvalidArgument, "Invalid rendezvous key: {key}"))
}
