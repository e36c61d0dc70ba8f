//! Listening to what graphs print.

use std::ffi::c_char;

use millrace_exec::log;

use crate::boundary::{guard, required, to_c_string};

/// Has `listener` called with the text of every `PrintV2` op from now on, on the thread that runs the op,
/// in place of the stream that the op names. The text is valid during the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_RegisterLogListener(
    listener: Option<unsafe extern "C" fn(*const c_char)>,
) {
    guard(None, || {
        let listener = required(listener, "listener")?;
        log::add_listener(move |text| {
            let text = to_c_string(&String::from_utf8_lossy(text));
            // SAFETY: the caller vouches for the function, and the string outlives the call.
            unsafe { listener(text.as_ptr()) }
        });
        Ok(())
    });
}
