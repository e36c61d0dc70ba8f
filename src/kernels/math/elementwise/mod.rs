//! The element-wise ops that no rewrite fuses. Most are a line in a table, as in the core crate.

mod complex;
mod floats;
mod parametric;
mod tables;

use millrace_exec::Registry;

pub(crate) fn register(registry: &mut Registry) {
    parametric::register(registry);
    tables::register(registry);
}
