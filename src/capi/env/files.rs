//! Files and directories by name. A name is a local path, or a URI of any registered scheme.

use std::ffi::{CString, c_char};
use std::ptr::{null, null_mut};

use millrace_files as files;
use millrace_tensor::Result;

use crate::boundary::{c_str, delete, guard, write_items};
use crate::tf_file_statistics::TF_FileStatistics;
use crate::tf_status::TF_Status;

/// A list of strings, which `TF_StringStreamNext` goes through. Free it with `TF_StringStreamDone`.
pub struct TF_StringStream {
    strings: Vec<CString>,
    position: usize,
}

impl TF_StringStream {
    fn new(names: impl IntoIterator<Item = Vec<u8>>) -> Box<Self> {
        // No file's name has a NUL.
        let strings = names.into_iter().flat_map(CString::new).collect();
        Box::new(Self {
            strings,
            position: 0,
        })
    }
}

/// Runs `act` on a name, and reports the outcome.
///
/// # Safety
/// `name` is NULL or a string.
pub(crate) unsafe fn with_name<T>(
    name: *const c_char,
    parameter: &str,
    status: Option<&mut TF_Status>,
    act: impl FnOnce(&[u8]) -> Result<T>,
) -> Option<T> {
    // SAFETY: by the contract.
    guard(
        status,
        || act(unsafe { c_str(name, parameter) }?.to_bytes()),
    )
}

/// Makes a directory in one that exists. A name that is taken is `TF_ALREADY_EXISTS`. Here and below, a name is a
/// local path or a URI of any registered scheme.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CreateDir(dirname: *const c_char, status: Option<&mut TF_Status>) {
    let create = |name: &[u8]| match name {
        // The empty name is the working directory's.
        b"" => files::create_folder("."),
        _ => files::create_folder(name),
    };
    // SAFETY: the caller passes a string.
    unsafe { with_name(dirname, "dirname", status, create) };
}

/// Deletes a directory. One that is not empty is `TF_FAILED_PRECONDITION`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteDir(dirname: *const c_char, status: Option<&mut TF_Status>) {
    // SAFETY: the caller passes a string.
    unsafe {
        with_name(dirname, "dirname", status, |name| {
            files::delete_folder(name)
        })
    };
}

/// Deletes a file, or a directory and all in it. A link is deleted, and never followed.
///
/// It goes on past what it cannot delete, counts that, and reports the first reason. A `dirname` that is missing or
/// cannot be read counts as one directory. Either count may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteRecursively(
    dirname: *const c_char,
    undeleted_file_count: Option<&mut i64>,
    undeleted_dir_count: Option<&mut i64>,
    status: Option<&mut TF_Status>,
) {
    let mut counts = [0, 1];
    let delete_tree = |root: &[u8]| {
        let outcome = files::delete_tree(root);
        counts = outcome
            .as_ref()
            .map_or_else(|left| [left.files, left.folders], |()| [0, 0]);
        Ok(outcome?)
    };
    // SAFETY: the caller passes a string.
    unsafe { with_name(dirname, "dirname", status, delete_tree) };
    for (place, count) in [undeleted_file_count, undeleted_dir_count]
        .into_iter()
        .zip(counts)
    {
        if let Some(place) = place {
            *place = count.cast_signed();
        }
    }
}

/// Describes a file or directory. On failure `stats` stays as it is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FileStat(
    filename: *const c_char,
    stats: *mut TF_FileStatistics,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a string, and room for the answer.
    unsafe {
        with_name(filename, "filename", status, |name| {
            write_items(stats, 1, "stats", [files::stat(name)?.into()])
        })
    };
}

/// Deletes a file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteFile(filename: *const c_char, status: Option<&mut TF_Status>) {
    // SAFETY: the caller passes a string.
    unsafe {
        with_name(filename, "filename", status, |name| {
            files::delete_file(name)
        })
    };
}

/// The entries of a directory, sorted and without the directory's name in front. On failure the list is empty, and
/// must still be freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetChildren(
    filename: *const c_char,
    status: Option<&mut TF_Status>,
) -> Box<TF_StringStream> {
    // SAFETY: the caller passes a string.
    let names = unsafe { with_name(filename, "filename", status, |name| files::list(name)) };
    TF_StringStream::new(names.unwrap_or_default())
}

/// Sets `result` to the next string, which is valid until the list is freed. After the last, it sets NULL and returns
/// false.
#[unsafe(no_mangle)]
pub extern "C" fn TF_StringStreamNext(
    list: Option<&mut TF_StringStream>,
    result: Option<&mut *const c_char>,
) -> bool {
    let next = list.and_then(|list| {
        let string = list.strings.get(list.position)?;
        list.position += 1;
        Some(string.as_ptr())
    });
    if let Some(result) = result {
        *result = next.unwrap_or(null());
    }
    next.is_some()
}

/// Frees a list and its strings. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_StringStreamDone(list: Option<Box<TF_StringStream>>) {
    delete(list);
}

/// A list of the first directory that exists among `$TEST_TMPDIR`, `$TMPDIR`, `$TMP` and `/tmp`, with a slash at its
/// end.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GetLocalTempDirectories() -> Box<TF_StringStream> {
    TF_StringStream::new(guard(None, files::temporary_folder))
}

/// Makes an empty file in that directory, which only its owner may read, and returns its name, or NULL on failure.
/// Unless `extension` is NULL or empty, the name ends with a dot and that. Free it with `free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetTempFileName(extension: *const c_char) -> *mut c_char {
    guard(None, || {
        // SAFETY: the caller passes a string or NULL.
        let extension = unsafe { c_str(extension, "extension") }.unwrap_or_default();
        let mut name = files::create_temporary_file(extension.to_bytes())?;
        name.push(0);
        // SAFETY: the name ends with a NUL.
        Ok(unsafe { libc::strdup(name.as_ptr().cast()) })
    })
    .unwrap_or(null_mut())
}
