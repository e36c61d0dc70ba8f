//! Scattering, searching, sorting and rearranging elements.

#![forbid(unsafe_code)]

mod band;
mod band_part;
mod data_format;
mod diagonal;
mod inplace;
mod nonzero;
mod partition;
mod positions;
mod reverse_sequence;
mod scatter_nd;
mod search;
mod top_k;
mod unique;

use millrace_exec::Registry;

/// Adds this crate's ops.
pub fn register(registry: &mut Registry) {
    band_part::register(registry);
    data_format::register(registry);
    diagonal::register(registry);
    inplace::register(registry);
    nonzero::register(registry);
    partition::register(registry);
    positions::register(registry);
    reverse_sequence::register(registry);
    scatter_nd::register(registry);
    search::register(registry);
    top_k::register(registry);
    unique::register(registry);
}
