//! Loading plugins that have entry points.

use std::ffi::c_char;

use crate::boundary::{delete, guard};
use crate::c_api::library::TF_Library;
use crate::tf_status::TF_Status;

/// Like `TF_LoadLibrary`, and also calls the library's `TF_InitKernel` and `TF_InitGraph`. One that has neither gives
/// `TF_NOT_FOUND`, and one that brings a device `TF_UNIMPLEMENTED`. Free the result with
/// `TF_DeletePluggableDeviceLibraryHandle`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_LoadPluggableDeviceLibrary(
    library_filename: *const c_char,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Library>> {
    // SAFETY: the caller passes the name of a library that it trusts.
    guard(status, || unsafe {
        TF_Library::load(library_filename, true)
    })
}

/// Frees the handle. The library stays loaded. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeletePluggableDeviceLibraryHandle(lib_handle: Option<Box<TF_Library>>) {
    delete(lib_handle);
}
