//! A new server's handlers, called in this process. An input is a [`Conversation`].
//!
//! Requests carry addresses, but in the sandbox no connection can be opened.

mod seeds;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use millrace_cluster::rpc::{Routes, block_on, spawn, within};
use millrace_cluster::{Server, Task, routes};
use millrace_exec::Trust;
use millrace_kernels::registry;
use millrace_proto::{Bytes, Message};
use millrace_tensor::{Result, bail, error};
use prost::encoding::{DecodeContext, decode_key, encode_key, skip_field};
use tonic::body::Body;

use crate::Target;
use crate::sandbox::PATIENCE;

pub(super) const TARGET: Target = Target {
    name: "grpc",
    run: |input| _ = Conversation::decode(input).map(|it| it.hold(PATIENCE)),
    seeds: seeds::all,
    cases: 300,
};

/// Each may wait for as long as it is allowed to.
const MOST_CALLS: usize = 24;

/// Stands in a request for the server's incarnation, which is random.
const INCARNATION: u64 = 0x7654_3210_7654_3210;

static ROUTES: LazyLock<Routes> = LazyLock::new(routes);

#[derive(Clone, Message)]
struct Conversation {
    #[prost(message, repeated, tag = 1)]
    calls: Vec<Call>,
}

#[derive(Clone, Message)]
struct Call {
    /// The end of a method's path.
    #[prost(string, tag = 1)]
    method: String,
    #[prost(bytes = "vec", repeated, tag = 2)]
    messages: Vec<Vec<u8>>,
    #[prost(message, repeated, tag = 3)]
    handles: Vec<Handle>,
    /// Follows the messages without a prefix of its own.
    #[prost(bytes = "vec", tag = 4)]
    tail: Vec<u8>,
    /// Whether the conversation goes on without the answer.
    #[prost(bool, tag = 5)]
    is_left_open: bool,
}

/// Gives a field of a request the value of the first field of an earlier response.
#[derive(Clone, Message)]
struct Handle {
    #[prost(uint32, tag = 1)]
    field: u32,
    #[prost(uint32, tag = 2)]
    call: u32,
}

impl Conversation {
    /// The first message of each response.
    fn hold(&self, patience: Duration) -> Vec<Result<Bytes>> {
        assert!(
            Trust::is_withheld_from_all(),
            "a handler could connect to any address"
        );
        // It is never started, so it accepts no connection either.
        let server = Server::new(registry().clone(), &seeds::server()).unwrap();
        let (mut responses, mut open) = (Vec::new(), Vec::new());
        for call in self.calls.iter().take(MOST_CALLS) {
            let body = with_incarnation(call.body(&responses), server.task().incarnation());
            let response = answer(server.task().clone(), call.method.clone(), body);
            responses.push(if call.is_left_open {
                open.push(spawn(response));
                Ok(Bytes::new())
            } else {
                block_on(within(Some(patience), response))
            });
        }
        responses
    }
}

impl Call {
    fn body(&self, responses: &[Result<Bytes>]) -> Vec<u8> {
        let handles = self
            .handles
            .iter()
            .filter_map(|handle| handle.field(responses));
        let handles: Vec<u8> = handles.flatten().collect();
        let mut body = Vec::new();
        for message in &self.messages {
            let len = (message.len() + handles.len()) as u32;
            body.extend([&[0][..], &len.to_be_bytes(), message, &handles].concat());
        }
        [&body[..], &self.tail].concat()
    }
}

impl Handle {
    fn field(&self, responses: &[Result<Bytes>]) -> Option<Vec<u8>> {
        let mut rest = &responses.get(self.call as usize)?.as_ref().ok()?[..];
        let (number, kind) = decode_key(&mut rest).ok()?;
        let (value, mut field) = (rest, Vec::new());
        skip_field(kind, number, &mut rest, DecodeContext::default()).ok()?;
        encode_key(self.field.clamp(1, 100), kind, &mut field);
        field.extend(&value[..value.len() - rest.len()]);
        Some(field)
    }
}

/// Replaces [`INCARNATION`] where it is in hexadecimal or a varint, and keeps every length.
fn with_incarnation(mut body: Vec<u8>, incarnation: u64) -> Vec<u8> {
    let spellings = |number: u64| {
        let group = |at: u64| ((number >> (7 * at)) as u8 & 0x7f) | (u8::from(at < 8) << 7);
        [
            format!("{number:016x}").into_bytes(),
            (0..9).map(group).collect(),
        ]
    };
    for (old, new) in spellings(INCARNATION).iter().zip(spellings(incarnation)) {
        for at in 0..body.len() {
            if body[at] == old[0] && body[at..].starts_with(old) {
                body[at..][..new.len()].copy_from_slice(&new);
            }
        }
    }
    body
}

async fn answer(task: Arc<Task>, method: String, body: Vec<u8>) -> Result<Bytes> {
    let paths = ROUTES.paths().filter(|path| path.ends_with(&method));
    let request = http::Request::post(paths.min().unwrap_or("/"));
    let request = request
        .body(Body::new(Full::new(Bytes::from(body))))
        .unwrap();
    let response = ROUTES.answer(task, request).await?.collect().await;
    let response = response.map_err(|cause| error!(Internal, "{cause}"))?;
    let trailers = response.trailers().expect("a response ends with a status");
    if trailers["grpc-status"] != "0" {
        bail!(Unknown, "{trailers:?}");
    }
    let framed = response.to_bytes();
    Ok(framed.slice(framed.len().min(5)..))
}
