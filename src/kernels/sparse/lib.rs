//! Sparse and ragged tensors, and sets.

#![forbid(unsafe_code)]

mod arithmetic;
mod batch;
mod coordinates;
mod dense;
mod edit_distance;
mod fill_rows;
mod matmul;
mod ragged;
mod reduce;
mod reshape;
mod serialize;
mod sets;
mod slice;
mod store;

use millrace_exec::Registry;
use millrace_tensor::DType::{self, *};
use millrace_tensor::{Result, Tensor};

/// The types whose tensors may go into a variant. Variants may not, so they cannot nest without end.
const PLAIN: &[DType] = &[
    F16, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Complex64, Complex128, Bool, String,
    QI8, QU8, QI16, QU16, QI32,
];

/// A tensor that may outlive the run: memory that a caller lent is copied.
fn lasting(tensor: Tensor) -> Result<Tensor> {
    match tensor.is_lent() {
        true => tensor.copy(),
        false => Ok(tensor),
    }
}

/// Adds this crate's ops.
pub fn register(registry: &mut Registry) {
    arithmetic::register(registry);
    dense::register(registry);
    edit_distance::register(registry);
    fill_rows::register(registry);
    matmul::register(registry);
    ragged::register(registry);
    reduce::register(registry);
    reshape::register(registry);
    serialize::register(registry);
    sets::register(registry);
    slice::register(registry);
    store::register(registry);
}
