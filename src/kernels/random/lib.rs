//! Random numbers, from TensorFlow's streams.
//!
//! An op is a distribution and a [`stream::Stream`]. Each distribution takes its bits in the order
//! that TensorFlow does, so that a seed gives the same numbers.

#![forbid(unsafe_code)]

mod bits;
mod bulk;
mod categorical;
mod dense;
mod philox;
mod rejection;
mod shape;
mod shuffle;
mod state;
mod stream;
mod truncated;

use millrace_exec::Registry;
pub use philox::{Philox, seeds};

/// Adds this crate's ops.
pub fn register(registry: &mut Registry) {
    categorical::register(registry);
    dense::register(registry);
    rejection::register(registry);
    shuffle::register(registry);
    state::register(registry);
    truncated::register(registry);
}
