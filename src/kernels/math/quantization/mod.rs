//! Quantisation: real numbers stored as integers and a range, and training that imitates it.
//!
//! Whether a value rounds up or down shows in the results, so the steps of each formula are in
//! TensorFlow's order and precision.

mod channels;
mod convert;
mod fake;
mod layers;
mod range;
mod round_trip;
mod uniform;

use millrace_exec::Registry;

pub(crate) fn register(registry: &mut Registry) {
    convert::register(registry);
    fake::register(registry);
    layers::register(registry);
    round_trip::register(registry);
    uniform::register(registry);
}
