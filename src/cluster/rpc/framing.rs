//! Messages in HTTP bodies: each has a flag for compression and its length in front.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, Bytes};
use http_body::{Body as _, Frame};
use millrace_tensor::{Result, bail, error};
use tokio::sync::mpsc;
use tonic::body::Body;

use super::{BoxFuture, Payload, Wire, status};

const PREFIX: usize = 5;

/// A message up to this size is copied behind its prefix, so that it goes out as one frame.
const SMALL: usize = 8 << 10;

fn framed(message: Wire) -> Result<Wire> {
    let len = message.len();
    let Ok(prefix) = i32::try_from(len) else {
        bail!(
            ResourceExhausted,
            "a message of {len} bytes cannot be sent: the limit is 2 GB"
        );
    };
    let mut head = Vec::with_capacity(PREFIX + if len <= SMALL { len } else { 0 });
    head.put_u8(0);
    head.put_i32(prefix);
    if len <= SMALL {
        head.put(message);
        return Ok(Bytes::from(head).into());
    }
    let mut wire = Wire::from(Bytes::from(head));
    wire.append(message);
    Ok(wire)
}

/// What one side of a call sends.
pub(super) struct Outgoing {
    ready: Wire,
    later: Option<mpsc::UnboundedReceiver<Result<Option<Wire>>>>,
    /// The status that is still to be sent. Only responses have one.
    outcome: Option<Result<()>>,
}

impl Outgoing {
    pub(super) fn single(message: Wire, is_response: bool) -> Result<Body> {
        Ok(Body::new(Self {
            ready: framed(message)?,
            later: None,
            outcome: is_response.then_some(Ok(())),
        }))
    }

    pub(super) fn stream(is_response: bool) -> (Outbox, Body) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let unfinished = || Err(error!(Internal, "the call ended without a status"));
        let body = Body::new(Self {
            ready: Wire::default(),
            later: Some(receiver),
            outcome: is_response.then(unfinished),
        });
        (Outbox(sender), body)
    }
}

impl http_body::Body for Outgoing {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        loop {
            if let Some(piece) = self.ready.pop() {
                return Poll::Ready(Some(Ok(Frame::data(piece))));
            }
            let Some(later) = &mut self.later else {
                let trailers = self.outcome.take().map(status::to_headers);
                return Poll::Ready(trailers.map(Frame::trailers).map(Ok));
            };
            match ready!(later.poll_recv(task)) {
                Some(Ok(Some(message))) => self.ready = message,
                Some(end) => (self.later, self.outcome) = (None, Some(end.map(drop))),
                None => self.later = None,
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.ready.is_empty() && self.later.is_none() && self.outcome.is_none()
    }
}

/// The sending half of a streaming call. A client's stream ends when its last clone is dropped.
#[derive(Clone)]
pub struct Outbox(mpsc::UnboundedSender<Result<Option<Wire>>>);

impl Outbox {
    /// Queues a message, from any thread and without waiting.
    pub fn send(&self, message: &impl Payload) -> Result<()> {
        (self.0.send(Ok(Some(framed(message.to_wire()?)?))))
            .map_err(|_| error!(Unavailable, "the stream has been closed"))
    }

    pub(super) fn finish(self, outcome: Result<()>) {
        _ = self.0.send(outcome.map(|()| None));
    }

    pub(super) async fn closed(&self) {
        self.0.closed().await;
    }
}

enum Source {
    /// A response that has not begun.
    Awaited(BoxFuture<'static, Result<http::Response<Body>>>),
    Open(Body),
    Ended(Result<()>),
}

/// The receiving half of a call. Dropping a client's cancels the call.
pub struct Inbox {
    source: Source,
    arrived: Wire,
    /// The length of the message that is arriving, once its prefix has been read.
    expected: Option<usize>,
    limit: usize,
    /// The server's address, if this is a response. While it is shared, the server is probed.
    server: Option<Arc<str>>,
}

impl Inbox {
    pub(super) fn of_request(body: Body, limit: usize) -> Self {
        Self::new(Source::Open(body), limit, None)
    }

