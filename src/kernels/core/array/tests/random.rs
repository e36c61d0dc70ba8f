//! The copying engines against `ndarray`, on random shapes.

use millrace_tensor::{DType, Tensor};
use ndarray::{ArrayD, ArrayViewD, Axis, Slice};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{ints, scalar, vector};
use crate::testing::run;

fn counting(dims: &[usize]) -> ArrayD<i32> {
    let values = (1..=dims.iter().product::<usize>() as i32).collect();
    ArrayD::from_shape_vec(dims, values).unwrap()
}

/// Checks an op on `data` and `operands` with elements of 4 bytes, and of 2, which take other loops.
fn agrees(op: &str, data: &[&ArrayD<i32>], operands: &[Tensor], expected: ArrayViewD<'_, i32>) {
    for dtype in [DType::I32, DType::I16] {
        let tensor = |array: ArrayViewD<'_, i32>| {
            let values = array.iter().copied();
            match dtype {
                DType::I32 => Tensor::from_slice(array.shape(), &Vec::from_iter(values)),
                _ => Tensor::from_slice(array.shape(), &Vec::from_iter(values.map(|v| v as i16))),
            }
        };
        let data = data.iter().map(|array| tensor(array.view()).unwrap());
        let inputs = Vec::from_iter(data.chain(operands.iter().cloned()));
        let got = run(op, &[], &inputs).unwrap().remove(0);
        let want = tensor(expected.view()).unwrap();
        assert_eq!(got.shape(), want.shape(), "{op}");
        assert!(got.bytes() == want.bytes(), "{op} of {inputs:?}");
    }
}

fn as_ints(sizes: impl IntoIterator<Item = usize>) -> Tensor {
    vector(&Vec::from_iter(sizes.into_iter().map(|size| size as i32)))
}

fn transposes(dims: &[usize], keys: &[usize]) {
    let (x, mut order) = (counting(dims), Vec::from_iter(0..dims.len()));
    order.sort_by_key(|&axis| keys[axis]);
    let expected = x.view().permuted_axes(&*order);
    agrees("Transpose", &[&x], &[as_ints(order)], expected);
}

fn reverses(dims: &[usize], keys: &[usize]) {
    let x = counting(dims);
    let axes = Vec::from_iter((0..dims.len()).filter(|&axis| keys[axis].is_multiple_of(2)));
    let mut expected = x.view();
    (axes.iter()).for_each(|&axis| expected.invert_axis(Axis(axis)));
    agrees("ReverseV2", &[&x], &[as_ints(axes)], expected);
}

fn slices(dims: &[usize], keys: &[usize]) {
    let (x, axes) = (counting(dims), 0..dims.len());
    let begin = |axis: usize| (keys[axis] % 2).min(dims[axis]);
    let step = |axis: usize| keys[axis] % 3 + 1;
    let expected = x.slice_each_axis(|axis| {
        let axis = axis.axis.index();
        Slice::from(begin(axis)..).step_by(step(axis) as isize)
    });
    let (begins, steps) = (as_ints(axes.clone().map(begin)), as_ints(axes.map(step)));
    let operands = [begins, as_ints(dims.to_vec()), steps];
    agrees("StridedSlice", &[&x], &operands, expected);
}

fn tiles(dims: &[usize], keys: &[usize]) {
    let (x, mut tiled) = (counting(dims), dims.to_vec());
    let times = Vec::from_iter(keys[..dims.len()].iter().map(|key| key % 2 + 1));
    (tiled.iter_mut().zip(&times)).for_each(|(size, times)| *size *= times);
    let expected = ArrayD::from_shape_fn(tiled, |mut at| {
        (0..dims.len()).for_each(|axis| at[axis] %= dims[axis]);
        x[at]
    });
    agrees("Tile", &[&x], &[as_ints(times)], expected.view());
}

fn pads(dims: &[usize], keys: &[usize]) {
    let x = counting(dims);
    let margins = Vec::from_iter(keys[..dims.len()].iter().map(|key| [key % 2, key / 2 % 3]));
    let padded = (dims.iter().zip(&margins)).map(|(size, [before, after])| before + size + after);
    let mut expected = ArrayD::zeros(Vec::from_iter(padded));
    let middle = |axis: usize| Slice::from(margins[axis][0]..margins[axis][0] + dims[axis]);
    (expected.slice_each_axis_mut(|axis| middle(axis.axis.index()))).assign(&x);
    let paddings = as_ints(margins.concat()).reshaped(&[dims.len(), 2]);
    agrees("Pad", &[&x], &[paddings.unwrap()], expected.view());
}

fn joins(dims: &[usize], keys: &[usize]) {
    let (axis, mut other) = (keys[0] % dims.len(), dims.to_vec());
    other[axis] = keys[1] % 4;
    let (a, b) = (counting(dims), -counting(&other));
    let expected = ndarray::concatenate(Axis(axis), &[a.view(), b.view(), a.view()]).unwrap();
    let axis = [scalar(axis as i32)];
    agrees("ConcatV2", &[&a, &b, &a], &axis, expected.view());
}

fn gathers(dims: &[usize], keys: &[usize]) {
    let (x, axis) = (counting(dims), keys[0] % dims.len());
    let picks = Vec::from_iter(
        (0..dims[axis] + keys[1]).filter_map(|pick| (pick * 7 + keys[2]).checked_rem(dims[axis])),
    );
    let expected = x.select(Axis(axis), &picks);
    let operands = [as_ints(picks), ints(&[], &[axis as i32])];
    agrees("GatherV2", &[&x], &operands, expected.view());
}

/// Takes a shape, and a number for each axis from which to make the operands.
type Check = fn(&[usize], &[usize]);

const CHECKS: [Check; 7] = [transposes, reverses, slices, tiles, pads, joins, gathers];

proptest! {
    #![proptest_config(Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn random_shapes(
        dims in vec(prop_oneof![8 => 0..5usize, 1 => Just(1), 3 => 5..20usize], 1..5),
        keys in vec(0..12usize, 4),
    ) {
        CHECKS.iter().for_each(|check| check(&dims, &keys));
    }
}

/// These are large enough to be shared, and their tasks start in the middle of an axis.
#[test]
fn copies_shared_between_threads() {
    for (dims, keys) in [(&[3, 211, 223][..], [1, 4, 2]), (&[140_003], [6, 2, 0])] {
        CHECKS.iter().for_each(|check| check(dims, &keys));
    }
}
