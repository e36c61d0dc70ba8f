//! Lists of kernels.

use std::ffi::c_char;

use millrace_kernels::registry;
use millrace_proto::{KernelList, Message};
use millrace_tensor::Result;

use crate::boundary::{guard, text};
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

fn kernel_list(ops: &[&str]) -> Result<Box<TF_Buffer>> {
    let kernel = ops
        .iter()
        .filter_map(|op| registry().kernel_def(op))
        .collect();
    TF_Buffer::holding(&KernelList { kernel }.encode_to_vec())
}

/// A serialised `KernelList` with one entry for each op that can run, and the types that it takes. Free it
/// with `TF_DeleteBuffer`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GetAllRegisteredKernels(
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Buffer>> {
    guard(status, || {
        let mut ops: Vec<_> = registry().kernel_names().collect();
        ops.sort_unstable();
        kernel_list(&ops)
    })
}

/// The same for one op; the list is empty if it has no kernel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetRegisteredKernelsForOp(
    name: *const c_char,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Buffer>> {
    // SAFETY: the caller passes a string.
    guard(status, || kernel_list(&[unsafe { text(name, "name") }?]))
}
