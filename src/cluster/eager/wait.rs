//! Waiting for the network on a caller's thread.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use millrace_exec::Cancellation;
use millrace_tensor::{Result, bail};

/// What ends the wait for an op, apart from its answer.
#[derive(Clone, Copy, Default)]
pub(super) struct Limits<'a> {
    pub(super) cancellation: Option<&'a Arc<Cancellation>>,
    pub(super) deadline: Option<Instant>,
}

/// How long a caller stays awake for an answer. Waking a sleeping core costs as much as the rest of
/// a small op's round trip on loopback.
const VIGIL: Duration = Duration::from_micros(200);

struct Sleeper {
    thread: Thread,
    is_woken: AtomicBool,
}

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Relaxed);
        self.thread.unpark();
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
        let sleeper = Arc::new(Sleeper {
            thread: thread::current(),
            is_woken: false.into(),
        });
        let (waker, start) = (Waker::from(sleeper.clone()), Instant::now());
        let park = || {
            while !sleeper.is_woken.swap(false, Relaxed) && start.elapsed() < VIGIL {
                thread::yield_now();
            }
            // This returns at once if the waker has been called.
            millrace_compute::host::idle(|| match self.deadline {
                Some(end) => thread::park_timeout(end.saturating_duration_since(Instant::now())),
                None => thread::park(),
            })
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
