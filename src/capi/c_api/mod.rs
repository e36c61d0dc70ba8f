//! `tensorflow/c/c_api.h`: graphs, functions and sessions.

pub mod api_def;
pub mod attr_metadata;
pub mod deprecated_session;
pub mod description;
pub mod device_list;
pub mod filesystem_plugin;
pub mod function;
pub mod get_attr;
pub mod gradients;
pub mod graph;
pub mod import;
pub mod kernel_list;
pub mod library;
pub mod log_listener;
pub mod mutation;
pub mod operation;
pub mod partial_run;
pub(crate) mod request;
pub mod server;
pub mod session;
pub mod session_options;
pub mod set_attr;
pub mod tensor_shape;
pub mod while_loop;

use std::ffi::c_char;

use millrace_proto::{decode, tensor_from_proto, try_copy};
use millrace_tensor::{Result, error};

use crate::boundary::{array, guard, required};
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;
use crate::tf_tensor::TF_Tensor;

/// Bytes that someone else owns, with no NUL after them.
#[derive(Default)]
#[repr(C)]
pub struct TF_StringView {
    /// The first byte.
    pub(crate) data: *const c_char,
    /// The number of bytes.
    pub(crate) len: usize,
}

impl TF_StringView {
    pub(crate) fn of<T: AsRef<[u8]> + ?Sized>(text: &T) -> Self {
        let (data, len) = (text.as_ref().as_ptr().cast(), text.as_ref().len());
        Self { data, len }
    }

    /// # Safety
    /// The bytes stay valid and unchanged for `'a`.
    pub(crate) unsafe fn text<'a>(&self) -> Result<&'a str> {
        // SAFETY: by the contract.
        let bytes = unsafe { array(self.data.cast(), self.len, "TF_StringView.data") }?;
        str::from_utf8(bytes)
            .map_err(|cause| error!(InvalidArgument, "a name is not UTF-8: {cause}"))
    }
}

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
