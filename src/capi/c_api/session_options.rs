//! The settings of a new session.

use std::ffi::{c_char, c_void};

use millrace_proto::decode;
use millrace_session::SessionOptions;

use crate::boundary::{c_str, copy_bytes, delete, guard, required};
use crate::tf_status::TF_Status;

/// The settings of a new session, which takes a copy of them.
#[derive(Default)]
pub struct TF_SessionOptions(pub(crate) SessionOptions);

/// Makes the default settings. Free them with `TF_DeleteSessionOptions`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NewSessionOptions() -> Box<TF_SessionOptions> {
    Box::default()
}

/// Says where sessions run; `target` is copied. The default, "", is this process. With "grpc://host:port"
/// they run on the cluster of that server, which the first run connects to. Making a session with any other
/// target gives `TF_NOT_FOUND`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetTarget(
    options: Option<&mut TF_SessionOptions>,
    target: *const c_char,
) {
    guard(None, || {
        // SAFETY: the caller passes a C string or NULL.
        let target = unsafe { c_str(target, "target") }?;
        let options = &mut required(options, "options")?.0;
        options.target = target.to_string_lossy().into_owned();
        #[cfg(feature = "cluster")]
        options.connect.replace(millrace_cluster::connect);
        Ok(())
    });
}

/// Replaces the configuration with a copy of a serialised `ConfigProto`. Its
/// `intra_op_parallelism_threads` is the most threads that share a run, the caller's included.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetConfig(
    options: Option<&mut TF_SessionOptions>,
    proto: *const c_void,
    proto_len: usize,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes that many bytes.
        let proto = unsafe { copy_bytes(proto, proto_len, "proto") }?;
        required(options, "options")?.0.config = decode(proto)?;
        Ok(())
    });
}

/// Frees the settings; sessions made with them are not affected. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteSessionOptions(options: Option<Box<TF_SessionOptions>>) {
    delete(options);
}
