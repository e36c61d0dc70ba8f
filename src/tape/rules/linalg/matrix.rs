//! Matrix notation for formulas.

use crate::Term;

/// The product of two batches of matrices, each as its adjoint if its flag is set.
pub(super) fn product<'a>(left: (Term<'a>, bool), right: (Term<'a>, bool)) -> Term<'a> {
    (left.0.builder().call("BatchMatMulV2"))
        .inputs(&[left.0, right.0])
        .attr("adj_x", left.1)
        .attr("adj_y", right.1)
        .output()
}
