//! The state of one task's collectives, and waiting for it to change.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Poll, Waker};

use millrace_exec::{LOCAL_TASK, Resources};
use millrace_tensor::{Error, Result, error};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use crate::futures::OnDrop;
use crate::mail::Mail;
use crate::membership::Roster;
use crate::{Member, Network};

#[derive(Default)]
pub(crate) struct State {
    pub(crate) roster: Roster,
    pub(crate) mail: Mail,
    aborted: Option<Error>,
    waiters: FxHashMap<u64, Waker>,
}

/// Where one task's devices meet, and where other tasks find them. After a failure the members may
/// disagree on how far they have come, so an aborted hub stays so.
pub struct Hub {
    task: Arc<str>,
    incarnation: u64,
    network: Option<Box<dyn Network>>,
    state: Mutex<State>,
    numbers: AtomicU64,
}

impl Hub {
    /// The hub of the task with this name and incarnation.
    pub fn new(task: &str, incarnation: u64, network: Option<Box<dyn Network>>) -> Self {
        Self {
            task: task.into(),
            incarnation,
            network,
            state: Mutex::default(),
            numbers: AtomicU64::new(0),
        }
    }

    /// Ends the collectives that wait, and fails later ones, with the code of `cause`.
    pub fn abort(&self, cause: &Error) {
        const PREFIX: &str = "Collective ops is aborted by: ";
        // The cause may be another task's abort.
        let message = cause.message().trim_start_matches(PREFIX);
        let error = Error::new(cause.code(), format!("{PREFIX}{message}"));
        self.change(|state| _ = state.aborted.get_or_insert(error));
    }

    /// Whether groups form here.
    pub fn is_leader(&self) -> bool {
        self.leader().is_none()
    }

    /// The way to the leader, unless groups form here.
    pub(crate) fn leader(&self) -> Option<&dyn Network> {
        self.network
            .as_deref()
            .filter(|network| !network.is_leader())
    }

    pub(crate) fn member(&self, cpu: u32) -> Member {
        Member {
            task: self.task.clone(),
            cpu,
            incarnation: self.incarnation,
        }
    }

    /// The way to a member, unless it is of this task.
    pub(crate) fn network_to(&self, member: &Member) -> Option<&dyn Network> {
        self.network.as_deref().filter(|_| member.task != self.task)
    }

    pub(crate) fn new_number(&self) -> u64 {
        self.numbers.fetch_add(1, Relaxed)
    }

    pub(crate) fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.state.lock())
    }

    /// Changes the state, and has all who wait look at it again.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let (result, waiters) = (change(&mut state), std::mem::take(&mut state.waiters));
        drop(state);
        waiters.into_values().for_each(Waker::wake);
        result
    }

    /// Fails if the hub has been aborted.
    pub(crate) fn check(&self) -> Result<()> {
        self.read(|state| state.aborted.clone()).map_or(Ok(()), Err)
    }

    /// Waits until `look` finds something, or else the hub is aborted.
    pub(crate) async fn until<T>(
        &self,
        mut look: impl FnMut(&mut State) -> Option<T>,
    ) -> Result<T> {
        let number = self.new_number();
        let _waiting = OnDrop(|| _ = self.state.lock().waiters.remove(&number));
        poll_fn(|task| {
            let mut state = self.state.lock();
            if let Some(outcome) = look(&mut state).map(Ok).or(state.aborted.clone().map(Err)) {
                return Poll::Ready(outcome);
            }
            state.waiters.insert(number, task.waker().clone());
            Poll::Pending
        })
        .await
    }
}

/// A task's current hub, which all its runtimes share.
pub struct Collectives(RwLock<Arc<Hub>>);

/// A runtime's collectives. They are its own until it is given a task's.
struct Link(RwLock<Arc<Collectives>>);

impl Link {
    fn of(services: &Resources) -> Result<Arc<Self>> {
        let alone = || Collectives::new(Hub::new(LOCAL_TASK, 0, None));
        let link = services.handle("", "collectives", || Self(Arc::new(alone()).into()));
        (link.share()).ok_or_else(|| error!(Internal, "the collectives are of the wrong kind"))
    }
}

impl Collectives {
    /// Collectives that start with this hub.
    pub fn new(hub: Hub) -> Self {
        Self(Arc::new(hub).into())
    }

    /// Those of the runtime with these [services](millrace_exec::Runtime::services).
    pub fn of(services: &Resources) -> Result<Arc<Self>> {
        Ok(Link::of(services)?.0.read().clone())
    }

    /// Makes them those of the runtime with these services.
    pub fn lend_to(self: &Arc<Self>, services: &Resources) {
        if let Ok(link) = Link::of(services) {
            *link.0.write() = self.clone();
        }
    }

    /// The current hub.
    pub fn hub(&self) -> Arc<Hub> {
        self.0.read().clone()
    }

    /// Starts afresh with `hub`, and aborts the one before it.
    pub fn replace(&self, hub: Hub, cause: &Error) {
        let old = std::mem::replace(&mut *self.0.write(), Arc::new(hub));
        old.abort(cause);
    }
}
