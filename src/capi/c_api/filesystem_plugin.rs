//! Loading a file-system plugin.

use std::ffi::c_char;

use millrace_tensor::ResultExt;

use super::library::load_for;
use crate::boundary::{c_str, guard};
use crate::filesystem::interface::TF_FilesystemPluginInfo;
use crate::filesystem::registration::register;
use crate::tf_status::TF_Status;

/// Loads a shared library, calls its `TF_InitPlugin`, and serves its URI schemes from then on. If any of them is
/// faulty or taken, none is registered. A missing library or entry point is `TF_NOT_FOUND`, a wrong version or a
/// missing function `TF_FAILED_PRECONDITION`, and a scheme that is taken `TF_ALREADY_EXISTS`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_RegisterFilesystemPlugin(
    plugin_filename: *const c_char,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a string, and vouches that the library it names follows the header.
    guard(status, || unsafe {
        let name = c_str(plugin_filename, "plugin_filename")?;
        let place = || format!("file-system plugin {}", name.to_string_lossy());
        load_for(name, |library| {
            let init: unsafe extern "C" fn(*mut TF_FilesystemPluginInfo) =
                library.symbol(c"TF_InitPlugin").within(place)?;
            let mut info = TF_FilesystemPluginInfo::default();
            init(&raw mut info);
            register(info).within(place)
        })
    });
}
