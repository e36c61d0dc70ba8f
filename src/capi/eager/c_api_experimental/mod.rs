//! `tensorflow/c/eager/c_api_experimental.h`.

pub mod cancellation;
pub mod context;
pub mod coordination;
pub mod custom_device;
pub mod executor;
pub mod handle;
pub mod monitoring;
pub mod op;
pub mod remote;
