//! Matrices that are given by their diagonals, one in each row.

use faer::perm::swap_rows_idx;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef, RowMut, RowRef};
use millrace_exec::Registry;
use millrace_graph::Attrs;
use millrace_tensor::{Dim, Result, ensure, try_vec};

use crate::batch::{self, MatrixOp, Part, Results, TYPES, equations};
use crate::matrix::{Scalar, epsilon, fill_with_nan};
use crate::triangular::Triangle;

pub(crate) fn register(registry: &mut Registry) {
    batch::register::<BandedSolve>(registry, "BandedTriangularSolve", TYPES);
    batch::register::<TridiagonalProduct>(registry, "TridiagonalMatMul", TYPES);
    batch::register::<TridiagonalSolve>(registry, "TridiagonalSolve", TYPES);
}

fn add_multiple<T: Scalar>(sum: RowMut<'_, T>, factor: T, terms: RowRef<'_, T>) {
    faer::zip!(sum, terms).for_each(|faer::unzip!(sum, term)| *sum += factor * *term);
}

/// Subtracts a multiple of another row from `row`.
fn subtract<T: Scalar>(matrix: &mut MatMut<'_, T>, row: usize, factor: T, other: usize) {
    let (row, other) = matrix.rb_mut().two_rows_mut(row, other);
    add_multiple(row, -factor, other.rb());
}

fn divide<T: Scalar>(matrix: &mut MatMut<'_, T>, row: usize, divisor: T) {
    (matrix.rb_mut().row_mut(row).iter_mut()).for_each(|entry| *entry = entry.over(divisor));
}

/// Each entry of a diagonal is stored under the index of its row.
struct BandedSolve(Triangle);

impl MatrixOp for BandedSolve {
    const MATRICES: usize = 2;
    const BROADCASTS: bool = true;

    fn new(attrs: &Attrs) -> Result<Self> {
        Triangle::new(attrs).map(Self)
    }

    fn parts(&self, inputs: &[[Dim; 2]]) -> Result<Vec<Part>> {
        let [bands, order] = inputs[0];
        ensure!(bands != Some(0), "the matrix has no bands");
        Ok(vec![Part::Matrix(
            equations(order, inputs[1])?,
            inputs[1][1],
        )])
    }

    fn run<T: Scalar>(
        &self,
        inputs: &[MatRef<'_, T>],
        [mut sides, ..]: Results<'_, T>,
    ) -> Result<()> {
        let (Triangle { lower, adjoint }, (count, order)) = (self.0, inputs[0].shape());
        let bands = if lower {
            inputs[0]
        } else {
            inputs[0].reverse_rows()
        };
        let entry = |row: usize, column: usize| match adjoint {
            true => bands[(row.abs_diff(column), column)].conj(),
            false => bands[(row.abs_diff(column), row)],
        };
        let row_of = |step: usize| {
            if lower != adjoint {
                step
            } else {
                order - 1 - step
            }
        };
        sides.copy_from(inputs[1]);
        for step in 0..order {
            let row = row_of(step);
            for known in (step.saturating_sub(count - 1)..step).map(row_of) {
                subtract(&mut sides, row, entry(row, known), known);
            }
            divide(&mut sides, row, entry(row, row));
        }
        Ok(())
    }
}

/// The inputs are the upper, main and lower diagonals, and the other factor.
struct TridiagonalProduct;

impl MatrixOp for TridiagonalProduct {
    const MATRICES: usize = 4;

    fn new(_: &Attrs) -> Result<Self> {
        Ok(Self)
    }

    fn parts(&self, inputs: &[[Dim; 2]]) -> Result<Vec<Part>> {
        let [mut order, columns] = inputs[3];
        for &[rows, len] in &inputs[..3] {
            ensure!(
                rows.is_none_or(|rows| rows == 1),
                "each diagonal must be a single row"
            );
            order = equations(len, [order, columns])?;
        }
        Ok(vec![Part::Matrix(order, columns)])
    }

