//! Sparse tensors, each three inputs: indices, values and shape. Only the values have a gradient.

use millrace_tensor::{DType, Result};

use crate::Kept::{Input, Inputs, InputsButLast, Output, Outputs};
use crate::{Backward, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    rules.add("SparseAdd", &[Input(0), Input(3), Output(0)], |op| {
        let [first, second] = separate(op, op.grad(1));
        op.give(1, || first);
        op.give(4, || second);
        Ok(())
    });
    for name in ["SparseSparseMaximum", "SparseSparseMinimum"] {
        rules.add(name, &[InputsButLast(2), Input(5), Outputs], extreme);
    }
    rules.add("SparseTensorDenseAdd", &[Input(0)], |op| {
        let grad = op.grad(0);
        op.give(1, || grad.with("GatherNd", op.input(0)));
        op.give(3, || grad);
        Ok(())
    });
    rules.add("SparseDenseCwiseAdd", &[Input(0), Input(2)], |op| {
        let grad = op.grad(0);
        op.give(1, || grad);
        op.give(3, || Dense::of(op).collect(grad));
        Ok(())
    });
    rules.add("SparseDenseCwiseMul", &[Inputs], |op| {
        let (dense, grad) = (Dense::of(op), op.grad(0));
        op.give(1, || grad * dense.elements().conj());
        op.give(3, || dense.collect(grad * op.input(1).conj()));
        Ok(())
    });
    rules.add(
        "SparseDenseCwiseDiv",
        &[Input(0), Input(2), Input(3), Output(0)],
        |op| {
            let dense = Dense::of(op);
            let scaled = op.grad(0) / dense.elements().conj();
            op.give(1, || scaled);
            op.give(3, || dense.collect(-scaled * op.output(0).conj()));
            Ok(())
        },
    );
    rules.add("SparseReduceSum", &[Input(0), Input(2), Input(3)], |op| {
        let [indices, _, shape, axes] = op.inputs();
        op.give(1, || {
            let shape = shape.collapsed(axes);
            (op.grad(0).reshape(shape)).with("GatherNd", indices.with("Minimum", shape - 1.0))
        });
        Ok(())
    });
    rules.add("SparseTensorDenseMatMul", &[Inputs], product);
    rules.add("SparseSoftmax", &[Input(0), Input(2), Output(0)], softmax);
    rules.add("SparseReorder", &[Input(0), Input(2)], |op| {
        let [_, origins] = sorted(op);
        op.give(1, || unsorted(op.grad(1), origins));
        Ok(())
    });
    rules.add("SparseSlice", &[Input(0), Input(3), Output(0)], |op| {
        let inputs = [op.grad(1), op.input(0), op.input(3), op.output(0)];
        op.give(1, || op.builder().apply("SparseSliceGrad", &inputs));
        Ok(())
    });
    rules.add("SparseFillEmptyRows", &[Output(3)], |op| {
        fill_empty_rows(op, "SparseFillEmptyRowsGrad")
    });
    rules.add("SparseToDense", &[Input(0)], to_dense);
}

/// The rule that sparse and ragged tensors share, given the op that computes it.
pub(super) fn fill_empty_rows(op: &Backward<'_>, name: &'static str) -> Result<()> {
    let [values, default] = op.call(name).inputs(&[op.output(3), op.grad(1)]).outputs();
    op.give(1, || values);
    op.give(3, || default);
    Ok(())
}

/// From values at the result's indices, those at the indices of each of two operands.
fn separate<'a>(op: &Backward<'a>, values: Term<'a>) -> [Term<'a>; 2] {
    let inputs = [values, op.input(0), op.input(3), op.output(0)];
    op.call("SparseAddGrad").inputs(&inputs).outputs()
}

/// The first operand wins a tie, also with a zero that it does not store.
fn extreme(op: &Backward<'_>) -> Result<()> {
    let mut inputs: [_; 6] = op.inputs();
    inputs[4] = inputs[4].zeros_like();
    let threshold = inputs[1].number(0.0);
    let [_, first] = op
        .call("SparseAdd")
        .inputs(&inputs)
        .input(threshold)
        .outputs();
    let (first_wins, grad) = (first.with("Equal", op.output(1)), op.grad(1));
    op.give(1, || separate(op, grad.only(first_wins))[0]);
    op.give(4, || separate(op, grad.except(first_wins, 0.0))[1]);
    Ok(())
}

