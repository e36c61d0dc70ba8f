//! The cases, in the families of the rules.

mod array;
mod flow;
mod math;
mod nn;

use crate::case::Case;

/// Every case, with its family.
pub fn all() -> Vec<(&'static str, Case)> {
    let families = [
        ("array", array::cases()),
        ("flow", flow::cases()),
        ("math", math::cases()),
        ("nn", nn::cases()),
    ];
    let label = |(family, cases): (_, Vec<_>)| cases.into_iter().map(move |case| (family, case));
    families.into_iter().flat_map(label).collect()
}
