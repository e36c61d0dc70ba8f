//! Handles over a caller's memory, packed handles, and more facts about a handle.

use std::ffi::{c_char, c_int, c_void};

use millrace_eager::{SharedHandle, TensorHandle};
use millrace_tensor::{Tensor, ensure};

use super::custom_device::data_of;
use crate::boundary::{shared, text};
use crate::c_api::set_attr::list;
use crate::eager::c_api::context::TFE_Context;
use crate::eager::c_api::handle::{TFE_NewTensorHandle, TFE_TensorHandle};
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;
use crate::tf_tensor::{Lease, TF_Tensor, alignment, element_size, read_shape};

/// Makes a tensor of zeros or empty strings, for the caller to fill. Free it with `TF_DeleteTensor`. Returns NULL
/// on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_AllocateHostTensor(
    ctx: *mut TFE_Context,
    dtype: RawDataType,
    dims: *const i64,
    num_dims: c_int,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Tensor>> {
    // SAFETY: the caller passes a context and that many sizes.
    unsafe {
        TFE_Context::with(ctx, status, |_| {
            element_size(dtype.get()?)?;
            Tensor::zeros(dtype.get()?, &read_shape(dims, num_dims)?).map(TF_Tensor::new)
        })
    }
}

/// The same as `TFE_NewTensorHandle`: a handle belongs to no context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_NewTensorHandleFromTensor(
    _ctx: *mut TFE_Context,
    t: *mut TF_Tensor,
    status: Option<&mut TF_Status>,
) -> *mut TFE_TensorHandle {
    // SAFETY: the caller passes a tensor.
    TFE_NewTensorHandle(unsafe { t.as_ref() }, status)
}

/// Makes a handle on a device over the `len` bytes at `data`, which are copied only if they are not aligned for
/// their type. The library calls `deallocator(data, len, deallocator_arg)` once, when it no longer needs them; on
/// failure that is before it returns NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_NewTensorHandleFromDeviceMemory(
    ctx: *mut TFE_Context,
    device_name: *const c_char,
    dtype: RawDataType,
    dims: *const i64,
    num_dims: c_int,
    data: *mut c_void,
    len: usize,
    deallocator: Option<unsafe extern "C" fn(data: *mut c_void, len: usize, arg: *mut c_void)>,
    deallocator_arg: *mut c_void,
    status: Option<&mut TF_Status>,
) -> *mut TFE_TensorHandle {
    // SAFETY: the caller passes a context, a name and that many sizes, and lends the memory.
    TFE_TensorHandle::make(status, || unsafe {
        let lease = Lease {
            data,
            len,
            deallocator,
            argument: deallocator_arg,
        };
        let device = TFE_Context::get(ctx)?.device(text(device_name, "device_name")?)?;
        let dtype = dtype.get()?;
        let tensor = TF_Tensor::lent(dtype, &read_shape(dims, num_dims)?, lease, alignment(dtype))?;
        Ok(TensorHandle::new(tensor.tensor().clone(), device))
    })
}

/// Makes a handle that stands for whichever of the `*num_handles` handles is on the device of the op that reads
/// it. They must have one type, and the caller still owns them. A function cannot take the result. If one is on
/// a custom device, its `pack` does the work. Returns NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_CreatePackedTensorHandle(
    _ctx: *mut TFE_Context,
    handles: *mut *mut TFE_TensorHandle,
    num_handles: *mut c_int,
    status: Option<&mut TF_Status>,
) -> *mut TFE_TensorHandle {
    // SAFETY: the caller passes a count and that many handles.
    TFE_TensorHandle::make(status, || unsafe {
        let count = *shared(num_handles, "num_handles")?;
        TensorHandle::packed(list(handles, count, |h| TFE_TensorHandle::share(h))?)
    })
}

/// Waits for the value, and returns its elements, which are valid while the handle is. Returns NULL on failure,
/// such as for strings, resources and variants. On a custom device it gives the handle's `data`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleDevicePointer(
    h: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) -> *mut c_void {
    let address = |handle: &SharedHandle| {
        if let Some(data) = handle.custom_value().and_then(data_of) {
            return Ok(data);
        }
        let dtype = handle.dtype();
        ensure!(
            dtype.size().is_some(),
            "the elements of a {dtype} tensor are not plain bytes"
        );
        Ok(handle.tensor()?.address().cast())
    };
    // SAFETY: the caller passes a handle.
    unsafe { TFE_TensorHandle::with(h, status, address) }.unwrap_or_default()
}

/// Waits for the value, and returns the bytes that its elements take; 0 on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleDeviceMemorySize(
    h: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) -> usize {
    // SAFETY: the caller passes a handle.
    unsafe { TFE_TensorHandle::with(h, status, |handle| Ok(handle.tensor()?.byte_len())) }
        .unwrap_or(0)
}

/// The type of the handle's device, such as "CPU"; NULL on failure. The string is static.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleDeviceType(
    h: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) -> *const c_char {
    // SAFETY: the caller passes a handle.
    unsafe { TFE_TensorHandle::with(h, status, |handle| Ok(handle.device().kind().as_ptr())) }
        .unwrap_or_default()
}

/// The number of the handle's device among those of its type; -1 on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleDeviceID(
    h: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) -> c_int {
    // SAFETY: the caller passes a handle.
    unsafe { TFE_TensorHandle::with(h, status, |handle| Ok(handle.device().id() as c_int)) }
        .unwrap_or(-1)
}

/// Waits for the op that makes the handle, and reports how it ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleGetStatus(
    h: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a handle.
    unsafe { TFE_TensorHandle::with(h, status, |handle| handle.rank().map(drop)) };
}
