//! Replacing a local folder in one step, by building its successor beside it and exchanging the two.

use std::path::{Path, PathBuf};
use std::{fs, io};

use millrace_compute::host::os::fs::{exchange, identity};
use millrace_compute::host::os::{self, errno};
use millrace_tensor::Result;

use crate::{io_error, local_path};

/// A folder that is being built to take another's place. Dropping it leaves nothing behind.
pub struct Successor {
    target: PathBuf,
    /// A hidden folder beside the target, which holds the successor and, afterwards, its predecessor.
    site: PathBuf,
    /// Keeps other writers out of the site. It ends with the process, however that ends.
    lock: fs::File,
}

impl Successor {
    /// Waits for other writers of `folder`, and clears away what a killed one left. Gives `None` if
    /// the folder cannot be exchanged: it is not local, nothing can be made beside it, it holds the
    /// working directory, or its file system cannot.
    pub fn begin(folder: &[u8]) -> Result<Option<Self>> {
        let Some(path) = local_path(folder) else {
            return Ok(None);
        };
        match Self::begin_at(path) {
            Err(error) if is_unsupported(&error) => Ok(None),
            begun => begun.map_err(|error| io_error(path.display(), &error)),
        }
    }

    fn begin_at(path: &Path) -> io::Result<Option<Self>> {
        let path = std::path::absolute(path)?;
        let target = match (path.canonicalize(), path.parent().zip(path.file_name())) {
            (Err(error), Some((parent, name))) if error.kind() == io::ErrorKind::NotFound => {
                fs::create_dir_all(parent)?;
                parent.canonicalize()?.join(name)
            }
            (resolved, _) => resolved?,
        };
        let is_in_use = std::env::current_dir().is_ok_and(|current| current.starts_with(&target));
        let Some(name) = target.file_name().filter(|_| !is_in_use) else {
            return Ok(None);
        };
        let hidden = [b".", name.as_encoded_bytes(), b".millrace-save"].concat();
        let site = target.with_file_name(os::fs::name(&hidden));
        let lock = occupy(&site)?;
        let this = Self { target, site, lock };
        let (new, spare) = (this.path(), this.site.join("spare"));
        for folder in [&new, &spare] {
            remove_tree(folder)?;
            fs::create_dir(folder)?;
        }
        // Better to learn this now than after everything has been written.
        if let Ok(old) = fs::metadata(&this.target) {
            if identity(&old).volume != identity(&this.lock.metadata()?).volume {
                return Ok(None);
            }
            exchange(&new, &spare)?;
        }
        Ok(Some(this))
    }

    fn path(&self) -> PathBuf {
        self.site.join("new")
    }

    /// The name of the empty folder to fill.
    pub fn name(&self) -> Vec<u8> {
        self.path().into_os_string().into_encoded_bytes()
    }

    /// Puts the successor on the disk and in its place. It inherits each file that it has no version
    /// of, unless `is_obsolete` holds for the file's name within the folder. Gives `false`, having
    /// changed nothing, if it turns out that the folder cannot be exchanged.
    pub fn take_over(self, is_obsolete: &dyn Fn(&[u8]) -> bool) -> Result<bool> {
        match self.try_take_over(is_obsolete) {
            Ok(()) => Ok(true),
            Err(error) if is_unsupported(&error) => Ok(false),
            Err(error) => Err(io_error(self.target.display(), &error)),
        }
    }

    fn try_take_over(&self, is_obsolete: &dyn Fn(&[u8]) -> bool) -> io::Result<()> {
        let (staged, target) = (self.path(), &self.target);
        walk(&staged, |name, _| sync(&staged.join(name)))?;
        if target.try_exists()? {
            for folder in inherit(target, &staged, is_obsolete)?.iter().rev() {
                copy_access(&fs::metadata(target.join(folder))?, &staged.join(folder));
                sync(&staged.join(folder))?;
            }
            exchange(&staged, target)?;
            // Files that appeared in the meantime.
            _ = inherit(&staged, target, is_obsolete);
        } else {
            fs::rename(&staged, target)?;
        }
        // The save has happened, so it must not report a failure.
        _ = target.parent().map(sync);
        Ok(())
    }
}

