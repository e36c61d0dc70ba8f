//! The ops that move elements without looking at them, and those that make or describe shapes.
//!
//! An op's geometry is one function of sizes that may be unknown, which its shape rule and its
//! kernel both call. The copying itself is left to [`copy`], [`strided`] and [`slices`].

mod bitcast;
mod broadcast;
pub mod combine;
mod concat;
pub mod copy;
mod depth_space;
mod fill;
mod gather;
mod gather_nd;
pub mod geometry;
pub mod indices;
pub mod keys;
mod mirror_pad;
mod one_hot;
mod pad;
mod range;
mod remap;
mod reshape;
mod roll;
mod shape;
mod slice;
pub mod slices;
mod space_batch;
mod split;
pub mod strided;
mod strided_slice;
mod strided_update;
#[cfg(test)]
pub(crate) mod tests;
mod transpose;
mod update;

use millrace_exec::Registry;

pub use broadcast::broadcast;
pub use fill::filled;
pub(crate) use geometry::scalar;
pub use reshape::reshaped;
pub use shape::index_tensor;
pub use transpose::{conjugated, permuted};
pub use update::update_variable;

pub(crate) fn register(registry: &mut Registry) {
    bitcast::register(registry);
    broadcast::register(registry);
    concat::register(registry);
    depth_space::register(registry);
    fill::register(registry);
    gather::register(registry);
    gather_nd::register(registry);
    mirror_pad::register(registry);
    one_hot::register(registry);
    pad::register(registry);
    range::register(registry);
    reshape::register(registry);
    roll::register(registry);
    shape::register(registry);
    slice::register(registry);
    space_batch::register(registry);
    split::register(registry);
    strided_slice::register(registry);
    strided_update::register(registry);
    transpose::register(registry);
}
