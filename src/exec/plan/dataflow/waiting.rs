//! The steps whose outputs are pending, and sleeping until one of them can go on.

use std::sync::Arc;
use std::task::{self, Poll, Wake, Waker};

use millrace_compute::host::Condvar;
use millrace_tensor::Result;
use parking_lot::Mutex;

use crate::kernel::Pending;
use crate::{Context, Outputs};

#[derive(Default)]
struct Bell {
    rung: Mutex<bool>,
    sleeper: Condvar,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        *self.rung.lock() = true;
        self.sleeper.notify_all();
    }
}

pub(super) struct Waiting<Id> {
    steps: Vec<(Id, Pending)>,
    bell: Arc<Bell>,
}

impl<Id> Waiting<Id> {
    pub(super) fn new() -> Self {
        Self {
            steps: Vec::new(),
            bell: Arc::default(),
        }
    }

    pub(super) fn add(&mut self, id: Id, outputs: Pending) {
        self.steps.push((id, outputs));
    }

    /// Blocks until a step finishes; `None` if there is none to wait for.
    pub(super) fn next(&mut self, cx: &Context<'_>) -> Result<Option<(Id, Result<Outputs>)>> {
        let waker = Waker::from(self.bell.clone());
        while !self.steps.is_empty() {
            for index in 0..self.steps.len() {
                let poll = self.steps[index]
                    .1
                    .future
                    .as_mut()
                    .poll(&mut task::Context::from_waker(&waker));
                if let Poll::Ready(outputs) = poll {
                    return Ok(Some((self.steps.remove(index).0, outputs)));
                }
            }
            let sleep = || cx.control.interruptible(&waker, || self.sleep(cx));
            cx.runtime.cancellation().interruptible(&waker, sleep);
            cx.check_cancelled()?;
        }
        Ok(None)
    }

    fn sleep(&self, cx: &Context<'_>) {
        let mut rung = self.bell.rung.lock();
        let alarms = self.steps.iter().filter_map(|(_, step)| step.alarm);
        if !*rung {
            (self.bell.sleeper).wait(&mut rung, alarms.chain(cx.control.deadline()).min());
        }
        *rung = false;
    }
}
