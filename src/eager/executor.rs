//! Executors: ops run at once on the caller's thread, or in order on a thread of their own.

use std::collections::{BTreeSet, VecDeque};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock, Weak};
use std::thread;

use millrace_compute::host::{self as host, Birth, Condvar};
use millrace_tensor::{Error, Result, Tensor, error};
use parking_lot::{Mutex, MutexGuard};

use crate::SharedHandle;

/// The queues that have had a thread, and the process in which they had it.
static SERVED: Mutex<Option<(Birth, Vec<Weak<Queue>>)>> = Mutex::new(None);

/// A reference to an executor. An asynchronous one's thread ends once the last reference has gone
/// and its queue is empty.
#[derive(Clone)]
pub struct Executor(Option<Arc<Owner>>);

struct Owner(Arc<Queue>);

impl Drop for Owner {
    fn drop(&mut self) {
        // A thread that is ending drops its executors outside any call.
        let _inside = host::enter();
        self.0.retire();
    }
}

impl Executor {
    /// An executor. If it is asynchronous and `limit` is not 0, queuing an op waits until fewer
    /// than that many are unfinished.
    pub fn new(is_async: bool, limit: usize) -> Self {
        let queue = || Queue {
            limit,
            ..Queue::default()
        };
        Self(is_async.then(|| Arc::new(Owner(Arc::new(queue())))))
    }

    /// Whether it queues ops.
    #[inline]
    pub fn is_async(&self) -> bool {
        self.0.is_some()
    }

    /// Waits for the ops queued so far, and returns the executor's error if it has one.
    pub fn wait(&self) -> Result<()> {
        self.queue().map_or(Ok(()), |queue| queue.wait())
    }

    /// Accepts ops again after one has failed.
    pub fn clear_error(&self) {
        if let Some(queue) = self.queue() {
            queue.clear_error();
        }
    }

    #[inline]
    pub(crate) fn queue(&self) -> Option<&Arc<Queue>> {
        self.0.as_ref().map(|owner| &owner.0)
    }
}

type Work = Box<dyn FnOnce() -> Result<Vec<Tensor>> + Send>;

struct Job {
    outputs: Vec<SharedHandle>,
    work: Work,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    /// The outputs of the job that the thread has taken.
    running: Option<Vec<SharedHandle>>,
    /// How many jobs were ever accepted, and how many of them have ended or been discarded.
    issued: usize,
    ended: usize,
    /// The numbers of the tickets that are out, and of the next one.
    tickets: BTreeSet<usize>,
    next_ticket: usize,
    /// The failure of a job. Until it is cleared no other runs or is accepted.
    error: Option<Error>,
    /// The process that has its thread, if any does.
    thread: Option<Birth>,
    /// Whether the thread ends when it runs out of jobs.
    is_retiring: bool,
}

/// The jobs of an asynchronous executor.
#[derive(Default)]
pub(crate) struct Queue {
    limit: usize,
    state: Mutex<State>,
    arrived: Condvar,
    progressed: Condvar,
}

impl Queue {
    /// Queues `work`, whose results or error will go to the promised handles in `outputs`.
    pub(crate) fn push(
        self: &Arc<Self>,
        outputs: Vec<SharedHandle>,
        work: impl FnOnce() -> Result<Vec<Tensor>> + Send + 'static,
    ) -> Result<()> {
        let mut state = self.lock();
        let is_full = |state: &mut State| {
            self.limit > 0 && state.issued - state.ended + state.tickets.len() >= self.limit
        };
        self.progressed.wait_while(&mut state, is_full);
        state.error.clone().map_or(Ok(()), Err)?;
        state.is_retiring = false;
        if state.thread.is_none() {
            self.start(&mut state)?;
        }
        let work = Box::new(work);
        state.jobs.push_back(Job { outputs, work });
        state.issued += 1;
        self.arrived.notify_all();
        Ok(())
    }

