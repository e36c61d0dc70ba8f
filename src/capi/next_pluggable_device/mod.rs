//! `tensorflow/c/experimental/next_pluggable_device/c_api.h`: resources, variables and coordination, for kernels from
//! plugins.

pub mod coordination;

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use millrace_exec::Device;
use millrace_plugins::VariableInfo;
use millrace_tensor::ensure;

use crate::boundary::{array, delete, guard, out_array, required, shared, text};
use crate::kernels::context::TF_OpKernelContext;
use crate::tf_status::TF_Status;
use crate::tf_tensor::TF_Tensor;

/// A device, which plugins can only compare with others.
pub struct TF_Device(());

/// One of a kernel's variables. Once it has been locked or used, it stays locked until this is freed or the step ends.
pub struct TF_VariableInfo(VariableInfo);

/// A plugin's object, and the function that frees it.
struct Resource(*mut c_void, Option<unsafe extern "C" fn(*mut c_void)>);

// SAFETY: the API lets kernels on any thread share a resource, and any thread delete it.
unsafe impl Send for Resource {}
// SAFETY: as above.
unsafe impl Sync for Resource {}

impl Drop for Resource {
    fn drop(&mut self) {
        if let Some(delete) = self.1 {
            // SAFETY: the plugin gave the function for this object.
            unsafe { delete(self.0) }
        }
    }
}

/// The device that the kernel runs on. It lasts as long as the process.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GetDevice(_ctx: *mut TF_OpKernelContext) -> *mut TF_Device {
    std::ptr::from_ref(Device::host()).cast_mut().cast()
}

/// Hands an object to the session or the eager context, which frees it with `delete_func` when it is itself deleted. If the
/// name is taken, the object is freed at once, and the code is `TF_ALREADY_EXISTS`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CreatePluginResource(
    ctx: *mut TF_OpKernelContext,
    container_name: *const c_char,
    plugin_resource_name: *const c_char,
    plugin_resource: *mut c_void,
    delete_func: Option<unsafe extern "C" fn(resource: *mut c_void)>,
    status: Option<&mut TF_Status>,
) {
    let resource = Resource(plugin_resource, delete_func);
    // SAFETY: the caller passes a context and strings.
    unsafe {
        TF_OpKernelContext::with(ctx, status, |call| {
            let container = text(container_name, "container_name")?;
            call.add_resource(
                (
                    container,
                    text(plugin_resource_name, "plugin_resource_name")?,
                ),
                resource,
            )
        });
    }
}

/// Writes the object of this name to `*result_plugin_resource`, or NULL on failure. If there is none, it is first made by
/// `create_func(create_func_args)`, once even if several threads ask. It belongs to the session or the eager context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_LookupOrCreatePluginResource(
    ctx: *mut TF_OpKernelContext,
    container_name: *const c_char,
    plugin_resource_name: *const c_char,
    result_plugin_resource: *mut *mut c_void,
    create_func: Option<unsafe extern "C" fn(args: *mut c_void) -> *mut c_void>,
    create_func_args: *mut c_void,
    delete_func: Option<unsafe extern "C" fn(resource: *mut c_void)>,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, strings, room for the answer and its own functions.
    unsafe {
        TF_OpKernelContext::with(ctx, status, |call| {
            let result = out_array(result_plugin_resource, 1, "result_plugin_resource")?[0]
                .write(null_mut());
            let container = text(container_name, "container_name")?;
            let name = text(plugin_resource_name, "plugin_resource_name")?;
            let create =
                create_func.map(|create| move || Resource(create(create_func_args), delete_func));
            *result = call.with_resource((container, name), create, |resource| resource.0)?;
            Ok(())
        });
    }
}

/// The variable of an input, or NULL. Free it with `TF_DeleteVariableInfo`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CreateVariableInfoFromContext(
    ctx: *mut TF_OpKernelContext,
    index: c_int,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_VariableInfo>> {
    // SAFETY: the caller passes a context.
    unsafe { TF_OpKernelContext::with(ctx, status, |call| call.variable_info(index)) }
        .map(|info| Box::new(TF_VariableInfo(info)))
}

/// Locks variables of one context, in an order that cannot deadlock. One may be named several times.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_LockVariableInfos(
    vars: *mut *mut TF_VariableInfo,
    num_vars: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes that many, each of which is written only while it is not otherwise borrowed.
    guard(status, || unsafe {
        let vars = array(vars, num_vars, "vars")?;
        for &var in vars {
            let (var, first) = (shared(var, "vars")?, shared(vars[0], "vars")?);
            ensure!(
                var.0.shares_call_with(&first.0),
                "the variables are from different contexts"
            );
        }
        for &var in vars {
            (*var).0.lock();
        }
        Ok(())
    });
}

/// Gives the variable new memory of the same type and shape, with arbitrary numbers, for the kernel to fill.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AllocateTempForVariableInfo(
    ctx: *mut TF_OpKernelContext,
    var_info: Option<&mut TF_VariableInfo>,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context.
    unsafe {
        TF_OpKernelContext::with(ctx, status, |call| {
            required(var_info, "var_info")?.0.reallocate(call)
        })
    };
}

/// The variable's memory, which may be changed in place. Free it with `TF_DeleteTensor`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GetTensorFromVariableInfo(
    var_info: Option<&mut TF_VariableInfo>,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Tensor>> {
    guard(status, || {
        required(var_info, "var_info")?
            .0
            .tensor()
            .map(TF_Tensor::new)
    })
}

/// Frees it, and so lets go of its lock. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteVariableInfo(var_info: Option<Box<TF_VariableInfo>>) {
    delete(var_info);
}
