//! `tensorflow/c/env.h`: files, threads, clocks and shared libraries.

pub mod files;
pub mod thread;
pub mod writable_file;

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::time::UNIX_EPOCH;

use millrace_tensor::bail;

use crate::boundary::{c_str, guard};
use crate::loader::Library;
use crate::tf_status::TF_Status;

/// The nanoseconds since 1970.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NowNanos() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

/// The microseconds since 1970.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NowMicros() -> u64 {
    TF_NowNanos() / 1_000
}

/// The seconds since 1970.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NowSeconds() -> u64 {
    TF_NowNanos() / 1_000_000_000
}

/// Loads a shared library as `dlopen` finds it, and returns that function's handle. The empty name stands for the
/// program. On failure it returns NULL and sets `TF_NOT_FOUND`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_LoadSharedLibrary(
    library_filename: *const c_char,
    status: Option<&mut TF_Status>,
) -> *mut c_void {
    // SAFETY: the caller passes a string, and vouches for the library.
    guard(status, || unsafe {
        match c_str(library_filename, "library_filename")? {
            name if name.is_empty() => Ok(Library::program()),
            name => Library::load(name),
        }
    })
    .map_or(null_mut(), Library::handle)
}

/// The address of a symbol in a library from `TF_LoadSharedLibrary`. If there is none, it returns NULL and sets
/// `TF_NOT_FOUND`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetSymbolFromLibrary(
    handle: *mut c_void,
    symbol_name: *const c_char,
    status: Option<&mut TF_Status>,
) -> *mut c_void {
    guard(status, || {
        // SAFETY: the caller passes a string.
        let name = unsafe { c_str(symbol_name, "symbol_name") }?;
        if handle.is_null() {
            bail!(
                NotFound,
                "there is no library to look for {name:?} in: `handle` is NULL"
            );
        }
        // SAFETY: the caller passes a library's handle, and any symbol has an address.
        unsafe { Library::from_handle(handle).symbol(name) }
    })
    .unwrap_or(null_mut())
}
