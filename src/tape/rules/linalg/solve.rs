//! Inverses, determinants, square roots and the solutions of dense systems.

use millrace_tensor::{Result, bail};

use crate::Kept::{Input, Inputs, Output};
use crate::{Backward, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    rules.add("MatrixInverse", &[Output(0)], |op| {
        let (inverse, grad) = (op.output(0), op.grad(0));
        let adjoint = op.attrs().bool("adjoint")?;
        op.give(0, || match adjoint {
            true => -inverse.dot_adjoint(grad).dot(inverse),
            false => -inverse.adjoint_dot(grad).dot_adjoint(inverse),
        });
        Ok(())
    });
    rules.add("MatrixDeterminant", &[Input(0), Output(0)], |op| {
        log_determinant(op, op.grad(0) * op.output(0).conj())
    });
    rules.add("LogMatrixDeterminant", &[Input(0), Output(0)], |op| {
        let mut grad = op.grad(1).real_part();
        if grad.is_complex() && op.given(0).is_some() {
            // A complex sign turns with the logarithm's imaginary part.
            let turn = op.grad(0) * op.output(0).conj();
            grad = grad + turn - turn.real_part();
        }
        log_determinant(op, grad)
    });
    rules.add("MatrixSolve", &[Input(0), Output(0)], |op| {
        let adjoint = op.attrs().bool("adjoint")?;
        let by_rhs = op.input(0).solve(op.grad(0), !adjoint);
        let [left, right] = system_factors(op, by_rhs, adjoint);
        op.give(0, || -left.dot_adjoint(right));
        op.give(1, || by_rhs);
        Ok(())
    });
    rules.add("MatrixTriangularSolve", &[Input(0), Output(0)], |op| {
        let (lower, adjoint) = (op.attrs().bool("lower")?, op.attrs().bool("adjoint")?);
        let by_rhs = op.input(0).solve_triangle(lower, op.grad(0), !adjoint);
        let [left, right] = system_factors(op, by_rhs, adjoint);
        op.give_broadcast(0, || -left.dot_adjoint(right).triangle(lower));
        op.give_broadcast(1, || by_rhs);
        Ok(())
    });
    rules.add("MatrixSolveLs", &[Inputs, Output(0)], least_squares);
    rules.add("MatrixSquareRoot", &[Input(0)], square_root);
}

/// `L` and `R` such that a system's matrix has the gradient `-L Rᴴ`, from that of its right side.
pub(super) fn system_factors<'a>(
    op: &Backward<'a>,
    by_rhs: Term<'a>,
    adjoint: bool,
) -> [Term<'a>; 2] {
    match adjoint {
        true => [op.output(0), by_rhs],
        false => [by_rhs, op.output(0)],
    }
}

/// Passes on the gradient of the determinant's logarithm.
fn log_determinant<'a>(op: &Backward<'a>, grad: Term<'a>) -> Result<()> {
    op.give(0, || {
        let inverse = op.call("MatrixInverse").input(op.input(0));
        grad.expand(-1).expand(-1) * inverse.attr("adjoint", true).output()
    });
    Ok(())
}

/// For `x = (AᴴA + λ)⁻¹ Aᴴ b = Aᴴ (AAᴴ + λ)⁻¹ b`. Only the smaller inverse is sure to exist.
fn least_squares(op: &Backward<'_>) -> Result<()> {
    if !op.attrs().bool("fast")? {
        bail!(Unimplemented, "there is none when fast is false");
    }
    let ([a, b, damping], x, grad) = (op.inputs(), op.output(0), op.grad(0));
    let by_rhs = (op.builder()).apply("MatrixSolveLs", &[a.adjoint(), grad, damping]);
    op.give(0, || {
        let tall = |damping| {
            let gram = a.adjoint_dot(a).map_diagonal(|diagonal| diagonal + damping);
            (b - a.dot(x)).dot_adjoint(gram.solve(grad, false))
        };
        let wide = |damping| {
            let gram = a.dot_adjoint(a).map_diagonal(|diagonal| diagonal + damping);
            (gram.solve(b, false)).dot_adjoint(grad - a.adjoint_dot(by_rhs))
        };
        let damping = damping.cast(a.dtype());
        let residual = match a.known_excess() {
            Some(0..) => tall(damping),
            Some(_) => wide(damping),
            None => {
                // Both are computed, the needless one with enough damping to be solvable.
                let is_tall = a.size(-2).with("GreaterEqual", a.size(-1));
                let ample = ((a * a.conj()).flat()).sum(op.builder().int(0)) + 1.0;
                is_tall.select(
                    tall(is_tall.select(damping, ample)),
                    wide(is_tall.select(ample, damping)),
                )
            }
        };
        residual - by_rhs.dot_adjoint(x)
    });
    op.give(1, || by_rhs);
    Ok(())
}

/// The root of `[[Aᴴ, G], [0, Aᴴ]]` holds the gradient where `G` stood. That takes n³ steps, and
/// solving `Rᴴ X + X Rᴴ = G` as one linear system would take n⁶.
fn square_root(op: &Backward<'_>) -> Result<()> {
    op.give(0, || {
        let (builder, corner) = (op.builder(), op.input(0).adjoint());
        let top = builder.concat(&[corner, op.grad(0)], -1);
        let bottom = builder.concat(&[corner.zeros_like(), corner], -1);
        let root = builder.concat(&[top, bottom], -2).map("MatrixSquareRoot");
        let [top, _] = root.split(-2);
        let [_, gradient] = top.split(-1);
        gradient
    });
    Ok(())
}
