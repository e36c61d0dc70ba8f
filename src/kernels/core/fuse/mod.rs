//! Rewrites that turn several nodes into one step.

mod activation;
mod attention;
mod batch_norm;
mod dilation;
mod einsum;
mod formula;
mod gates;
mod hoist;
mod joined;
mod late_reshape;
mod layer_norm;
mod layout;
mod linear;
mod pattern;
mod stack;
#[cfg(test)]
mod tests;
mod unread;

use millrace_exec::Sweep::{Backward, Forward};
use millrace_exec::{Registry, Rewrite, Rule, Sweep};

/// Particular patterns come before the general ones that would swallow their parts.
const REWRITES: &[(Sweep, Rule)] = &[
    (Backward, unread::drop_unread),
    (Forward, layout::turn),
    (Forward, einsum::lower),
    (Forward, dilation::fuse),
    (Forward, hoist::hoist),
    (Backward, activation::recognize),
    (Forward, layer_norm::fuse),
    (Forward, batch_norm::expand),
    (Forward, attention::fuse),
    (Forward, late_reshape::postpone),
    (Forward, linear::grow),
    (Backward, joined::fuse),
    (Forward, stack::join),
    (Backward, formula::fuse),
    (Forward, gates::fuse),
];

pub(crate) fn register(registry: &mut Registry) {
    REWRITES
        .iter()
        .for_each(|&(sweep, rule)| registry.rewrite(Rewrite { sweep, rule }));
}
