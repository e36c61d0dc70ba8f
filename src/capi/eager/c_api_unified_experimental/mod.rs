//! `tensorflow/c/eager/c_api_unified_experimental.h`: calls that either run ops or trace a function.
//!
//! In TensorFlow an eager `TF_ExecutionContext` is its `TFE_Context`, and an eager `TF_AbstractTensor`
//! its `TFE_TensorHandle`, so programs free each with either function. The pointers are the same here
//! too, and those of traced objects are told apart by their lowest bit.

pub mod context;
pub mod op;
pub mod tensor;

/// Hands a traced object to C.
fn marked<T, C>(object: T) -> *mut C {
    const { assert!(align_of::<T>() > 1) };
    Box::into_raw(Box::new(object)).map_addr(|at| at | 1).cast()
}

/// The object behind a pointer that [`marked`] made; `None` for any other pointer.
fn unmarked<T, C>(pointer: *mut C) -> Option<*mut T> {
    (pointer.addr() & 1 == 1).then(|| pointer.map_addr(|at| at - 1).cast())
}
