//! Tests by family, and the shorthand that they share.

mod generating;
mod joining;
mod planning;
mod random;
mod selecting;
mod shaping;

use millrace_tensor::{Code, Tensor};

use crate::testing::{AttrList, run};

pub(crate) fn ints(dims: &[usize], values: &[i32]) -> Tensor {
    Tensor::from_slice(dims, values).unwrap()
}

pub(crate) fn vector(values: &[i32]) -> Tensor {
    ints(&[values.len()], values)
}

pub(crate) fn scalar(value: i32) -> Tensor {
    ints(&[], &[value])
}

/// 0, 1, 2, … in this shape.
pub(crate) fn counting(dims: &[usize]) -> Tensor {
    let len = dims.iter().product::<usize>() as i32;
    ints(dims, &Vec::from_iter(0..len))
}

/// The shape and values of an `int32` tensor.
pub(crate) type Expected<'a> = (&'a [usize], &'a [i32]);

pub(crate) fn contents(tensor: &Tensor) -> Expected<'_> {
    (tensor.shape(), tensor.values().unwrap())
}

#[track_caller]
fn check(op: &str, attrs: AttrList<'_>, inputs: &[Tensor], expected: &[Expected<'_>]) {
    let outputs = run(op, attrs, inputs).unwrap();
    assert_eq!(Vec::from_iter(outputs.iter().map(contents)), expected);
}

#[track_caller]
fn refuses(op: &str, attrs: AttrList<'_>, inputs: &[Tensor], fragment: &str) {
    let error = run(op, attrs, inputs).unwrap_err();
    assert_eq!(error.code(), Code::InvalidArgument, "{error}");
    assert!(error.message().contains(fragment), "{error}");
}
