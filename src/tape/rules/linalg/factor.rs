//! The Cholesky, QR and singular value decompositions.

use millrace_tensor::{DType, Result, bail};

use super::eigen::{inverse_gaps, soft_inverse};
use crate::Kept::{Input, Output, Outputs};
use crate::{Backward, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    rules.add("Cholesky", &[Output(0)], cholesky);
    rules.add("Qr", &[Outputs], qr);
    rules.add("Svd", &[Input(0), Outputs], svd);
}

/// The input counts as Hermitian, so both of its triangles get a share although one is read.
fn cholesky(op: &Backward<'_>) -> Result<()> {
    op.give(0, || {
        let factor = op.output(0);
        let divide = |rhs| factor.solve_triangle(true, rhs, true);
        let inner = factor.adjoint_dot(op.grad(0)).lower_half().plus_adjoint() * 0.5;
        divide(divide(inner).adjoint())
    });
    Ok(())
}

/// The columns of the orthonormal output `i` that the matrix determines, and their gradient.
///
/// With `full_matrices` others complete the basis, and turn only to stay orthogonal to these. Two
/// or more could also turn among themselves, in a way that only the algorithm decides.
fn thin_basis<'a>(op: &Backward<'a>, i: usize) -> Result<[Term<'a>; 2]> {
    const REFUSAL: &str = "full_matrices adds several columns to a factor, which have no gradient";
    let (basis, grad) = (op.output(i), op.grad(i));
    if !op.attrs().bool("full_matrices")? {
        return Ok([basis, grad]);
    }
    let count = op.input(0).short_side();
    let ([thin, extra], [by_thin, by_extra]) =
        (basis.split_columns(count), grad.split_columns(count));
    if op.given(i).is_none() {
        return Ok([thin, by_thin]);
    }
    let by_thin = by_thin - extra.dot(by_extra.adjoint_dot(thin));
    match extra.known_size(-1) {
        Some(0 | 1) => Ok([thin, by_thin]),
        Some(_) => bail!(Unimplemented, "{REFUSAL}"),
        None => {
            // An `Assert` has no output through which it could be made to run.
            let is_refused = extra.size(-1).compare("Greater", 1.0);
            let one = op.builder().number(1.0, DType::F32);
            let check = op
                .call("CheckNumerics")
                .input(one.except(is_refused, f64::NAN));
            let one = check.attr("message", REFUSAL).output();
            Ok([thin, by_thin * one.cast(thin.dtype())])
        }
    }
}

fn qr(op: &Backward<'_>) -> Result<()> {
    let [q, by_q] = thin_basis(op, 0)?;
    let count = op.input(0).short_side();
    let [r, by_r] = [op.output(1), op.grad(1)];
    let [r, by_r] = match op.attrs().bool("full_matrices")? {
        true => [r, by_r].map(|full| full.gather(count.range(), -2)),
        false => [r, by_r],
    };
    op.give(0, || {
        if r.known_excess() == Some(0) {
            return square_qr([q, by_q], [r, by_r]);
        }
        // The first columns decide Q. The others are Q times the rest of R.
        let ([square, rest], [by_square, by_rest]) =
            (r.split_columns(count), by_r.split_columns(count));
        let by_q = by_q + q.dot(rest.dot_adjoint(by_rest));
        let parts = [square_qr([q, by_q], [square, by_square]), q.dot(by_rest)];
        op.builder().concat(&parts, -1)
    });
    Ok(())
}

/// `(Q̄ + Q H) R⁻ᴴ`, where `H` is Hermitian with the lower triangle of `R R̄ᴴ - Q̄ᴴ Q`.
fn square_qr<'a>([q, by_q]: [Term<'a>; 2], [r, by_r]: [Term<'a>; 2]) -> Term<'a> {
    let mixed = r.dot_adjoint(by_r) - by_q.adjoint_dot(q);
    let top = by_q + q.dot(mixed.lower_half().plus_adjoint());
    r.solve_triangle(false, top.adjoint(), false).adjoint()
}

fn svd(op: &Backward<'_>) -> Result<()> {
    let (a, s, by_s) = (op.input(0), op.output(0), op.grad(0).real_part());
    if !op.attrs().bool("compute_uv")? {
        let [_, u, v] = op.call("Svd").input(a).outputs();
        op.give(0, || (u * by_s.expand(-2)).dot_adjoint(v));
        return Ok(());
    }
    let ([u, by_u], [v, by_v]) = (thin_basis(op, 1)?, thin_basis(op, 2)?);
    op.give(0, || {
        if op.given(1).is_none() && op.given(2).is_none() {
            return (u * by_s.expand(-2)).dot_adjoint(v);
        }
        let (gaps, inverse) = (inverse_gaps(s.square()), soft_inverse(s));
        let (turn_u, turn_v) = (u.adjoint_dot(by_u), v.adjoint_dot(by_v));
        let mut core = (gaps * turn_u).plus_adjoint() * s.expand(-2)
            + s.expand(-1) * (gaps * turn_v).plus_adjoint();
        core = core.map_diagonal(|_| match a.is_complex() {
            // A pair of vectors may turn by one phase, so either stands for their difference.
            true => by_s + (turn_v.diagonal().real_part() - turn_v.diagonal()) * inverse,
            false => by_s,
        });
        // The vectors of the longer side can also leave their span.
        let outside = |basis: Term<'_>| basis.known_excess() != Some(0);
        let mut left = u.dot(core);
        if outside(u) {
            left = left + leaving(u, by_u - u.dot(turn_u), inverse);
        }
        let mut gradient = left.dot_adjoint(v);
        if outside(v) {
            gradient = gradient + u.dot_adjoint(leaving(v, by_v - v.dot(turn_v), inverse));
        }
        gradient
    });
    Ok(())
}

/// Scales the part of a gradient outside the span of `basis`, which is mere rounding if it is square.
fn leaving<'a>(basis: Term<'a>, part: Term<'a>, inverse: Term<'a>) -> Term<'a> {
    let is_tall = basis.size(-2).with("Greater", basis.size(-1));
    part * inverse.only(is_tall).expand(-2)
}
