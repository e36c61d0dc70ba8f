//! Devices that the caller implements.

use std::any::Any;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use millrace_eager::{Context, CustomDevice, CustomValue, Op, SharedHandle};
use millrace_tensor::{Code, Result, bail, ensure, error};

use crate::boundary::{guard, required, text, to_c_string};
use crate::eager::c_api::context::TFE_Context;
use crate::eager::c_api::handle::TFE_TensorHandle;
use crate::eager::c_api::op::TFE_Op;
use crate::tf_buffer::{TF_Buffer, TF_DeleteBuffer};
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;

/// `TFE_CUSTOM_DEVICE_VERSION`.
const VERSION: c_int = 4;

/// What a custom device does. Any thread that runs ops may call these functions. They borrow the handles that they
/// are given, and hand over those that they return.
#[repr(C)]
pub struct TFE_CustomDevice {
    /// The version of this struct. In C++ it starts as `TFE_CUSTOM_DEVICE_VERSION`; in C, set it to that.
    version: c_int,
    /// Makes a handle on this device with the value of `tensor`.
    copy_tensor_to_device: Option<
        unsafe extern "C" fn(
            context: *mut TFE_Context,
            tensor: *mut TFE_TensorHandle,
            status: *mut TF_Status,
            device_info: *mut c_void,
        ) -> *mut TFE_TensorHandle,
    >,
    /// Makes a handle on another device with the value of `tensor`, which is on this one.
    copy_tensor_from_device: Option<
        unsafe extern "C" fn(
            context: *mut TFE_Context,
            tensor: *mut TFE_TensorHandle,
            target_device_name: *const c_char,
            status: *mut TF_Status,
            device_info: *mut c_void,
        ) -> *mut TFE_TensorHandle,
    >,
    /// Runs `op`. `outputs` has room for `*num_outputs` handles; set that to how many there are. `TFE_OpGetDevice`
    /// gives the device that was asked for, which is "" if the op only followed its inputs here.
    execute: Option<
        unsafe extern "C" fn(
            op: *const TFE_Op,
            num_outputs: *mut c_int,
            outputs: *mut *mut TFE_TensorHandle,
            status: *mut TF_Status,
            device_info: *mut c_void,
        ),
    >,
    /// Frees `device_info`.
    delete_device: Option<unsafe extern "C" fn(device_info: *mut c_void)>,
    /// Optional. Does `TFE_CreatePackedTensorHandle` for handles of which one is on this device.
    /// In C++ it starts as `nullptr`.
    pack: Option<
        unsafe extern "C" fn(
            context: *mut TFE_Context,
            handles: *mut *mut TFE_TensorHandle,
            num_handles: c_int,
            status: *mut TF_Status,
            device_info: *mut c_void,
        ) -> *mut TFE_TensorHandle,
    >,
    /// Optional. Whether an op with an input on this device runs here. `TF_UNIMPLEMENTED` leaves that to the usual
    /// rules.
    /// In C++ it starts as `nullptr`.
    shall_pin_to_this_device:
        Option<unsafe extern "C" fn(op: *const TFE_Op, status: *mut TF_Status) -> bool>,
}

/// What a value on a custom device can tell. Each function gets the value's `data`.
#[repr(C)]
pub struct TFE_CustomDeviceTensorHandleMethods {
    /// The version of this struct. In C++ it starts as `TFE_CUSTOM_DEVICE_VERSION`; in C, set it to that.
    version: c_int,
    /// The number of dimensions.
    num_dims: Option<unsafe extern "C" fn(data: *mut c_void, status: *mut TF_Status) -> c_int>,
    /// The size of a dimension, or -1 if it has no single size.
    dim: Option<
        unsafe extern "C" fn(data: *mut c_void, dim_index: c_int, status: *mut TF_Status) -> i64,
    >,
    /// Frees `data`.
    deallocator: Option<unsafe extern "C" fn(data: *mut c_void)>,
    /// Optional. A new buffer with a few words on the value, for error messages.
    /// In C++ it starts as `nullptr`.
    summarize:
        Option<unsafe extern "C" fn(data: *mut c_void, status: *mut TF_Status) -> *mut TF_Buffer>,
}

/// A second name for the methods.
pub type TFE_CustomDeviceTensorHandle = TFE_CustomDeviceTensorHandleMethods;

fn check_version(version: c_int) -> Result<()> {
    ensure!(
        version == VERSION,
        "the custom device has version {version}, but TFE_CUSTOM_DEVICE_VERSION is {VERSION}"
    );
    Ok(())
}

