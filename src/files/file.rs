//! Reading a file at any offset.

use millrace_tensor::{Result, ResultExt, bail, error, try_vec};

use crate::registry::system_to_read;
use crate::{Reader, shown};

/// A regular file, open for reading at any offset from any thread.
pub struct File {
    reader: Box<dyn Reader>,
    name: String,
    size: u64,
    is_remote: bool,
}

impl File {
    /// Opens a file.
    pub fn open(name: impl AsRef<[u8]>) -> Result<Self> {
        let name = name.as_ref();
        let system = system_to_read(name)?;
        let (reader, size) = system.open(name)?;
        Ok(Self {
            reader,
            name: shown(name).into_owned(),
            size,
            is_remote: system.is_remote(),
        })
    }

    /// Whether each read may cost a round trip, so that reads should be few and large.
    pub(crate) fn is_remote(&self) -> bool {
        self.is_remote
    }

    /// The name, for messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size in bytes when it was opened.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Fills `target` from `offset`. A file that ends first gives `OutOfRange`.
    pub fn read_at(&self, offset: u64, target: &mut [u8]) -> Result<()> {
        let count = self.read_some(offset, target)?;
        if count < target.len() {
            let (name, len) = (&self.name, target.len());
            bail!(
                OutOfRange,
                "{name} has {count} bytes at offset {offset}, but {len} are needed"
            );
        }
        Ok(())
    }

    /// Fills `target` from `offset`, or as much of it as the file has, and says how much that was.
    pub fn read_some(&self, offset: u64, target: &mut [u8]) -> Result<usize> {
        match target {
            [] => Ok(0),
            _ => self.reader.read_at(offset, target),
        }
    }

    /// Checks that the file has `len` bytes at `offset`, before memory is set aside for them.
    pub fn check_range(&self, offset: u64, len: u64) -> Result<usize> {
        let fits = offset.checked_add(len).is_some_and(|end| end <= self.size);
        usize::try_from(len).ok().filter(|_| fits).ok_or_else(|| {
            let Self { name, size, .. } = self;
            error!(
                OutOfRange,
                "{name} ends after {size} bytes, but {len} are needed at offset {offset}"
            )
        })
    }

    /// Reads `len` bytes from `offset`.
    pub fn read_range(&self, offset: u64, len: u64) -> Result<Vec<u8>> {
        let len = self.check_range(offset, len)?;
        let mut bytes = try_vec(len).within(|| &self.name)?;
        bytes.resize(len, 0);
        self.read_at(offset, &mut bytes)?;
        Ok(bytes)
    }
}

/// Reads a whole file.
pub fn read(name: impl AsRef<[u8]>) -> Result<Vec<u8>> {
    let file = File::open(name)?;
    file.read_range(0, file.size)
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::fs;
    use std::os::unix::ffi::OsStrExt;

    use millrace_tensor::Code;

    use super::*;
    use crate::{exists, join};

    #[test]
    fn reads_paths_and_file_uris() {
        let folder = tempfile::tempdir().unwrap();
        let name = join(folder.path().as_os_str().as_bytes(), b"not utf-8 \xff");
        assert_eq!(exists(&name), Ok(false));
        fs::write(OsStr::from_bytes(&name), "race").unwrap();
        assert_eq!(exists(&name), Ok(true));
        assert_eq!(exists(join(&name, "below")), Ok(false));
        for prefix in ["", "file://", "file://localhost"] {
            assert_eq!(read([prefix.as_bytes(), &name].concat()).unwrap(), b"race");
        }
        let file = File::open(&name).unwrap();
        assert_eq!(file.read_range(1, 3).unwrap(), b"ace");
        assert_eq!(
            file.read_range(1, u64::MAX).unwrap_err().code(),
            Code::OutOfRange
        );
        assert_eq!(
            file.read_at(3, &mut [0; 2]).unwrap_err().code(),
            Code::OutOfRange
        );
    }

    #[test]
    fn errors_have_tensorflows_code_and_name_the_file() {
        for (name, code) in [
            ("no/such/file", Code::NotFound),
            ("/", Code::FailedPrecondition),
            ("nul\0inside", Code::InvalidArgument),
            ("unheard://bucket/file", Code::Unimplemented),
        ] {
            let error = read(name).unwrap_err();
            assert_eq!(error.code(), code, "{error}");
            assert!(error.message().contains(name), "{error}");
        }
    }
}
