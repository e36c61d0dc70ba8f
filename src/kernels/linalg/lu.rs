//! The LU factorisation with row pivoting, and the solutions, inverses and determinants from it.

use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_unit_lower_triangular_in_place;
use faer::perm::swap_rows_idx;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Mat, MatMut, MatRef, Par};
use millrace_exec::Registry;
use millrace_graph::Attrs;
use millrace_tensor::{Dim, Result, ensure, try_vec};

use crate::batch::{
    self, MatrixOp, Part, Results, TYPES, TYPES_AND_HALF, same_square, solution, square,
};
use crate::matrix::{Scalar, copy};
use crate::triangular::Triangle;

/// Up to this many columns are eliminated one by one.
const PANEL: usize = 8;

pub(crate) fn register(registry: &mut Registry) {
    batch::register::<Lu>(registry, "Lu", TYPES);
    batch::register::<Inverse>(registry, "MatrixInverse", TYPES_AND_HALF);
    batch::register::<Solve>(registry, "MatrixSolve", TYPES);
    batch::register::<Determinant<false>>(registry, "MatrixDeterminant", TYPES);
    batch::register::<Determinant<true>>(registry, "LogMatrixDeterminant", TYPES);
}

/// Both factors in one matrix, and the row with which each was swapped in turn.
///
/// faer's routine multiplies by a pivot's reciprocal, so it misses exactly singular matrices, and
/// it chooses other complex pivots than TensorFlow, which `Lu` would show.
struct Factors<T> {
    both: Mat<T>,
    swaps: Vec<usize>,
}

impl<T: Scalar> Factors<T> {
    fn new(matrix: MatRef<'_, T>, adjoint: bool) -> Result<Self> {
        let (mut both, mut swaps) = (copy(matrix, adjoint)?, try_vec(matrix.nrows())?);
        eliminate(both.as_mut(), &mut swaps, matrix.nrows());
        Ok(Self { both, swaps })
    }

    fn invertible(matrix: MatRef<'_, T>, adjoint: bool) -> Result<Self> {
        let factors = Self::new(matrix, adjoint)?;
        ensure!(
            !factors.pivots().any(|pivot| pivot.is_zero()),
            "the matrix is not invertible"
        );
        Ok(factors)
    }

    fn pivots(&self) -> impl Iterator<Item = T> {
        (0..self.swaps.len()).map(|index| self.both[(index, index)])
    }

    fn permute(&self, mut rows: MatMut<'_, T>) {
        for (row, &other) in self.swaps.iter().enumerate() {
            swap_rows_idx(rows.rb_mut(), row, other);
        }
    }

    fn solve(&self, mut sides: MatMut<'_, T>) {
        self.permute(sides.rb_mut());
        solve_unit_lower_triangular_in_place(self.both.as_ref(), sides.rb_mut(), Par::Seq);
        Triangle::UPPER.solve(self.both.as_ref(), sides);
    }
}

/// Eliminates the columns from the first without a swap up to `end`, by halves, so that most of
/// the work is in products. Later columns only have their rows swapped.
fn eliminate<T: Scalar>(mut matrix: MatMut<'_, T>, swaps: &mut Vec<usize>, end: usize) {
    let start = swaps.len();
    if end - start <= PANEL {
        return swaps
            .extend((start..end).map(|column| eliminate_one(matrix.rb_mut(), column, end)));
    }
    let half = (end - start) / 2;
    eliminate(matrix.rb_mut(), swaps, start + half);
    let (done, mut right, below, rest) = matrix
        .rb_mut()
        .get_mut(start.., start..end)
        .split_at_mut(half, half);
    solve_unit_lower_triangular_in_place(done.rb(), right.rb_mut(), Par::Seq);
    matmul(
        rest,
        Accum::Add,
        below.rb(),
        right.rb(),
        -T::one(),
        Par::Seq,
    );
    eliminate(matrix, swaps, end);
}

