//! `MatrixSolveLs`: solutions of least error, and among those of least size.

use faer::linalg::svd::ComputeSvdVectors;
use faer::{Mat, MatRef};
use millrace_exec::Registry;
use millrace_graph::Attrs;
use millrace_tensor::{Dim, Result, ensure};

use crate::batch::{self, MatrixOp, Part, Results, TYPES, equations};
use crate::cholesky;
use crate::matrix::{Scalar, copy, epsilon, fill_with_nan, multiply, product};
use crate::spectral::singular;
use crate::triangular::Triangle;

pub(crate) fn register(registry: &mut Registry) {
    batch::register::<LeastSquares>(registry, "MatrixSolveLs", TYPES);
}

struct LeastSquares {
    /// Whether to use the normal equations. Only they are regularised.
    is_fast: bool,
    epsilon: f64,
}

impl MatrixOp for LeastSquares {
    const MATRICES: usize = 2;

    fn new(attrs: &Attrs) -> Result<Self> {
        Ok(Self {
            is_fast: attrs.bool("fast")?,
            epsilon: epsilon(attrs)?,
        })
    }

    fn parts(&self, inputs: &[[Dim; 2]]) -> Result<Vec<Part>> {
        equations(inputs[0][0], inputs[1])?;
        Ok(vec![Part::Matrix(inputs[0][1], inputs[1][1])])
    }

    fn run<T: Scalar>(
        &self,
        inputs: &[MatRef<'_, T>],
        [mut solution, ..]: Results<'_, T>,
    ) -> Result<()> {
        let (matrix, sides, penalty) = (inputs[0], inputs[1], inputs[2][(0, 0)]);
        ensure!(
            penalty.re() >= 0.0,
            "l2_regularizer must not be negative, but is {}",
            penalty.re()
        );
        if !self.is_fast {
            match self.by_pseudoinverse(matrix, sides)? {
                Some(found) => solution.copy_from(found),
                None => fill_with_nan(solution),
            }
        } else if matrix.nrows() >= matrix.ncols() {
            let gram = product(matrix.adjoint(), matrix)?;
            solution.copy_from(solve_normal(
                gram,
                penalty,
                product(matrix.adjoint(), sides)?,
            )?);
        } else {
            let weights = solve_normal(
                product(matrix, matrix.adjoint())?,
                penalty,
                copy(sides, false)?,
            )?;
            solution.copy_from(product(matrix.adjoint(), weights.as_ref())?);
        }
        Ok(())
    }
}

impl LeastSquares {
    /// Leaves out the directions whose singular values are only the input's rounding.
    fn by_pseudoinverse<T: Scalar>(
        &self,
        matrix: MatRef<'_, T>,
        sides: MatRef<'_, T>,
    ) -> Result<Option<Mat<T>>> {
        let Some([values, left, right]) = singular(matrix, ComputeSvdVectors::Thin)? else {
            return Ok(None);
        };
        let noise = values.norm_max() * self.epsilon * values.nrows() as f64;
        let mut weights = product(left.adjoint(), sides)?;
        for (row, value) in weights.row_iter_mut().zip(values.col_as_slice(0)) {
            multiply(
                row.as_mat_mut(),
                T::real(if value.re() > noise {
                    value.re().recip()
                } else {
                    0.0
                }),
            );
        }
        product(right.as_ref(), weights.as_ref()).map(Some)
    }
}

fn solve_normal<T: Scalar>(mut gram: Mat<T>, penalty: T, mut sides: Mat<T>) -> Result<Mat<T>> {
    (0..gram.nrows()).for_each(|index| gram[(index, index)] += penalty);
    ensure!(
        cholesky::factor(gram.as_mut())?,
        "the matrix is rank deficient or ill-conditioned; raise l2_regularizer or turn off `fast`"
    );
    for adjoint in [false, true] {
        Triangle {
            adjoint,
            ..Triangle::LOWER
        }
        .solve(gram.as_ref(), sides.as_mut());
    }
    Ok(sides)
}
