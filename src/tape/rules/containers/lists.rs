//! Tensor lists. A list's gradient has the same length, and its unset elements are zeros, so every
//! read of one says what shape it expects.

use millrace_tensor::{DType, Result};

use crate::Kept::{Input, InputIf, Output};
use crate::rules::sizes::{END, Sizes};
use crate::{Backward, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    rules.add("TensorListPushBack", &[], |op| {
        let (item, call) = (op.input(1), op.call("TensorListPopBack"));
        let call = call.inputs(&[op.grad(0), item.shape()]);
        op.give_all(0, call.attr(DTYPE, item.dtype()).outputs::<2>());
        Ok(())
    });
    rules.add("TensorListPopBack", &[Output(0), Output(1)], |op| {
        op.give(0, || {
            let rest = match op.given(0) {
                Some(rest) => rest.dense(),
                None => blank(op.output(0), op.output(1).dtype()),
            };
            rest.with("TensorListPushBack", op.grad(1))
        });
        Ok(())
    });
    rules.add("TensorListGetItem", &[Input(0), Input(1)], |op| {
        let ([list, index], grad) = (op.inputs(), op.grad(0));
        op.give(0, || set_item(blank(list, grad.dtype()), index, grad));
        Ok(())
    });
    // A list that is kept cannot be written in place, so a loop would copy it in every step.
    let kept = &[InputIf(0, MAY_GROW), Input(1)];
    rules.add("TensorListSetItem", kept, overwrite);
    rules.add("TensorListResize", &[Input(0)], |op| {
        op.give(0, || resize_like(op.grad(0), op.input(0)));
        Ok(())
    });
    rules.add("TensorListStack", &[], |op| {
        let grad = op.grad(0);
        op.give(0, || grad.with("TensorListFromTensor", row_shape(grad)));
        Ok(())
    });
    rules.add("TensorListFromTensor", &[], |op| {
        let x = op.input(0);
        let count = x.static_shape().dim(0).map_or(-1, |count| count as i64);
        op.give(0, || {
            let call = op.call("TensorListStack").attr("num_elements", count);
            let call = call.inputs(&[op.grad(0), row_shape(x)]);
            call.attr(DTYPE, x.dtype()).output()
        });
        Ok(())
    });
    rules.add("TensorListGather", &[Input(0), Input(1)], gather);
    for op in ["TensorListScatter", "TensorListScatterV2"] {
        rules.add(op, &[Input(1)], |op| {
            op.give(0, || rows_like(op.grad(0), op.input(1), op.input(0)));
            Ok(())
        });
    }
    rules.add(
        "TensorListScatterIntoExistingList",
        &[Input(0), Input(2)],
        |op| {
            let ([list, rows, indices], grad) = (op.inputs(), op.grad(0));
            op.give(1, || rows_like(grad, indices, rows));
            op.give(0, || {
                resize_like(set_rows(grad, indices, rows.zeros_like()), list)
            });
            Ok(())
        },
    );
    for op in ["TensorListConcat", "TensorListConcatV2"] {
        rules.add(op, &[Output(1)], |op| {
            let inputs = [op.grad(0), op.builder().int(-1), op.output(1)];
            op.give(0, || op.builder().apply("TensorListSplit", &inputs));
            Ok(())
        });
    }
    rules.add("TensorListSplit", &[Input(2)], |op| {
        let [x, _, lengths] = op.inputs();
        op.give(0, || {
            let any = Sizes::new(op.builder(), &[-1]);
            let piece = Sizes::join(op.builder(), &[&any, &Sizes::of_axes(x, 1, END)]);
            let call = op.call("TensorListConcatV2").attr(DTYPE, x.dtype());
            call.inputs(&[op.grad(0), piece.term(), lengths]).output()
        });
        Ok(())
    });
}

const DTYPE: &str = "element_dtype";
const MAY_GROW: &str = "resize_if_index_out_of_bounds";

fn row_shape(rows: Term<'_>) -> Term<'_> {
    Sizes::of_axes(rows, 1, END).term()
}

/// A list like `list` in which nothing is set. Unlike zeros, it takes no memory.
fn blank(list: Term<'_>, dtype: DType) -> Term<'_> {
    let builder = list.builder();
    let shape = builder.call("TensorListElementShape").input(list);
    let shape = shape.attr("shape_type", DType::I32).output();
    let call = builder.call("TensorListReserve").attr(DTYPE, dtype);
    call.inputs(&[shape, list.map("TensorListLength")]).output()
}

fn resize_like<'a>(list: Term<'a>, other: Term<'a>) -> Term<'a> {
    list.with("TensorListResize", other.map("TensorListLength"))
}

fn set_item<'a>(list: Term<'a>, index: Term<'a>, item: Term<'a>) -> Term<'a> {
    (list.builder()).apply("TensorListSetItem", &[list, index, item])
}

fn set_rows<'a>(list: Term<'a>, indices: Term<'a>, rows: Term<'a>) -> Term<'a> {
    (list.builder()).apply("TensorListScatterIntoExistingList", &[list, rows, indices])
}

/// The elements of `list` at `indices`, stacked in the shape of `rows`.
fn rows_like<'a>(list: Term<'a>, indices: Term<'a>, rows: Term<'a>) -> Term<'a> {
    let call = list.builder().call("TensorListGather");
    let call = call.inputs(&[list, indices, row_shape(rows)]);
    call.attr(DTYPE, rows.dtype()).output()
}

fn overwrite(op: &Backward<'_>) -> Result<()> {
    let ([list, index, item], grad) = (op.inputs(), op.grad(0));
    let may_grow = op.attrs().bool(MAY_GROW)?;
    let read = || {
        let call = op.call("TensorListGetItem").attr(DTYPE, item.dtype());
        call.inputs(&[grad, index, item.shape()]).output()
    };
    op.give(2, read);
    op.give(0, || {
        // The zeros of a list within a list take its length from its gradient.
        let is_nested = item.dtype() == DType::Variant;
        let zeros = if is_nested { read() } else { item }.zeros_like();
        let cleared = set_item(grad, index, zeros);
        if may_grow {
            resize_like(cleared, list)
        } else {
            cleared
        }
    });
    Ok(())
}

fn gather(op: &Backward<'_>) -> Result<()> {
    let ([list, indices], grad) = (op.inputs(), op.grad(0));
    op.give(0, || {
        // An element that was gathered several times has the sum of their gradients.
        let [distinct, places] = op.call("Unique").input(indices).outputs();
        let count = distinct.size(0);
        let sums = (op.builder()).apply("UnsortedSegmentSum", &[grad, places, count]);
        set_rows(blank(list, grad.dtype()), distinct, sums)
    });
    Ok(())
}
