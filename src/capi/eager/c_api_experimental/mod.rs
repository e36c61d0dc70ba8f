//! `tensorflow/c/eager/c_api_experimental.h`, without remote and custom devices.

pub mod cancellation;
pub mod context;
pub mod executor;
pub mod handle;
pub mod monitoring;
pub mod op;
