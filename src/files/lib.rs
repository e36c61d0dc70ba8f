//! File access and checkpoints. Whatever touches a file goes through this crate.

#![forbid(unsafe_code)]

mod checkpoint;
mod file;
mod os_error;

pub use checkpoint::{Checkpoint, SliceSpec};
pub use file::{File, append, exists, join, read};
pub use os_error::io_error;
