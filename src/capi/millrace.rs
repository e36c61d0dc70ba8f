//! `millrace/millrace.h`: what Millrace adds to TensorFlow's API.

use std::ffi::c_char;

use millrace_tensor::{bytes_in_use, set_memory_budget};

/// Millrace's own version, such as "0.1.0". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn Millrace_Version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Limits the memory that the library holds in this process, for all sessions and contexts together. A call that
/// would pass the limit fails with `TF_RESOURCE_EXHAUSTED`. Zero removes the limit. It may be changed at any time,
/// and takes the place of the variable `MILLRACE_MEMORY_BUDGET`.
#[unsafe(no_mangle)]
pub extern "C" fn Millrace_SetMemoryBudget(bytes: usize) {
    set_memory_budget(bytes);
}

/// The bytes that count against the memory budget now, whether or not one is set: those of tensors and of other large
/// blocks, and those of the long strings that were made while one was set.
#[unsafe(no_mangle)]
pub extern "C" fn Millrace_MemoryInUse() -> usize {
    bytes_in_use()
}
