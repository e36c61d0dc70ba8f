//! Contexts and their options.

use std::ffi::{c_int, c_uchar, c_void};

use millrace_eager::{Context, ContextOptions, PlacementPolicy, Tracing};
use millrace_kernels::registry;
use millrace_proto::{Message, decode};
use millrace_tensor::{Result, bail};

use crate::boundary::{copy_bytes, delete, guard, required, shared};
use crate::c_api::device_list::TF_DeviceList;
use crate::eager::c_api_experimental::remote::TFE_ContextSetServerDefWithTimeout;
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

/// The settings of a new context, which takes a copy of them.
#[derive(Default)]
pub struct TFE_ContextOptions(pub(crate) ContextOptions);

/// The devices, functions, variables and prepared kernels that ops share. Any number of threads may use
/// it at once.
pub struct TFE_Context(Context);

impl TFE_Context {
    /// # Safety
    /// `ctx` is NULL or valid for `'a`.
    #[inline]
    pub(crate) unsafe fn get<'a>(ctx: *const Self) -> Result<&'a Context> {
        // SAFETY: by the contract.
        unsafe { shared(ctx, "ctx") }?.0.usable()
    }

    /// The whole body of a function that works on a context.
    ///
    /// # Safety
    /// `ctx` is NULL or valid.
    #[inline]
    pub(crate) unsafe fn with<T>(
        ctx: *const Self,
        status: Option<&mut TF_Status>,
        body: impl FnOnce(&Context) -> Result<T>,
    ) -> Option<T> {
        // SAFETY: by the contract.
        guard(status, || body(unsafe { Self::get(ctx) }?))
    }

    /// Like [`Self::with`], for a body that cannot fail.
    ///
    /// # Safety
    /// `ctx` is NULL or valid.
    pub(crate) unsafe fn apply<T>(
        ctx: *const Self,
        status: Option<&mut TF_Status>,
        body: impl FnOnce(&Context) -> T,
    ) -> Option<T> {
        // SAFETY: by the contract.
        unsafe { Self::with(ctx, status, |context| Ok(body(context))) }
    }
}

/// What happens when an op's input is on another device. CPUs share memory, so nothing is ever copied.
#[repr(C)]
pub enum TFE_ContextDevicePlacementPolicy {
    /// The op fails.
    TFE_DEVICE_PLACEMENT_EXPLICIT = 0,
    /// The op runs, and a warning is logged.
    TFE_DEVICE_PLACEMENT_WARN = 1,
    /// The op runs. This is the default.
    TFE_DEVICE_PLACEMENT_SILENT = 2,
    /// The op fails, unless the input is `TF_INT32`.
    TFE_DEVICE_PLACEMENT_SILENT_FOR_INT32 = 3,
}

/// A [`TFE_ContextDevicePlacementPolicy`] as it crosses the boundary, where it may be any integer.
///
/// cbindgen:ignore
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct RawPlacementPolicy(c_int);

impl RawPlacementPolicy {
    fn get(self) -> Result<PlacementPolicy> {
        Ok(match self.0 {
            0 => PlacementPolicy::Explicit,
            1 => PlacementPolicy::Warn,
            2 => PlacementPolicy::Silent,
            3 => PlacementPolicy::SilentForInt32,
            other => bail!(InvalidArgument, "{other} is not a placement policy"),
        })
    }
}

/// Makes the default settings. Free them with `TFE_DeleteContextOptions`.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_NewContextOptions() -> Box<TFE_ContextOptions> {
    Box::default()
}

/// Replaces the configuration with a copy of a serialised `ConfigProto`. A context reads its
/// `intra_op_parallelism_threads`, `device_count`, `allow_soft_placement` and `log_device_placement`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextOptionsSetConfig(
    options: Option<&mut TFE_ContextOptions>,
    proto: *const c_void,
    proto_len: usize,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes that many bytes.
        let proto = unsafe { copy_bytes(proto, proto_len, "proto") }?;
        required(options, "options")?.0.config = decode(proto)?;
        Ok(())
    });
}

/// Unless `enable` is 0, `TFE_Execute` queues ops, on threads that have not chosen an executor.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_ContextOptionsSetAsync(
    options: Option<&mut TFE_ContextOptions>,
    enable: c_uchar,
) {
    if let Some(options) = options {
        options.0.is_async = enable != 0;
    }
}

/// Sets the policy of threads that have not chosen one. A number that is no policy changes nothing.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_ContextOptionsSetDevicePlacementPolicy(
    options: Option<&mut TFE_ContextOptions>,
    policy: RawPlacementPolicy,
) {
    if let (Some(options), Ok(policy)) = (options, policy.get()) {
        options.0.policy = policy;
    }
}

