//! Image codecs, colour, resampling and boxes.

#![forbid(unsafe_code)]

use millrace_exec::Registry;

/// Adds this crate's ops.
pub fn register(_registry: &mut Registry) {}
