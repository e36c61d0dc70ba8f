//! Eager execution across tasks: TensorFlow's eager service, and its client.
//!
//! A context has the same number in every task. Its client and the servers are alike in that each
//! is a [`member::Member`], which runs an op here, or on another task, or in parts on several.

mod client;
mod kernels;
mod library;
mod link;
mod member;
mod numbers;
mod pipeline;
mod served;
mod service;
mod spanning;
mod value;
mod view;
mod wait;

pub use client::{Client, Patience};
pub(crate) use service::serve;

use crate::messages::Empty;
use crate::messages::eager::{
    CloseContextRequest, CreateContextRequest, CreateContextResponse, EnqueueRequest,
    EnqueueResponse, KeepAliveRequest, KeepAliveResponse, QueueResponse,
    RunComponentFunctionRequest, UpdateContextRequest, UpdateContextResponse,
};
use crate::rpc::Method;

const CREATE_CONTEXT: Method<CreateContextRequest, CreateContextResponse> =
    Method::new("/tensorflow.eager.EagerService/CreateContext");
const UPDATE_CONTEXT: Method<UpdateContextRequest, UpdateContextResponse> =
    Method::new("/tensorflow.eager.EagerService/UpdateContext");
const ENQUEUE: Method<EnqueueRequest, EnqueueResponse> =
    Method::new("/tensorflow.eager.EagerService/Enqueue");
const STREAMING_ENQUEUE: Method<EnqueueRequest, EnqueueResponse> =
    Method::new("/tensorflow.eager.EagerService/StreamingEnqueue");
const WAIT_QUEUE_DONE: Method<KeepAliveRequest, Empty> =
    Method::new("/tensorflow.eager.EagerService/WaitQueueDone");
const RUN_COMPONENT_FUNCTION: Method<RunComponentFunctionRequest, QueueResponse> =
    Method::new("/tensorflow.eager.EagerService/RunComponentFunction");
const KEEP_ALIVE: Method<KeepAliveRequest, KeepAliveResponse> =
    Method::new("/tensorflow.eager.EagerService/KeepAlive");
const CLOSE_CONTEXT: Method<CloseContextRequest, Empty> =
    Method::new("/tensorflow.eager.EagerService/CloseContext");

/// The number of an op whose outputs come back with the response, and are not kept.
const UNKEPT: i64 = -1;