    fn run<T: Scalar>(
        &self,
        inputs: &[MatRef<'_, T>],
        [mut product, ..]: Results<'_, T>,
    ) -> Result<()> {
        let order = product.nrows();
        for row in 0..order {
            for column in row.saturating_sub(1)..order.min(row + 2) {
                let entry = inputs[row + 1 - column][(0, row)];
                add_multiple(product.rb_mut().row_mut(row), entry, inputs[3].row(column));
            }
        }
        Ok(())
    }
}

/// Gaussian elimination. The solution of a singular system is NaN, unless it is perturbed.
struct TridiagonalSolve {
    pivots: bool,
    /// The share of the largest entry that stands in for a zero pivot.
    perturbation: Option<f64>,
}

impl MatrixOp for TridiagonalSolve {
    const MATRICES: usize = 2;

    fn new(attrs: &Attrs) -> Result<Self> {
        let (pivots, perturbs) = (
            attrs.bool("partial_pivoting")?,
            attrs.bool("perturb_singular")?,
        );
        ensure!(
            pivots || !perturbs,
            "perturb_singular needs partial_pivoting"
        );
        Ok(Self {
            pivots,
            perturbation: perturbs.then_some(epsilon(attrs)?),
        })
    }

    fn parts(&self, inputs: &[[Dim; 2]]) -> Result<Vec<Part>> {
        let [count, order] = inputs[0];
        if let Some(count) = count {
            ensure!(
                count == 3,
                "there must be 3 diagonals, but there are {count}"
            );
        }
        Ok(vec![Part::Matrix(
            equations(order, inputs[1])?,
            inputs[1][1],
        )])
    }

    fn run<T: Scalar>(
        &self,
        inputs: &[MatRef<'_, T>],
        [mut sides, ..]: Results<'_, T>,
    ) -> Result<()> {
        sides.copy_from(inputs[1]);
        let upper = self.eliminate(inputs[0], &mut sides)?;
        let substitute = self.perturbation.map(|share| {
            let largest = upper
                .as_flattened()
                .iter()
                .map(|entry| entry.abs())
                .fold(0.0, f64::max);
            T::real(if largest == 0.0 {
                share
            } else {
                share * largest
            })
        });
        for (row, entries) in upper.iter().enumerate().rev() {
            let Some(pivot) = Some(entries[0])
                .filter(|pivot| !pivot.is_zero())
                .or(substitute)
            else {
                fill_with_nan(sides);
                break;
            };
            for (known, &entry) in (row + 1..upper.len()).zip(&entries[1..]) {
                subtract(&mut sides, row, entry, known);
            }
            divide(&mut sides, row, pivot);
        }
        Ok(())
    }
}

impl TridiagonalSolve {
    /// The rows of the upper factor, each from its diagonal on. `sides` gets the same steps.
    fn eliminate<T: Scalar>(
        &self,
        diagonals: MatRef<'_, T>,
        sides: &mut MatMut<'_, T>,
    ) -> Result<Vec<[T; 3]>> {
        let order = diagonals.ncols();
        let above = |row: usize| {
            if row + 1 < order {
                diagonals[(0, row)]
            } else {
                T::zero()
            }
        };
        let (mut upper, mut current) = (try_vec(order)?, [diagonals[(1, 0)], above(0), T::zero()]);
        for row in 1..order {
            let mut next = [diagonals[(2, row)], diagonals[(1, row)], above(row)];
            if self.pivots && next[0].abs() > current[0].abs() {
                (current, next) = (next, current);
                swap_rows_idx(sides.rb_mut(), row - 1, row);
            }
            let factor = if next[0].is_zero() {
                next[0]
            } else {
                next[0].over(current[0])
            };
            subtract(sides, row, factor, row - 1);
            upper.push(current);
            current = [
                next[1] - factor * current[1],
                next[2] - factor * current[2],
                T::zero(),
            ];
        }
        upper.push(current);
        Ok(upper)
    }
}
