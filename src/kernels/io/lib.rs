//! Whole files, and summaries for TensorBoard.

#![forbid(unsafe_code)]

mod file;
mod summary;

use millrace_exec::Registry;

/// Adds this crate's ops.
pub fn register(registry: &mut Registry) {
    file::register(registry);
    summary::register(registry);
}
