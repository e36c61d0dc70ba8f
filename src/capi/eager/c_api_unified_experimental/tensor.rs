//! Abstract tensors, and lists of them.

use std::ffi::c_int;
use std::ptr::null_mut;

use millrace_eager::{AbstractTensor, TracedTensor};
use millrace_graph::MAX_TENSORS;
use millrace_tensor::{Result, ensure, to_size, try_vec};

use super::{marked, unmarked};
use crate::boundary::{delete, guard, required, shared};
use crate::eager::c_api::handle::{TFE_DeleteTensorHandle, TFE_TensorHandle};
use crate::tf_status::TF_Status;

/// An input or output of an operation: a value in an eager context, and the place of one in a tracing context.
pub struct TF_AbstractTensor;

/// Receives an operation's outputs, or names a function's results. It never owns its tensors.
#[derive(Default)]
pub struct TF_OutputList {
    pub(super) tensors: Vec<*mut TF_AbstractTensor>,
    /// How many outputs the caller has made room for.
    pub(super) room: Option<usize>,
}

impl TF_AbstractTensor {
    pub(super) fn give(tensor: AbstractTensor) -> *mut Self {
        match tensor {
            AbstractTensor::Eager(handle) => TFE_TensorHandle::give(handle).cast(),
            AbstractTensor::Traced(tensor) => marked(tensor),
        }
    }

    /// # Safety
    /// Each is NULL or a valid tensor.
    pub(super) unsafe fn share_all(tensors: &[*mut Self]) -> Result<Vec<AbstractTensor>> {
        // SAFETY: by the contract.
        let share = |&tensor: &*mut Self| unsafe {
            match unmarked::<TracedTensor, _>(tensor) {
                Some(traced) => Ok(AbstractTensor::Traced((*traced).clone())),
                None => TFE_TensorHandle::share(tensor.cast()).map(AbstractTensor::Eager),
            }
        };
        tensors.iter().map(share).collect()
    }
}

/// A handle as an abstract tensor. It is the same object, so free only one of the two.
#[unsafe(no_mangle)]
pub extern "C" fn TF_CreateAbstractTensorFromEagerTensor(
    t: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) -> *mut TF_AbstractTensor {
    guard(status, || required((!t.is_null()).then_some(t.cast()), "t")).unwrap_or_default()
}

/// An eager tensor as a handle. It is the same object, so free only one of the two. Returns NULL for a
/// traced tensor.
#[unsafe(no_mangle)]
pub extern "C" fn TF_AbstractTensorGetEagerTensor(
    at: *mut TF_AbstractTensor,
    status: Option<&mut TF_Status>,
) -> *mut TFE_TensorHandle {
    guard(status, || {
        let is_eager = !at.is_null() && unmarked::<TracedTensor, _>(at).is_none();
        ensure!(is_eager, "Not an eager tensor handle.");
        Ok(at.cast())
    })
    .unwrap_or_default()
}

/// Frees a tensor, before or after its context. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteAbstractTensor(t: *mut TF_AbstractTensor) {
    // SAFETY: the caller gives up a tensor that `give` made.
    unsafe {
        match unmarked::<TracedTensor, _>(t) {
            Some(traced) => delete(Some(Box::from_raw(traced))),
            None => TFE_DeleteTensorHandle(t.cast()),
        }
    }
}

/// Makes an empty list. Free it with `TF_DeleteOutputList`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NewOutputList() -> Box<TF_OutputList> {
    Box::default()
}

/// Frees a list, but not its tensors. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteOutputList(o: Option<Box<TF_OutputList>>) {
    delete(o);
}

/// Replaces the list's contents with `num_outputs` NULLs, which `TF_ExecuteOperation` fills in.
/// An op has at most 2^20 outputs, and a larger number is refused.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OutputListSetNumOutputs(
    o: Option<&mut TF_OutputList>,
    num_outputs: c_int,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        let (list, count) = (required(o, "o")?, to_size(num_outputs.into())?);
        ensure!(
            count <= MAX_TENSORS,
            "an op cannot have {count} outputs; the limit is {MAX_TENSORS}"
        );
        list.tensors = try_vec(count)?;
        list.tensors.resize(count, null_mut());
        list.room = Some(count);
        Ok(())
    });
}

/// The length of the list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OutputListNumOutputs(o: *mut TF_OutputList) -> c_int {
    // SAFETY: the caller passes a list or NULL.
    unsafe { shared(o, "o") }.map_or(0, |list| list.tensors.len() as c_int)
}

/// Tensor `i` itself, and not a copy. Returns NULL if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OutputListGet(
    o: *mut TF_OutputList,
    i: c_int,
) -> *mut TF_AbstractTensor {
    // SAFETY: the caller passes a list or NULL.
    (unsafe { o.as_ref() }.zip(usize::try_from(i).ok()))
        .and_then(|(list, index)| list.tensors.get(index).copied())
        .unwrap_or_default()
}

/// Adds a tensor to the end of the list.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OutputListPushBack(
    o: Option<&mut TF_OutputList>,
    tensor: *mut TF_AbstractTensor,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        required(o, "o")?.tensors.push(tensor);
        Ok(())
    });
}
