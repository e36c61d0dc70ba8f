//! Calls between processes. tonic keeps the connections; messages go into its bodies as lists of
//! buffers, since its codecs would copy every tensor and be compiled again for every method.

mod framing;
mod listener;
mod peer;
mod recall;
mod routes;
mod runtime;
mod socket;
mod status;
mod wire;

use std::marker::PhantomData;

pub use framing::{Inbox, Outbox};
pub(crate) use listener::Listener;
pub use peer::Peer;
pub(crate) use peer::split_address;
pub use routes::Routes;
pub(crate) use runtime::detach;
pub use runtime::{BoxFuture, Spawned, block_on, blocking, spawn, within};
pub use status::{error_in_body, status_for_body};
pub use wire::{Payload, Wire};

/// The flow-control window of a call and of a connection: large, so that tensors flow unchecked.
const WINDOW: u32 = 1 << 30;

/// The largest HTTP/2 frame that is accepted. The default, 16 KB, costs a system call for each.
const FRAME: u32 = 1 << 20;

/// A method of a service, with the types of its request and its response.
pub struct Method<Request, Response> {
    path: &'static str,
    types: PhantomData<fn(Request) -> Response>,
}

impl<Request, Response> Method<Request, Response> {
    /// The method at `/package.Service/Method`.
    pub const fn new(path: &'static str) -> Self {
        let types = PhantomData;
        Self { path, types }
    }
}