/// Frees the settings; contexts made with them are not affected. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_DeleteContextOptions(options: Option<Box<TFE_ContextOptions>>) {
    delete(options);
}

/// Makes a context, or returns NULL. Free it with `TFE_DeleteContext`.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_NewContext(
    opts: Option<&TFE_ContextOptions>,
    status: Option<&mut TF_Status>,
) -> Option<Box<TFE_Context>> {
    guard(status, || {
        let context = Context::new(registry().clone(), &required(opts, "opts")?.0)?;
        Ok(Box::new(TFE_Context(context)))
    })
}

/// Frees a context, once its own executor has run what was queued; ops that loop or wait are cancelled.
/// Its handles stay valid, but its `TFE_Op`s may only be deleted. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_DeleteContext(ctx: Option<Box<TFE_Context>>) {
    delete(ctx);
}

/// Makes the context the task that a serialised `ServerDef` names. It starts that task's server, renames its CPUs, waits
/// for the other tasks and gains their devices. Unless `keep_alive_secs` is 0, a task frees the context's values once
/// it has not heard from this process for so long. The context leaves any former cluster, also on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextSetServerDef(
    ctx: *mut TFE_Context,
    keep_alive_secs: c_int,
    proto: *const c_void,
    proto_len: usize,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the contract is the same.
    unsafe {
        TFE_ContextSetServerDefWithTimeout(ctx, keep_alive_secs, proto, proto_len, 0, status, false)
    }
}

/// The context's CPUs, and then the devices of any other tasks. Free the list with `TF_DeleteDeviceList`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextListDevices(
    ctx: *mut TFE_Context,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_DeviceList>> {
    // SAFETY: the caller passes a context.
    unsafe {
        TFE_Context::apply(ctx, status, |context| {
            Box::new(TF_DeviceList(context.devices()))
        })
    }
}

/// Drops the prepared kernels and spare memory. A random op with a seed starts its sequence again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextClearCaches(ctx: *mut TFE_Context) {
    // SAFETY: the caller passes a context.
    unsafe { TFE_Context::apply(ctx, None, Context::clear_caches) };
}

/// Sets the policy of the ops that this thread executes. A number that is no policy changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextSetThreadLocalDevicePlacementPolicy(
    ctx: *mut TFE_Context,
    policy: RawPlacementPolicy,
) {
    if let Ok(policy) = policy.get() {
        // SAFETY: the caller passes a context.
        unsafe { TFE_Context::apply(ctx, None, |context| context.set_thread_policy(policy)) };
    }
}

/// The policy of the ops that this thread executes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextGetDevicePlacementPolicy(
    ctx: *mut TFE_Context,
) -> TFE_ContextDevicePlacementPolicy {
    use TFE_ContextDevicePlacementPolicy::*;
    // SAFETY: the caller passes a context.
    match unsafe { TFE_Context::apply(ctx, None, Context::placement_policy) }.unwrap_or_default() {
        PlacementPolicy::Explicit => TFE_DEVICE_PLACEMENT_EXPLICIT,
        PlacementPolicy::Warn => TFE_DEVICE_PLACEMENT_WARN,
        PlacementPolicy::Silent => TFE_DEVICE_PLACEMENT_SILENT,
        PlacementPolicy::SilentForInt32 => TFE_DEVICE_PLACEMENT_SILENT_FOR_INT32,
    }
}

/// Starts to gather the time of every op, and the graphs of the functions that are called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextEnableRunMetadata(ctx: *mut TFE_Context) {
    // SAFETY: the caller passes a context.
    unsafe {
        TFE_Context::apply(ctx, None, |context| {
            context.set_tracing(Tracing::Steps, true)
        })
    };
}

/// Stops gathering. What has been gathered stays until it is exported.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextDisableRunMetadata(ctx: *mut TFE_Context) {
    // SAFETY: the caller passes a context.
    unsafe {
        TFE_Context::apply(ctx, None, |context| {
            context.set_tracing(Tracing::Steps, false)
        })
    };
}

/// Waits for this thread's executor, then moves what has been gathered to the empty buffer `buf`, as a
/// `RunMetadata`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextExportRunMetadata(
    ctx: *mut TFE_Context,
    buf: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a context.
        let (context, buf) = (unsafe { TFE_Context::get(ctx) }?, required(buf, "buf")?);
        buf.check_empty("buf")?;
        buf.fill(&context.take_run_metadata()?.encode_to_vec())
    });
}

/// Marks the start of a step, which in TensorFlow bounds the life of tensor arrays and stacks. Here each
/// is freed with its last handle, so ops need no step.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_ContextStartStep(_ctx: *mut TFE_Context) {}

/// Marks the end of a step, which leaves nothing to free; see `TFE_ContextStartStep`.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_ContextEndStep(_ctx: *mut TFE_Context) {}
