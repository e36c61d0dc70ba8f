//! `tensorflow/c/logging.h`: the library's log, for plugins.
//!
//! Stable Rust cannot define a variadic function, so `logging.c` formats the text and hands it here.

use std::env;
use std::ffi::{c_char, c_int};
use std::sync::OnceLock;

use millrace_exec::log::{self, Console, Severity};

use crate::boundary::c_str;

/// How serious a message is. `TF_CPP_MIN_LOG_LEVEL` silences those below its value.
#[repr(C)]
pub enum TF_LogLevel {
    /// A note.
    TF_INFO = 0,
    /// Something may be wrong.
    TF_WARNING = 1,
    /// Something is wrong.
    TF_ERROR = 2,
    /// The process is aborted after the message.
    TF_FATAL = 3,
}

unsafe extern "C" {
    /// Writes a line to the standard error, formatted as by `printf`. A number that is no level writes nothing.
    pub fn TF_Log(level: TF_LogLevel, fmt: *const c_char, ...);

    /// Writes a note if `level` is at most `TF_CPP_MAX_VLOG_LEVEL`, which is 0 unless it is set.
    pub fn TF_VLog(level: c_int, fmt: *const c_char, ...);

    /// The same as `TF_VLog` in a debug build of the library. A release build writes nothing.
    pub fn TF_DVLog(level: c_int, fmt: *const c_char, ...);
}

/// cbindgen:ignore
#[unsafe(no_mangle)]
unsafe extern "C" fn millrace_log(level: c_int, text: *const c_char) {
    // SAFETY: `logging.c` passes a string or NULL.
    let text = unsafe { c_str(text, "text") }
        .unwrap_or_default()
        .to_string_lossy();
    match level {
        0 => log::write(Severity::Info, text),
        1 => log::write(Severity::Warning, text),
        2 => log::write(Severity::Error, text),
        3 => {
            Console::Error.write(format!("Millrace Fatal: {text}\n").as_bytes());
            // The caller's code after a fatal message was written never to be reached.
            std::process::abort()
        }
        _ => {}
    }
}

/// cbindgen:ignore
#[unsafe(no_mangle)]
extern "C" fn millrace_is_verbose(level: c_int, only_when_debugging: bool) -> bool {
    static HIGHEST: OnceLock<c_int> = OnceLock::new();
    let configured = || env::var("TF_CPP_MAX_VLOG_LEVEL").ok()?.trim().parse().ok();
    (cfg!(debug_assertions) || !only_when_debugging)
        && level <= *HIGHEST.get_or_init(|| configured().unwrap_or(0))
}
