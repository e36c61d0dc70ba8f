//! What belongs to a single run.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::task::Waker;
use std::time::{Duration, Instant};

use millrace_tensor::{Result, bail};

use crate::{Cancellation, Profile, Rendezvous};

/// The settings and signals of one run.
#[derive(Default)]
pub struct RunControl {
    deadline: Option<Instant>,
    cancellation: Option<Arc<Cancellation>>,
    profile: Option<Profile>,
    rendezvous: OnceCell<Arc<Rendezvous>>,
    step_id: OnceCell<i64>,
    collective_step: i64,
}

impl RunControl {
    /// Fails the run if it is still looping or waiting when this time has passed.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.deadline = Instant::now().checked_add(timeout);
    }

    /// Fails the run if it is still looping or waiting when this switch is thrown.
    pub fn set_cancellation(&mut self, cancellation: Arc<Cancellation>) {
        self.cancellation = Some(cancellation);
    }

    /// Lets the run exchange tensors with the other runs that are given this rendezvous.
    pub fn set_rendezvous(&mut self, rendezvous: Arc<Rendezvous>) {
        self.rendezvous = rendezvous.into();
    }

    /// Gives the run the number that its parts in other processes have.
    pub fn set_step_id(&mut self, step_id: i64) {
        self.step_id = step_id.into();
    }

    /// Gives the run's collectives the number of a master's step. Otherwise theirs is zero.
    pub fn set_collective_step(&mut self, step_id: i64) {
        self.collective_step = step_id;
    }

    pub(crate) fn collective_step(&self) -> i64 {
        self.collective_step
    }

    /// Records every step of the run.
    pub fn start_profile(&mut self) {
        self.profile = Some(Profile::new());
    }

    /// The record, if one was asked for.
    #[inline]
    pub fn profile(&self) -> Option<&Profile> {
        self.profile.as_ref()
    }

    /// The control of a part of the run that another thread drives. It is not profiled.
    pub(crate) fn branch(&self) -> Self {
        Self {
            deadline: self.deadline,
            cancellation: self.cancellation.clone(),
            profile: None,
            rendezvous: self.rendezvous().clone().into(),
            step_id: self.step_id().into(),
            collective_step: self.collective_step,
        }
    }

    /// A number that no other run has. It is taken only if someone asks.
    pub(crate) fn step_id(&self) -> i64 {
        static NEXT: AtomicI64 = AtomicI64::new(1);
        *(self.step_id).get_or_init(|| NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// Like [`Cancellation::interruptible`], for the run's own switch if it has one.
    pub(crate) fn interruptible(&self, waker: &Waker, sleep: impl FnOnce()) {
        match &self.cancellation {
            Some(cancellation) => cancellation.interruptible(waker, sleep),
            None => sleep(),
        }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Where the run's steps, and whoever watches it, send each other tensors.
    pub fn rendezvous(&self) -> &Arc<Rendezvous> {
        self.rendezvous.get_or_init(Arc::default)
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        if self
            .deadline
            .is_some_and(|deadline| Instant::now() >= deadline)
        {
            bail!(DeadlineExceeded, "the run did not end within its timeout");
        }
        (self.cancellation.as_deref()).map_or(Ok(()), Cancellation::check)
    }
}
