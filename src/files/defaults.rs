//! The larger operations made from the basic ones, for file systems that have no way of their own.

use millrace_tensor::{Code, Result, ResultExt, bail};

pub use crate::glob::matching;
use crate::name::{parent, temporary_beside, trimmed};
use crate::registry::system_of;
use crate::system::Tally;
use crate::{
    File, Undeleted, Writer, create, create_folder, delete_file, delete_folder, exists, is_folder,
    join, list, publishes_on_close, shown,
};

/// How much of a file is copied at a time.
const PIECE: u64 = 8 << 20;

/// A file under a temporary name, which closing changes to the real one.
pub(crate) struct StandIn {
    writer: Box<dyn Writer>,
    temporary: Temporary,
    target: Vec<u8>,
}

/// A file that is deleted on drop, unless the name has been taken out.
struct Temporary(Option<Vec<u8>>);

impl Drop for Temporary {
    fn drop(&mut self) {
        _ = self.0.take().map(delete_file);
    }
}

impl StandIn {
    pub(crate) fn boxed(
        writer: Box<dyn Writer>,
        temporary: Vec<u8>,
        target: &[u8],
    ) -> Box<dyn Writer> {
        Box::new(Self {
            writer,
            temporary: Temporary(Some(temporary)),
            target: target.to_vec(),
        })
    }
}

impl Writer for StandIn {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.writer.append(bytes)
    }

    fn close(mut self: Box<Self>) -> Result<()> {
        self.writer.close()?;
        if let Some(temporary) = &self.temporary.0 {
            crate::rename(temporary, &self.target)?;
        }
        self.temporary.0 = None;
        Ok(())
    }
}

/// Starts a file that appears only when it is closed.
pub fn create_whole(name: &[u8]) -> Result<Box<dyn Writer>> {
    if publishes_on_close(name).within(|| shown(name))? {
        return create(name);
    }
    let temporary = temporary_beside(name);
    let writer = create(&temporary).within(|| shown(name))?;
    Ok(StandIn::boxed(writer, temporary, name))
}

/// Finds out whether a file beside `name` stays unseen while it is open and after it is abandoned.
pub fn probe_publishing(name: &[u8]) -> Result<bool> {
    let name = temporary_beside(name);
    let mut probe = Temporary(Some(name.clone()));
    let mut writer = create(&name)?;
    writer.append(b"probe")?;
    let was_seen = exists(&name)?;
    drop(writer);
    let is_unseen = !was_seen && !exists(&name)?;
    probe.0.take_if(|_| is_unseen);
    Ok(is_unseen)
}

/// Makes the missing folders one by one, from the top.
pub fn create_folders(name: &[u8]) -> Result<()> {
    let (mut missing, mut next) = (Vec::new(), Some(trimmed(name)));
    while let Some(folder) = next {
        if is_folder(folder)? {
            break;
        }
        missing.push(folder);
        next = parent(folder);
    }
    for folder in missing.into_iter().rev() {
        match create_folder(folder) {
            // Another thread may have been quicker.
            Err(error) if error.code() == Code::AlreadyExists => {
                if !is_folder(folder)? {
                    bail!(FailedPrecondition, "{} is not a directory", shown(folder));
                }
            }
            outcome => outcome?,
        }
    }
    Ok(())
}

/// Deletes entry by entry.
pub fn delete_tree(root: &[u8]) -> Result<(), Undeleted> {
    let (system, root) = (system_of(root)?, trimmed(root));
    system.find(root)?;
    let (mut tally, mut pending, mut folders) = (Tally::default(), vec![root.to_vec()], Vec::new());
    while let Some(name) = pending.pop() {
        if !is_folder(&name).unwrap_or(false) {
            tally.note(false, delete_file(&name));
            continue;
        }
        // A link to a folder looks like a folder, except that it can be deleted as a file. When
        // that is forbidden, there is no telling which it is, so it is not entered.
        match delete_file(&name) {
            Ok(()) if exists(&name) == Ok(false) => continue,
            Err(error) if error.code() == Code::PermissionDenied => {
                tally.note(true, Err(error));
                continue;
            }
            _ => {}
        }
        match list(&name) {
            Ok(children) => {
                pending.extend(children.iter().map(|child| join(&name, child)));
                folders.push(name);
            }
            Err(error) => tally.note(true, delete_folder(&name).or(Err(error))),
        }
    }
    for folder in folders.iter().rev() {
        match delete_folder(folder) {
            // In an object store, a folder goes with the last thing in it.
            Err(error) if error.code() == Code::NotFound => {}
            outcome => tally.note(true, outcome),
        }
    }
    tally.finish()
}

/// Reads one file and writes the other.
pub fn copy(from: &[u8], to: &[u8]) -> Result<()> {
    pour(&File::open(from)?, system_of(to)?.create_whole(to)?)
}

/// Writes straight to `to`, for a file system that cannot rename. A copy that fails is deleted.
pub fn copy_in_place(from: &[u8], to: &[u8]) -> Result<()> {
    let (source, is_unseen) = (File::open(from)?, publishes_on_close(to)?);
    let target = create(to)?;
    pour(&source, target).inspect_err(|_| {
        if !is_unseen {
            _ = delete_file(to);
        }
    })
}

fn pour(source: &File, mut target: Box<dyn Writer>) -> Result<()> {
    let mut buffer = vec![0; source.size().min(PIECE) as usize];
    for offset in (0..source.size()).step_by(PIECE as usize) {
        let piece = &mut buffer[..(source.size() - offset).min(PIECE) as usize];
        source.read_at(offset, piece)?;
        target.append(piece)?;
    }
    target.close()
}