/// Takes over the handle that the device's `function` returns.
///
/// # Safety
/// `call` returns NULL or a new reference, unless it fails the status.
unsafe fn new_handle(
    function: &str,
    call: impl FnOnce(*mut TF_Status) -> *mut TFE_TensorHandle,
) -> Result<SharedHandle> {
    // SAFETY: by the contract.
    unsafe { TFE_TensorHandle::take(TF_Status::lend(call)?) }
        .ok_or_else(|| error!(Internal, "a custom device's {function} gave no handle"))
}

struct Adapter {
    functions: TFE_CustomDevice,
    info: *mut c_void,
    /// The context that owns this.
    ctx: *mut TFE_Context,
}

// SAFETY: the API lets any thread call a device.
unsafe impl Send for Adapter {}
// SAFETY: the same.
unsafe impl Sync for Adapter {}

impl CustomDevice for Adapter {
    fn copy_in(&self, _: &Context, source: &SharedHandle) -> Result<SharedHandle> {
        let name = "copy_tensor_to_device";
        let copy = required(self.functions.copy_tensor_to_device, name)?;
        let source = TFE_TensorHandle::view(source);
        // SAFETY: the arguments are what the function's contract asks for.
        unsafe { new_handle(name, |status| copy(self.ctx, source, status, self.info)) }
    }

    fn copy_out(&self, source: &SharedHandle, target: &str) -> Result<SharedHandle> {
        let name = "copy_tensor_from_device";
        let copy = required(self.functions.copy_tensor_from_device, name)?;
        let (source, target) = (TFE_TensorHandle::view(source), to_c_string(target));
        // SAFETY: the arguments are what the function's contract asks for.
        unsafe {
            new_handle(name, |status| {
                copy(self.ctx, source, target.as_ptr(), status, self.info)
            })
        }
    }

    fn execute(&self, _: &Context, op: &Op, room: usize) -> Result<Vec<SharedHandle>> {
        let execute = required(self.functions.execute, "execute")?;
        let mut op = TFE_Op::new(op.clone(), self.ctx);
        let (mut slots, mut count) = (vec![null_mut(); room], room as c_int);
        // SAFETY: the arguments are what the function's contract asks for.
        TF_Status::lend(|status| unsafe {
            execute(
                &raw mut op,
                &mut count,
                slots.as_mut_ptr(),
                status,
                self.info,
            );
        })?;
        let Some(filled) = usize::try_from(count).ok().and_then(|n| slots.get(..n)) else {
            bail!(
                Internal,
                "a custom device gave {count} outputs, with room for {room}"
            );
        };
        // SAFETY: the device handed over a reference in each slot that it set.
        let take = |&slot| unsafe { TFE_TensorHandle::take(slot) };
        let outputs: Vec<_> = filled.iter().map(take).collect();
        (outputs.into_iter().collect::<Option<_>>()).ok_or_else(|| {
            let name = op.op.name();
            error!(Internal, "a custom device left an output of {name} unset")
        })
    }

    fn pack(&self, parts: &[SharedHandle]) -> Result<SharedHandle> {
        let Some(pack) = self.functions.pack else {
            bail!(Unimplemented, "this custom device does not pack handles");
        };
        let mut parts: Vec<_> = parts.iter().map(TFE_TensorHandle::view).collect();
        let (start, count) = (parts.as_mut_ptr(), parts.len() as c_int);
        // SAFETY: the arguments are what the function's contract asks for.
        unsafe {
            new_handle("pack", |status| {
                pack(self.ctx, start, count, status, self.info)
            })
        }
    }

    fn claims(&self, op: &Op) -> Result<Option<bool>> {
        let Some(shall_pin) = self.functions.shall_pin_to_this_device else {
            return Ok(None);
        };
        let mut op = TFE_Op::new(op.clone(), self.ctx);
        // SAFETY: the arguments are what the function's contract asks for.
        match TF_Status::lend(|status| unsafe { shall_pin(&raw mut op, status) }) {
            Err(error) if error.code() == Code::Unimplemented => Ok(None),
            answer => answer.map(Some),
        }
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        if let Some(delete) = self.functions.delete_device {
            // SAFETY: the caller gave up `info`, and nothing uses it after this.
            unsafe { delete(self.info) };
        }
    }
}

struct Data {
    methods: TFE_CustomDeviceTensorHandleMethods,
    data: *mut c_void,
}

