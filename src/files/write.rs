//! Making files.

use millrace_tensor::Result;

use crate::registry::system_of;
use crate::{Writer, create_folders, name, open_to_append};

const BUFFER_BYTES: usize = 1 << 16;

/// A file that takes its name only once it is complete. Dropping it leaves nothing behind.
pub struct NewFile {
    writer: Box<dyn Writer>,
    buffer: Vec<u8>,
}

impl NewFile {
    /// Starts a file in a folder that exists. An older file of that name lends its permissions.
    pub fn create(name: impl AsRef<[u8]>) -> Result<Self> {
        let name = name.as_ref();
        Ok(Self {
            writer: system_of(name)?.create_whole(name)?,
            buffer: Vec::with_capacity(BUFFER_BYTES),
        })
    }

    /// Adds bytes to the end.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if self.buffer.len() + bytes.len() > BUFFER_BYTES {
            self.flush()?;
        }
        if bytes.len() >= BUFFER_BYTES {
            return self.writer.append(bytes);
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    /// Hands what has been appended to the system, so that a full disk shows now.
    pub fn flush(&mut self) -> Result<()> {
        // Not the writer's own `flush`, which on some stores publishes the file.
        if !self.buffer.is_empty() {
            self.writer.append(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    /// Gives the file its name.
    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        self.writer.close()
    }
}

/// A file that others may read while it grows. Dropping it closes it.
pub struct GrowingFile(Option<Box<dyn Writer>>);

impl GrowingFile {
    /// Makes an empty file, whose name must be free.
    pub fn create(name: impl AsRef<[u8]>) -> Result<Self> {
        let name = name.as_ref();
        Ok(Self(Some(system_of(name)?.create_growing(name)?)))
    }

    /// Hands `bytes` to the system. A local file takes all of them or none.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.0 {
            Some(writer) if !bytes.is_empty() => writer.append(bytes).and_then(|()| writer.flush()),
            _ => Ok(()),
        }
    }
}

impl Drop for GrowingFile {
    fn drop(&mut self) {
        // Every addition was flushed, and has had its error reported.
        _ = self.0.take().map(Writer::close);
    }
}

/// Adds bytes to the end of a file, which is created if it is not there.
pub fn append(name: impl AsRef<[u8]>, bytes: &[u8]) -> Result<()> {
    let mut file = open_to_append(name)?;
    file.append(bytes)?;
    file.close()
}

/// Makes the folders that a file of this name needs.
pub(crate) fn create_folders_for(name: &[u8]) -> Result<()> {
    name::parent(name).map_or(Ok(()), create_folders)
}

/// Replaces a whole file, and makes the folders that it needs.
pub fn write(name: impl AsRef<[u8]>, contents: &[u8]) -> Result<()> {
    let name = name.as_ref();
    create_folders_for(name)?;
    let mut file = NewFile::create(name)?;
    file.append(contents)?;
    file.finish()
}

#[cfg(test)]
mod tests {
    use std::fs;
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
