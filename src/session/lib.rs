//! Sessions and SavedModel loading.

#![forbid(unsafe_code)]

mod lanes;
mod options;
mod partial;
mod reset;
mod saved_model;
mod seen;
mod session;
mod trace;

pub use options::SessionOptions;
pub use reset::reset;
pub use saved_model::{LoadedModel, load_saved_model};
pub use session::{CPU_DEVICE, Request, Session};
