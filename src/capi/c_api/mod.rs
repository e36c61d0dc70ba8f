//! `tensorflow/c/c_api.h`: graphs, functions and sessions.

pub mod api_def;
pub mod attr_metadata;
pub mod deprecated_session;
pub mod description;
pub mod device_list;
pub mod function;
pub mod get_attr;
pub mod gradients;
pub mod graph;
pub mod import;
pub mod kernel_list;
pub mod log_listener;
pub mod mutation;
pub mod operation;
pub mod partial_run;
pub(crate) mod request;
pub mod session;
pub mod session_options;
pub mod set_attr;
pub mod tensor_shape;
pub mod while_loop;

use std::ffi::c_char;

use millrace_proto::{decode, tensor_from_proto, try_copy};

use crate::boundary::{guard, required};
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;
use crate::tf_tensor::TF_Tensor;

/// The TensorFlow release whose API this library has, followed by "-millrace". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn TF_Version() -> *const c_char {
    c"2.21.0-millrace".as_ptr()
}

/// Replaces the type, shape and elements of `to` with those of a serialised `TensorProto`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_TensorFromProto(
    from: Option<&TF_Buffer>,
    to: Option<&mut TF_Tensor>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        let tensor = tensor_from_proto(&decode(try_copy(required(from, "from")?.bytes()?)?)?)?;
        *required(to, "to")? = *TF_Tensor::new(tensor);
        Ok(())
    });
}
