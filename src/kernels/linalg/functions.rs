//! The principal square root and logarithm of a matrix, through its Schur form.

use faer::{Mat, MatMut, MatRef, c64};
use millrace_exec::Registry;
use millrace_graph::Attrs;
use millrace_kernels_core::types::COMPLEX;
use millrace_tensor::{Dim, Result};

use crate::batch::{self, MatrixOp, Part, Results, TYPES, same_square};
use crate::matrix::{Scalar, build, copy, fill_with_nan, largest, product, zeros};
use crate::schur::Schur;
use crate::triangular::Triangle;

/// A real result may come with imaginary parts up to this share of its size. Rounding gives a
/// singular matrix tiny negative eigenvalues, whose roots are far larger than themselves.
const STRAY: f64 = 1e-6;

/// The positive nodes of eight-point Gauss-Legendre quadrature on `[-1, 1]`, with their weights.
const QUADRATURE: [(f64, f64); 4] = [
    (0.183_434_642_495_649_8, 0.362_683_783_378_362),
    (0.525_532_409_916_329, 0.313_706_645_877_887_3),
    (0.796_666_477_413_626_7, 0.222_381_034_453_374_5),
    (0.960_289_856_497_536_3, 0.101_228_536_290_376_3),
];
/// Within this distance of the identity, that quadrature gives a logarithm to full precision.
const NEAR: f64 = 0.3;
/// Each root about halves the distance, so a finite matrix needs no more.
const MOST_ROOTS: i32 = 1100;

pub(crate) fn register(registry: &mut Registry) {
    batch::register::<Function<false>>(registry, "MatrixSquareRoot", TYPES);
    batch::register::<Function<true>>(registry, "MatrixLogarithm", COMPLEX);
}

/// The square root, or with `LOG` the logarithm. It is NaN if there is none of the matrix's type.
struct Function<const LOG: bool>;

impl<const LOG: bool> MatrixOp for Function<LOG> {
    fn new(_: &Attrs) -> Result<Self> {
        Ok(Self)
    }

    fn parts(&self, inputs: &[[Dim; 2]]) -> Result<Vec<Part>> {
        same_square(inputs)
    }

    fn run<T: Scalar>(&self, inputs: &[MatRef<'_, T>], [result, ..]: Results<'_, T>) -> Result<()> {
        let order = result.nrows();
        let matrix = build(order, order, |row, column| inputs[0][(row, column)].into())?;
        let Some(Schur {
            basis,
            mut triangle,
        }) = Schur::new(matrix)?
        else {
            fill_with_nan(result);
            return Ok(());
        };
        if LOG {
            triangle = logarithm(triangle)?;
        } else {
            take_root(&mut triangle);
        }
        store(
            &product(
                product(basis.as_ref(), triangle.as_ref())?.as_ref(),
                basis.adjoint(),
            )?,
            result,
        );
        Ok(())
    }
}

fn store<T: Scalar>(value: &Mat<c64>, mut result: MatMut<'_, T>) {
    let allowed = largest(value.as_ref()).map_or(f64::NAN, |largest| STRAY * largest);
    for column in 0..value.ncols() {
        for (row, &entry) in value.col_as_slice(column).iter().enumerate() {
            result[(row, column)] = T::from_complex(entry);
            if allowed.is_nan() || (entry.im - result[(row, column)].im()).abs() > allowed {
                return fill_with_nan(result);
            }
        }
    }
}

/// Replaces an upper triangle with its square root, by Björck and Hammarling's recurrence.
fn take_root(triangle: &mut Mat<c64>) {
    for column in 0..triangle.ncols() {
        // Adding zero clears the sign of a zero imaginary part, which would choose the other branch.
        let corner = (triangle[(column, column)] + c64::ZERO).sqrt();
        triangle[(column, column)] = corner;
        for row in (0..column).rev() {
            let rest = triangle[(row, column)];
            if rest == c64::ZERO {
                continue;
            }
            let entry = rest.over(triangle[(row, row)] + corner);
            triangle[(row, column)] = entry;
            let (known, pending) = triangle.get_mut(..row, ..).two_cols_mut(row, column);
            faer::zip!(pending, known)
                .for_each(|faer::unzip!(pending, known)| *pending -= *known * entry);
        }
    }
}

/// Of an upper triangle: roots bring it near the identity `I`, where the logarithm of `I + X` is
/// the integral of `X / (I + t X)` for `t` from 0 to 1.
fn logarithm(mut triangle: Mat<c64>) -> Result<Mat<c64>> {
    let order = triangle.nrows();
    let diagonal = build(order, 1, |index, _| {
        (triangle[(index, index)] + c64::ZERO).ln()
    })?;
    let unit = |row: usize, column: usize| f64::from(row == column);
    let (mut roots, mut sum) = (0, zeros::<c64>(order, order)?);
    let offset = loop {
        let offset = build(order, order, |row, column| {
            triangle[(row, column)] - unit(row, column)
        })?;
        if roots == MOST_ROOTS
            || largest(offset.as_ref())
                .and(largest(diagonal.as_ref()))
                .is_none()
        {
            fill_with_nan(sum.as_mut());
            return Ok(sum);
        } else if offset.col_iter().all(|column| column.norm_l1() < NEAR) {
            break offset;
        }
        take_root(&mut triangle);
        roots += 1;
    };
    for (node, weight) in QUADRATURE
        .into_iter()
        .flat_map(|(node, weight)| [(-node, weight), (node, weight)])
    {
        let divisor = build(order, order, |row, column| {
            offset[(row, column)] * (0.5 + 0.5 * node) + unit(row, column)
        })?;
        let (mut term, weight) = (copy(offset.as_ref(), false)?, weight * 2f64.powi(roots - 1));
        Triangle::UPPER.solve(divisor.as_ref(), term.as_mut());
        faer::zip!(&mut sum, &term).for_each(|faer::unzip!(sum, term)| *sum += *term * weight);
    }
    // Many roots leave few digits of an eigenvalue.
    sum.as_mut()
        .diagonal_mut()
        .column_vector_mut()
        .copy_from(diagonal.col(0));
    Ok(sum)
}
