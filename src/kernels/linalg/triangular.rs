//! Triangular systems.

use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place_with_conj, solve_upper_triangular_in_place_with_conj,
};
use faer::{Conj, MatMut, MatRef, Par};
use millrace_exec::Registry;
use millrace_graph::Attrs;
use millrace_tensor::{Dim, Result};

use crate::batch::{self, MatrixOp, Part, Results, TYPES, solution};
use crate::matrix::Scalar;

pub(crate) fn register(registry: &mut Registry) {
    batch::register::<Triangle>(registry, "MatrixTriangularSolve", TYPES);
}

/// Which triangle of a matrix is read, and whether its adjoint is meant.
#[derive(Clone, Copy)]
pub(crate) struct Triangle {
    pub(crate) lower: bool,
    pub(crate) adjoint: bool,
}

impl Triangle {
    pub(crate) const LOWER: Self = Self {
        lower: true,
        adjoint: false,
    };
    pub(crate) const UPPER: Self = Self {
        lower: false,
        adjoint: false,
    };

    /// Replaces right-hand sides with their solutions.
    pub(crate) fn solve<T: Scalar>(self, matrix: MatRef<'_, T>, sides: MatMut<'_, T>) {
        let (matrix, conj) = match self.adjoint {
            true => (matrix.transpose(), Conj::Yes),
            false => (matrix, Conj::No),
        };
        match self.lower != self.adjoint {
            true => solve_lower_triangular_in_place_with_conj(matrix, conj, sides, Par::Seq),
            false => solve_upper_triangular_in_place_with_conj(matrix, conj, sides, Par::Seq),
        }
    }
}

impl MatrixOp for Triangle {
    const MATRICES: usize = 2;
    const BROADCASTS: bool = true;

    fn new(attrs: &Attrs) -> Result<Self> {
        Ok(Self {
            lower: attrs.bool("lower")?,
            adjoint: attrs.bool("adjoint")?,
        })
    }

    fn parts(&self, inputs: &[[Dim; 2]]) -> Result<Vec<Part>> {
        solution(inputs)
    }

    fn run<T: Scalar>(
        &self,
        inputs: &[MatRef<'_, T>],
        [mut sides, ..]: Results<'_, T>,
    ) -> Result<()> {
        sides.copy_from(inputs[1]);
        self.solve(inputs[0], sides);
        Ok(())
    }
}
