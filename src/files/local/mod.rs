//! This machine's files: plain paths and `file://`.

pub(crate) mod temporary;
mod tree;

use std::fs;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use millrace_compute::host::os::fs::without_waiting;
use millrace_compute::host::os::{self, errno};
use millrace_tensor::{Error, Result, bail};

use crate::defaults::{self, StandIn};
use crate::{FileSystem, Reader, Stat, Undeleted, Writer, io_error, name, shown};

pub(crate) struct Local;

fn path(name: &[u8]) -> &Path {
    Path::new(os::fs::name(name::path(name)))
}

/// The place on this machine that a name stands for, if it is a plain path or starts with `file://`.
pub fn local_path(name: &[u8]) -> Option<&Path> {
    matches!(name::split_scheme(name).0, b"" | b"file").then(|| path(name))
}

fn failed(name: &[u8]) -> impl Fn(io::Error) -> Error {
    move |error| io_error(shown(name), &error)
}

fn failed_move(from: &[u8], to: &[u8], error: &io::Error) -> Error {
    io_error(format_args!("{} to {}", shown(from), shown(to)), error)
}

impl FileSystem for Local {
    fn open(&self, name: &[u8]) -> Result<(Box<dyn Reader>, u64)> {
        let file = without_waiting()
            .read(true)
            .open(path(name))
            .map_err(failed(name))?;
        let metadata = file.metadata().map_err(failed(name))?;
        if !metadata.is_file() {
            bail!(FailedPrecondition, "{} is not a regular file", shown(name));
        }
        let name = name.to_vec();
        Ok((Box::new(Input { file, name }), metadata.len()))
    }

    fn create(&self, name: &[u8]) -> Result<Box<dyn Writer>> {
        let opened = without_waiting()
            .write(true)
            .create(true)
            .truncate(true)
            .open(path(name));
        Ok(Output::boxed(opened.map_err(failed(name))?, name, 1 << 13))
    }

    fn open_to_append(&self, name: &[u8]) -> Result<Box<dyn Writer>> {
        let opened = without_waiting().append(true).create(true).open(path(name));
        Ok(Output::boxed(opened.map_err(failed(name))?, name, 0))
    }

    /// Writes through a link, keeps an old file's permissions, and writes a device directly.
    fn create_whole(&self, name: &[u8]) -> Result<Box<dyn Writer>> {
        let path = path(name);
        // Opening the old file shows whether it may be written.
        let (target, permissions) = match without_waiting().write(true).open(path) {
            Ok(old) => {
                let metadata = old.metadata().map_err(failed(name))?;
                if !metadata.is_file() {
                    return Ok(Output::boxed(old, name, 0));
                }
                let target = path.canonicalize().map_err(failed(name))?;
                (target, Some(metadata.permissions()))
            }
            Err(error) if error.kind() == ErrorKind::NotFound && path.file_name().is_some() => {
                (path.to_owned(), None)
            }
            Err(error) => return Err(failed(name)(error)),
        };
        let target = target.as_os_str().as_encoded_bytes();
        let temporary = name::temporary_beside(target);
        let opened = without_waiting()
            .write(true)
            .create_new(true)
            .open(self::path(&temporary));
        let file = opened.map_err(failed(name))?;
        // Some file systems have no permissions to set.
        _ = permissions.map(|permissions| file.set_permissions(permissions));
        Ok(StandIn::boxed(
            Output::boxed(file, name, 0),
            temporary,
            target,
        ))
    }

    fn create_growing(&self, name: &[u8]) -> Result<Box<dyn Writer>> {
        let opened = without_waiting()
            .append(true)
            .create_new(true)
            .open(path(name));
        Ok(Box::new(AllOrNothing {
            file: opened.map_err(failed(name))?,
            name: name.to_vec(),
            size: 0,
        }))
    }

    fn stat(&self, name: &[u8]) -> Result<Stat> {
        let metadata = fs::metadata(path(name)).map_err(failed(name))?;
        Ok(Stat {
            size: metadata.len(),
            modified: os::fs::modified(&metadata),
            is_folder: metadata.is_dir(),
        })
    }

    fn list(&self, folder: &[u8]) -> Result<Vec<Vec<u8>>> {
        let entries = fs::read_dir(path(folder)).map_err(failed(folder))?;
        let names = entries.map(|entry| Ok(entry?.file_name().into_encoded_bytes()));
        names.collect::<io::Result<_>>().map_err(failed(folder))
    }

    fn create_folder(&self, name: &[u8]) -> Result<()> {
        fs::create_dir(path(name)).map_err(failed(name))
    }

    fn create_folders(&self, name: &[u8]) -> Result<()> {
        match name::path(name) {
            b"" => Ok(()),
            path => defaults::create_folders(path),
        }
    }

    fn delete_file(&self, name: &[u8]) -> Result<()> {
        fs::remove_file(path(name)).map_err(failed(name))
    }

    fn delete_folder(&self, name: &[u8]) -> Result<()> {
        fs::remove_dir(path(name)).map_err(failed(name))
    }

    fn delete_tree(&self, root: &[u8]) -> Result<(), Undeleted> {
        // With a slash at its end, a link would be followed.
        tree::delete(name::path(name::trimmed(root)))
    }

    fn rename(&self, from: &[u8], to: &[u8]) -> Result<()> {
        fs::rename(path(from), path(to)).map_err(|error| failed_move(from, to, &error))
    }

    fn exchange(&self, first: &[u8], second: &[u8]) -> Result<()> {
        os::fs::exchange(path(first), path(second)).map_err(|error| {
            let error = match errno::of(&error) {
                // This is how a volume says that it cannot.
                Some(errno::EINVAL) => errno::error(errno::EOPNOTSUPP),
                _ => error,
            };
            failed_move(first, second, &error)
        })
    }
}

struct Input {
    file: fs::File,
    name: Vec<u8>,
}

impl Reader for Input {
    fn read_at(&self, offset: u64, target: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < target.len() {
            match os::fs::read_at(&self.file, offset + filled as u64, &mut target[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(failed(&self.name)(error)),
            }
        }
        Ok(filled)
    }
}

struct Output {
    file: BufWriter<fs::File>,
    name: Vec<u8>,
}

impl Output {
    fn boxed(file: fs::File, name: &[u8], buffer_bytes: usize) -> Box<dyn Writer> {
        Box::new(Self {
            file: BufWriter::with_capacity(buffer_bytes, file),
            name: name.to_vec(),
        })
    }
}

impl Writer for Output {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(failed(&self.name))
    }

    fn flush(&mut self) -> Result<()> {
        self.file.flush().map_err(failed(&self.name))
    }

    fn sync(&mut self) -> Result<()> {
        self.flush()?;
        match self.file.get_ref().sync_all() {
            // A pipe or a terminal has nothing to store.
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
            outcome => outcome.map_err(failed(&self.name)),
        }
    }

    fn close(mut self: Box<Self>) -> Result<()> {
        self.flush()
    }
}

/// A file that takes back an addition which fails halfway.
struct AllOrNothing {
    file: fs::File,
    name: Vec<u8>,
    size: u64,
}

impl Writer for AllOrNothing {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if let Err(error) = self.file.write_all(bytes) {
            _ = self.file.set_len(self.size);
            return Err(failed(&self.name)(error));
        }
        self.size += bytes.len() as u64;
        Ok(())
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
