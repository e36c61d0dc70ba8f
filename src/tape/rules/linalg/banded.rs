//! Matrices that are given by their diagonals, each indexed by the matrix's rows.

use millrace_tensor::Result;

use super::solve::system_factors;
use crate::Kept::{Input, Inputs, Output};
use crate::{Backward, Rules, Term};

/// How far right of the main diagonal each of a tridiagonal matrix's lies.
const OFFSETS: [i32; 3] = [1, 0, -1];

pub(super) fn register(rules: &mut Rules) {
    rules.add("BandedTriangularSolve", &[Input(0), Output(0)], triangular);
    rules.add("TridiagonalMatMul", &[Inputs], |op| {
        let (builder, grad) = (op.builder(), op.grad(0));
        for (i, offset) in OFFSETS.into_iter().enumerate() {
            op.give(i, || bands(grad, op.input(3), builder.vector(&[offset])));
        }
        op.give(3, || {
            let call = op.call("TridiagonalMatMul").inputs(&adjoint(op.inputs()));
            call.input(grad).output()
        });
        Ok(())
    });
    rules.add("TridiagonalSolve", &[Input(0), Output(0)], |op| {
        let builder = op.builder();
        let diagonals = builder.concat(&adjoint(op.input(0).split(-2)), -2);
        let by_rhs = (op.call("TridiagonalSolve").inputs(&[diagonals, op.grad(0)]))
            .attrs_from(op.attrs(), &["partial_pivoting", "perturb_singular"])
            .output();
        op.give(0, || -bands(by_rhs, op.output(0), builder.vector(&OFFSETS)));
        op.give(1, || by_rhs);
        Ok(())
    });
}

fn triangular(op: &Backward<'_>) -> Result<()> {
    let (lower, adjoint) = (op.attrs().bool("lower")?, op.attrs().bool("adjoint")?);
    let by_rhs = (op.call(op.name()).inputs(&[op.input(0), op.grad(0)]))
        .attr("lower", lower)
        .attr("adjoint", !adjoint)
        .output();
    op.give_broadcast(0, || {
        let count = op.input(0).size(-2);
        let offsets = match lower {
            true => -count.range(),
            false => count - 1.0 - count.range(),
        };
        let [left, right] = system_factors(op, by_rhs, adjoint);
        -bands(left, right, offsets)
    });
    op.give_broadcast(1, || by_rhs);
    Ok(())
}

/// The diagonals of `left rightᴴ` at a vector of `offsets`, without the rest of that product.
fn bands<'a>(left: Term<'a>, right: Term<'a>, offsets: Term<'a>) -> Term<'a> {
    let products = left.expand(-3) * shifted(right.conj(), -2, offsets.expand(-1));
    products.sum(left.builder().int(-1))
}

/// The diagonals of a tridiagonal matrix's adjoint.
fn adjoint<'a>([above, main, below]: [Term<'a>; 3]) -> [Term<'a>; 3] {
    let shift = |diagonal, offset| shifted(diagonal, -1, main.builder().int(offset));
    [shift(below, 1), main, shift(above, -1)].map(Term::conj)
}

/// `x[i + offset]` for each `i` on the last axis or the one before, and zero past either end.
fn shifted<'a>(x: Term<'a>, axis: i32, offsets: Term<'a>) -> Term<'a> {
    let size = x.size(axis);
    let wanted = size.range() + offsets;
    let nearest = wanted.compare("Maximum", 0.0).with("Minimum", size - 1.0);
    let is_inside = wanted.with("Equal", nearest);
    (x.gather(nearest, axis)).only(if axis == -1 {
        is_inside
    } else {
        is_inside.expand(-1)
    })
}
