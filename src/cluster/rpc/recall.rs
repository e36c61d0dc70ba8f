//! A request's body that can be taken back, as long as none of it has been sent.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::Frame;
use parking_lot::Mutex;
use tonic::Status;
use tonic::body::Body;

/// Holds the body until the connection first asks for it.
#[derive(Clone)]
pub(super) struct Unsent(Arc<Mutex<Option<Body>>>);

impl Unsent {
    pub(super) fn recall(&self) -> Option<Body> {
        self.0.lock().take()
    }
}

pub(super) struct Recallable {
    unsent: Unsent,
    begun: Option<Body>,
}

impl Recallable {
    pub(super) fn wrap(body: Body) -> (Body, Unsent) {
        let unsent = Unsent(Arc::new(Some(body).into()));
        let recallable = Self {
            unsent: unsent.clone(),
            begun: None,
        };
        (Body::new(recallable), unsent)
    }
}

impl http_body::Body for Recallable {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let Self { unsent, begun } = &mut *self;
        let body = begun.get_or_insert_with(|| unsent.recall().unwrap_or_default());
        Pin::new(body).poll_frame(task)
    }

    fn is_end_stream(&self) -> bool {
        self.begun.as_ref().is_some_and(Body::is_end_stream)
    }
}
