//! XLA's switches. There is no XLA, so they change nothing, but each reads back as it was set.

use std::ffi::{c_char, c_int, c_uchar};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::boundary::{guard, text};
use crate::c_api::session_options::TF_SessionOptions;

static LAZY_COMPILATION: AtomicBool = AtomicBool::new(true);
static CPU_GLOBAL_JIT: AtomicBool = AtomicBool::new(false);
static AUTO_JIT: AtomicBool = AtomicBool::new(false);
static CONSTANT_FOLDING_DISABLED: AtomicBool = AtomicBool::new(false);

/// Accepted, and changes nothing: sessions are always compiled by Millrace's own planner.
#[unsafe(no_mangle)]
pub extern "C" fn TF_EnableXLACompilation(_options: *mut TF_SessionOptions, _enable: c_uchar) {}

/// Returns the switch's last value. It changes nothing else.
#[unsafe(no_mangle)]
pub extern "C" fn TF_SetXlaEnableLazyCompilation(enable: c_uchar) -> c_uchar {
    LAZY_COMPILATION.swap(enable != 0, Relaxed).into()
}

/// Returns the switch's last value. It changes nothing else.
#[unsafe(no_mangle)]
pub extern "C" fn TF_SetTfXlaCpuGlobalJit(enable: c_uchar) -> c_uchar {
    CPU_GLOBAL_JIT.swap(enable != 0, Relaxed).into()
}

/// Changes only what `TF_GetXlaAutoJitEnabled` returns. `mode` is a level, "single-gpu(level)" or "fusible".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetXlaAutoJitMode(mode: *const c_char) {
    guard(None, || {
        // SAFETY: the caller passes a string.
        let mode = unsafe { text(mode, "mode") }?;
        let level = (mode.strip_prefix("single-gpu("))
            .and_then(|rest| rest.strip_suffix(')'))
            .unwrap_or(mode);
        match level.parse::<i32>() {
            Ok(level) => AUTO_JIT.store(level > 0, Relaxed),
            Err(_) if mode == "fusible" => AUTO_JIT.store(true, Relaxed),
            Err(_) => {}
        }
        Ok(())
    });
}

/// Whether `TF_SetXlaAutoJitMode` last asked for a level above 0.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GetXlaAutoJitEnabled() -> c_uchar {
    AUTO_JIT.load(Relaxed).into()
}

/// Accepted, and changes nothing.
#[unsafe(no_mangle)]
pub extern "C" fn TF_SetXlaMinClusterSize(_size: c_int) {}

/// What `TF_SetXlaConstantFoldingDisabled` was last given.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GetXlaConstantFoldingDisabled() -> c_uchar {
    CONSTANT_FOLDING_DISABLED.load(Relaxed).into()
}

/// Changes only what `TF_GetXlaConstantFoldingDisabled` returns.
#[unsafe(no_mangle)]
pub extern "C" fn TF_SetXlaConstantFoldingDisabled(should_enable: c_uchar) {
    CONSTANT_FOLDING_DISABLED.store(should_enable != 0, Relaxed);
}
