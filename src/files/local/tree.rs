//! Deleting a local tree.
//!
//! Every step is relative to the one open folder. So the depth has no limit, and a folder that
//! someone swaps for a link meanwhile cannot lead the walk outside.

use std::io::{self, ErrorKind};

use millrace_compute::host::os::fs::{Folder, Identity};
use millrace_tensor::{Error, Result, error};

use crate::system::Tally;
use crate::{Undeleted, io_error, shown};

/// A folder on the way from the root to the open one.
struct Level {
    name: Vec<u8>,
    identity: Identity,
    unvisited: Vec<Vec<u8>>,
}

#[derive(Default)]
struct Walk {
    levels: Vec<Level>,
    tally: Tally,
}

pub(super) fn delete(root: &[u8]) -> Result<(), Undeleted> {
    let mut walk = Walk::default();
    (Folder::WORKING.is_folder(root)).map_err(|cause| walk.error(root, &cause))?;
    let mut open = walk.visit(&Folder::WORKING, root.to_vec());
    while let (Some(folder), Some(level)) = (open.take(), walk.levels.last_mut()) {
        open = match level.unvisited.pop() {
            Some(child) => walk.visit(&folder, child).or(Some(folder)),
            None => walk.leave(folder),
        };
    }
    walk.tally.finish()
}

impl Walk {
    /// Deletes a file, or enters a folder and gives it.
    fn visit(&mut self, parent: &Folder, name: Vec<u8>) -> Option<Folder> {
        if !parent.is_folder(&name).unwrap_or(false) {
            self.note(false, &name, parent.delete_file(&name));
            return None;
        }
        let entered = parent.open(&name);
        match entered.and_then(|(folder, identity)| Ok((folder.children()?, folder, identity))) {
            Ok((unvisited, folder, identity)) => {
                self.levels.push(Level {
                    name,
                    identity,
                    unvisited,
                });
                Some(folder)
            }
            Err(cause) => {
                // An empty folder can go although it cannot be read.
                let removed = parent.delete_folder(&name);
                self.note(true, &name, removed.or(Err(cause)));
                None
            }
        }
    }

    /// Deletes the open folder, and gives the one above unless the walk is over.
    fn leave(&mut self, folder: Folder) -> Option<Folder> {
        let Level { name, .. } = self.levels.pop()?;
        let Some(above) = self.levels.last() else {
            self.note(true, &name, Folder::WORKING.delete_folder(&name));
            return None;
        };
        let error = match folder.open(b"..") {
            Ok((parent, identity)) if identity == above.identity => {
                self.note(true, &name, parent.delete_folder(&name));
                return Some(parent);
            }
            Ok(_) => error!(
                Aborted,
                "{} was moved while it was being deleted",
                self.path(&name)
            ),
            Err(cause) => self.error(&name, &cause),
        };
        for _ in 0..=self.levels.len() {
            self.tally.note(true, Err(error.clone()));
        }
        None
    }

    fn note(&mut self, is_folder: bool, name: &[u8], outcome: io::Result<()>) {
        // What someone else has deleted meanwhile is gone all the same.
        if let Err(cause) = outcome
            && cause.kind() != ErrorKind::NotFound
        {
            self.tally.note(is_folder, Err(self.error(name, &cause)));
        }
    }

    fn error(&self, name: &[u8], cause: &io::Error) -> Error {
        io_error(self.path(name), cause)
    }

    fn path(&self, name: &[u8]) -> String {
        let folders = self.levels.iter().map(|level| shown(&level.name));
        Vec::from_iter(folders.chain([shown(name)])).join("/")
    }
}
