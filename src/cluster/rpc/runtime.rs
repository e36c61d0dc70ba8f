//! The threads that serve sockets, and the ways on and off them.
//!
//! They never run a kernel and never block, so a busy process still answers its peers' pings.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use millrace_compute::host::{self as host, Birth, Inside, ProcessBound};
use millrace_exec::Cancellation;
use millrace_tensor::{Result, error};
use parking_lot::Mutex;
use tokio::runtime::{Builder, EnterGuard, Handle, Runtime};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

/// A future of any type.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Runs can wait for each other, so each needs a thread. Idle ones end by themselves.
const MOST_BLOCKING_THREADS: usize = 4096;

thread_local! {
    /// Holds forks back while one of the runtime's threads is awake.
    static AWAKE: Cell<Option<Inside>> = const { Cell::new(None) };
}

/// The process's one runtime. Connections, ports and work under way share it, and its threads end
/// with the last of them.
pub(crate) struct Threads {
    handle: Handle,
    runtime: ProcessBound<Runtime>,
    birth: Birth,
}

impl Threads {
    /// A share in the runtime, which is started if this process has none.
    pub(crate) fn share() -> Result<Arc<Self>> {
        static CURRENT: Mutex<Weak<Threads>> = Mutex::new(Weak::new());
        let mut current = CURRENT.lock();
        if let Some(threads) = current.upgrade().filter(|known| !known.are_inherited()) {
            return Ok(threads);
        }
        let runtime = Builder::new_multi_thread()
            .worker_threads(host::cores().div_ceil(4).min(8))
            .max_blocking_threads(MOST_BLOCKING_THREADS)
            .thread_name("millrace-rpc")
            .thread_stack_size(host::FULL_STACK)
            .on_thread_start(host::refuse_signals)
            .on_thread_unpark(|| AWAKE.set(Some(host::enter())))
            .on_thread_park(|| AWAKE.set(None))
            .on_thread_stop(|| AWAKE.set(None))
            .enable_all()
            .build()
            .map_err(|cause| error!(ResourceExhausted, "no threads for the network: {cause}"))?;
        let threads = Arc::new(Self {
            handle: runtime.handle().clone(),
            runtime: ProcessBound::new(runtime),
            birth: Birth::now(),
        });
        *current = Arc::downgrade(&threads);
        Ok(threads)
    }

    /// For work on a connection or a port, whose own share has kept the runtime going.
    fn running() -> Arc<Self> {
        Self::share().expect("the threads for the network cannot be started")
    }

    /// Whether they are those of the process from which this one was forked.
    pub(crate) fn are_inherited(&self) -> bool {
        self.birth.is_inherited()
    }

    /// Has the sockets and timers that this thread makes belong to the runtime.
    pub(crate) fn enter(&self) -> EnterGuard<'_> {
        self.handle.enter()
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // This may be one of those threads, so it cannot wait for them.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Waits for a future, on a caller's thread or inside [`blocking`], but never in async code.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let (threads, mut future) = (Threads::running(), pin!(future));
    let polled = poll_fn(|task| {
        let _inside = host::enter();
        future.as_mut().poll(task)
    });
    host::idle(|| threads.handle.block_on(polled))
}

/// Work on the runtime. Any executor can poll it, and dropping it stops the work.
pub struct Spawned<T> {
    result: oneshot::Receiver<Result<T>>,
    work: AbortHandle,
    _threads: Arc<Threads>,
}

/// Starts a future on the runtime, at once.
pub fn spawn<T: Send + 'static>(
    future: impl Future<Output = Result<T>> + Send + 'static,
) -> Spawned<T> {
    let (sender, result) = oneshot::channel();
    let _threads = Threads::running();
    let work = detach(Box::pin(async move { _ = sender.send(future.await) }));
    Spawned {
        result,
        work,
        _threads,
    }
}

/// Starts a future that is dropped if the runtime stops first. It takes a box, so that tokio's task
/// machinery is compiled once.
pub(crate) fn detach(future: BoxFuture<'static, ()>) -> AbortHandle {
    Threads::running().handle.spawn(future).abort_handle()
}

impl<T> Future for Spawned<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.result).poll(task).map(unless_panicked)
    }
}

impl<T> Drop for Spawned<T> {
    fn drop(&mut self) {
        self.work.abort();
    }
}

fn unless_panicked<T>(result: Result<Result<T>, oneshot::error::RecvError>) -> Result<T> {
    result.unwrap_or_else(|_| Err(error!(Internal, "the work for a call panicked")))
}

/// Does work that computes or blocks on a thread of its own. If the future is dropped first, as
/// when the client of a call goes away, the work's switch is thrown.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce(&Arc<Cancellation>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, result) = oneshot::channel();
    let mut abandoned = start(Box::new(move |switch| _ = sender.send(work(switch))));
    let result = result.await;
    abandoned.0 = None;
    unless_panicked(result)
}

struct CancelOnDrop(Option<Arc<Cancellation>>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(switch) = &self.0 {
            switch.cancel(error!(Cancelled, "the call was cancelled"));
        }
    }
}

type Work = Box<dyn FnOnce(&Arc<Cancellation>) + Send>;

fn start(work: Work) -> CancelOnDrop {
    let switch = Arc::<Cancellation>::default();
    let guard = CancelOnDrop(Some(switch.clone()));
    let threads = Threads::running();
    threads.handle.clone().spawn_blocking(move || {
        let (_inside, _threads) = (host::enter(), threads);
        work(&switch);
    });
    guard
}

/// Fails with `DeadlineExceeded` if there is a timeout and the future outlasts it.
pub async fn within<T>(
    timeout: Option<Duration>,
    future: impl Future<Output = Result<T>>,
) -> Result<T> {
    let expiry = async {
        match timeout {
            Some(timeout) => tokio::time::sleep(timeout).await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        biased;
        result = future => result,
        () = expiry => {
            let limit = timeout.unwrap_or_default().as_millis();
            Err(error!(DeadlineExceeded, "Deadline Exceeded: no answer within {limit} ms"))
        }
    }
}