    /// The state, put right first if a fork has taken its thread away.
    fn lock(self: &Arc<Self>) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        while state.thread.is_some_and(Birth::is_inherited) {
            let discarded = self.take_over(&mut state);
            MutexGuard::unlocked(&mut state, || drop(discarded));
        }
        state
    }

    /// Goes on with the parent's jobs, unless one was under way. Returns those that will never run.
    #[cold]
    fn take_over(self: &Arc<Self>, state: &mut State) -> VecDeque<Job> {
        state.thread = None;
        let (running, tickets) = (state.running.take(), std::mem::take(&mut state.tickets));
        if running.is_some() || !tickets.is_empty() {
            let error = error!(Aborted, "the process was forked while an op was under way");
            (running.iter().flatten()).for_each(|handle| handle.fulfil(Err(error.clone())));
            state.ended += usize::from(running.is_some());
            return state.fail(error);
        }
        match (!state.jobs.is_empty()).then(|| self.start(state)) {
            Some(Err(error)) => state.fail(error),
            _ => VecDeque::new(),
        }
    }

    fn start(self: &Arc<Self>, state: &mut State) -> Result<()> {
        let (queue, builder) = (self.clone(), thread::Builder::new());
        let builder = (builder.name("millrace-eager".into())).stack_size(host::FULL_STACK);
        host::spawn(builder, move || queue.serve())
            .map_err(|cause| error!(ResourceExhausted, "cannot start an executor: {cause}"))?;
        state.thread = Some(Birth::now());
        let (mut served, this) = (SERVED.lock(), Arc::downgrade(self));
        let (_, queues) = served.get_or_insert_with(|| (Birth::now(), Vec::new()));
        queues.retain(|queue| queue.strong_count() > 0 && !queue.ptr_eq(&this));
        queues.push(this);
        Ok(())
    }

    /// Ends the thread once it has no jobs. A later job starts another.
    pub(crate) fn retire(&self) {
        self.state.lock().is_retiring = true;
        self.arrived.notify_all();
    }

    pub(crate) fn wait(self: &Arc<Self>) -> Result<()> {
        let mut state = self.lock();
        let issued = state.issued;
        (self.progressed).wait_while(&mut state, |state| state.ended < issued);
        self.wait_for_tickets(&mut state)
    }

    fn wait_for_tickets(&self, state: &mut MutexGuard<'_, State>) -> Result<()> {
        let next = state.next_ticket;
        let is_out = |state: &mut State| state.tickets.first().is_some_and(|&first| first < next);
        self.progressed.wait_while(state, is_out);
        state.error.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn clear_error(self: &Arc<Self>) {
        self.lock().error = None;
    }

    fn serve(&self) {
        host::finish_before_forks();
        loop {
            let _inside = host::enter();
            let Some(work) = self.next() else { return };
            let outcome = panic::catch_unwind(AssertUnwindSafe(work))
                .unwrap_or_else(|_| Err(error!(Internal, "a bug in Millrace: an op panicked")));
            self.end(outcome);
        }
    }

    fn next(&self) -> Option<Work> {
        let mut state = self.state.lock();
        let is_idle = |state: &mut State| state.jobs.is_empty() && !state.is_retiring;
        self.arrived.wait_while(&mut state, is_idle);
        let Some(Job { outputs, work }) = state.jobs.pop_front() else {
            state.thread = None;
            return None;
        };
        state.running = Some(outputs);
        Some(work)
    }

    /// All of it happens under the lock, so that whoever sees a failed handle also finds the
    /// executor failed.
    fn end(&self, outcome: Result<Vec<Tensor>>) {
        // Declared first, so that the jobs' handles are freed after the lock is released.
        let (outputs, _discarded);
        let mut state = self.state.lock();
        outputs = state.running.take().unwrap_or_default();
        match outcome {
            Ok(tensors) => (outputs.iter().zip(tensors)).for_each(|(h, made)| h.fulfil(Ok(made))),
            Err(error) => {
                (outputs.iter()).for_each(|handle| handle.fulfil(Err(error.clone())));
                _discarded = state.fail(error);
            }
        }
        state.ended += 1;
        self.progressed.notify_all();
    }
}

/// Waits for what some executor has promised.
#[inline]
pub(crate) fn awaited<T>(promise: &OnceLock<T>) -> &T {
    promise.get().unwrap_or_else(|| {
        take_over_all();
        host::idle(|| promise.wait())
    })
}

/// A promise does not know its queue, so the first wait in a forked child restarts them all.
fn take_over_all() {
    let inherited = match &mut *SERVED.lock() {
        Some((birth, queues)) if birth.is_inherited() => {
            *birth = Birth::now();
            queues.clone()
        }
        _ => return,
    };
    (inherited.iter().filter_map(Weak::upgrade)).for_each(|queue| drop(queue.lock()));
}

impl State {
    /// Fails the executor, and returns the jobs that will now never run.
    fn fail(&mut self, error: Error) -> VecDeque<Job> {
        let discarded = std::mem::take(&mut self.jobs);
        let later = discarded.iter().flat_map(|job| &job.outputs);
        later.for_each(|handle| handle.fulfil(Err(error.clone())));
        self.ended += discarded.len();
        self.error.get_or_insert(error);
        discarded
    }
}

/// The ops of an asynchronous executor that have left its thread, and go on in another task.
pub struct Backlog(Arc<Queue>);

impl Backlog {
    pub(crate) fn of(queue: &Arc<Queue>) -> Self {
        Self(queue.clone())
    }

    /// Tells executors apart, as long as one has tickets out.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Keeps the current op unfinished until the ticket is dropped.
    pub fn ticket(&self) -> Ticket {
        let mut state = self.0.state.lock();
        let number = state.next_ticket;
        state.next_ticket += 1;
        state.tickets.insert(number);
        let queue = self.0.clone();
        Ticket { queue, number }
    }

    /// Fails if an earlier op has.
    pub fn check(&self) -> Result<()> {
        self.0.state.lock().error.clone().map_or(Ok(()), Err)
    }

    /// Waits for the earlier ops, and fails if one did.
    pub fn wait(&self) -> Result<()> {
        self.0.wait_for_tickets(&mut self.0.state.lock())
    }
}

/// Stands for an op in a [`Backlog`].
pub struct Ticket {
    queue: Arc<Queue>,
    number: usize,
}

impl Ticket {
    /// Fails the executor with the op's error. The result holds the ops that will now never run,
    /// for the caller to drop outside its locks.
    pub fn fail(&self, error: Error) -> impl Sized + use<> {
        self.queue.state.lock().fail(error)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.queue.state.lock().tickets.remove(&self.number);
        self.queue.progressed.notify_all();
    }
}
