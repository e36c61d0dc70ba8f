//! The QR factorisation.

use faer::dyn_stack::MemStack;
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as reflect_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect,
};
use faer::linalg::qr::no_pivoting::factor::{
    qr_in_place, qr_in_place_scratch, recommended_block_size,
};
use faer::reborrow::ReborrowMut;
use faer::{Conj, MatRef, Par};
use millrace_exec::Registry;
use millrace_graph::Attrs;
use millrace_tensor::{Dim, Result};

use crate::batch::{self, MatrixOp, Part, Results, TYPES_AND_HALF, lesser};
use crate::matrix::{Scalar, copy, fill_with_nan, identity, multiply, normalize, workspace, zeros};

pub(crate) fn register(registry: &mut Registry) {
    batch::register::<Qr>(registry, "Qr", TYPES_AND_HALF);
}

struct Qr {
    is_full: bool,
}

impl MatrixOp for Qr {
    fn new(attrs: &Attrs) -> Result<Self> {
        Ok(Self {
            is_full: attrs.bool("full_matrices")?,
        })
    }

    fn parts(&self, inputs: &[[Dim; 2]]) -> Result<Vec<Part>> {
        let [rows, columns] = inputs[0];
        let inner = if self.is_full {
            rows
        } else {
            lesser(inputs[0])
        };
        Ok(vec![
            Part::Matrix(rows, inner),
            Part::Matrix(inner, columns),
        ])
    }

    fn run<T: Scalar>(
        &self,
        inputs: &[MatRef<'_, T>],
        [mut q, mut r, _]: Results<'_, T>,
    ) -> Result<()> {
        let mut matrix = copy(inputs[0], false)?;
        let Some(scale) = normalize(&mut matrix) else {
            [q, r].into_iter().for_each(fill_with_nan);
            return Ok(());
        };
        let (rows, columns) = matrix.shape();
        let (steps, block) = (
            rows.min(columns),
            recommended_block_size::<T>(rows, columns),
        );
        let (mut weights, mut basis) = (zeros(block, steps)?, identity(rows, q.ncols())?);
        let to_factor = qr_in_place_scratch::<T>(rows, columns, block, Par::Seq, <_>::default());
        let mut memory = workspace(to_factor.or(reflect_scratch::<T>(rows, block, q.ncols())))?;
        let stack = MemStack::new(&mut memory);
        qr_in_place(
            matrix.as_mut(),
            weights.as_mut(),
            Par::Seq,
            stack,
            <_>::default(),
        );
        reflect(
            matrix.get(.., ..steps),
            weights.as_ref(),
            Conj::No,
            basis.as_mut(),
            Par::Seq,
            stack,
        );
        q.copy_from(basis);
        for step in 0..steps {
            // The gradient's formula relies on a real diagonal.
            let corner = matrix[(step, step)];
            let real = corner.abs().copysign(corner.re());
            let phase = if corner.im() == 0.0 {
                T::one()
            } else {
                corner.over(T::real(real))
            };
            multiply(q.rb_mut().subcols_mut(step, 1), phase);
            r[(step, step)] = T::real(real * scale);
            for column in step + 1..columns {
                r[(step, column)] = matrix[(step, column)] * phase.conj() * T::real(scale);
            }
        }
        Ok(())
    }
}
