//! The threads that make the requests.

use std::pin::Pin;
use std::process;
use std::sync::OnceLock;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

use crate::boundary::block_broken_pipes;
use crate::error::{Result, error};

/// Enough to decrypt at the speed of a fast network.
const MOST_THREADS: usize = 4;

fn runtime() -> Result<&'static Runtime> {
    static STARTED: OnceLock<(u32, std::io::Result<Runtime>)> = OnceLock::new();
    let (owner, runtime) = STARTED.get_or_init(|| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = Builder::new_multi_thread()
            .worker_threads(cores.min(MOST_THREADS))
            .thread_name("millrace-store")
            .on_thread_start(block_broken_pipes)
            .enable_all()
            .build();
        (process::id(), runtime)
    });
    // A child has none of its parent's threads, and would wait for them for ever.
    if *owner != process::id() {
        return Err(error!(
            FailedPrecondition,
            "this process was forked from one that had used an object store"
        ));
    }
    (runtime.as_ref()).map_err(|cause| error!(ResourceExhausted, "cannot start threads: {cause}"))
}

/// Work that goes on in the background, until it is done or this is dropped.
pub struct Task<T>(JoinHandle<Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub fn start(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<Self> {
        Ok(Self(runtime()?.spawn(work.boxed())))
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        (self.0.poll_unpin(cx)).map(|outcome| {
            outcome
                .map_err(|cause| error!(Internal, "a bug in the object-store plugin: {cause}"))?
        })
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Blocks until a task is done.
pub fn wait<T>(task: impl Future<Output = Result<T>>) -> Result<T> {
    runtime()?.block_on(task)
}

/// Does `work` on the plugin's threads, because the caller's may have a small stack.
pub fn run<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    wait(Task::start(work)?)
}
