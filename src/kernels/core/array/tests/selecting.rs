//! Slices and gathers.

use millrace_tensor::Tensor;

use super::{Expected, check, counting, ints, refuses, scalar, vector};

#[test]
fn slices_stay_within_the_input() {
    let at = |begin, size| [counting(&[2, 3]), vector(begin), vector(size)];
    check("Slice", &[], &at(&[0, 1], &[-1, 1]), &[(&[2, 1], &[1, 4])]);
    check("Slice", &[], &at(&[2, 3], &[-1, 0]), &[(&[0, 0], &[])]);
    refuses(
        "Slice",
        &[],
        &at(&[0, 2], &[1, 2]),
        "outside the shape [2,3]",
    );
    refuses("Slice", &[], &at(&[-1, 0], &[1, 1]), "outside");
}

/// The operands for a `[2,3]` tensor, from a begin, an end and a stride for each entry.
fn entries(entries: &[[i32; 3]]) -> [Tensor; 4] {
    let column = |at: usize| vector(&Vec::from_iter(entries.iter().map(|entry| entry[at])));
    [counting(&[2, 3]), column(0), column(1), column(2)]
}

#[test]
fn strided_slices_follow_python() {
    let slice = |masks: &[(&str, i64)], spec: &[[i32; 3]], expected: Expected<'_>| {
        let attrs = Vec::from_iter(masks.iter().map(|&(name, bits)| (name, bits.into())));
        check("StridedSlice", &attrs, &entries(spec), &[expected]);
    };
    // x[-9:9, 2:0:-1]
    slice(&[], &[[-9, 9, 1], [2, 0, -1]], (&[2, 2], &[2, 1, 5, 4]));
    // x[1:0]
    slice(&[], &[[1, 0, 1]], (&[0, 3], &[]));
    // x[::-1, ::2]
    let open = [("begin_mask", 3), ("end_mask", 3)];
    slice(&open, &[[0, 0, -1], [0, 0, 2]], (&[2, 2], &[3, 5, 0, 2]));
    // x[None, ..., -1]
    let masks = [
        ("new_axis_mask", 1),
        ("ellipsis_mask", 2),
        ("shrink_axis_mask", 4),
    ];
    let spec = [[0, 0, 1], [0, 0, 1], [-1, 0, 1]];
    slice(&masks, &spec, (&[1, 2], &[2, 5]));
}

#[test]
fn strided_slices_take_extreme_operands() {
    let [begin, end, step] =
        [i64::MAX, i64::MIN, i64::MIN].map(|value| Tensor::from_slice(&[1], &[value]).unwrap());
    let inputs = [counting(&[2, 3]), begin, end, step];
    check("StridedSlice", &[], &inputs, &[(&[1, 3], &[3, 4, 5])]);
}

#[test]
fn bad_strided_slices_are_refused() {
    let (op, index) = ("StridedSlice", [("shrink_axis_mask", 1i64.into())]);
    refuses(op, &index, &entries(&[[2, 3, 1]]), "out of bounds");
    refuses(op, &[], &entries(&[[0, 1, 0]]), "zero");
    refuses(op, &[], &entries(&[[0, 1, 1]; 3]), "too many");
    let twice = [("ellipsis_mask", 3i64.into())];
    refuses(op, &twice, &entries(&[[0, 1, 1]; 2]), "one ellipsis");
}

#[test]
fn gathers() {
    let table = counting(&[2, 3]);
    let row = [table.clone(), scalar(1)];
    check("Gather", &[], &row, &[(&[3], &[3, 4, 5])]);
    let columns = |indices| [table.clone(), ints(&[2, 1], indices), scalar(-1)];
    let all: Expected<'_> = (&[2, 2, 1], &[2, 0, 5, 3]);
    check("GatherV2", &[], &columns(&[2, 0]), &[all]);
    for batch_dims in [1i64, -1] {
        let attrs = [("batch_dims", batch_dims.into())];
        check("GatherV2", &attrs, &columns(&[2, 0]), &[(&[2, 1], &[2, 3])]);
    }
    let outside = "indices[1,0] = 3 is not in [0, 3)";
    refuses("GatherV2", &[], &columns(&[0, 3]), outside);
    refuses("GatherV2", &[], &columns(&[-1, 0]), "= -1");
}
