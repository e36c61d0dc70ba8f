//! Sessions, and the loading and saving of SavedModels.

#![forbid(unsafe_code)]

mod memory;
mod options;
mod partial;
mod remote;
mod reset;
mod save;
mod saved_model;
mod seen;
mod session;
mod signature;

pub use memory::MemoryFolder;
pub use options::{SessionOptions, timeout};
pub use remote::{Connect, Master, Names};
pub use reset::reset;
pub use save::{SaveOptions, Signature};
pub use saved_model::{LoadedModel, init_op, load_saved_model, read_model};
pub use session::{Request, Session};
pub use signature::{Bound, ModelSignature, Port, Signatures};
