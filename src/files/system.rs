//! What a file system must do.

use millrace_tensor::{Error, Result, bail};

use crate::{defaults, shown};

/// What is known of a file or folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    /// In bytes.
    pub size: u64,
    /// In nanoseconds since 1970.
    pub modified: i64,
    /// Whether it is a folder.
    pub is_folder: bool,
}

/// What stayed when a tree was to be deleted.
#[derive(Debug)]
pub struct Undeleted {
    /// How many files and links.
    pub files: u64,
    /// How many folders.
    pub folders: u64,
    /// Why the first of them stayed.
    pub error: Error,
}

/// A tree that could not even be entered counts as one folder.
impl From<Error> for Undeleted {
    fn from(error: Error) -> Self {
        Self {
            files: 0,
            folders: 1,
            error,
        }
    }
}

impl From<Undeleted> for Error {
    fn from(undeleted: Undeleted) -> Self {
        undeleted.error
    }
}

/// The running count of what a deletion had to leave.
#[derive(Default)]
pub(crate) struct Tally(Option<Undeleted>);

impl Tally {
    pub(crate) fn note(&mut self, is_folder: bool, outcome: Result<()>) {
        let Err(error) = outcome else { return };
        let (files, folders) = (0, 0);
        let left = self.0.get_or_insert(Undeleted {
            files,
            folders,
            error,
        });
        left.folders += u64::from(is_folder);
        left.files += u64::from(!is_folder);
    }

    pub(crate) fn finish(self) -> Result<(), Undeleted> {
        self.0.map_or(Ok(()), Err)
    }
}

/// An open file that threads may read at once.
pub trait Reader: Send + Sync {
    /// Fills `target` from `offset` and gives the count, which is short only at the file's end.
    fn read_at(&self, offset: u64, target: &mut [u8]) -> Result<usize>;
}

/// [`Reader::read_at`] for a file that is in memory.
pub fn read_from_slice(file: &[u8], offset: u64, target: &mut [u8]) -> usize {
    let rest = file.get(offset as usize..).unwrap_or_default();
    let count = rest.len().min(target.len());
    target[..count].copy_from_slice(&rest[..count]);
    count
}

/// An open file that grows at its end. One that is dropped unclosed may lose what it was given.
pub trait Writer: Send {
    /// Adds bytes.
    fn append(&mut self, bytes: &[u8]) -> Result<()>;

    /// Hands on what is buffered.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Waits until the contents would outlast a crash.
    fn sync(&mut self) -> Result<()> {
        self.flush()
    }

    /// Completes the file.
    fn close(self: Box<Self>) -> Result<()>;
}

/// The files of one scheme. Every method gets whole names, scheme included, and has the contract of
/// this crate's function of the same name.
#[allow(missing_docs)]
pub trait FileSystem: Send + Sync {
    /// Opens a regular file, and gives its size.
    fn open(&self, name: &[u8]) -> Result<(Box<dyn Reader>, u64)>;
    fn create(&self, name: &[u8]) -> Result<Box<dyn Writer>>;
    fn open_to_append(&self, name: &[u8]) -> Result<Box<dyn Writer>>;
    fn stat(&self, name: &[u8]) -> Result<Stat>;
    /// In any order.
    fn list(&self, folder: &[u8]) -> Result<Vec<Vec<u8>>>;
    fn create_folder(&self, name: &[u8]) -> Result<()>;
    fn delete_file(&self, name: &[u8]) -> Result<()>;
    fn delete_folder(&self, name: &[u8]) -> Result<()>;
    fn rename(&self, from: &[u8], to: &[u8]) -> Result<()>;

    /// Whether each call may cost a round trip.
    fn is_remote(&self) -> bool {
        false
    }

    fn publishes_on_close(&self, _name: &[u8]) -> Result<bool> {
        Ok(false)
    }

    /// Starts a [`crate::NewFile`].
    fn create_whole(&self, name: &[u8]) -> Result<Box<dyn Writer>> {
        defaults::create_whole(name)
    }

    /// Starts a [`crate::GrowingFile`].
    fn create_growing(&self, name: &[u8]) -> Result<Box<dyn Writer>> {
        if self.find(name).is_ok() {
            bail!(AlreadyExists, "{} exists already", shown(name));
        }
        self.create(name)
    }

    /// Succeeds if there is something of this name.
    fn find(&self, name: &[u8]) -> Result<()> {
        self.stat(name).map(drop)
    }

    /// Fails if there is nothing of this name.
    fn is_folder(&self, name: &[u8]) -> Result<bool> {
        Ok(self.stat(name)?.is_folder)
    }

    fn create_folders(&self, name: &[u8]) -> Result<()> {
        defaults::create_folders(name)
    }

    fn delete_tree(&self, root: &[u8]) -> Result<(), Undeleted> {
        defaults::delete_tree(root)
    }

    fn copy(&self, from: &[u8], to: &[u8]) -> Result<()> {
        defaults::copy(from, to)
    }

    fn exchange(&self, first: &[u8], _second: &[u8]) -> Result<()> {
        let first = shown(first);
        bail!(
            Unimplemented,
            "the file system of {first} cannot exchange two names"
        )
    }

    /// In any order.
    fn matching(&self, pattern: &[u8]) -> Result<Vec<Vec<u8>>> {
        defaults::matching(pattern)
    }
}
