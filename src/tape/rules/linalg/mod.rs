//! Products, solves and decompositions of batches of matrices.

mod banded;
mod eigen;
mod einsum;
mod factor;
mod matrix;
mod product;
mod solve;

use crate::Rules;

pub(super) fn register(rules: &mut Rules) {
    banded::register(rules);
    eigen::register(rules);
    einsum::register(rules);
    factor::register(rules);
    product::register(rules);
    solve::register(rules);
}
