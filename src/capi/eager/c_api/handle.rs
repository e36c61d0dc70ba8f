//! Tensor handles.

use std::ffi::{c_char, c_int};
use std::mem::ManuallyDrop;

use millrace_eager::{SharedHandle, TensorHandle};
use millrace_exec::Device;
use millrace_tensor::{Result, Shape, ensure};

use super::context::TFE_Context;
use crate::boundary::{delete, guard, required, shared, text};
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;
use crate::tf_tensor::TF_Tensor;

/// A tensor on a device, which a queued op may not have computed yet. Any number of threads may use it
/// at once.
// A pointer to one is really a counted reference to a `TensorHandle`.
pub struct TFE_TensorHandle;

impl TFE_TensorHandle {
    /// Hands a reference to C.
    #[inline]
    pub(crate) fn give(handle: SharedHandle) -> *mut Self {
        SharedHandle::into_raw(handle).cast_mut().cast()
    }

    /// Lends a handle to C for as long as `handle` lasts.
    pub(crate) fn view(handle: &SharedHandle) -> *mut Self {
        SharedHandle::as_ptr(handle).cast_mut().cast()
    }

    /// Takes over the caller's reference.
    ///
    /// # Safety
    /// `h` is NULL, or came from [`Self::give`] and is given up by the caller.
    #[inline]
    pub(crate) unsafe fn take(h: *mut Self) -> Option<SharedHandle> {
        // SAFETY: by the contract.
        (!h.is_null()).then(|| unsafe { SharedHandle::from_raw(h.cast()) })
    }

    /// The whole body of a function that returns a new handle, or NULL.
    #[inline]
    pub(crate) fn make(
        status: Option<&mut TF_Status>,
        body: impl FnOnce() -> Result<SharedHandle>,
    ) -> *mut Self {
        guard(status, body).map(Self::give).unwrap_or_default()
    }

    /// Another reference to the caller's handle.
    ///
    /// # Safety
    /// `h` is NULL, or came from [`Self::give`] and has not been deleted.
    #[inline]
    pub(crate) unsafe fn share(h: *const Self) -> Result<SharedHandle> {
        // SAFETY: by the contract.
        unsafe { Self::lend(h) }.map(|handle| SharedHandle::clone(&handle))
    }

    /// The whole body of a function that reads a handle.
    ///
    /// # Safety
    /// As for [`Self::share`].
    #[inline]
    pub(crate) unsafe fn with<T>(
        h: *const Self,
        status: Option<&mut TF_Status>,
        body: impl FnOnce(&SharedHandle) -> Result<T>,
    ) -> Option<T> {
        // SAFETY: by the contract.
        guard(status, || body(&*unsafe { Self::lend(h) }?))
    }

    /// # Safety
    /// As for [`Self::share`].
    #[inline]
    unsafe fn lend(h: *const Self) -> Result<ManuallyDrop<SharedHandle>> {
        ensure!(!h.is_null(), "Invalid handle");
        // SAFETY: by the contract; the caller's reference is not dropped.
        Ok(ManuallyDrop::new(unsafe {
            SharedHandle::from_raw(h.cast())
        }))
    }
}

/// How a tensor is laid out on its device, which on a CPU is as its shape says.
pub struct TFE_TensorDebugInfo(Shape);

/// Makes a handle on the first CPU that shares the elements of `t`, which the caller may delete at once.
/// Free it with `TFE_DeleteTensorHandle`. Returns NULL on failure.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_NewTensorHandle(
    t: Option<&TF_Tensor>,
    status: Option<&mut TF_Status>,
) -> *mut TFE_TensorHandle {
    TFE_TensorHandle::make(status, || {
        Ok(TensorHandle::new(
            required(t, "t")?.tensor().clone(),
            Device::host(),
        ))
    })
}

/// Frees a handle. Its elements live on while an op, a tensor or another handle has them. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_DeleteTensorHandle(h: *mut TFE_TensorHandle) {
    // SAFETY: the caller gives up its reference.
    delete(unsafe { TFE_TensorHandle::take(h) });
}

/// The type of the elements, or 0 for NULL. It does not wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleDataType(h: *mut TFE_TensorHandle) -> RawDataType {
    // SAFETY: the caller passes a handle.
    unsafe { TFE_TensorHandle::with(h, None, |handle| Ok(handle.dtype().into())) }
        .unwrap_or_default()
}

/// Waits for the value, and returns its number of dimensions; -1 on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleNumDims(
    h: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) -> c_int {
    // SAFETY: the caller passes a handle.
    unsafe { TFE_TensorHandle::with(h, status, |handle| Ok(handle.rank()? as c_int)) }.unwrap_or(-1)
}

