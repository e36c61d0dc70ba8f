//! The complex Schur form, which faer computes but does not offer.

use faer::dyn_stack::MemStack;
use faer::linalg::evd::hessenberg::{hessenberg_in_place, hessenberg_in_place_scratch};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as reflect_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect,
};
use faer::linalg::qr::no_pivoting::factor::recommended_block_size;
use faer::{Conj, Mat, MatMut, Par, c64};
use millrace_tensor::Result;

use crate::matrix::{Scalar, identity, multiply, normalize, product, workspace, zeros};

/// The most sweeps that one eigenvalue may take.
const MOST_SWEEPS: usize = 300;
/// One sweep in so many gets an odd shift, to break the cycles of matrices such as permutations.
const ODD_SHIFT_PERIOD: usize = 10;

/// A matrix as `basis * triangle * adjoint(basis)`.
pub(crate) struct Schur {
    /// Unitary.
    pub(crate) basis: Mat<c64>,
    /// Upper, with the eigenvalues on its diagonal.
    pub(crate) triangle: Mat<c64>,
}

impl Schur {
    /// The form of a matrix that is not empty; `None` if it is not finite or does not converge.
    pub(crate) fn new(mut matrix: Mat<c64>) -> Result<Option<Self>> {
        let Some(scale) = normalize(&mut matrix) else {
            return Ok(None);
        };
        let mut form = Self::hessenberg(matrix)?;
        let (mut last, mut sweeps) = (form.basis.nrows() - 1, 0);
        while last > 0 {
            let first = (1..=last)
                .rev()
                .find(|&row| form.splits_at(row))
                .unwrap_or(0);
            if first == last {
                (last, sweeps) = (last - 1, 0);
            } else if sweeps == MOST_SWEEPS {
                return Ok(None);
            } else {
                sweeps += 1;
                form.sweep(first, last, form.shift(last, sweeps));
            }
        }
        multiply(form.triangle.as_mut(), scale.into());
        Ok(Some(form))
    }

    /// A start in which the triangle still has a subdiagonal.
    fn hessenberg(mut triangle: Mat<c64>) -> Result<Self> {
        let order = triangle.nrows();
        let (steps, mut basis) = (order - 1, identity(order, order)?);
        let block = recommended_block_size::<c64>(steps, steps);
        let to_reduce = hessenberg_in_place_scratch::<c64>(order, block, Par::Seq, <_>::default());
        let mut memory = workspace(to_reduce.or(reflect_scratch::<c64>(steps, block, steps)))?;
        let (stack, mut weights) = (MemStack::new(&mut memory), zeros(block, steps)?);
        hessenberg_in_place(
            triangle.as_mut(),
            weights.as_mut(),
            Par::Seq,
            stack,
            <_>::default(),
        );
        reflect(
            triangle.get(1.., ..steps),
            weights.as_ref(),
            Conj::No,
            basis.get_mut(1.., 1..),
            Par::Seq,
            stack,
        );
        for column in 0..steps {
            triangle.get_mut(column + 2.., column).fill(c64::ZERO);
        }
        Ok(Self { basis, triangle })
    }

    /// Clears the subdiagonal entry of a row if it is negligible, and tells whether it was.
    fn splits_at(&mut self, row: usize) -> bool {
        let size = |row: usize, column: usize| self.triangle[(row, column)].l1_norm();
        // The largest entry is about 1, which gives a scale even between zero eigenvalues.
        let beside = (size(row - 1, row - 1) + size(row, row)).max(f64::EPSILON);
        let splits = size(row, row - 1) <= f64::EPSILON * beside;
        if splits {
            self.triangle[(row, row - 1)] = c64::ZERO;
        }
        splits
    }

    /// Wilkinson's shift: the eigenvalue of the last 2 by 2 block that is nearer to its corner.
    fn shift(&self, last: usize, sweeps: usize) -> c64 {
        let block = self.triangle.get(last - 1.., last - 1..);
        let (corner, coupling) = (block[(1, 1)], block[(0, 1)] * block[(1, 0)]);
        if sweeps.is_multiple_of(ODD_SHIFT_PERIOD) {
            return corner + 0.75 * block[(1, 0)].norm();
        }
        let gap = (block[(0, 0)] - corner) / 2.0;
        let root = (gap * gap + coupling).sqrt();
        let farther = if (gap.conj() * root).re < 0.0 {
            gap - root
        } else {
            gap + root
        };
        if farther == c64::ZERO {
            corner
        } else {
            corner - coupling.over(farther)
        }
    }

    /// One step of the QR algorithm on a block, by rotations that chase a bulge down it.
    fn sweep(&mut self, first: usize, last: usize, shift: c64) {
        let Self { basis, triangle } = self;
        for row in first..last {
            let column = row.saturating_sub(1).max(first);
            let kept = triangle[(row, column)] - if row == first { shift } else { c64::ZERO };
            let cleared = triangle[(row + 1, column)];
            let length = kept.norm().hypot(cleared.norm());
            if length == 0.0 {
                continue;
            }
            let (cosine, sine) = (kept / length, cleared / length);
            rotate(
                triangle.get_mut(row..row + 2, column..).transpose_mut(),
                cosine.conj(),
                sine.conj(),
            );
            if row > first {
                triangle[(row + 1, column)] = c64::ZERO;
            }
            rotate(
                triangle.get_mut(..last.min(row + 2) + 1, row..row + 2),
                cosine,
                sine,
            );
            rotate(basis.get_mut(.., row..row + 2), cosine, sine);
        }
    }

    /// A column of length 1 for each eigenvalue.
    pub(crate) fn eigenvectors(&self) -> Result<Mat<c64>> {
        let (triangle, order) = (&self.triangle, self.triangle.nrows());
        // Stands in for the gap between equal eigenvalues.
        let least_gap = (f64::EPSILON * triangle.norm_max()).max(f64::MIN_POSITIVE);
        let mut vectors = identity::<c64>(order, order)?;
        for index in 0..order {
            let vector = vectors.col_as_slice_mut(index);
            for known in (1..=index).rev() {
                let factor = vector[known];
                for (sum, entry) in vector[..known].iter_mut().zip(triangle.col_as_slice(known)) {
                    *sum += entry * factor;
                }
                let gap = triangle[(index, index)] - triangle[(known - 1, known - 1)];
                vector[known - 1] = vector[known - 1].over(if gap == c64::ZERO {
                    least_gap.into()
                } else {
                    gap
                });
                // A chain of small gaps would overflow.
                let size = vector[known - 1].l1_norm();
                if size > f64::EPSILON.recip() {
                    vector.iter_mut().for_each(|entry| *entry /= size);
                }
            }
        }
        let mut vectors = product(self.basis.as_ref(), vectors.as_ref())?;
        for vector in vectors.col_iter_mut() {
            let length = vector.norm_l2();
            multiply(vector.as_mat_mut(), length.recip().into());
        }
        Ok(vectors)
    }
}

/// Multiplies a pair of columns by the unitary matrix whose first column is `[cosine, sine]`.
fn rotate(pair: MatMut<'_, c64>, cosine: c64, sine: c64) {
    let (left, right) = pair.two_cols_mut(0, 1);
    faer::zip!(left, right).for_each(|faer::unzip!(left, right)| {
        (*left, *right) = (
            *left * cosine + *right * sine,
            *right * cosine.conj() - *left * sine.conj(),
        );
    });
}
