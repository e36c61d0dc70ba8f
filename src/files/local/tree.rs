//! Deleting a local tree.
//!
//! Every step is relative to the one open folder. So the depth has no limit, and a folder that
//! someone swaps for a link meanwhile cannot lead the walk outside.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use millrace_tensor::{Error, Result, error};
use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, fstat, openat, statat, unlinkat};
use rustix::io::{self, Errno};

use crate::system::Tally;
use crate::{Undeleted, io_error, shown};

/// A folder on the way from the root to the open one.
struct Level {
    name: Vec<u8>,
    /// The device and inode.
    identity: (u64, u64),
    unvisited: Vec<Vec<u8>>,
}

#[derive(Default)]
struct Walk {
    levels: Vec<Level>,
    tally: Tally,
}

pub(super) fn delete(root: &[u8]) -> Result<(), Undeleted> {
    let mut walk = Walk::default();
    is_folder(CWD, root).map_err(|errno| walk.error(root, errno))?;
    let mut open = walk.visit(CWD, root.to_vec());
    while let (Some(folder), Some(level)) = (open.take(), walk.levels.last_mut()) {
        open = match level.unvisited.pop() {
            Some(child) => walk.visit(folder.as_fd(), child).or(Some(folder)),
            None => walk.leave(folder),
        };
    }
    walk.tally.finish()
}

impl Walk {
    /// Deletes a file, or enters a folder and gives it.
    fn visit(&mut self, parent: BorrowedFd<'_>, name: Vec<u8>) -> Option<OwnedFd> {
        if is_folder(parent, &name) != Ok(true) {
            self.note(false, &name, unlinkat(parent, &*name, AtFlags::empty()));
            return None;
        }
        let entered = open_folder(parent, &name);
        match entered.and_then(|(folder, identity)| Ok((children(&folder)?, folder, identity))) {
            Ok((unvisited, folder, identity)) => {
                self.levels.push(Level {
                    name,
                    identity,
                    unvisited,
                });
                Some(folder)
            }
            Err(errno) => {
                // An empty folder can go although it cannot be read.
                let removed = unlinkat(parent, &*name, AtFlags::REMOVEDIR);
                self.note(true, &name, removed.or(Err(errno)));
                None
            }
        }
    }

    /// Deletes the open folder, and gives the one above unless the walk is over.
    fn leave(&mut self, folder: OwnedFd) -> Option<OwnedFd> {
        let Level { name, .. } = self.levels.pop()?;
        let Some(above) = self.levels.last() else {
            self.note(true, &name, unlinkat(CWD, &*name, AtFlags::REMOVEDIR));
            return None;
        };
        let error = match open_folder(folder.as_fd(), b"..") {
            Ok((parent, identity)) if identity == above.identity => {
                self.note(true, &name, unlinkat(&parent, &*name, AtFlags::REMOVEDIR));
                return Some(parent);
            }
            Ok(_) => error!(
                Aborted,
                "{} was moved while it was being deleted",
                self.path(&name)
            ),
            Err(errno) => self.error(&name, errno),
        };
        for _ in 0..=self.levels.len() {
            self.tally.note(true, Err(error.clone()));
        }
        None
    }

    fn note(&mut self, is_folder: bool, name: &[u8], outcome: io::Result<()>) {
        // What someone else has deleted meanwhile is gone all the same.
        if let Some(errno) = outcome.err().filter(|&errno| errno != Errno::NOENT) {
            self.tally.note(is_folder, Err(self.error(name, errno)));
        }
    }

    fn error(&self, name: &[u8], errno: Errno) -> Error {
        io_error(self.path(name), &errno.into())
    }

    fn path(&self, name: &[u8]) -> String {
        let folders = self.levels.iter().map(|level| shown(&level.name));
        Vec::from_iter(folders.chain([shown(name)])).join("/")
    }
}

fn is_folder(parent: BorrowedFd<'_>, name: &[u8]) -> io::Result<bool> {
    let mode = statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
    Ok(FileType::from_raw_mode(mode) == FileType::Directory)
}

fn open_folder(parent: BorrowedFd<'_>, name: &[u8]) -> io::Result<(OwnedFd, (u64, u64))> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = openat(parent, name, flags, Mode::empty())?;
    let stat = fstat(&folder)?;
    Ok((folder, (stat.st_dev, stat.st_ino)))
}

/// This opens the folder again as `.`, and so fails for one that could not be left through `..`.
fn children(folder: &OwnedFd) -> io::Result<Vec<Vec<u8>>> {
    let names = Dir::read_from(folder)?.map(|entry| Ok(entry?.file_name().to_bytes().to_vec()));
    names
        .filter(|name| !matches!(name.as_deref(), Ok(b"." | b"..")))
        .collect()
}
