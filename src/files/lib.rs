//! File access and checkpoints. Whatever touches a file goes through this crate.

#![forbid(unsafe_code)]

mod checkpoint;
mod checksum;
mod file;
mod glob;
mod os_error;
mod record;
mod stream;
mod write;

pub use checkpoint::{Checkpoint, MergeOptions, Saved, SliceSpec};
pub use file::{File, append, exists, join, read};
pub use glob::matching;
pub use os_error::io_error;
pub use record::{RecordWriter, frame_record};
pub use stream::{Compression, Stream};
pub use write::{GrowingFile, NewFile, create_folders, write};
