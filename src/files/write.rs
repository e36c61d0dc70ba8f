//! Making files and folders.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use millrace_tensor::{Error, Result};

use crate::file::local_path;
use crate::io_error;

/// A file that takes its name only once it is complete. Dropping it leaves nothing behind.
pub struct NewFile {
    file: BufWriter<fs::File>,
    name: String,
    /// Where it is written and where it belongs; `None` for a device, which is written directly.
    pending: Option<(PathBuf, PathBuf)>,
}

impl NewFile {
    /// Starts a file in a folder that exists. An older file of that name lends its permissions.
    pub fn create(name: impl AsRef<[u8]>) -> Result<Self> {
        let path = local_path(name.as_ref())?;
        let name = String::from_utf8_lossy(name.as_ref()).into_owned();
        let (file, pending) = open_stand_in(path).map_err(|error| io_error(&name, &error))?;
        Ok(Self {
            file: BufWriter::with_capacity(1 << 16, file),
            name,
            pending,
        })
    }

    /// Adds bytes to the end.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        (self.file.write_all(bytes)).map_err(|error| io_error(&self.name, &error))
    }

    /// Hands what has been appended to the system, so that a full disk shows now.
    pub fn flush(&mut self) -> Result<()> {
        (self.file.flush()).map_err(|error| io_error(&self.name, &error))
    }

    /// Gives the file its name.
    pub fn finish(mut self) -> Result<()> {
        let finished = self.file.flush().and_then(|()| match &self.pending {
            Some((temporary, target)) => fs::rename(temporary, target),
            None => Ok(()),
        });
        finished.map_err(|error| io_error(&self.name, &error))?;
        self.pending = None;
        Ok(())
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if let Some((temporary, _)) = &self.pending {
            _ = fs::remove_file(temporary);
        }
    }
}

fn open_stand_in(path: &Path) -> io::Result<(fs::File, Option<(PathBuf, PathBuf)>)> {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    // Opening the old file shows whether it may be written. A pipe must not wait for a reader.
    let mut options = fs::File::options();
    options.write(true).custom_flags(libc::O_NONBLOCK);
    let (target, permissions) = match options.open(path) {
        Ok(old) if !old.metadata()?.is_file() => return Ok((old, None)),
        Ok(old) => (path.canonicalize()?, Some(old.metadata()?.permissions())),
        Err(error) if error.kind() == io::ErrorKind::NotFound && path.file_name().is_some() => {
            (path.to_owned(), None)
        }
        Err(error) => return Err(error),
    };
    options.create_new(true);
    loop {
        let (process, count) = (std::process::id(), COUNT.fetch_add(1, Relaxed));
        let temporary = target.with_file_name(format!(".millrace-{process}-{count}.tmp"));
        match options.open(&temporary) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            opened => {
                let file = opened?;
                // Some file systems have no permissions to set.
                _ = permissions.map(|permissions| file.set_permissions(permissions));
                return Ok((file, Some((temporary, target))));
            }
        }
    }
}

/// A file that others may read while it grows.
pub struct GrowingFile {
    file: fs::File,
    name: String,
    size: u64,
}

impl GrowingFile {
    /// Makes an empty file, whose name must be free.
    pub fn create(name: impl AsRef<[u8]>) -> Result<Self> {
        let path = local_path(name.as_ref())?;
        let name = String::from_utf8_lossy(name.as_ref()).into_owned();
        let opened = fs::File::options().append(true).create_new(true).open(path);
        Ok(Self {
            file: opened.map_err(|error| io_error(&name, &error))?,
            name,
            size: 0,
        })
    }

    /// Hands all of `bytes` to the system, or none of them.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if let Err(error) = self.file.write_all(bytes) {
            _ = self.file.set_len(self.size);
            return Err(io_error(&self.name, &error));
        }
        self.size += bytes.len() as u64;
        Ok(())
    }
}

/// Makes a folder and its parents, unless they are there.
pub fn create_folders(name: impl AsRef<[u8]>) -> Result<()> {
    let name = name.as_ref();
    fs::create_dir_all(local_path(name)?).map_err(|error| folder_error(name, &error))
}

/// Makes the folders that a file of this name needs.
pub(crate) fn create_folders_for(name: &[u8]) -> Result<()> {
    let folder = local_path(name)?.parent();
    folder
        .map_or(Ok(()), fs::create_dir_all)
        .map_err(|error| folder_error(name, &error))
}

/// Replaces a whole file, and makes the folders that it needs.
pub fn write(name: impl AsRef<[u8]>, contents: &[u8]) -> Result<()> {
    let name = name.as_ref();
    create_folders_for(name)?;
    let mut file = NewFile::create(name)?;
    file.append(contents)?;
    file.finish()
}

fn folder_error(name: &[u8], error: &io::Error) -> Error {
    let name = String::from_utf8_lossy(name);
    match error.kind() {
        io::ErrorKind::AlreadyExists => {
            io_error(name, &io::Error::from_raw_os_error(libc::ENOTDIR))
        }
        _ => io_error(name, error),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn an_unfinished_file_leaves_the_old_one_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("kept");
        write(path.as_os_str().as_bytes(), b"old").unwrap();
        let mut file = NewFile::create(path.as_os_str().as_bytes()).unwrap();
        file.append(&[0; 1 << 17]).unwrap();
        drop(file);
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    #[test]
    fn writes_through_a_link() {
        let folder = tempfile::tempdir().unwrap();
        let [target, link] = ["target", "link"].map(|name| folder.path().join(name));
        fs::write(&target, "old").unwrap();
        std::os::unix::fs::symlink(&target, &link).unwrap();
        write(link.as_os_str().as_bytes(), b"new").unwrap();
        assert_eq!(fs::read(&target).unwrap(), b"new");
        assert!(link.is_symlink());
    }
}
