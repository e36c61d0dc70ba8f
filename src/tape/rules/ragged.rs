//! Ragged tensors: flat values, which have the gradient, and the vectors that cut them into rows.

use millrace_tensor::{DType, Result, bail, error};

use super::sparse::fill_empty_rows;
use crate::Kept::{Input, InputsButLast, InputsFrom, LastInput, Output, Outputs};
use crate::{Backward, Gradient, Rules};

pub(super) fn register(rules: &mut Rules) {
    rules.add("RaggedFillEmptyRows", &[Output(3)], |op| {
        fill_empty_rows(op, "RaggedFillEmptyRowsGrad")
    });
    rules.add("RaggedGather", &[InputsButLast(2), LastInput], gather);
    rules.add("RaggedTensorToSparse", &[], |op| {
        let values = last(op.input_count(), 1)?;
        op.give(values, || op.grad(1).reshape_like(op.input(values)));
        Ok(())
    });
    rules.add("RaggedTensorToTensor", &[InputsFrom(3)], to_dense);
    rules.add("RaggedTensorToVariant", &[Input(0)], to_variant);
    rules.add("RaggedTensorFromVariant", &[Outputs], from_variant);
}

/// The position of the first of the last `n` of `count` tensors, which follow a list.
fn last(count: usize, n: usize) -> Result<usize> {
    (count.checked_sub(n)).ok_or_else(|| error!(InvalidArgument, "the op lacks its values"))
}

fn gather(op: &Backward<'_>) -> Result<()> {
    let (values, result) = (last(op.input_count(), 2)?, last(op.output_count(), 1)?);
    op.give(values, || {
        // Each level of splits turns the bounds of the chosen rows into bounds in the next.
        let chosen = op.input(values + 1).flat();
        let [starts, ends] = [chosen, chosen + 1.0]
            .map(|bounds| (0..values).fold(bounds, |at, level| op.input(level).gather(at, 0)));
        let steps = starts.number(1.0);
        let [_, indices] = op
            .call("RaggedRange")
            .inputs(&[starts, ends, steps])
            .outputs();
        Gradient::Rows {
            values: op.grad(result),
            indices,
            shape: op.input(values).shape(),
        }
    });
    Ok(())
}

fn to_dense(op: &Backward<'_>) -> Result<()> {
    let (builder, grad, count) = (op.builder(), op.grad(0), op.input(1).size(0));
    let kinds = op.attrs().strings("row_partition_types")?;
    let levels = kinds
        .iter()
        .filter(|&&kind| kind != "FIRST_DIM_SIZE")
        .count();
    // The same op on the values' positions tells where each went, and leaves -1 for the default.
    let outer = grad
        .shape()
        .span(None, Some(builder.int(levels as i32 + 1)));
    let origins = (op
        .call(op.name())
        .inputs(&[outer, count.range(), builder.int(-1)]))
    .list((3..op.input_count()).map(|i| op.input(i)))
    .attrs_from(op.attrs(), &["row_partition_types"])
    .output();
    let collect = |ids, count| builder.apply("UnsortedSegmentSum", &[grad, ids, count]);
    op.give(1, || collect(origins, count));
    op.give_broadcast(2, || collect(-1.0 - origins, builder.int(1)));
    Ok(())
}

fn to_variant(op: &Backward<'_>) -> Result<()> {
    let values = last(op.input_count(), 1)?;
    op.give(values, || {
        let splits = match values {
            0 => op.builder().number(0.0, DType::I64),
            _ => op.input(0),
        };
        (op.call("RaggedTensorToVariantGradient"))
            .inputs(&[op.grad(0), splits, op.input(values).shape()])
            .attrs_from(op.attrs(), &["Tvalues"])
            .output()
    });
    Ok(())
}

fn from_variant(op: &Backward<'_>) -> Result<()> {
    let (values, attrs) = (last(op.output_count(), 1)?, op.attrs());
    let (inner, whole) = (
        attrs.int("input_ragged_rank")?,
        attrs.int("output_ragged_rank")?,
    );
    let rank = match op.input(0).static_shape().rank() {
        Some(rank) => rank as i64,
        None if inner >= 0 => whole - inner,
        None => whole.min(1),
    };
    if rank > 1 {
        bail!(
            Unimplemented,
            "the variants must be a scalar or a vector, but have rank {rank}"
        );
    }
    op.give(0, || {
        (op.call("RaggedTensorToVariant"))
            .list((0..values).map(|level| op.output(level)))
            .input(op.grad(values))
            .attr("batched_input", rank == 1)
            .attrs_from(attrs, &["Tsplits"])
            .output()
    });
    Ok(())
}
