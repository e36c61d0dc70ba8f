//! Fourier transforms and audio.

#![forbid(unsafe_code)]

use millrace_exec::Registry;

/// Adds this crate's ops.
pub fn register(_registry: &mut Registry) {}
