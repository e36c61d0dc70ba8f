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

/// The last two axes are a matrix, and any others a batch. `Aᴴ` is the conjugate transpose.
impl Term<'_> {
    /// `A B`.
    pub(super) fn dot(self, other: Self) -> Self {
        product((self, false), (other, false))
    }

    /// `Aᴴ B`.
    pub(super) fn adjoint_dot(self, other: Self) -> Self {
        product((self, true), (other, false))
    }

    /// `A Bᴴ`.
    pub(super) fn dot_adjoint(self, other: Self) -> Self {
        product((self, false), (other, true))
    }

    /// `Aᴴ`.
    pub(in crate::rules) fn adjoint(self) -> Self {
        let call = self.builder().call("Einsum").list([self.conj()]);
        call.attr("equation", "...ij->...ji").output()
    }

    /// `A + Aᴴ`.
    pub(super) fn plus_adjoint(self) -> Self {
        self + self.adjoint()
    }

    pub(super) fn diagonal(self) -> Self {
        self.map("MatrixDiagPart")
    }

    /// The same matrix with a function of its diagonal in place of it.
    pub(super) fn map_diagonal(self, f: impl FnOnce(Self) -> Self) -> Self {
        self.with("MatrixSetDiag", f(self.diagonal()))
    }

    /// The diagonal and what lies below it, or above it, with zeros for the rest.
    pub(super) fn triangle(self, lower: bool) -> Self {
        let builder = self.builder();
        let [below, above] = if lower { [-1, 0] } else { [0, -1] }.map(|n| builder.int(n));
        builder.apply("MatrixBandPart", &[self, below, above])
    }

    /// The lower triangle, with half the diagonal.
    pub(super) fn lower_half(self) -> Self {
        self.triangle(true).map_diagonal(|diagonal| diagonal * 0.5)
    }

    /// `A⁻¹ B`, or `A⁻ᴴ B`.
    pub(super) fn solve(self, rhs: Self, adjoint: bool) -> Self {
        let call = self.builder().call("MatrixSolve").inputs(&[self, rhs]);
        call.attr("adjoint", adjoint).output()
    }

    /// [`Term::solve`] for the lower or the upper triangle of `A`.
    pub(super) fn solve_triangle(self, lower: bool, rhs: Self, adjoint: bool) -> Self {
        (self.builder().call("MatrixTriangularSolve"))
            .inputs(&[self, rhs])
            .attr("lower", lower)
            .attr("adjoint", adjoint)
            .output()
    }

    /// `N` equal parts along `axis`.
    pub(super) fn split<const N: usize>(self, axis: i32) -> [Self; N] {
        let builder = self.builder();
        let call = builder.call("Split").inputs(&[builder.int(axis), self]);
        call.attr("num_split", N as i64).outputs()
    }

    /// The first `count` columns, and the others.
    pub(super) fn split_columns(self, count: Self) -> [Self; 2] {
        [self.span(None, Some(count)), self.span(Some(count), None)]
    }

    /// How many more rows there are than columns, if that is known now.
    pub(super) fn known_excess(self) -> Option<i64> {
        Some(self.known_size(-2)? as i64 - self.known_size(-1)? as i64)
    }

    /// The smaller of the matrix's sizes, as an int32 scalar.
    pub(super) fn short_side(self) -> Self {
        match self.known_excess() {
            Some(excess) => self.size(if excess > 0 { -1 } else { -2 }),
            None => self.size(-2).with("Minimum", self.size(-1)),
        }
    }
}