impl Drop for Successor {
    fn drop(&mut self) {
        _ = remove_tree(&self.site);
        // A forked child would otherwise keep it locked.
        _ = self.lock.unlock();
    }
}

fn is_unsupported(error: &io::Error) -> bool {
    use errno::{EACCES, EBUSY, EINVAL, ENAMETOOLONG, ENOSYS, EOPNOTSUPP, EPERM, EROFS, EXDEV};
    matches!(
        errno::of(error),
        Some(EACCES | EBUSY | EINVAL | ENAMETOOLONG | ENOSYS | EOPNOTSUPP | EPERM | EROFS | EXDEV)
    )
}

fn sync(path: &Path) -> io::Result<()> {
    fs::File::open(path)?.sync_all()
}

/// Makes the folder if need be, and locks it.
fn occupy(site: &Path) -> io::Result<fs::File> {
    loop {
        match os::fs::create_private_folder(site) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let folder = match os::fs::open_folder(site) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            opened => opened?,
        };
        // Other failures mean that the file system has no locks.
        while (folder.lock()).is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {}
        // The writer before us has removed the folder that we waited for.
        let locked = identity(&folder.metadata()?).number;
        if fs::symlink_metadata(site).is_ok_and(|now| identity(&now).number == locked) {
            return Ok(folder);
        }
    }
}

/// Visits `root`, whose name is empty, and all below it, each folder before its contents. It follows
/// no link.
fn walk(
    root: &Path,
    mut visit: impl FnMut(&Path, &fs::Metadata) -> io::Result<()>,
) -> io::Result<()> {
    let mut pending = vec![(PathBuf::new(), fs::symlink_metadata(root)?)];
    while let Some((name, metadata)) = pending.pop() {
        visit(&name, &metadata)?;
        if metadata.is_dir() {
            for entry in fs::read_dir(root.join(&name))? {
                let entry = entry?;
                pending.push((name.join(entry.file_name()), entry.metadata()?));
            }
        }
    }
    Ok(())
}

/// Gives `new` a hard link to each file of `old` that it lacks, so that the file is never out of
/// reach, and one that is open for writing goes on growing. Returns the folders of `old`.
fn inherit(
    old: &Path,
    new: &Path,
    is_obsolete: &dyn Fn(&[u8]) -> bool,
) -> io::Result<Vec<PathBuf>> {
    let (volume, mut folders) = (identity(&fs::metadata(old)?).volume, Vec::new());
    walk(old, |name, theirs| {
        let (from, to) = (old.join(name), new.join(name));
        if theirs.is_dir() {
            if identity(theirs).volume != volume {
                return Err(errno::error(errno::EXDEV));
            }
            folders.push(name.to_owned());
            return fs::create_dir_all(to);
        }
        match fs::symlink_metadata(&to) {
            Ok(_) if theirs.is_symlink() => {}
            Ok(ours) if ours.is_dir() => {
                let message = format!("the file {} is where a folder belongs", name.display());
                return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
            }
            Ok(ours) if identity(&ours).number != identity(theirs).number => {
                copy_access(theirs, &to)
            }
            Ok(_) => {}
            Err(_) if is_obsolete(name.as_os_str().as_encoded_bytes()) => {}
            // Linux links only to files that one may write.
            Err(_) => match fs::hard_link(&from, &to) {
                Err(error) if is_unsupported(&error) && theirs.is_file() => {
                    fs::copy(&from, &to).and_then(|_| sync(&to))?;
                }
                linked => linked?,
            },
        }
        Ok(())
    })?;
    Ok(folders)
}

/// As far as the caller may, and the file system can.
fn copy_access(from: &fs::Metadata, to: &Path) {
    _ = os::fs::copy_owner(from, to);
    _ = fs::set_permissions(to, from.permissions());
}

/// Also if some of its folders are read-only.
fn remove_tree(root: &Path) -> io::Result<()> {
    match fs::remove_dir_all(root) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            walk(root, |name, metadata| match metadata.is_dir() {
                true => os::fs::make_folder_private(&root.join(name)),
                false => Ok(()),
            })?;
            fs::remove_dir_all(root)
        }
        removed => removed,
    }
}
