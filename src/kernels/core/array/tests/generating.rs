//! Filling, counting and one-hot encoding.

use millrace_tensor::{Code, Tensor};

use super::{check, counting, refuses, scalar, vector};
use crate::testing::{floats, run};

#[test]
fn fills() {
    let sevens = |dims| [vector(dims), scalar(7)];
    check("Fill", &[], &sevens(&[1, 3]), &[(&[1, 3], &[7; 3])]);
    check("ZerosLike", &[], &[counting(&[3])], &[(&[3], &[0; 3])]);
    check("OnesLike", &[], &[counting(&[3])], &[(&[3], &[1; 3])]);
    refuses("Fill", &[], &sevens(&[-2]), ">= 0");
    let too_large = run("Fill", &[], &sevens(&[1 << 30, 1 << 30]));
    assert_eq!(too_large.unwrap_err().code(), Code::ResourceExhausted);
}

#[test]
fn ranges() {
    check(
        "Range",
        &[],
        &[5, -1, -2].map(scalar),
        &[(&[3], &[5, 3, 1])],
    );
    check("Range", &[], &[5, 5, 1].map(scalar), &[(&[0], &[])]);
    let widest = [i32::MIN, i32::MAX, i32::MAX].map(scalar);
    let steps = [i32::MIN, -1, i32::MAX - 1];
    check("Range", &[], &widest, &[(&[3], &steps)]);
    refuses("Range", &[], &[0, 5, 0].map(scalar), "steps of 0");
    refuses("Range", &[], &[0, 5, -1].map(scalar), "from 0 to 5");

    let real = |operands: [f32; 3]| operands.map(|value| floats(&[], &[value]));
    let halves: Vec<Tensor> = run("Range", &[], &real([1.0, 2.25, 0.5])).unwrap();
    assert_eq!(halves[0].values::<f32>().unwrap(), [1.0, 1.5, 2.0]);
    refuses("Range", &[], &real([0.0, f32::INFINITY, 1.0]), "too many");
}

#[test]
fn one_hot_leaves_indices_outside_the_depth_off() {
    let inputs = [vector(&[1, -1, 2]), scalar(2), scalar(9), scalar(4)];
    check("OneHot", &[], &inputs, &[(&[3, 2], &[4, 9, 4, 4, 4, 4])]);
    let first = [("axis", 0i64.into())];
    check("OneHot", &first, &inputs, &[(&[2, 3], &[4, 4, 4, 9, 4, 4])]);
    refuses("OneHot", &[("axis", (-2i64).into())], &inputs, "axis");
}