/// Waits for the value, and returns its number of elements; -1 on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleNumElements(
    h: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) -> i64 {
    // SAFETY: the caller passes a handle.
    unsafe { TFE_TensorHandle::with(h, status, |handle| Ok(handle.shape()?.elements() as i64)) }
        .unwrap_or(-1)
}

/// Waits for the value, and returns the size of one dimension; -1 on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleDim(
    h: *mut TFE_TensorHandle,
    dim_index: c_int,
    status: Option<&mut TF_Status>,
) -> i64 {
    // SAFETY: the caller passes a handle.
    unsafe { TFE_TensorHandle::with(h, status, |handle| handle.size(dim_index)) }.unwrap_or(-1)
}

/// The full name of the device of the op or copy that made the handle; NULL on failure. The string is static.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleDeviceName(
    h: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) -> *const c_char {
    // SAFETY: the caller passes a handle.
    unsafe { TFE_TensorHandle::with(h, status, |handle| Ok(handle.device().name().as_ptr())) }
        .unwrap_or_default()
}

/// The full name of the device that has the elements. It differs from `TFE_TensorHandleDeviceName` only for the
/// result of a function that spans tasks, so in a cluster it may wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleBackingDeviceName(
    h: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) -> *const c_char {
    let name = |handle: &SharedHandle| Ok(handle.settled()?.device().name().as_ptr());
    // SAFETY: the caller passes a handle.
    unsafe { TFE_TensorHandle::with(h, status, name) }.unwrap_or_default()
}

/// Another handle to the same value, which may have the same address. Free each with
/// `TFE_DeleteTensorHandle`. Returns NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleCopySharingTensor(
    h: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) -> *mut TFE_TensorHandle {
    // SAFETY: the caller passes a handle.
    TFE_TensorHandle::make(status, || unsafe { TFE_TensorHandle::share(h) })
}

/// Waits for the value, and returns a tensor that shares its elements. So writing them changes the handle,
/// and any handle or variable that shares them too. Free it with `TF_DeleteTensor`. Returns NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleResolve(
    h: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Tensor>> {
    // SAFETY: the caller passes a handle.
    unsafe {
        TFE_TensorHandle::with(h, status, |handle| {
            Ok(TF_Tensor::new(TensorHandle::resolve(handle)?))
        })
    }
}

/// Makes a handle to the same elements on the first device that matches `device_name`. Free it with
/// `TFE_DeleteTensorHandle`. Returns NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleCopyToDevice(
    h: *mut TFE_TensorHandle,
    ctx: *mut TFE_Context,
    device_name: *const c_char,
    status: Option<&mut TF_Status>,
) -> *mut TFE_TensorHandle {
    // SAFETY: the caller passes a handle, a context and a name.
    TFE_TensorHandle::make(status, || unsafe {
        let source = TFE_TensorHandle::share(h)?;
        TFE_Context::get(ctx)?.copy_to_device(&source, text(device_name, "device_name")?)
    })
}

/// Waits for the value, and describes its layout. Free the result with `TFE_DeleteTensorDebugInfo`. Returns
/// NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleTensorDebugInfo(
    h: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) -> Option<Box<TFE_TensorDebugInfo>> {
    // SAFETY: the caller passes a handle.
    unsafe {
        TFE_TensorHandle::with(h, status, |handle| {
            Ok(Box::new(TFE_TensorDebugInfo(handle.shape()?.clone())))
        })
    }
}

/// Frees a description. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_DeleteTensorDebugInfo(debug_info: Option<Box<TFE_TensorDebugInfo>>) {
    delete(debug_info);
}

/// The number of dimensions on the device, or -1 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorDebugInfoOnDeviceNumDims(
    debug_info: *mut TFE_TensorDebugInfo,
) -> c_int {
    // SAFETY: the caller passes a description.
    unsafe { shared(debug_info, "debug_info") }.map_or(-1, |info| info.0.rank() as c_int)
}

/// The size of one dimension on the device, or -1 if there is no such dimension.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorDebugInfoOnDeviceDim(
    debug_info: *mut TFE_TensorDebugInfo,
    dim_index: c_int,
) -> i64 {
    // SAFETY: the caller passes a description.
    let info = unsafe { shared(debug_info, "debug_info") };
    let size = |info: &TFE_TensorDebugInfo| info.0.get(usize::try_from(dim_index).ok()?).copied();
    info.ok().and_then(size).map_or(-1, |size| size as i64)
}
