//! Tensors from text and from serialized records.

mod binary;
mod compressed;
mod csv;
mod example;
mod number;

use millrace_exec::Registry;

pub(crate) use number::FromText;

pub(crate) fn register(registry: &mut Registry) {
    binary::register(registry);
    compressed::register(registry);
    csv::register(registry);
    example::register(registry);
    number::register(registry);
}
