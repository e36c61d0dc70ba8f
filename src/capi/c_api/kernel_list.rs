//! Lists of kernels.

use std::ffi::c_char;

use millrace_kernels::registry;
use millrace_proto::{KernelDef, KernelList, Message};
use millrace_tensor::Result;

use crate::boundary::{guard, text};
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

fn kernel_list(kernel: Vec<KernelDef>) -> Result<Box<TF_Buffer>> {
    TF_Buffer::holding(&KernelList { kernel }.encode_to_vec())
}

/// A serialised `KernelList` with one entry for each built-in op that can run and for each kernel of a
/// plugin, and the types that it takes. Free it with `TF_DeleteBuffer`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GetAllRegisteredKernels(
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Buffer>> {
    guard(status, || kernel_list(registry().all_kernel_defs()))
}

/// The same for one op; the list is empty if it has no kernel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetRegisteredKernelsForOp(
    name: *const c_char,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Buffer>> {
    // SAFETY: the caller passes a string.
    guard(status, || unsafe {
        kernel_list(registry().kernel_defs(text(name, "name")?))
    })
}
