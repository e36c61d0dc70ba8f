//! Local files, where `std::fs` has no portable way.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{
    DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, lchown,
};
use std::path::Path;

use rustix::fs::{CWD, RenameFlags, renameat_with};

pub use super::folder::Folder;

/// The system refuses a path of this many bytes or more.
pub const PATH_LIMIT: usize = libc::PATH_MAX as usize;

/// Where temporary files go if the environment does not say.
pub const TEMPORARY_FOLDER: &str = "/tmp";

/// The reverse of [`OsStr::as_encoded_bytes`], for any bytes.
pub fn name(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(bytes)
}

/// What tells a file from all others, whatever its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The volume that holds it.
    pub volume: u64,
    /// Its number on that volume.
    pub number: u64,
}

/// Which file this is.
pub fn identity(file: &Metadata) -> Identity {
    Identity {
        volume: file.dev(),
        number: file.ino(),
    }
}

/// Whether no name leads to an open file.
pub fn is_nameless(file: &Metadata) -> bool {
    file.nlink() == 0
}

/// When a file was last written, in nanoseconds since 1970. It saturates.
pub fn modified(file: &Metadata) -> i64 {
    let whole_seconds = file.mtime().saturating_mul(1_000_000_000);
    whole_seconds.saturating_add(file.mtime_nsec())
}

/// Options with which opening a pipe does not wait for its other end.
pub fn without_waiting() -> OpenOptions {
    let mut options = File::options();
    options.custom_flags(libc::O_NONBLOCK);
    options
}

/// Reads once, at an offset. Several threads may do so at a time.
pub fn read_at(file: &File, offset: u64, target: &mut [u8]) -> io::Result<usize> {
    file.read_at(target, offset)
}

/// Makes a file that only its owner may use. It fails if the name is taken.
pub fn create_private_file(path: &Path) -> io::Result<File> {
    (File::options().write(true).create_new(true).mode(0o600)).open(path)
}

/// Makes a folder that only its owner may use. It fails if the name is taken.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

/// Lets a folder's owner do anything with it, and others nothing.
pub fn make_folder_private(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o700))
}

/// Opens a folder so that it can be locked. It fails for anything else, even a link to one.
pub fn open_folder(path: &Path) -> io::Result<File> {
    let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
    File::options().read(true).custom_flags(flags).open(path)
}

/// Gives `to` the owner and group of `from`, or else its group alone. It follows no link.
pub fn copy_owner(from: &Metadata, to: &Path) -> io::Result<()> {
    lchown(to, Some(from.uid()), Some(from.gid())).or_else(|_| lchown(to, None, Some(from.gid())))
}

/// Swaps two files or folders in one step. A volume that cannot do so answers `EINVAL`.
pub fn exchange(first: &Path, second: &Path) -> io::Result<()> {
    renameat_with(CWD, first, CWD, second, RenameFlags::EXCHANGE).map_err(io::Error::from)
}
