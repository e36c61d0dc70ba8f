//! Writing a file.

use std::ffi::c_char;

use millrace_files::Writer;

use super::files::with_name;
use crate::boundary::{array, guard, required};
use crate::tf_status::TF_Status;

/// A file that is open for writing, by one thread at a time.
pub struct TF_WritableFileHandle(Box<dyn Writer>);

/// Makes an empty file in place of any old one. On success it sets `handle`, which `TF_CloseWritableFile` frees.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewWritableFile(
    filename: *const c_char,
    handle: Option<&mut *mut TF_WritableFileHandle>,
    status: Option<&mut TF_Status>,
) {
    let create = |name: &[u8]| {
        let handle = required(handle, "handle")?;
        *handle = Box::into_raw(Box::new(TF_WritableFileHandle(millrace_files::create(
            name,
        )?)));
        Ok(())
    };
    // SAFETY: the caller passes a string.
    unsafe { with_name(filename, "filename", status, create) };
}

/// Adds bytes to the end of the file. They may wait in a buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AppendWritableFile(
    handle: Option<&mut TF_WritableFileHandle>,
    data: *const c_char,
    length: usize,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes that many bytes.
        let bytes = unsafe { array(data.cast(), length, "data") }?;
        required(handle, "handle")?.0.append(bytes)
    });
}

/// Hands what is buffered to the file system, so that others can read it.
#[unsafe(no_mangle)]
pub extern "C" fn TF_FlushWritableFile(
    handle: Option<&mut TF_WritableFileHandle>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || required(handle, "handle")?.0.flush());
}

/// Flushes, and waits until the contents would outlast a crash of the machine.
#[unsafe(no_mangle)]
pub extern "C" fn TF_SyncWritableFile(
    handle: Option<&mut TF_WritableFileHandle>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || required(handle, "handle")?.0.sync());
}

/// Flushes and closes the file. The handle is freed also on failure.
#[unsafe(no_mangle)]
pub extern "C" fn TF_CloseWritableFile(
    handle: Option<Box<TF_WritableFileHandle>>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || required(handle, "handle")?.0.close());
}
