//! The methods that a server answers.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::HeaderValue;
use http::header::CONTENT_TYPE;
use millrace_exec::Cancellation;
use millrace_tensor::{Result, error};
use rustc_hash::FxHashMap;
use tonic::body::Body;

use super::framing::Outgoing;
use super::runtime::detach;
use super::{BoxFuture, Inbox, Method, Outbox, Payload, Wire, blocking, status};
use crate::Task;

type Answer<T> = BoxFuture<'static, Result<T>>;

enum Handler {
    Unary(Box<dyn Fn(Arc<Task>, Wire) -> Answer<Wire> + Send + Sync>),
    Streaming(Box<dyn Fn(Arc<Task>, Inbox, Outbox) -> Answer<()> + Send + Sync>),
}

/// A method's work for [`Routes::blocking`].
type Work<Q, R> = fn(&Arc<Task>, Q, &Arc<Cancellation>) -> Result<R>;

/// Handlers by path. A handler's future is dropped if its client gives up or is lost.
#[derive(Default)]
pub struct Routes(FxHashMap<&'static str, Handler>);

impl Routes {
    /// Answers a method on the network's threads. The handler may wait, but must not block.
    pub fn unary<Q: Payload, R: Payload, F>(
        &mut self,
        method: Method<Q, R>,
        handler: fn(Arc<Task>, Q) -> F,
    ) where
        F: Future<Output = Result<R>> + Send + 'static,
    {
        let handler = Handler::Unary(Box::new(move |task, request| {
            Box::pin(async move { handler(task, Q::from_wire(request)?).await?.to_wire() })
        }));
        self.0.insert(method.path, handler);
    }

    /// Answers a method on a thread of its own. The switch is thrown if the client goes away.
    pub fn blocking<Q: Payload, R: Payload>(&mut self, method: Method<Q, R>, work: Work<Q, R>) {
        let handler = Handler::Unary(Box::new(move |task, request| {
            off_thread(Box::new(move |switch| {
                work(&task, Q::from_wire(request)?, switch)?.to_wire()
            }))
        }));
        self.0.insert(method.path, handler);
    }

    /// Answers a method in which both sides stream. The handler's result is the call's status.
    pub fn streaming<Q, R, F>(
        &mut self,
        method: Method<Q, R>,
        handler: fn(Arc<Task>, Inbox, Outbox) -> F,
    ) where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let handler = Handler::Streaming(Box::new(move |task, inbox, outbox| {
            Box::pin(handler(task, inbox, outbox))
        }));
        self.0.insert(method.path, handler);
    }

    /// The path of every method, in no order.
    pub fn paths(&self) -> impl Iterator<Item = &'static str> {
        self.0.keys().copied()
    }

    /// The body of the response to a call, however that has arrived.
    pub async fn answer(&self, task: Arc<Task>, request: http::Request<Body>) -> Result<Body> {
        let path = request.uri().path();
        let handler =
            (self.0.get(path)).ok_or_else(|| error!(Unimplemented, "there is no method {path}"))?;
        let inbox = Inbox::of_request(request.into_body(), task.settings().message_limit);
        match handler {
            Handler::Unary(handler) => {
                Outgoing::single(handler(task, inbox.only().await?).await?, true)
            }
            Handler::Streaming(handler) => {
                let (outbox, body) = Outgoing::stream(true);
                let work = handler(task, inbox, outbox.clone());
                detach(Box::pin(async move {
                    tokio::select! {
                        outcome = work => outbox.finish(outcome),
                        () = outbox.closed() => {}
                    }
                }));
                Ok(body)
            }
        }
    }
}

type BoxedWork = Box<dyn FnOnce(&Arc<Cancellation>) -> Result<Wire> + Send>;

fn off_thread(work: BoxedWork) -> BoxFuture<'static, Result<Wire>> {
    Box::pin(blocking(work))
}

/// A task and its methods, as tonic serves them.
#[derive(Clone)]
pub(super) struct Service(pub(super) Arc<Task>, pub(super) Arc<Routes>);

impl tower_service::Service<http::Request<Body>> for Service {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let Self(task, routes) = self.clone();
        Box::pin(async move {
            let mut response = http::Response::default();
            match routes.answer(task, request).await {
                Ok(body) => *response.body_mut() = body,
                Err(error) => *response.headers_mut() = status::to_headers(Err(error)),
            }
            let kind = HeaderValue::from_static("application/grpc");
            response.headers_mut().insert(CONTENT_TYPE, kind);
            Ok(response)
        })
    }
}
