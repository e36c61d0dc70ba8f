//! Eigenvalues and eigenvectors.

use millrace_tensor::Result;

use crate::Kept::{Input, Outputs};
use crate::{Backward, Rules, Term};

/// TensorFlow's softening of `1 / x`, by which equal eigenvalues give zeros and not infinities.
const SOFTENING: f64 = 1e-20;

pub(super) fn register(rules: &mut Rules) {
    rules.add("SelfAdjointEigV2", &[Input(0), Outputs], |op| {
        let (vectors, by_vectors) = vectors(op)?;
        op.give(0, || {
            let mut core = op.grad(0).map("MatrixDiag");
            if let Some(grad) = by_vectors {
                core = core + inverse_gaps(op.output(0)) * vectors.adjoint_dot(grad);
            }
            // Only the lower triangle is read, and stands for the upper one too.
            let gradient = vectors.dot(core).dot_adjoint(vectors);
            gradient.plus_adjoint().lower_half()
        });
        Ok(())
    });
    rules.add("Eig", &[Input(0), Outputs], |op| {
        let (vectors, by_vectors) = vectors(op)?;
        op.give(0, || {
            let mut core = op.grad(0).map("MatrixDiag");
            if let Some(grad) = by_vectors {
                // Each vector keeps a length of one, so the gradient along it does not count.
                let along = vectors.adjoint_dot(grad).diagonal().real_part();
                let across = grad - vectors * along.expand(-2);
                core = core + inverse_gaps(op.output(0).conj()) * vectors.adjoint_dot(across);
            }
            (vectors.solve(core.dot_adjoint(vectors), true)).cast(op.input(0).dtype())
        });
        Ok(())
    });
}

/// The eigenvectors, computed now if the op left them out, and their gradient if there is one.
fn vectors<'a>(op: &Backward<'a>) -> Result<(Term<'a>, Option<Term<'a>>)> {
    if op.attrs().bool("compute_v")? {
        return Ok((op.output(1), op.given(1).map(|grad| grad.dense())));
    }
    let again = op.call(op.name()).input(op.input(0));
    let [_, vectors] = again.attrs_from(op.attrs(), &["Tout"]).outputs();
    Ok((vectors, None))
}

/// `1 / x`, which falls to zero where `x` does.
pub(super) fn soft_inverse(x: Term<'_>) -> Term<'_> {
    let conjugate = x.conj();
    conjugate / (x * conjugate + SOFTENING)
}

/// The matrix of `1 / (values[column] - values[row])`, with zeros on its diagonal.
pub(super) fn inverse_gaps(values: Term<'_>) -> Term<'_> {
    let gaps = values.expand(-2) - values.expand(-1);
    // The diagonal is zero already, but its slope would swamp a second derivative.
    soft_inverse(gaps).with("MatrixSetDiag", values.zeros_like())
}
