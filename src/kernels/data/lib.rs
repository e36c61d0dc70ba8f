//! Queues, batching and the tf.data pipeline.

#![forbid(unsafe_code)]

mod batch_function;
mod dataset;
mod draws;
mod element;
mod queue;
mod records;
mod sharing;

use millrace_exec::Registry;

/// Adds this crate's ops.
pub fn register(registry: &mut Registry) {
    batch_function::register(registry);
    dataset::register(registry);
    queue::register(registry);
}
