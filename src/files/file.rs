//! Files by name. A name is any bytes: a local path, or a URI such as `file:///a/b`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use millrace_tensor::{Result, ResultExt, bail, error, try_vec};

use crate::io_error;

/// A regular file, open for reading at any offset from any thread.
#[derive(Debug)]
pub struct File {
    pub(crate) file: fs::File,
    name: String,
    size: u64,
}

impl File {
    /// Opens a file.
    pub fn open(name: impl AsRef<[u8]>) -> Result<Self> {
        let path = local_path(name.as_ref())?;
        let name = String::from_utf8_lossy(name.as_ref()).into_owned();
        // Opening a pipe would otherwise wait for a writer.
        let opened = fs::File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path);
        let file = opened.map_err(|error| io_error(&name, &error))?;
        let metadata = file.metadata().map_err(|error| io_error(&name, &error))?;
        if !metadata.is_file() {
            bail!(FailedPrecondition, "{name} is not a regular file");
        }
        Ok(Self {
            file,
            name,
            size: metadata.len(),
        })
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
        (self.file.read_exact_at(target, offset)).map_err(|error| io_error(&self.name, &error))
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

/// Adds bytes to the end of a file, which is created if it is not there.
pub fn append(name: impl AsRef<[u8]>, bytes: &[u8]) -> Result<()> {
    let name = name.as_ref();
    let opened = (fs::File::options().append(true).create(true))
        .custom_flags(libc::O_NONBLOCK)
        .open(local_path(name)?);
    (opened.and_then(|mut file| std::io::Write::write_all(&mut file, bytes)))
        .map_err(|error| io_error(String::from_utf8_lossy(name), &error))
}

/// Whether there is a file or folder of this name.
pub fn exists(name: impl AsRef<[u8]>) -> Result<bool> {
    let name = name.as_ref();
    match local_path(name)?.try_exists() {
        Err(error) if error.kind() == std::io::ErrorKind::NotADirectory => Ok(false),
        answer => answer.map_err(|error| io_error(String::from_utf8_lossy(name), &error)),
    }
}

/// The name of `child` in `folder`, with one slash between them.
pub fn join(folder: impl AsRef<[u8]>, child: impl AsRef<[u8]>) -> Vec<u8> {
    let (folder, child) = (folder.as_ref(), child.as_ref());
    if folder.is_empty() {
        return child.to_vec();
    }
    let folder = folder.strip_suffix(b"/").unwrap_or(folder);
    [folder, b"/", child.strip_prefix(b"/").unwrap_or(child)].concat()
}

/// The place on this machine that a name stands for.
pub(crate) fn local_path(name: &[u8]) -> Result<&Path> {
    let in_scheme = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'.';
    let (scheme, rest) = name.split_at(name.iter().take_while(in_scheme).count());
    let path = match rest.strip_prefix(b"://") {
        Some(location) if scheme == b"file" => {
            let host = location.iter().take_while(|&&byte| byte != b'/').count();
            &location[host..]
        }
        Some(_) if scheme.first().is_some_and(u8::is_ascii_alphabetic) => bail!(
            Unimplemented,
            "File system scheme '{}' not implemented (file: '{}')",
            scheme.escape_ascii(),
            String::from_utf8_lossy(name)
        ),
        _ => name,
    };
    Ok(Path::new(OsStr::from_bytes(path)))
}

#[cfg(test)]
mod tests {
    use millrace_tensor::Code;

    use super::*;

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

    #[test]
    fn joins_with_one_slash() {
        assert_eq!(join("a/", "/b"), b"a/b");
        assert_eq!(join("/", "b"), b"/b");
        assert_eq!(join("", "b"), b"b");
    }
}
