//! The threads that serve sockets, and the ways on and off them.
//!
//! They never run a kernel and never block, so a busy process still answers its peers' pings.

use std::num::NonZero;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::Duration;

use millrace_exec::Cancellation;
use millrace_tensor::{Result, error};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

/// A future of any type.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Runs can wait for each other, so each needs a thread. Idle ones end by themselves.
const MOST_BLOCKING_THREADS: usize = 4096;

/// The process's one runtime, which starts on first use.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Builder::new_multi_thread()
            .worker_threads(cores.div_ceil(4).min(8))
            .max_blocking_threads(MOST_BLOCKING_THREADS)
            .thread_name("millrace-rpc")
            .thread_stack_size(8 << 20)
            .enable_all()
            .build()
            .expect("the threads for the network cannot be started")
    });
    &RUNTIME
}

/// Waits for a future, on a caller's thread or inside [`blocking`], but never in async code.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    runtime().handle().block_on(future)
}

/// Work on the runtime. Any executor can poll it, and dropping it stops the work.
pub struct Spawned<T> {
    result: oneshot::Receiver<Result<T>>,
    work: AbortHandle,
}

/// Starts a future on the runtime, at once.
pub fn spawn<T: Send + 'static>(
    future: impl Future<Output = Result<T>> + Send + 'static,
) -> Spawned<T> {
    let (sender, result) = oneshot::channel();
    let work = detach(Box::pin(async move { _ = sender.send(future.await) }));
    Spawned { result, work }
}

/// Takes a box, so that tokio's task machinery is compiled once.
pub(crate) fn detach(future: BoxFuture<'static, ()>) -> AbortHandle {
    runtime().spawn(future).abort_handle()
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
    runtime().spawn_blocking(move || work(&switch));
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
