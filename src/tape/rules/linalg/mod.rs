//! Products, solves and decompositions of batches of matrices.

mod einsum;
mod matrix;
mod product;

use crate::Rules;

pub(super) fn register(rules: &mut Rules) {
    einsum::register(rules);
    product::register(rules);
}
