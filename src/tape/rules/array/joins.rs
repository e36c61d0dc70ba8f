//! Joining, splitting and repeating.

use millrace_tensor::{DType, Result};

use crate::Kept::{FirstHalf, Input, LastInput};
use crate::rules::sizes::{Sizes, arranged};
use crate::{Backward, Gradient, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    rules.add("Concat", &[Input(0)], |op| join(op, 1, op.input(0)));
    rules.add("ConcatV2", &[LastInput], |op| {
        join(op, 0, op.input(op.input_count().saturating_sub(1)))
    });
    rules.add("Split", &[Input(0)], |op| split(op, 1, op.input(0)));
    rules.add("SplitV", &[Input(2)], |op| split(op, 0, op.input(2)));
    rules.add("Pack", &[], |op| {
        let count = op.input_count();
        let call = op.call("Unpack").input(op.grad(0));
        let call = call.attr("num", count as i64);
        op.give_all(0, call.attrs_from(op.attrs(), &["axis"]).output_list(count));
        Ok(())
    });
    rules.add("Unpack", &[], |op| {
        let call = op.call("Pack").attrs_from(op.attrs(), &["axis"]);
        op.give(0, || call.list(op.grads()).output());
        Ok(())
    });
    rules.add("Tile", &[Input(1)], tile);
    rules.add("BroadcastTo", &[], |op| {
        op.give_broadcast(0, || op.grad(0));
        Ok(())
    });
    rules.add("Fill", &[], |op| {
        let total = || op.grad(0).flat().sum(op.builder().int(0));
        op.give(1, || total().reshape_like(op.input(1)));
        Ok(())
    });
    rules.add("DynamicPartition", &[Input(1)], partition);
    for op in ["DynamicStitch", "ParallelDynamicStitch"] {
        rules.add(op, &[FirstHalf], |op| {
            let (count, grad) = (op.input_count() / 2, op.grad(0));
            (0..count).for_each(|i| op.give(count + i, || grad.gather(op.input(i), 0)));
            Ok(())
        });
    }
}

/// The rule of a concatenation whose parts start at input `first`.
fn join<'a>(op: &Backward<'a>, first: usize, axis: Term<'a>) -> Result<()> {
    let parts: Vec<_> = (first..op.input_count() - 1 + first)
        .map(|i| op.input(i))
        .collect();
    let axis = Sizes::listed(axis).wrapped(|| Sizes::rank_of(op.output(0)));
    let cut = |whole| {
        let call = op.call("SplitV");
        let call = call.inputs(&[whole, lengths(op, &parts, &axis), axis.scalar()]);
        (call.attr("num_split", parts.len() as i64)).output_list(parts.len())
    };
    match (op.given(0), axis.known()) {
        (
            Some(Gradient::Rows {
                values, indices, ..
            }),
            Some([0]),
        ) => {
            let indices = indices.cast(DType::I64);
            let mut start = indices.number(0.0);
            for (i, &part) in parts.iter().enumerate() {
                let end = start + part.size(0).cast(DType::I64);
                op.give(first + i, || {
                    let is_own = indices.with("GreaterEqual", start);
                    let is_own = is_own.with("LogicalAnd", indices.with("Less", end));
                    let own = is_own.map("Where").flat();
                    Gradient::Rows {
                        values: values.gather(own, 0),
                        indices: indices.gather(own, 0) - start,
                        shape: part.shape(),
                    }
                });
                start = end;
            }
        }
        (
            Some(Gradient::Rows {
                values, indices, ..
            }),
            Some(_),
        ) => {
            for (i, values) in cut(values).into_iter().enumerate() {
                op.give(first + i, || Gradient::Rows {
                    values,
                    indices,
                    shape: parts[i].shape(),
                });
            }
        }
        _ => op.give_all(first, cut(op.grad(0))),
    }
    Ok(())
}

/// The size of each part along an axis.
fn lengths<'a>(op: &Backward<'a>, parts: &[Term<'a>], axis: &Sizes<'a>) -> Term<'a> {
    let builder = op.builder();
    if let Some(&[axis]) = axis.known() {
        let length = |&part| Sizes::of_axes(part, axis, axis.saturating_add(1));
        let lengths: Vec<_> = parts.iter().map(length).collect();
        return Sizes::join(builder, &Vec::from_iter(&lengths)).term();
    }
    let shapes = op.call("Pack").list(parts.iter().map(|part| part.shape()));
    shapes.attr("axis", 1).output().gather(axis.scalar(), 0)
}

fn split<'a>(op: &Backward<'a>, whole: usize, axis: Term<'a>) -> Result<()> {
    op.give(whole, || match op.output_count() {
        1 => op.grad(0),
        _ => {
            let call = op.call("ConcatV2").list(op.grads());
            call.input(Sizes::listed(axis).scalar()).output()
        }
    });
    Ok(())
}

/// Parts each axis into the copy and the place within it, and sums over the copies.
fn tile(op: &Backward<'_>) -> Result<()> {
    let [x, copies] = op.inputs();
    op.give(0, || {
        let parted = Sizes::listed(Sizes::listed(copies).beside(&Sizes::of(x)));
        let axes = match Sizes::rank_of(x) {
            Sizes::Known(builder, rank) => {
                builder.vector(&Vec::from_iter((0..rank[0]).map(|axis| 2 * axis)))
            }
            rank => rank.count_up() * 2.0,
        };
        arranged(op.grad(0), &[&parted]).sum(axes)
    });
    Ok(())
}

/// Partitions the rows' numbers as the rows were, to learn where each gradient belongs.
fn partition(op: &Backward<'_>) -> Result<()> {
    let [data, partitions] = op.inputs();
    op.give(0, || {
        let numbers = Sizes::of(partitions).product().count_up();
        let call = op.call(op.name()).inputs(&[numbers, partitions.flat()]);
        let call = call.attrs_from(op.attrs(), &["num_partitions"]);
        let places = call.output_list(op.output_count());
        let stitch = op.call("DynamicStitch").list(places).list(op.grads());
        stitch.output().reshape_like(data)
    });
    Ok(())
}
