//! The layers of neural networks.

mod activations;
mod convolutions;
mod losses;
mod normalization;
mod pools;
mod recurrent;
mod selection;

use crate::Rules;

pub(super) fn register(rules: &mut Rules) {
    activations::register(rules);
    convolutions::register(rules);
    losses::register(rules);
    normalization::register(rules);
    pools::register(rules);
    recurrent::register(rules);
    selection::register(rules);
}
