//! What a running kernel can ask about its node, its device and its run.

use std::ffi::c_int;
use std::ptr::null_mut;

use millrace_exec::Device;
use millrace_plugins::{Call, DEFAULT_CONTAINER};
use millrace_proto::Message;
use millrace_tensor::{Result, error};

use crate::boundary::{guard, required, shared};
use crate::c_api::TF_StringView;
use crate::rendezvous::TF_RendezvousThunk;
use crate::stream_executor::SP_Stream;
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

/// One call of a kernel. Any thread may use it, until the kernel has returned and all its deferred work is done. The
/// strings that it gives are valid as long as the kernel.
pub struct TF_OpKernelContext(());

impl TF_OpKernelContext {
    pub(crate) fn of(call: &Call) -> *mut Self {
        std::ptr::from_ref(call).cast_mut().cast()
    }

    /// # Safety
    /// `ctx` is NULL, or came from [`Self::of`] and is still valid.
    pub(crate) unsafe fn with<T>(
        ctx: *mut Self,
        status: Option<&mut TF_Status>,
        body: impl FnOnce(&Call) -> Result<T>,
    ) -> Option<T> {
        // SAFETY: by the contract.
        guard(status, || body(unsafe { shared(ctx.cast(), "ctx") }?))
    }

    /// For the functions whose errors also fail the step.
    ///
    /// # Safety
    /// As for [`Self::with`].
    pub(crate) unsafe fn or_fail(
        ctx: *mut Self,
        status: Option<&mut TF_Status>,
        body: impl FnOnce(&Call) -> Result<()>,
    ) {
        // SAFETY: by the contract.
        unsafe {
            Self::with(ctx, status, |call| {
                body(call).inspect_err(|e| call.fail(e.clone()))
            })
        };
    }

    /// For the functions that cannot fail.
    ///
    /// # Safety
    /// As for [`Self::with`].
    pub(crate) unsafe fn read<T: Default>(ctx: *mut Self, read: impl FnOnce(&Call) -> T) -> T {
        // SAFETY: by the contract.
        unsafe { Self::with(ctx, None, |call| Ok(read(call))) }.unwrap_or_default()
    }
}

/// Fails the step with a copy of `status`, unless that is OK. Only the first failure counts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelContext_Failure(
    ctx: *mut TF_OpKernelContext,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context.
    unsafe { TF_OpKernelContext::or_fail(ctx, None, |_| required(status, "status")?.to_result()) }
}

/// Counts a piece of work that goes on after the kernel has returned. The step ends when there is none left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_IncNumDeferredOps(context: *mut TF_OpKernelContext) {
    // SAFETY: the caller passes a context.
    unsafe { TF_OpKernelContext::read(context, Call::defer) }
}

/// Counts one such piece as done.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DecNumDeferredOps(context: *mut TF_OpKernelContext) {
    // SAFETY: the caller passes a context, which is freed, if at all, only once it is no longer borrowed.
    drop(unsafe { TF_OpKernelContext::read(context, Call::finish_deferred) });
}

/// Returns NULL with `TF_FAILED_PRECONDITION`, as TensorFlow does on a CPU: only other devices have streams.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GetStream(
    _ctx: *mut TF_OpKernelContext,
    status: Option<&mut TF_Status>,
) -> SP_Stream {
    let refusal = || {
        error!(
            FailedPrecondition,
            "the kernel runs on the CPU, which has no stream"
        )
    };
    guard(status, || Err(refusal())).unwrap_or(null_mut())
}

/// The run's rendezvous, which `Send` and `Recv` ops use too. It is valid as long as `ctx`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GetRendezvous(ctx: *mut TF_OpKernelContext) -> TF_RendezvousThunk {
    TF_RendezvousThunk::of(ctx)
}

/// The full name of the device, which is the first CPU.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GetDeviceName(_ctx: *mut TF_OpKernelContext) -> TF_StringView {
    TF_StringView::of(Device::host().name().to_bytes())
}

/// The number at the end of the device's name.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GetDeviceId(_ctx: *mut TF_OpKernelContext) -> c_int {
    Device::host().id() as c_int
}

/// The container of the resources that name none.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GetResourceMgrDefaultContainerName(
    _ctx: *mut TF_OpKernelContext,
) -> TF_StringView {
    TF_StringView::of(DEFAULT_CONTAINER)
}

/// A number that the kernels of one run share, and no other run has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetStepId(ctx: *mut TF_OpKernelContext) -> i64 {
    // SAFETY: the caller passes a context.
    unsafe { TF_OpKernelContext::read(ctx, |call| call.step_id) }
}

/// The same as `TF_GetStepId`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_StepId(ctx: *mut TF_OpKernelContext) -> i64 {
    // SAFETY: the contract is the same.
    unsafe { TF_GetStepId(ctx) }
}

/// Tells this execution of the innermost loop from all others in the run; 0 outside loops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetFrameId(ctx: *mut TF_OpKernelContext) -> u64 {
    // SAFETY: the caller passes a context.
    unsafe { TF_OpKernelContext::read(ctx, |call| call.iteration.frame) }
}

/// How many passes the innermost loop has made before this one; 0 outside loops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetIterId(ctx: *mut TF_OpKernelContext) -> i64 {
    // SAFETY: the caller passes a context.
    unsafe { TF_OpKernelContext::read(ctx, |call| call.iteration.index) }
}

/// The version that produced the node's graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetGraphDefVersion(ctx: *mut TF_OpKernelContext) -> c_int {
    // SAFETY: the caller passes a context.
    unsafe { TF_OpKernelContext::read(ctx, |call| call.node().origin.graph_version) }
}

/// The node's name, which in eager mode is its op's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetOpKernelName(ctx: *mut TF_OpKernelContext) -> TF_StringView {
    // SAFETY: the caller passes a context.
    unsafe { TF_OpKernelContext::read(ctx, |call| TF_StringView::of(&call.node().name)) }
}

/// An input as the `NodeDef` names it; empty if there is none, and in eager mode.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetOpKernelRequestedInput(
    ctx: *mut TF_OpKernelContext,
    index: usize,
) -> TF_StringView {
    // SAFETY: the caller passes a context.
    unsafe {
        TF_OpKernelContext::read(ctx, |call| {
            call.node()
                .origin
                .inputs
                .get(index)
                .map(TF_StringView::of)
                .unwrap_or_default()
        })
    }
}

/// Fills an empty buffer with the `FunctionDefLibrary` of the graph or the eager context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetSerializedFunctionDefLibrary(
    ctx: *mut TF_OpKernelContext,
    buffer: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context.
    unsafe {
        TF_OpKernelContext::with(ctx, status, |call| {
            required(buffer, "buffer")?.fill(&call.library.to_proto().encode_to_vec())
        });
    }
}

/// Fills an empty buffer with the `ConfigProto` of the session or the eager context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetSerializedConfigProto(
    ctx: *mut TF_OpKernelContext,
    buffer: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context.
    unsafe {
        TF_OpKernelContext::with(ctx, status, |call| {
            required(buffer, "buffer")?.fill(&call.node().config)
        });
    }
}

/// Fills an empty buffer with a `ResourceHandleProto` for input `i`: its device, container and name, and the type and shape of
/// a variable's value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetSerializedResourceHandleProto(
    ctx: *mut TF_OpKernelContext,
    i: c_int,
    buffer: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context.
    unsafe {
        TF_OpKernelContext::with(ctx, status, |call| {
            required(buffer, "buffer")?.fill(&call.describe_handle(i)?.encode_to_vec())
        });
    }
}
