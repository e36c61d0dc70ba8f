//! `millrace/filesystem.h`: file systems for programs that link them in.

/// cbindgen:ignore
mod tables;

use std::ffi::c_char;
use std::mem::{self, MaybeUninit};

use super::interface::TF_FilesystemPluginInfo;
use super::registration;
use crate::boundary::{c_str, guard, required};
use crate::tf_status::TF_Status;

/// Does what `TF_RegisterFilesystemPlugin` does, for a plugin that is part of the program and has filled `info`.
/// Whatever the outcome, what `info` points to is freed and `info` is set to zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_RegisterFilesystem(
    info: Option<&mut TF_FilesystemPluginInfo>,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller vouches for the plugin.
    guard(status, || unsafe {
        registration::register(mem::take(required(info, "info")?))
    });
}

/// Fills `info` as a plugin's `TF_InitPlugin` would, with the local file system under `scheme`. Pass it to
/// `Millrace_RegisterFilesystem`, perhaps after replacing some functions, or call them yourself and free it all with
/// `plugin_memory_free`. Called directly, the functions also take the URIs of every registered scheme.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_InitLocalFilesystem(
    scheme: *const c_char,
    info: *mut TF_FilesystemPluginInfo,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a string, and room for the answer.
        let (scheme, info) = unsafe {
            (
                c_str(scheme, "scheme")?,
                info.cast::<MaybeUninit<_>>().as_mut(),
            )
        };
        required(info, "info")?.write(tables::describe(scheme.to_bytes()));
        Ok(())
    });
}
