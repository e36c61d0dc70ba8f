//! This machine's folder for temporary files.

use std::env;
use std::ffi::OsString;

use millrace_compute::host::os::fs::{TEMPORARY_FOLDER, create_private_file};
use millrace_tensor::{Result, error};

use super::{failed, path};
use crate::{join, name};

/// The first folder that exists of those that TensorFlow tries, with a slash at its end.
pub fn temporary_folder() -> Result<Vec<u8>> {
    let named = ["TEST_TMPDIR", "TMPDIR", "TMP"]
        .into_iter()
        .filter_map(env::var_os);
    let mut folders = (named.chain([TEMPORARY_FOLDER.into()])).map(OsString::into_encoded_bytes);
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
    create_private_file(path(&name)).map_err(failed(&name))?;
    Ok(name)
}
