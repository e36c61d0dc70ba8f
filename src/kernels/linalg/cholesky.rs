//! The Cholesky factorisation.

use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::{MatMut, MatRef, Par};
use millrace_exec::Registry;
use millrace_graph::Attrs;
use millrace_tensor::{Dim, Result};

use crate::batch::{self, MatrixOp, Part, Results, TYPES, same_square};
use crate::matrix::{Scalar, copy, workspace};

pub(crate) fn register(registry: &mut Registry) {
    batch::register::<Cholesky>(registry, "Cholesky", TYPES);
}

/// Replaces the lower triangle with its factor, and tells whether the matrix is positive definite.
pub(crate) fn factor<T: Scalar>(matrix: MatMut<'_, T>) -> Result<bool> {
    let mut memory = workspace(cholesky_in_place_scratch::<T>(
        matrix.nrows(),
        Par::Seq,
        <_>::default(),
    ))?;
    Ok(cholesky_in_place(
        matrix,
        <_>::default(),
        Par::Seq,
        MemStack::new(&mut memory),
        <_>::default(),
    )
    .is_ok())
}

struct Cholesky;

impl MatrixOp for Cholesky {
    fn new(_: &Attrs) -> Result<Self> {
        Ok(Self)
    }

    fn parts(&self, inputs: &[[Dim; 2]]) -> Result<Vec<Part>> {
        same_square(inputs)
    }

    fn run<T: Scalar>(
        &self,
        inputs: &[MatRef<'_, T>],
        [mut lower, ..]: Results<'_, T>,
    ) -> Result<()> {
        let mut matrix = copy(inputs[0], false)?;
        if !factor(matrix.as_mut())? {
            matrix.as_mut().fill(T::real(f64::NAN));
        }
        lower.copy_from_triangular_lower(matrix);
        Ok(())
    }
}
