//! Eager execution: ops that run one at a time, on the same kernels as graphs.
//!
//! An [`Op`] records what its caller asks for. [`Context::execute`] uses that record as the key to
//! a prepared kernel, and runs it at once or on an [`Executor`]. Results are [`TensorHandle`]s.

#![forbid(unsafe_code)]

mod cache;
mod cancellation;
mod context;
mod custom;
mod engine;
mod execute;
mod executor;
mod functions;
mod handle;
pub mod monitoring;
mod op;
mod parallel;
mod per_thread;
mod placement;
mod remote;
mod tape;
mod tracer;
mod unified;

pub use cancellation::CancellationManager;
pub use context::{Context, ContextOptions};
pub use custom::{CustomDevice, CustomValue};
pub use executor::{Backlog, Executor, Ticket};
pub use handle::{SharedHandle, TensorHandle};
pub use op::{Attr, InputFact, Op};
pub use placement::PlacementPolicy;
pub use remote::{Cluster, Dispatch, RemoteValue, is_calling_op};
pub use tape::{CustomCall, CustomGradient, EagerEmitter, Tape};
pub use tracer::Tracing;
pub use unified::{AbstractOp, AbstractTensor, Mode, Trace, TracedTensor};
