//! The ops that move elements without looking at them, and those that make or describe shapes.
//!
//! An op's geometry is one function of sizes that may be unknown, which its shape rule and its
//! kernel both call. The copying itself is left to [`copy`] and [`strided`].

mod broadcast;
mod concat;
pub mod copy;
mod fill;
mod gather;
pub mod geometry;
mod one_hot;
mod pad;
mod range;
mod reshape;
mod shape;
mod slice;
mod space_batch;
mod split;
pub mod strided;
mod strided_slice;
#[cfg(test)]
pub(crate) mod tests;
mod transpose;

use millrace_exec::Registry;

pub(crate) use geometry::scalar;
pub(crate) use shape::index_tensor;

pub(crate) fn register(registry: &mut Registry) {
    broadcast::register(registry);
    concat::register(registry);
    fill::register(registry);
    gather::register(registry);
    one_hot::register(registry);
    pad::register(registry);
    range::register(registry);
    reshape::register(registry);
    shape::register(registry);
    slice::register(registry);
    space_batch::register(registry);
    split::register(registry);
    strided_slice::register(registry);
    transpose::register(registry);
}
