//! Reporting and changing shapes.

use millrace_tensor::Tensor;

use super::{check, counting, ints, refuses, scalar, vector};

#[test]
fn shapes_are_reported() {
    let x = [counting(&[2, 3])];
    check("Shape", &[], &x, &[(&[2], &[2, 3])]);
    check("Size", &[], &x, &[(&[], &[6])]);
    check("Rank", &[], &x, &[(&[], &[2])]);
    let both = [counting(&[4]), scalar(1)];
    check("ShapeN", &[], &both, &[(&[1], &[4]), (&[0], &[])]);
    refuses("Shape", &[], &[counting(&[0, 1 << 31])], "fit in int32");
}

#[test]
fn reshape_infers_one_size() {
    let to = |from: &[usize], shape: &[i32]| [counting(from), vector(shape)];
    let four: &[i32] = &[0, 1, 2, 3];
    check("Reshape", &[], &to(&[4], &[-1, 2]), &[(&[2, 2], four)]);
    check("Reshape", &[], &to(&[0, 6], &[-1, 4]), &[(&[0, 4], &[])]);
    check("Reshape", &[], &to(&[0, 6], &[0, -1]), &[(&[0, 6], &[])]);
    refuses("Reshape", &[], &to(&[4], &[-1, 3]), "[4] to [-1, 3]");
    refuses("Reshape", &[], &to(&[4], &[-1, 0]), "cannot reshape");
    refuses("Reshape", &[], &to(&[4], &[-1, -1]), "only one");
    refuses("Reshape", &[], &to(&[4], &[i32::MAX; 3]), "overflows");
}

#[test]
fn axes_of_size_one_come_and_go() {
    let expand = |axis| [counting(&[2]), scalar(axis)];
    check("ExpandDims", &[], &expand(-1), &[(&[2, 1], &[0, 1])]);
    refuses("ExpandDims", &[], &expand(2), "not in [-2, 2)");
    let x = [counting(&[1, 2, 1])];
    let only = |axis: i64| [("squeeze_dims", vec![axis].into())];
    check("Squeeze", &[], &x, &[(&[2], &[0, 1])]);
    check("Squeeze", &only(-1), &x, &[(&[1, 2], &[0, 1])]);
    refuses("Squeeze", &only(1), &x, "[1,2,1]");
}

#[test]
fn broadcast_shapes_and_their_summed_axes() {
    let shapes = [vector(&[2, 1, 1]), vector(&[1, 3])];
    check("BroadcastArgs", &[], &shapes, &[(&[3], &[2, 1, 3])]);
    let op = "BroadcastGradientArgs";
    check(op, &[], &shapes, &[(&[2], &[1, 2]), (&[2], &[0, 1])]);
    let equal = [vector(&[1, 3]), vector(&[1, 3])];
    check(op, &[], &equal, &[(&[0], &[]), (&[0], &[])]);
    refuses(op, &[], &[vector(&[2]), vector(&[3])], "[2] vs. [3]");
}

#[test]
fn bad_axis_operands_are_refused() {
    let with = |operand: &[i32]| [counting(&[2, 3]), vector(operand)];
    refuses("Transpose", &[], &with(&[0, 0]), "more than once");
    refuses("Transpose", &[], &with(&[0]), "shape [2]");
    refuses("ReverseV2", &[], &with(&[1, -1]), "more than once");
    refuses("Tile", &[], &with(&[1, -1]), ">= 0");
    refuses("BroadcastTo", &[], &with(&[4, 3]), "[2,3] to [4,3]");
    let huge = Tensor::from_slice(&[2], &[1i64 << 40; 2]).unwrap();
    refuses("Tile", &[], &[counting(&[2, 3]), huge], "overflows");
}

#[test]
fn blocks_move_to_the_batch_and_back() {
    let (block, margins) = (vector(&[2, 2]), ints(&[2, 2], &[0, 0, 1, 0]));
    let with = |input| [input, block.clone(), margins.clone()];
    let spatial: super::Expected<'_> = (&[1, 2, 3, 1], &[1, 2, 3, 4, 5, 6]);
    let batched: super::Expected<'_> = (&[4, 1, 2, 1], &[0, 2, 1, 3, 0, 5, 4, 6]);
    let (forth, back) = ("SpaceToBatchND", "BatchToSpaceND");
    check(forth, &[], &with(ints(spatial.0, spatial.1)), &[batched]);
    check(back, &[], &with(ints(batched.0, batched.1)), &[spatial]);
    refuses(forth, &[], &with(counting(&[1, 2, 2])), "not divisible");
    refuses(back, &[], &with(counting(&[3, 2, 2])), "not divisible");
    refuses(back, &[], &with(counting(&[4, 2, 0])), "cannot crop");
}
