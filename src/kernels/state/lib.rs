//! Variable updates, optimisers, and the containers that loops and gradients use.

#![forbid(unsafe_code)]

mod control;
mod lists;
mod maps;
mod mutex;
mod optimizers;
mod optional;
mod release;
mod rows;
mod scatter;
mod stack;
mod tensor_array;
mod variables;

use millrace_exec::Registry;

/// Adds this crate's ops.
pub fn register(registry: &mut Registry) {
    control::register(registry);
    lists::register(registry);
    maps::register(registry);
    mutex::register(registry);
    optimizers::register(registry);
    optional::register(registry);
    scatter::register(registry);
    stack::register(registry);
    tensor_array::register(registry);
    variables::register(registry);
}