/// The dense operand of an element-wise op, which is broadcast to the sparse one.
struct Dense<'a> {
    operand: Term<'a>,
    /// Its shape at the sparse operand's rank.
    shape: Term<'a>,
    /// Where in that shape each sparse value meets it.
    indices: Term<'a>,
}

impl<'a> Dense<'a> {
    fn of(op: &Backward<'a>) -> Self {
        let [indices, _, sparse_shape, operand] = op.inputs();
        let shape =
            (operand.shape().cast(DType::I64)).with("BroadcastArgs", sparse_shape.filled(1.0));
        Self {
            operand,
            shape,
            indices: indices.with("Minimum", shape - 1.0),
        }
    }

    /// The element that each sparse value meets.
    fn elements(&self) -> Term<'a> {
        (self.operand.reshape(self.shape)).with("GatherNd", self.indices)
    }

    /// The operand's gradient, from that of [`Dense::elements`].
    fn collect(&self, parts: Term<'a>) -> Term<'a> {
        let sums = (parts.builder()).apply("ScatterNd", &[self.indices, parts, self.shape]);
        sums.reshape_like(self.operand)
    }
}

fn product(op: &Backward<'_>) -> Result<()> {
    let ([indices, values, shape, dense], grad) = (op.inputs(), op.grad(0));
    let (flip_a, flip_b) = (op.attrs().bool("adjoint_a")?, op.attrs().bool("adjoint_b")?);
    op.give(1, || {
        let coordinate = |axis: bool| indices.gather(op.builder().int(axis.into()), 1);
        let right = if flip_b { dense.adjoint() } else { dense };
        let products =
            grad.gather(coordinate(flip_a), 0) * right.gather(coordinate(!flip_a), 0).conj();
        let sums = products.sum(op.builder().int(1));
        if flip_a { sums.conj() } else { sums }
    });
    op.give(3, || {
        let call = op.call(op.name()).inputs(&[indices, values, shape, grad]);
        let by_right = call.attr("adjoint_a", !flip_a).output();
        if flip_b { by_right.adjoint() } else { by_right }
    });
    Ok(())
}

/// The first operand's indices in row-major order, and the place that each had.
fn sorted<'a>(op: &Backward<'a>) -> [Term<'a>; 2] {
    let [indices, values, shape] = op.inputs();
    let inputs = [indices, values.size(0).range(), shape];
    op.call("SparseReorder").inputs(&inputs).outputs()
}

/// Puts sorted values back in their places.
fn unsorted<'a>(values: Term<'a>, origins: Term<'a>) -> Term<'a> {
    values.gather(origins.map("InvertPermutation"), 0)
}

/// The results are in row-major order, whatever the order of the input.
fn softmax(op: &Backward<'_>) -> Result<()> {
    op.give(1, || {
        let (builder, [indices, origins]) = (op.builder(), sorted(op));
        let outer = indices.span(None, Some(builder.int(-1)));
        let [rows, ids] = op
            .call("UniqueV2")
            .inputs(&[outer, builder.vector(&[0])])
            .outputs();
        let weighted = op.grad(0) * op.output(0);
        let totals = builder.apply("UnsortedSegmentSum", &[weighted, ids, rows.size(0)]);
        unsorted(weighted - op.output(0) * totals.gather(ids, 0), origins)
    });
    Ok(())
}

/// The indices may be a scalar or a vector for a result of one axis, and one value may serve all.
fn to_dense(op: &Backward<'_>) -> Result<()> {
    let (builder, grad) = (op.builder(), op.grad(0));
    let indices = (op.input(0)).reshape(builder.pack(&[builder.int(-1), op.input(1).size(0)]));
    let picked = grad.with("GatherNd", indices);
    op.give_broadcast(2, || picked);
    op.give(3, || {
        grad.flat().sum(builder.int(0)) - picked.sum(builder.int(0))
    });
    Ok(())
}
