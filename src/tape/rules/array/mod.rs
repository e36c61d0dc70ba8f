//! Ops that move elements.

mod diagonals;
mod gathers;
mod identities;
mod joins;
mod permutations;
mod quantization;
mod scatters;
mod slices;

pub(super) use gathers::Lookup;
pub(super) use identities::pass_on;

use crate::Rules;

pub(super) fn register(rules: &mut Rules) {
    diagonals::register(rules);
    gathers::register(rules);
    identities::register(rules);
    joins::register(rules);
    permutations::register(rules);
    quantization::register(rules);
    scatters::register(rules);
    slices::register(rules);
}
