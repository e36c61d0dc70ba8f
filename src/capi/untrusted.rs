//! `millrace/untrusted.h`: keeping a model from files and from the network.

use std::ffi::c_char;

use millrace_exec::{Access, Trust};
use millrace_tensor::Result;

use crate::boundary::{c_str, guard, required};
use crate::c_api::session_options::TF_SessionOptions;
use crate::eager::c_api::context::TFE_ContextOptions;
use crate::tf_status::TF_Status;

/// # Safety
/// `folder` is NULL or a C string.
unsafe fn allow(trust: &mut Trust, folder: *const c_char, writable: bool) -> Result<()> {
    // SAFETY: by the contract.
    let folder = unsafe { c_str(folder, "folder") }?;
    let access = if writable {
        Access::Write
    } else {
        Access::Read
    };
    trust.folders.allow(folder.to_bytes(), access)
}

/// Says whether sessions distrust their graphs. The ops of such a session may read the folder of the SavedModel that
/// it was loaded from, and use the folders of `Millrace_SessionOptionsAllowFolder`. Any other file, and any target but
/// this process, gives `TF_PERMISSION_DENIED`. With `MILLRACE_UNTRUSTED=1`, every session is so, whatever is set here.
#[unsafe(no_mangle)]
pub extern "C" fn Millrace_SessionOptionsSetUntrusted(
    options: Option<&mut TF_SessionOptions>,
    untrusted: bool,
) {
    guard(None, || {
        required(options, "options")?.0.trust.is_withheld = untrusted;
        Ok(())
    });
}

/// Lets an untrusted session read all that is below `folder`, a path or a URI, and change it if `writable`. A local
/// folder must exist by the time that it is used. It does not itself make the session untrusted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_SessionOptionsAllowFolder(
    options: Option<&mut TF_SessionOptions>,
    folder: *const c_char,
    writable: bool,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a C string or NULL.
        unsafe { allow(&mut required(options, "options")?.0.trust, folder, writable) }
    });
}

/// Says whether contexts distrust their ops and functions. Those may then use only the folders of
/// `Millrace_ContextOptionsAllowFolder`. Any other file, and joining a cluster, gives `TF_PERMISSION_DENIED`. With
/// `MILLRACE_UNTRUSTED=1`, every context is so, whatever is set here.
#[unsafe(no_mangle)]
pub extern "C" fn Millrace_ContextOptionsSetUntrusted(
    options: Option<&mut TFE_ContextOptions>,
    untrusted: bool,
) {
    guard(None, || {
        required(options, "options")?.0.trust.is_withheld = untrusted;
        Ok(())
    });
}

/// Like `Millrace_SessionOptionsAllowFolder`, for contexts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_ContextOptionsAllowFolder(
    options: Option<&mut TFE_ContextOptions>,
    folder: *const c_char,
    writable: bool,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a C string or NULL.
        unsafe { allow(&mut required(options, "options")?.0.trust, folder, writable) }
    });
}
