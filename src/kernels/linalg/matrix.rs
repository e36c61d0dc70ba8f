//! The two working types, and matrices and workspace whose allocation may fail.

use faer::dyn_stack::{MemBuffer, StackReq};
use faer::linalg::matmul::matmul;
use faer::traits::{ComplexField, Conjugate};
use faer::{Accum, Mat, MatMut, MatRef, Par, c64};
use millrace_graph::Attrs;
use millrace_tensor::{DType, Element, Result, error, fallibly};
use num_complex::ComplexFloat;
use num_traits::NumAssign;

/// `f64` or [`c64`].
pub(crate) trait Scalar:
    ComplexField<Real = f64> + ComplexFloat<Real = f64> + NumAssign + Element + Into<c64>
{
    /// A real type keeps only the real part.
    fn from_complex(value: c64) -> Self;

    fn real(value: f64) -> Self {
        Self::from_complex(value.into())
    }

    /// A division that does not square the divisor, which could overflow.
    fn over(self, divisor: Self) -> Self;
}

impl Scalar for f64 {
    fn from_complex(value: c64) -> Self {
        value.re
    }

    fn over(self, divisor: Self) -> Self {
        self / divisor
    }
}

impl Scalar for c64 {
    fn from_complex(value: c64) -> Self {
        value
    }

    fn over(self, divisor: Self) -> Self {
        let size = divisor.re.abs().max(divisor.im.abs());
        (self / size) / (divisor / size)
    }
}

/// The machine epsilon of the op's own type, which tells how exact its inputs are.
pub(crate) fn epsilon(attrs: &Attrs) -> Result<f64> {
    Ok(match attrs.dtype("T")? {
        DType::F64 | DType::Complex128 => f64::EPSILON,
        _ => f32::EPSILON.into(),
    })
}

/// A matrix with `entry(row, column)` in each place.
pub(crate) fn build<T: Scalar>(
    rows: usize,
    columns: usize,
    entry: impl FnMut(usize, usize) -> T,
) -> Result<Mat<T>> {
    let mut matrix = Mat::new();
    fallibly("a matrix", || matrix.try_reserve(rows, columns))?;
    matrix.resize_with(rows, columns, entry);
    Ok(matrix)
}

pub(crate) fn zeros<T: Scalar>(rows: usize, columns: usize) -> Result<Mat<T>> {
    build(rows, columns, |_, _| T::zero())
}

pub(crate) fn identity<T: Scalar>(rows: usize, columns: usize) -> Result<Mat<T>> {
    build(rows, columns, |row, column| {
        if row == column { T::one() } else { T::zero() }
    })
}

/// A column-major copy, of the adjoint if that is asked for.
pub(crate) fn copy<T: Scalar>(matrix: MatRef<'_, T>, adjoint: bool) -> Result<Mat<T>> {
    let (rows, columns) = matrix.shape();
    match adjoint {
        true => build(columns, rows, |row, column| matrix[(column, row)].conj()),
        false => build(rows, columns, |row, column| matrix[(row, column)]),
    }
}

pub(crate) fn product<T: Scalar>(
    left: MatRef<'_, impl Conjugate<Canonical = T>>,
    right: MatRef<'_, impl Conjugate<Canonical = T>>,
) -> Result<Mat<T>> {
    let mut product = zeros(left.nrows(), right.ncols())?;
    matmul(
        &mut product,
        Accum::Replace,
        left,
        right,
        T::one(),
        Par::Seq,
    );
    Ok(product)
}

/// The largest real or imaginary part, unless one is not finite.
pub(crate) fn largest<T: Scalar>(matrix: MatRef<'_, T>) -> Option<f64> {
    let mut entries = matrix.row_iter().flat_map(|row| row.iter());
    entries.try_fold(0.0, |largest: f64, entry| {
        entry
            .is_finite()
            .then(|| largest.max(entry.re().abs()).max(entry.im().abs()))
    })
}

/// Divides a matrix by a power of two near its largest entry, so that iterations on it neither
/// overflow nor underflow, and returns that power. `None` if an entry is not finite.
pub(crate) fn normalize<T: Scalar>(matrix: &mut Mat<T>) -> Option<f64> {
    let largest = largest(matrix.as_ref())?;
    let scale = if largest.is_normal() {
        largest.log2().floor().min(1022.0).exp2()
    } else {
        1.0
    };
    multiply(matrix.as_mut(), T::real(scale.recip()));
    Some(scale)
}

pub(crate) fn multiply<T: Scalar>(matrix: MatMut<'_, T>, factor: T) {
    (matrix.col_iter_mut().flat_map(|column| column.iter_mut())).for_each(|entry| *entry *= factor);
}

/// The answer for a matrix that has none.
pub(crate) fn fill_with_nan<T: Scalar>(mut matrix: MatMut<'_, T>) {
    matrix.fill(T::from_complex(c64::new(f64::NAN, f64::NAN)));
}

pub(crate) fn workspace(request: StackReq) -> Result<MemBuffer> {
    MemBuffer::try_new(request)
        .map_err(|_| error!(ResourceExhausted, "out of memory for a factorisation"))
}
