//! Status, data types, shapes and tensors: the vocabulary of every other crate.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod buffer;
mod dtype;
mod element;
mod error;
mod object;
mod partial_shape;
mod recycler;
mod shape;
mod tensor;

pub use buffer::{
    ALIGNMENT, Allocator, Buffer, TString, TStringKind, bytes_in_use, check_budget, fallibly,
    set_memory_budget, try_grow, try_vec,
};
pub use dtype::DType;
pub use element::{Bool, Cell, Element};
pub use error::{Code, Error, Result, ResultExt};
pub use half::{bf16, f16};
pub use num_complex::{Complex32, Complex64};
pub use object::Object;
pub use partial_shape::{Dim, PartialShape};
pub use recycler::Recycler;
pub use shape::{Dims, MAX_RANK, Shape, to_size};
pub use tensor::Tensor;
