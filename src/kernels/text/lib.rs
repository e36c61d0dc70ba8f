//! Strings, parsing and lookup tables.

#![forbid(unsafe_code)]

mod each;
mod hash;
mod parsing;
mod pattern;
mod rows;
mod strings;
mod table;
mod unicode;

use millrace_exec::Registry;

pub use table::Table;

/// Adds this crate's ops.
pub fn register(registry: &mut Registry) {
    hash::register(registry);
    parsing::register(registry);
    pattern::register(registry);
    strings::register(registry);
    table::register(registry);
    unicode::register(registry);
}
