//! File systems by URI scheme, and checkpoints. Whatever touches a file goes through this crate.
//!
//! A name is any bytes: a local path, or a URI whose scheme picks a [`FileSystem`].

#![forbid(unsafe_code)]

mod checkpoint;
mod checksum;
mod confinement;
pub mod defaults;
mod exchange;
mod file;
mod glob;
mod local;
pub mod name;
mod operations;
mod os_error;
mod ram;
mod record;
mod registry;
mod stream;
mod system;
mod write;

pub use checkpoint::{Checkpoint, MergeOptions, Saved, SliceSpec, Wanted};
pub use confinement::{Access, Confined, Confinement, Trust};
pub use exchange::Successor;
pub use file::{File, read};
pub use local::local_path;
pub use local::temporary::{create_temporary_file, temporary_folder};
pub use name::{join, shown};
pub use operations::{
    copy, create, create_folder, create_folders, delete_file, delete_folder, delete_tree, exchange,
    exists, is_folder, list, matching, open_to_append, publishes_on_close, rename, stat,
};
pub use os_error::io_error;
pub use record::{RecordWriter, frame_record};
pub use registry::{check_schemes, register};
pub use stream::{Compression, Stream, check_unpacked};
pub use system::{FileSystem, Reader, Stat, Undeleted, Writer, read_from_slice};
pub use write::{GrowingFile, NewFile, append, write};
