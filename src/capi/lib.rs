//! TensorFlow's C API, a module for each header.
//!
//! A function here converts its arguments, calls the core and sets the status. Its doc comment
//! becomes its comment in the header, and [`boundary`] has the rules that all of them follow.

#![allow(
    non_camel_case_types,
    clippy::upper_case_acronyms,
    reason = "the names are TensorFlow's"
)]
#![allow(
    clippy::missing_safety_doc,
    reason = "the contract is the C API's: `boundary` states it once, and each comment adds to it"
)]

pub mod boundary;
pub mod c_api;
pub mod c_api_experimental;
pub mod coordination;
pub mod eager;
pub mod env;
pub mod filesystem;
pub mod gradients;
pub mod grappler;
pub mod kernels;
pub mod kernels_experimental;
pub(crate) mod loader;
pub mod logging;
pub mod millrace;
pub mod model;
pub mod next_pluggable_device;
pub mod ops;
pub mod parallel_device;
pub mod rendezvous;
pub mod saved_model;
pub mod stream_executor;
pub mod tape;
pub mod tf_attrtype;
pub mod tf_buffer;
pub mod tf_datatype;
pub mod tf_file_statistics;
pub mod tf_status;
pub mod tf_tensor;
pub mod tf_tstring;
pub mod tsl_status;
pub mod untrusted;
#[cfg(not(feature = "cluster"))]
mod without_cluster;

#[global_allocator]
static ALLOCATOR: millrace_tensor::Allocator = millrace_tensor::Allocator;
