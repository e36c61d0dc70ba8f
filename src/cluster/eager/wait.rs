//! Waiting for the network on a caller's thread.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;

use millrace_exec::Cancellation;
use millrace_tensor::{Result, bail};

/// What ends the wait for an op, apart from its answer.
#[derive(Clone, Copy, Default)]
pub(super) struct Limits<'a> {
    pub(super) cancellation: Option<&'a Arc<Cancellation>>,
    pub(super) deadline: Option<Instant>,
}

struct Sleeper(Thread);

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl Limits<'_> {
    pub(super) fn check(&self) -> Result<()> {
        if self.deadline.is_some_and(|end| Instant::now() >= end) {
            bail!(DeadlineExceeded, "the op did not end within its timeout");
        }
        self.cancellation.map_or(Ok(()), |switch| switch.check())
    }

    /// Polls `future` on this thread, unless a limit or `closed` ends the wait.
    pub(super) fn wait<T>(
        &self,
        closed: &Cancellation,
        future: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.wait_for_any(closed, pin!(future))
    }

    fn wait_for_any<T>(
        &self,
        closed: &Cancellation,
        mut future: Pin<&mut dyn Future<Output = Result<T>>>,
    ) -> Result<T> {
        let waker = Waker::from(Arc::new(Sleeper(thread::current())));
        let park = || match self.deadline {
            Some(end) => thread::park_timeout(end.saturating_duration_since(Instant::now())),
            None => thread::park(),
        };
        loop {
            if let Poll::Ready(outcome) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return outcome;
            }
            closed.check()?;
            self.check()?;
            closed.interruptible(&waker, || match self.cancellation {
                Some(switch) => switch.interruptible(&waker, park),
                None => park(),
            });
        }
    }
}