    pub(super) fn of_response(
        response: BoxFuture<'static, Result<http::Response<Body>>>,
        limit: usize,
        server: Arc<str>,
    ) -> Self {
        Self::new(Source::Awaited(response), limit, Some(server))
    }

    fn new(source: Source, limit: usize, server: Option<Arc<str>>) -> Self {
        let (arrived, expected) = Default::default();
        Self {
            source,
            arrived,
            expected,
            limit,
            server,
        }
    }

    /// The next message, or `None` after the last. Dropping the future loses nothing.
    pub async fn next<M: Payload>(&mut self) -> Result<Option<M>> {
        let message = poll_fn(|task| self.poll_next(task)).await?;
        message.map(M::from_wire).transpose()
    }

    /// The one message of a call that does not stream.
    pub(super) async fn only(mut self) -> Result<Wire> {
        match (self.next().await?, self.next::<Wire>().await?) {
            (Some(message), None) => Ok(message),
            _ => bail!(InvalidArgument, "the call must have exactly one message"),
        }
    }

    fn poll_next(&mut self, task: &mut Context<'_>) -> Poll<Result<Option<Wire>>> {
        loop {
            if let Some(message) = self.whole_message()? {
                return Poll::Ready(Ok(Some(message)));
            }
            self.source = match &mut self.source {
                Source::Awaited(response) => match ready!(response.as_mut().poll(task)) {
                    Ok(response) => match status::from_headers(response.headers()) {
                        Some(outcome) => Source::Ended(outcome),
                        None => Source::Open(response.into_body()),
                    },
                    Err(error) => Source::Ended(Err(error)),
                },
                Source::Open(body) => match ready!(Pin::new(body).poll_frame(task)) {
                    Some(Ok(frame)) => match frame.into_data() {
                        Ok(piece) => {
                            self.arrived.push(piece);
                            continue;
                        }
                        Err(last) => self.end(last.trailers_ref().and_then(status::from_headers)),
                    },
                    Some(Err(cause)) => {
                        let peer = self.server.as_deref().unwrap_or("the client");
                        let what = format!("the connection to {peer} was lost");
                        Source::Ended(Err(status::unavailable(&what, &cause)))
                    }
                    None => self.end(None),
                },
                Source::Ended(outcome) => return Poll::Ready(outcome.clone().map(|()| None)),
            };
        }
    }

    fn end(&self, outcome: Option<Result<()>>) -> Source {
        Source::Ended(match (outcome, &self.server) {
            (Some(Err(error)), _) => Err(error),
            (None, Some(server)) => Err(error!(Unavailable, "{server} answered without a status")),
            _ if self.arrived.is_empty() && self.expected.is_none() => Ok(()),
            _ => Err(error!(InvalidArgument, "the call ends inside a message")),
        })
    }

    /// Memory is taken as bytes arrive, never on the word of a prefix.
    fn whole_message(&mut self) -> Result<Option<Wire>> {
        if self.expected.is_none() && self.arrived.len() >= PREFIX {
            let (is_compressed, len) = (self.arrived.get_u8() != 0, self.arrived.get_u32());
            let limit = self.limit;
            let refusal = if is_compressed {
                Some(error!(Unimplemented, "messages cannot be compressed"))
            } else {
                (len as usize > limit).then(|| {
                    error!(
                        ResourceExhausted,
                        "a message of {len} bytes is larger than the limit of {limit}"
                    )
                })
            };
            if let Some(refusal) = refusal {
                (self.source, self.arrived) =
                    (Source::Ended(Err(refusal.clone())), Wire::default());
                return Err(refusal);
            }
            self.expected = Some(len as usize);
        }
        let whole = self.expected.take_if(|len| *len <= self.arrived.len());
        Ok(whole.map(|len| self.arrived.split_to(len)))
    }
}
