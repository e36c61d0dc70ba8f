//! More settings of a context, and reading its functions back.

use std::ffi::{c_char, c_int, c_uchar};

use millrace_eager::Tracing;

use crate::boundary::{required, text, text_or_empty};
use crate::c_api::function::TF_Function;
use crate::eager::c_api::context::{TFE_Context, TFE_ContextOptions};
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

/// Asks for the TFRT runtime, for which `TFE_NewContext` gives `TF_UNIMPLEMENTED`.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_ContextOptionsSetTfrt(
    options: Option<&mut TFE_ContextOptions>,
    use_tfrt: bool,
) {
    if let Some(options) = options {
        options.0.wants_tfrt = use_tfrt;
    }
}

/// Fills the empty buffer `buf` with this process's job, replica and task, as a device name starts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_HostAddressSpace(ctx: *mut TFE_Context, buf: Option<&mut TF_Buffer>) {
    // SAFETY: the caller passes a context.
    unsafe {
        TFE_Context::with(ctx, None, |context| {
            required(buf, "buf")?.fill(context.host().spec().task().to_string().as_bytes())
        })
    };
}

/// Gives `num_cpus` logical CPUs to the task that `prefix` names, or to this one if it is NULL or "". The first
/// CPU counts as one of them; any other that exists already makes it fail. All share the same threads and memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_SetLogicalCpuDevices(
    ctx: *mut TFE_Context,
    num_cpus: c_int,
    prefix: *const c_char,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, and a string or NULL.
    unsafe {
        TFE_Context::with(ctx, status, |context| {
            context.add_cpus(text_or_empty(prefix, "prefix")?, num_cpus)
        })
    };
}

/// Unless `enable` is 0, an op that asks for a device which the context lacks runs on the first CPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextSetSoftDevicePlacement(
    ctx: *mut TFE_Context,
    enable: c_uchar,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context.
    unsafe {
        TFE_Context::apply(ctx, status, |context| {
            context.set_soft_placement(enable != 0)
        })
    };
}

/// Unless `enable` is 0, each op's device is logged to the standard error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextSetLogDevicePlacement(
    ctx: *mut TFE_Context,
    enable: c_uchar,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context.
    unsafe {
        TFE_Context::apply(ctx, status, |context| {
            context.set_placement_log(enable != 0)
        })
    };
}

/// Unless `enable` is 0, every op is planned for the shapes of its inputs, as a function is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextSetRunEagerOpAsFunction(
    ctx: *mut TFE_Context,
    enable: c_uchar,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context.
    unsafe {
        TFE_Context::apply(ctx, status, |context| {
            context.set_ops_as_functions(enable != 0)
        })
    };
}

/// Is accepted and changes nothing: a function that is marked for XLA runs like any other.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextSetJitCompileRewrite(
    ctx: *mut TFE_Context,
    _enable: c_uchar,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context.
    unsafe { TFE_Context::apply(ctx, status, |_| ()) };
}

/// Starts to gather the graphs of the functions that are called, for `TFE_ContextExportRunMetadata`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextEnableGraphCollection(ctx: *mut TFE_Context) {
    // SAFETY: the caller passes a context.
    unsafe {
        TFE_Context::apply(ctx, None, |context| {
            context.set_tracing(Tracing::Graphs, true)
        })
    };
}

/// Undoes `TFE_ContextEnableGraphCollection`. What has been gathered stays until it is exported.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextDisableGraphCollection(ctx: *mut TFE_Context) {
    // SAFETY: the caller passes a context.
    unsafe {
        TFE_Context::apply(ctx, None, |context| {
            context.set_tracing(Tracing::Graphs, false)
        })
    };
}

/// Fills the empty buffer `buf` with the ops that ran inside functions, separated by ", ". It knows those that
/// `TFE_ContextEnableRunMetadata` has gathered and that have not been exported.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_GetExecutedOpNames(
    ctx: *mut TFE_Context,
    buf: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context.
    unsafe {
        TFE_Context::with(ctx, status, |context| {
            required(buf, "buf")?.fill(context.traced_function_ops().join(", ").as_bytes())
        })
    };
}

/// A copy of one of the context's functions, or NULL. Free it with `TF_DeleteFunction`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextGetFunction(
    ctx: *mut TFE_Context,
    name: *const c_char,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Function>> {
    // SAFETY: the caller passes a context and a name.
    unsafe {
        TFE_Context::with(ctx, status, |context| {
            context.function(text(name, "name")?).map(TF_Function::new)
        })
    }
}

/// Fills the empty buffer `buf` with one of the context's functions, as a `FunctionDef`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextGetFunctionDef(
    ctx: *mut TFE_Context,
    function_name: *const c_char,
    buf: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and a name.
    unsafe {
        TFE_Context::with(ctx, status, |context| {
            let function = context.function(text(function_name, "function_name")?)?;
            required(buf, "buf")?.fill(function.encoded())
        })
    };
}

/// Fills the empty buffer `buf` with the `GraphDebugInfo` of one of the context's functions. It has no bytes,
/// because no function that comes through the C API carries stack traces.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextGetGraphDebugInfo(
    ctx: *mut TFE_Context,
    function_name: *const c_char,
    buf: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and a name.
    unsafe {
        TFE_Context::with(ctx, status, |context| {
            context.function(text(function_name, "function_name")?)?;
            required(buf, "buf")?.fill(&[])
        })
    };
}
