//! The kernel interface, the planner and the executor.
//!
//! A [`Callable`] lowers part of a graph to a [`Program`], simplifies it, specialises it on the
//! shapes that it is fed, fuses it, and keeps the resulting [`Plan`]s. What an op means comes
//! from the [`Registry`].

#![forbid(unsafe_code)]

mod callable;
mod device;
mod evaluator;
pub mod fork;
mod hash;
mod kernel;
mod kernel_list;
mod lanes;
pub mod log;
mod optimizer;
mod passes;
mod plan;
mod plugin;
mod prepared_op;
mod profile;
mod program;
mod registry;
mod run_control;
mod runtime;
mod state;
mod trace;

pub use callable::Callable;
pub use device::{Device, DeviceSpec, LOCAL_TASK};
pub use hash::murmur;
pub use kernel::{
    Context, Inputs, Iteration, Kernel, Operation, Outputs, Scratch, Setup, Workspace, kernel,
};
pub use lanes::Lanes;
pub use millrace_files::{Access, Trust};
pub use optimizer::{Optimizer, OptimizerPass};
pub use passes::{Editor, Rewrite, Rule, Sweep};
pub use plan::Plan;
pub use plugin::{Additions, Origin, PluginKernel, PreparePlugin};
pub use prepared_op::{PreparedOp, checked_types};
pub use profile::{Profile, StepRecord};
pub use program::{Fact, Node, NodeId, Program, Value};
pub use registry::{Flow, OpEntry, Prepare, Registry};
pub use run_control::RunControl;
pub use runtime::{Runtime, RuntimeConfig, RuntimeOptions};
pub use state::{
    Cancellation, Constant, Courier, Delivery, Handle, HeldVariable, Packed, Parcel, Rendezvous,
    Resources, Variable, resource_name,
};
