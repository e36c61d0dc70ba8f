//! Singular values and eigenvalues, with their vectors.

use faer::dyn_stack::MemStack;
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::linalg::svd::{ComputeSvdVectors, svd, svd_scratch};
use faer::reborrow::ReborrowMut;
use faer::{Mat, MatRef, Par};
use millrace_exec::Registry;
use millrace_graph::Attrs;
use millrace_tensor::{Dim, Error, Result, error, try_vec};

use crate::batch::{self, MatrixOp, Part, Results, TYPES, lesser, square};
use crate::matrix::{Scalar, build, copy, fill_with_nan, multiply, normalize, workspace, zeros};
use crate::schur::Schur;

pub(crate) fn register(registry: &mut Registry) {
    batch::register::<Svd>(registry, "Svd", TYPES);
    batch::register::<SelfAdjointEig>(registry, "SelfAdjointEigV2", TYPES);
    batch::register::<Eig>(registry, "Eig", TYPES);
}

/// A column of singular values, the largest first, and the left and right vectors. `None` if the
/// matrix is not finite.
pub(crate) fn singular<T: Scalar>(
    matrix: MatRef<'_, T>,
    vectors: ComputeSvdVectors,
) -> Result<Option<[Mat<T>; 3]>> {
    let mut matrix = copy(matrix, false)?;
    let Some(scale) = normalize(&mut matrix) else {
        return Ok(None);
    };
    let (rows, columns) = matrix.shape();
    let count = rows.min(columns);
    let side = |len| match vectors {
        ComputeSvdVectors::No => zeros(0, 0),
        ComputeSvdVectors::Thin => zeros(len, count),
        ComputeSvdVectors::Full => zeros(len, len),
    };
    let (mut values, mut left, mut right) = (zeros(count, 1)?, side(rows)?, side(columns)?);
    let mut memory = workspace(svd_scratch::<T>(
        rows,
        columns,
        vectors,
        vectors,
        Par::Seq,
        <_>::default(),
    ))?;
    let is_wanted = vectors != ComputeSvdVectors::No;
    svd(
        matrix.as_ref(),
        values.col_mut(0).as_diagonal_mut(),
        is_wanted.then(|| left.as_mut()),
        is_wanted.then(|| right.as_mut()),
        Par::Seq,
        MemStack::new(&mut memory),
        <_>::default(),
    )
    .map_err(|_| error!(InvalidArgument, "the singular values did not converge"))?;
    multiply(values.as_mut(), T::real(scale));
    Ok(Some([values, left, right]))
}

struct Svd(ComputeSvdVectors);

impl MatrixOp for Svd {
    fn new(attrs: &Attrs) -> Result<Self> {
        Ok(Self(
            match (attrs.bool("compute_uv")?, attrs.bool("full_matrices")?) {
                (false, _) => ComputeSvdVectors::No,
                (true, false) => ComputeSvdVectors::Thin,
                (true, true) => ComputeSvdVectors::Full,
            },
        ))
    }

    fn parts(&self, inputs: &[[Dim; 2]]) -> Result<Vec<Part>> {
        let count = lesser(inputs[0]);
        let [left, right] = inputs[0].map(|len| match self.0 {
            ComputeSvdVectors::No => Part::Omitted,
            ComputeSvdVectors::Thin => Part::Matrix(len, count),
            ComputeSvdVectors::Full => Part::Matrix(len, len),
        });
        Ok(vec![Part::Vector(count), left, right])
    }

    fn run<T: Scalar>(&self, inputs: &[MatRef<'_, T>], results: Results<'_, T>) -> Result<()> {
        match singular(inputs[0], self.0)? {
            Some(factors) => {
                (results.into_iter().zip(factors)).for_each(|(mut to, factor)| to.copy_from(factor))
            }
            None => results.into_iter().for_each(fill_with_nan),
        }
        Ok(())
    }
}

fn values_and_vectors(matrix: [Dim; 2], has_vectors: bool) -> Result<Vec<Part>> {
    let order = square(matrix)?;
    Ok(vec![
        Part::Vector(order),
        if has_vectors {
            Part::Matrix(order, order)
        } else {
            Part::Omitted
        },
    ])
}

fn no_eigenvalues() -> Error {
    error!(
        InvalidArgument,
        "the eigenvalues did not converge; the matrix may not be finite"
    )
}

/// Reads only the lower triangle, and gives the least value first.
struct SelfAdjointEig {
    has_vectors: bool,
}

impl MatrixOp for SelfAdjointEig {
    fn new(attrs: &Attrs) -> Result<Self> {
        Ok(Self {
            has_vectors: attrs.bool("compute_v")?,
        })
    }

    fn parts(&self, inputs: &[[Dim; 2]]) -> Result<Vec<Part>> {
        values_and_vectors(inputs[0], self.has_vectors)
    }

    fn run<T: Scalar>(
        &self,
        inputs: &[MatRef<'_, T>],
        [mut values, mut vectors, _]: Results<'_, T>,
    ) -> Result<()> {
        let order = values.nrows();
        let mut lower = zeros(order, order)?;
        lower.as_mut().copy_from_triangular_lower(inputs[0]);
        (0..order).for_each(|index| lower[(index, index)] = T::real(lower[(index, index)].re()));
        let scale = normalize(&mut lower).ok_or_else(no_eigenvalues)?;
        let wanted = if self.has_vectors {
            ComputeEigenvectors::Yes
        } else {
            ComputeEigenvectors::No
        };
        let mut memory = workspace(self_adjoint_evd_scratch::<T>(
            order,
            wanted,
            Par::Seq,
            <_>::default(),
        ))?;
        let mut columns = zeros(vectors.nrows(), vectors.ncols())?;
        self_adjoint_evd(
            lower.as_ref(),
            values.rb_mut().col_mut(0).as_diagonal_mut(),
            self.has_vectors.then(|| columns.as_mut()),
            Par::Seq,
            MemStack::new(&mut memory),
            <_>::default(),
        )
        .map_err(|_| no_eigenvalues())?;
        multiply(values, T::real(scale));
        vectors.copy_from(columns);
        Ok(())
    }
}

/// Gives the value of least magnitude first, and vectors of length 1.
struct Eig {
    has_vectors: bool,
}

impl MatrixOp for Eig {
    fn new(attrs: &Attrs) -> Result<Self> {
        Ok(Self {
            has_vectors: attrs.bool("compute_v")?,
        })
    }

    fn parts(&self, inputs: &[[Dim; 2]]) -> Result<Vec<Part>> {
        values_and_vectors(inputs[0], self.has_vectors)
    }

    fn run<T: Scalar>(
        &self,
        inputs: &[MatRef<'_, T>],
        [mut values, mut vectors, _]: Results<'_, T>,
    ) -> Result<()> {
        let order = values.nrows();
        let matrix = build(order, order, |row, column| inputs[0][(row, column)].into())?;
        let schur = Schur::new(matrix)?.ok_or_else(no_eigenvalues)?;
        let value = |index: usize| schur.triangle[(index, index)];
        let mut ranking = try_vec(order)?;
        ranking.extend(0..order);
        ranking.sort_by(|&a, &b| value(a).norm().total_cmp(&value(b).norm()));
        let columns = if self.has_vectors {
            schur.eigenvectors()?
        } else {
            zeros(0, 0)?
        };
        for (rank, index) in ranking.into_iter().enumerate() {
            values[(rank, 0)] = T::from_complex(value(index));
            (0..columns.nrows())
                .for_each(|row| vectors[(row, rank)] = T::from_complex(columns[(row, index)]));
        }
        Ok(())
    }
}
