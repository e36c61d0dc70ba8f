//! The ops of ordinary networks, and the rewrites that fuse them.
//!
//! The public modules hold what the other families build on.

#![forbid(unsafe_code)]

pub mod array;
mod basic;
mod batch_norm;
pub mod cast;
mod checkpoint;
mod compound;
mod control;
pub mod conv;
mod debugging;
mod einsum;
pub mod elementwise;
mod fuse;
pub mod grow;
pub mod in_place;
pub mod list;
mod matmul;
mod pooling;
pub mod printf;
pub mod reduction;
pub mod resize;
pub mod shapes;
mod softmax;
pub mod summarize;
mod tail;
#[cfg(test)]
mod testing;
pub mod types;
pub mod variable;
pub mod variant;
pub mod widen;
pub mod window;

pub use control::call_kernel;
use millrace_exec::Registry;

/// Adds this crate's ops and rewrites.
pub fn register(registry: &mut Registry) {
    array::register(registry);
    basic::register(registry);
    batch_norm::register(registry);
    cast::register(registry);
    checkpoint::register(registry);
    compound::register(registry);
    control::register(registry);
    conv::register(registry);
    debugging::register(registry);
    einsum::register(registry);
    elementwise::register(registry);
    list::register(registry);
    matmul::register(registry);
    pooling::register(registry);
    reduction::register(registry);
    resize::register(registry);
    softmax::register(registry);
    variable::register(registry);
    fuse::register(registry);
}
