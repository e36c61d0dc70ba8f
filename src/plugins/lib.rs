//! Ops and kernels from plugins: all of it but the calls to and from C.
//!
//! An [`OpSpec`] becomes a signature and a [`KernelCode`] a kernel, and [`register`] puts them in
//! the registries, at once or as part of a library's [`Staged`] load. A kernel sees its [`Node`]
//! when it is created, and a [`Call`] each time that it runs.

#![forbid(unsafe_code)]

mod call;
mod kernel;
mod node;
mod rendezvous;
mod resources;
pub mod shapes;
mod spec;
mod staging;
mod variables;
mod variants;

pub use call::Call;
pub use kernel::{Construction, Instance, KernelCode, plugin_kernel};
pub use node::Node;
pub use rendezvous::Exchange;
pub use resources::DEFAULT_CONTAINER;
pub use spec::OpSpec;
pub use staging::{Staged, register};
pub use variables::{CopyTensor, VariableInfo, VariableLock};