/// Eliminates one column from those before `end`, and returns the row of its pivot.
fn eliminate_one<T: Scalar>(mut matrix: MatMut<'_, T>, column: usize, end: usize) -> usize {
    let sizes = (column..matrix.nrows()).map(|row| (row, matrix[(row, column)].abs()));
    let (best, _) = sizes.fold(
        (column, 0.0),
        |best, next| if next.1 > best.1 { next } else { best },
    );
    swap_rows_idx(matrix.rb_mut(), column, best);
    let (pivot, right, below, rest) = matrix.get_mut(column.., column..end).split_at_mut(1, 1);
    let (pivot, mut below) = (pivot[(0, 0)], below.col_mut(0));
    if !pivot.is_zero() {
        below
            .rb_mut()
            .iter_mut()
            .for_each(|entry| *entry = entry.over(pivot));
        for (rest, &factor) in rest.col_iter_mut().zip(right.rb().row(0).iter()) {
            faer::zip!(rest, below.rb())
                .for_each(|faer::unzip!(entry, below)| *entry -= *below * factor);
        }
    }
    best
}

struct Lu;

impl MatrixOp for Lu {
    fn new(_: &Attrs) -> Result<Self> {
        Ok(Self)
    }

    fn parts(&self, inputs: &[[Dim; 2]]) -> Result<Vec<Part>> {
        let order = square(inputs[0])?;
        Ok(vec![Part::Matrix(order, order), Part::Vector(order)])
    }

    fn run<T: Scalar>(
        &self,
        inputs: &[MatRef<'_, T>],
        [mut both, mut rows, _]: Results<'_, T>,
    ) -> Result<()> {
        let factors = Factors::invertible(inputs[0], false)?;
        both.copy_from(&factors.both);
        (0..rows.nrows()).for_each(|row| rows[(row, 0)] = T::real(row as f64));
        factors.permute(rows);
        Ok(())
    }
}

struct Inverse {
    adjoint: bool,
}

impl MatrixOp for Inverse {
    fn new(attrs: &Attrs) -> Result<Self> {
        Ok(Self {
            adjoint: attrs.bool("adjoint")?,
        })
    }

    fn parts(&self, inputs: &[[Dim; 2]]) -> Result<Vec<Part>> {
        same_square(inputs)
    }

    fn run<T: Scalar>(
        &self,
        inputs: &[MatRef<'_, T>],
        [mut inverse, ..]: Results<'_, T>,
    ) -> Result<()> {
        inverse.rb_mut().diagonal_mut().fill(T::one());
        Factors::invertible(inputs[0], self.adjoint)?.solve(inverse);
        Ok(())
    }
}

struct Solve {
    adjoint: bool,
}

impl MatrixOp for Solve {
    const MATRICES: usize = 2;

    fn new(attrs: &Attrs) -> Result<Self> {
        Ok(Self {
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
        Factors::invertible(inputs[0], self.adjoint)?.solve(sides);
        Ok(())
    }
}

/// The determinant, or with `LOG` its sign and the logarithm of its size.
struct Determinant<const LOG: bool>;

impl<const LOG: bool> MatrixOp for Determinant<LOG> {
    fn new(_: &Attrs) -> Result<Self> {
        Ok(Self)
    }

    fn parts(&self, inputs: &[[Dim; 2]]) -> Result<Vec<Part>> {
        square(inputs[0])?;
        Ok(vec![Part::Scalar; 1 + usize::from(LOG)])
    }

    fn run<T: Scalar>(
        &self,
        inputs: &[MatRef<'_, T>],
        [mut first, mut second, _]: Results<'_, T>,
    ) -> Result<()> {
        let factors = Factors::new(inputs[0], false)?;
        // A sum of logarithms cannot overflow on the way to a result that fits.
        let (mut sign, mut log) = (T::one(), 0.0);
        for (row, pivot) in factors.pivots().enumerate() {
            let turn = if pivot.is_zero() {
                pivot
            } else {
                pivot.over(T::real(pivot.abs()))
            };
            sign *= if factors.swaps[row] == row {
                turn
            } else {
                -turn
            };
            log += pivot.abs().ln();
        }
        first.fill(if LOG { sign } else { sign * T::real(log.exp()) });
        second.fill(T::real(log));
        Ok(())
    }
}
