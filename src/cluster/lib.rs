//! TensorFlow's gRPC services, and their clients.
//!
//! A [`Server`] answers for one [`Task`] of a [`Cluster`]. Each service is a module that adds its
//! methods to the server's [`rpc::Routes`], and keeps its state in the task. Nothing here starts a
//! thread or opens a socket until a server or a peer is made.

#![forbid(unsafe_code)]

pub mod collective;
pub mod coordination;
pub mod eager;
mod layout;
mod master;
pub mod rpc;
mod server;
mod settings;
mod task;
pub mod tensors;
pub mod worker;

/// The messages of `schema/`, which follow the conventions of `millrace-proto`.
#[allow(missing_docs, clippy::large_enum_variant)]
pub mod messages {
    include!(concat!(env!("OUT_DIR"), "/messages.rs"));
    pub use tensorflow::*;
}

pub use layout::{Cluster, parse_task, task_name, task_of};
pub use master::connect;
pub use server::Server;
pub use settings::Settings;
pub use task::{Task, WorkerSession, unique_id};

/// Every method that a server answers.
pub fn routes() -> rpc::Routes {
    let mut routes = rpc::Routes::default();
    master::serve(&mut routes);
    worker::serve(&mut routes);
    eager::serve(&mut routes);
    coordination::serve(&mut routes);
    collective::serve(&mut routes);
    routes
}
