//! Waiting for several things on one thread.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use millrace_tensor::Result;

use crate::Later;

/// Waits for all, or for the first failure.
pub(crate) async fn all(mut futures: Vec<Later<'_, Result<()>>>) -> Result<()> {
    poll_fn(|task| {
        let mut index = 0;
        while let Some(future) = futures.get_mut(index) {
            match future.as_mut().poll(task)? {
                Poll::Ready(()) => drop(futures.remove(index)),
                Poll::Pending => index += 1,
            }
        }
        match futures.is_empty() {
            true => Poll::Ready(Ok(())),
            false => Poll::Pending,
        }
    })
    .await
}

/// Waits for one of the two. If both are ready, the first counts.
pub(crate) async fn either<T>(
    first: impl Future<Output = T>,
    second: impl Future<Output = T>,
) -> T {
    let (mut first, mut second) = (pin!(first), pin!(second));
    poll_fn(|task| match first.as_mut().poll(task) {
        Poll::Pending => second.as_mut().poll(task),
        ready => ready,
    })
    .await
}

/// Calls a function when it is dropped, to clean up after a wait that may be abandoned.
pub(crate) struct OnDrop<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
