//! Working within an open folder, whatever happens to the names that led to it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, fstat, openat, statat, unlinkat};

use super::fs::Identity;

/// An open folder, from which its methods take their names. None follows a link that ends a name.
pub struct Folder(Option<OwnedFd>);

impl Folder {
    /// The working directory.
    pub const WORKING: Self = Self(None);

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.0.as_ref().map_or(CWD, AsFd::as_fd)
    }

    /// Whether `name` is a folder.
    pub fn is_folder(&self, name: &[u8]) -> io::Result<bool> {
        let mode = statat(self.descriptor(), name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
        Ok(FileType::from_raw_mode(mode) == FileType::Directory)
    }

    /// Opens another folder, which may be `..`.
    pub fn open(&self, name: &[u8]) -> io::Result<(Self, Identity)> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let folder = openat(self.descriptor(), name, flags, Mode::empty())?;
        let stat = fstat(&folder)?;
        let (volume, number) = (stat.st_dev, stat.st_ino);
        Ok((Self(Some(folder)), Identity { volume, number }))
    }

    /// The names in a folder that [`Self::open`] gave. This opens it again as `.`, and so fails for
    /// one that could not be left through `..`.
    pub fn children(&self) -> io::Result<Vec<Vec<u8>>> {
        let entries = Dir::read_from(self.descriptor())?;
        let names = entries.map(|entry| Ok(entry?.file_name().to_bytes().to_vec()));
        names
            .filter(|name| !matches!(name.as_deref(), Ok(b"." | b"..")))
            .collect()
    }

    /// Deletes anything but a folder.
    pub fn delete_file(&self, name: &[u8]) -> io::Result<()> {
        Ok(unlinkat(self.descriptor(), name, AtFlags::empty())?)
    }

    /// Deletes an empty folder.
    pub fn delete_folder(&self, name: &[u8]) -> io::Result<()> {
        Ok(unlinkat(self.descriptor(), name, AtFlags::REMOVEDIR)?)
    }
}