// SAFETY: the API lets any thread use and free a handle.
unsafe impl Send for Data {}
// SAFETY: the same.
unsafe impl Sync for Data {}

/// The `data` that a handle was made with, if it is on a caller's device.
pub(crate) fn data_of(value: &dyn CustomValue) -> Option<*mut c_void> {
    Some((value as &dyn Any).downcast_ref::<Data>()?.data)
}

impl CustomValue for Data {
    fn rank(&self) -> Result<usize> {
        let num_dims = required(self.methods.num_dims, "num_dims")?;
        // SAFETY: the data is the caller's own.
        let rank = TF_Status::lend(|status| unsafe { num_dims(self.data, status) })?;
        usize::try_from(rank).map_err(|_| error!(Internal, "a custom device gave the rank {rank}"))
    }

    fn size(&self, axis: usize) -> Result<i64> {
        let dim = required(self.methods.dim, "dim")?;
        // SAFETY: the data is the caller's own, and has that dimension.
        TF_Status::lend(|status| unsafe { dim(self.data, axis as c_int, status) })
    }

    fn summary(&self) -> Option<String> {
        let summarize = self.methods.summarize?;
        // SAFETY: the data is the caller's own, and the function hands over a buffer or NULL.
        unsafe {
            let made = TF_Status::lend(|status| summarize(self.data, status)).ok()?;
            let words = made.as_ref()?.bytes().map(String::from_utf8_lossy);
            let words = words.ok().map(String::from);
            TF_DeleteBuffer(Some(Box::from_raw(made)));
            words
        }
    }
}

impl Drop for Data {
    fn drop(&mut self) {
        if let Some(deallocator) = self.methods.deallocator {
            // SAFETY: the caller gave up `data`, and nothing uses it after this.
            unsafe { deallocator(self.data) };
        }
    }
}

/// Adds a device under a full name, such as "/job:localhost/replica:0/task:0/device:CUSTOM:0", that no other has.
/// An op runs there if it asks for that name, if its first resource is there, or if it asks for no device and any
/// input is there. Other ops get copies of such inputs. Nodes inside a function are not placed there.
///
/// `delete_device` is called once: when the context is deleted, or now if this fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_RegisterCustomDevice(
    ctx: *mut TFE_Context,
    device: TFE_CustomDevice,
    device_name: *const c_char,
    device_info: *mut c_void,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        let adapter = Arc::new(Adapter {
            functions: device,
            info: device_info,
            ctx,
        });
        let functions = &adapter.functions;
        check_version(functions.version)?;
        required(functions.copy_tensor_to_device, "copy_tensor_to_device")?;
        required(functions.copy_tensor_from_device, "copy_tensor_from_device")?;
        required(functions.execute, "execute")?;
        required(functions.delete_device, "delete_device")?;
        // SAFETY: the caller passes a context and a name.
        unsafe {
            TFE_Context::get(ctx)?.add_custom_device(text(device_name, "device_name")?, adapter)
        }
    });
}

/// Whether `device_name` is the full name of one of the context's custom devices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_IsCustomDevice(
    ctx: *mut TFE_Context,
    device_name: *const c_char,
) -> bool {
    // SAFETY: the caller passes a context and a name.
    unsafe {
        TFE_Context::with(ctx, None, |context| {
            Ok(context.is_custom_device(text(device_name, "device_name")?))
        })
    }
    .unwrap_or(false)
}

/// Makes a handle on a custom device, for which `TFE_TensorHandleDevicePointer` gives `data`. The library calls
/// `methods.deallocator` once, when it no longer needs the data; on failure that is before it returns NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_NewCustomDeviceTensorHandle(
    ctx: *mut TFE_Context,
    device_name: *const c_char,
    dtype: RawDataType,
    data: *mut c_void,
    methods: TFE_CustomDeviceTensorHandle,
    status: Option<&mut TF_Status>,
) -> *mut TFE_TensorHandle {
    TFE_TensorHandle::make(status, || {
        let value = Box::new(Data { methods, data });
        check_version(value.methods.version)?;
        required(value.methods.num_dims, "num_dims")?;
        required(value.methods.dim, "dim")?;
        required(value.methods.deallocator, "deallocator")?;
        // SAFETY: the caller passes a context and a name.
        let (context, name) =
            unsafe { (TFE_Context::get(ctx)?, text(device_name, "device_name")?) };
        context.custom_handle(name, dtype.get()?, value)
    })
}
