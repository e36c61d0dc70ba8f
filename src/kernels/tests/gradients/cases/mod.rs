//! The cases, in the families of the rules.

mod array;
mod containers;
mod flow;
mod image;
mod linalg;
mod math;
mod nn;
mod random;
mod reduction;
mod signal;
mod sparse;

use crate::case::Case;

/// Every case, with its family.
pub fn all() -> Vec<(&'static str, Case)> {
    let families = [
        ("array", array::cases()),
        ("containers", containers::cases()),
        ("flow", flow::cases()),
        ("image", image::cases()),
        ("linalg", linalg::cases()),
        ("math", math::cases()),
        ("nn", nn::cases()),
        ("random", random::cases()),
        ("reduction", reduction::cases()),
        ("signal", signal::cases()),
        ("sparse", sparse::cases()),
    ];
    let label = |(family, cases): (_, Vec<_>)| cases.into_iter().map(move |case| (family, case));
    families.into_iter().flat_map(label).collect()
}
