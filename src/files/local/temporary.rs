//! This machine's folder for temporary files.

use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;
use std::{env, fs};

use millrace_tensor::{Result, error};

use super::{failed, path};
use crate::{join, name};

/// The first folder that exists of those that TensorFlow tries, with a slash at its end.
pub fn temporary_folder() -> Result<Vec<u8>> {
    let named = ["TEST_TMPDIR", "TMPDIR", "TMP"]
        .into_iter()
        .filter_map(env::var_os);
    let mut folders = named.map(OsStringExt::into_vec).chain([b"/tmp".to_vec()]);
    let folder = folders.find(|folder| path(folder).is_dir());
    folder
        .map(|folder| join(folder, ""))
        .ok_or_else(|| error!(NotFound, "there is no folder for temporary files"))
}

/// Makes an empty file with a new name, which only its owner may use.
pub fn create_temporary_file(extension: &[u8]) -> Result<Vec<u8>> {
    let mut name = join(temporary_folder()?, name::unique());
    if !extension.is_empty() {
        name.push(b'.');
        name.extend(extension);
    }
    let created = fs::File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path(&name));
    created.map_err(failed(&name))?;
    Ok(name)
}
