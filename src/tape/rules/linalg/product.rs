//! Matrix products.

use millrace_tensor::Result;

use super::matrix::product;
use crate::Kept::Inputs;
use crate::{Backward, Rules, Term};

/// A matrix, and whether it enters a product flipped.
type Factor<'a> = (Term<'a>, bool);

pub(super) fn register(rules: &mut Rules) {
    rules.add("MatMul", &[Inputs], plain);
    rules.add("SparseMatMul", &[Inputs], plain);
    for name in ["BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"] {
        rules.add(name, &[Inputs], batched);
    }
}

/// The factors of the gradient of operand `i`, given the other operand and the flags of both.
fn factors<'a>(i: usize, flips: [bool; 2], grad: Term<'a>, other: Term<'a>) -> [Factor<'a>; 2] {
    let other = (other, !flips[1 - i]);
    let [left, right] = match i {
        0 => [(grad, false), other],
        _ => [other, (grad, false)],
    };
    match flips[i] {
        true => [(right.0, !right.1), (left.0, !left.1)],
        false => [left, right],
    }
}

fn plain(op: &Backward<'_>) -> Result<()> {
    let flips = [
        op.attrs().bool("transpose_a")?,
        op.attrs().bool("transpose_b")?,
    ];
    let grad = op.grad(0);
    for i in 0..2 {
        op.give(i, || {
            let other = op.input(1 - i).cast(grad.dtype()).conj();
            let [left, right] = factors(i, flips, grad, other);
            (op.call("MatMul").inputs(&[left.0, right.0]))
                .attr("transpose_a", left.1)
                .attr("transpose_b", right.1)
                .output()
                .cast(op.input(i).dtype())
        });
    }
    Ok(())
}

fn batched(op: &Backward<'_>) -> Result<()> {
    let flips = [op.attrs().bool("adj_x")?, op.attrs().bool("adj_y")?];
    let grad = op.grad(0);
    for i in 0..2 {
        op.give(i, || {
            let (own, other) = (op.input(i), op.input(1 - i).cast(grad.dtype()));
            // One product serves a matrix that the whole batch shares, as a dense layer's does.
            let is_shared = i == 1 && !flips[0] && own.static_shape().rank() == Some(2);
            let [left, right] = match is_shared {
                true => factors(i, flips, all_rows(grad), all_rows(other)),
                false => factors(i, flips, grad, other),
            };
            let wide = product(left, right);
            if is_shared {
                wide
            } else {
                wide.unbroadcast(own)
            }
            .cast(own.dtype())
        });
    }
    Ok(())
}

/// The rows of all the matrices of a batch, as one matrix.
fn all_rows(x: Term<'_>) -> Term<'_> {
    let builder = x.builder();
    x.reshape(match x.known_size(-1).map(i32::try_from) {
        Some(Ok(columns @ 1..)) => builder.vector(&[-1, columns]),
        _ => {
            let outer = x.shape().span(None, Some(builder.int(-1)));
            builder.pack(&[outer.with("Prod", builder.int(0)), x.size(-1)])
        }
    })
}
