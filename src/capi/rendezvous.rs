//! `tensorflow/core/common_runtime/next_pluggable_device/c/tf_rendezvous_c_api.h`.

use std::ffi::{c_char, c_void};
use std::ptr::null;
use std::sync::Arc;

use millrace_exec::Parcel;
use millrace_plugins::Call;
use millrace_tensor::{Result, error};

use crate::boundary::{guard, required, shared};
use crate::c_api::TF_StringView;
use crate::eager::c_api_experimental::cancellation::TFE_CancellationManager;
use crate::kernels::context::TF_OpKernelContext;
use crate::tf_status::TF_Status;
use crate::tf_tensor::TF_Tensor;

/// What a device other than the CPU needs to copy tensors.
pub struct TF_DeviceContext(());

/// How a device should allocate a tensor.
#[repr(C)]
pub struct TFDevice_AllocatorAttributes {
    value: u32,
    scope_id: i32,
}

/// Settings of one transfer between devices. They are not read: a receiver gets the sender's own memory, and its wait is
/// cancelled with its run.
#[repr(C)]
pub struct TF_RendezvousArgsStruct {
    device_context: *mut TF_DeviceContext,
    alloc_attrs: TFDevice_AllocatorAttributes,
    cancellation_manager: *mut TFE_CancellationManager,
}

/// `sending device;its incarnation in hexadecimal;receiving device;name;frame:iteration`.
#[repr(C)]
pub struct TF_RendezvousParsedKey {
    full_key: *mut c_char,
    full_key_size: u32,
}

/// One send. The caller keeps all that it points to.
#[repr(C)]
pub struct TF_RendezvousSend_Params {
    key: *const TF_RendezvousParsedKey,
    args: *const TF_RendezvousArgsStruct,
    tensor: *mut TF_Tensor,
    /// Whether it stands for an output of a branch that was not taken.
    is_dead: bool,
    /// The caller's status, which is set.
    status: *mut TF_Status,
}

/// Leaves a tensor for a receiver, and never waits.
pub type TF_RendezvousSend_Function =
    Option<unsafe extern "C" fn(rendezvous: *mut c_void, params: *mut TF_RendezvousSend_Params)>;

/// What a receiver gets. It is valid only during the callback, and the tensor is NULL unless the status is OK.
#[repr(C)]
pub struct TF_RendezvousDoneCallback_Params {
    context: *mut c_void,
    status: *const TF_Status,
    tensor: *const TF_Tensor,
    is_dead: bool,
}

/// Is called once for each receive, on the receiver's thread or on the sender's.
pub type TF_RendezvousDoneCallback_Function = Option<
    unsafe extern "C" fn(context: *mut c_void, params: *mut TF_RendezvousDoneCallback_Params),
>;

/// That function, and its first argument.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TF_RendezvousDoneCallbackImpl {
    context: *mut c_void,
    callback: TF_RendezvousDoneCallback_Function,
}

// SAFETY: the API lets the callback run on any thread.
unsafe impl Send for TF_RendezvousDoneCallbackImpl {}

/// One receive.
#[repr(C)]
pub struct TF_RendezvousAsyncRecv_Params {
    context: *mut c_void,
    key: *const TF_RendezvousParsedKey,
    args: *const TF_RendezvousArgsStruct,
    on_done: TF_RendezvousDoneCallbackImpl,
}

/// Asks for the next tensor that is sent under a key. If the run ends first, the callback gets `TF_CANCELLED`.
pub type TF_RendezvousAsyncRecv_Function = Option<
    unsafe extern "C" fn(rendezvous: *mut c_void, params: *mut TF_RendezvousAsyncRecv_Params),
>;

/// Fails every send and receive, waiting or yet to come, with a status that is not OK.
pub type TF_RendezvousStartAbort_Function =
    Option<unsafe extern "C" fn(rendezvous: *mut c_void, status: *const TF_Status)>;

/// A rendezvous, and the functions that take it.
#[repr(C)]
pub struct TF_RendezvousThunk {
    rendezvous: *mut c_void,
    send_func: TF_RendezvousSend_Function,
    async_recv_func: TF_RendezvousAsyncRecv_Function,
    start_abort_func: TF_RendezvousStartAbort_Function,
}

impl TF_RendezvousThunk {
    pub(crate) fn of(ctx: *mut TF_OpKernelContext) -> Self {
        Self {
            rendezvous: ctx.cast(),
            send_func: Some(send),
            async_recv_func: Some(receive),
            start_abort_func: Some(abort),
        }
    }
}

impl TF_RendezvousDoneCallbackImpl {
    fn tell(self, arrival: Result<Parcel>) {
        let mut status = TF_Status::default();
        let parcel = guard(Some(&mut status), || arrival);
        let is_dead = parcel.as_ref().is_some_and(|parcel| parcel.is_dead);
        let tensor = parcel.map(|parcel| TF_Tensor::new(parcel.tensor));
        let mut params = TF_RendezvousDoneCallback_Params {
            context: self.context,
            status: &raw const status,
            tensor: tensor.as_deref().map_or(null(), std::ptr::from_ref),
            is_dead,
        };
        if let Some(callback) = self.callback {
            // SAFETY: the plugin gave the function for this, and all that it gets outlives the call.
            unsafe { callback(self.context, &raw mut params) }
        }
    }
}

/// # Safety
/// `key` is NULL or a key that stays unchanged for `'a`.
unsafe fn key_text<'a>(key: *const TF_RendezvousParsedKey) -> Result<&'a str> {
    // SAFETY: by the contract.
    unsafe {
        let key = shared(key, "key")?;
        let (data, len) = (key.full_key.cast_const(), key.full_key_size as usize);
        TF_StringView { data, len }.text()
    }
}

unsafe extern "C" fn send(ctx: *mut c_void, params: *mut TF_RendezvousSend_Params) {
    // SAFETY: the plugin passes the thunk's context, and parameters as the header describes them.
    unsafe {
        let Some(params) = params.as_ref() else {
            return;
        };
        guard(params.status.as_mut(), || {
            let tensor = shared(params.tensor, "tensor")?.tensor().clone();
            let is_dead = params.is_dead;
            call(ctx)?
                .exchange
                .send(key_text(params.key)?, Parcel { tensor, is_dead })
        });
    }
}

unsafe extern "C" fn receive(ctx: *mut c_void, params: *mut TF_RendezvousAsyncRecv_Params) {
    // SAFETY: the plugin passes the thunk's context, and parameters as the header describes them.
    guard(None, || unsafe {
        let params = shared(params, "params")?;
        let on_done = params.on_done;
        (call(ctx)?.exchange).receive(key_text(params.key), move |arrival| on_done.tell(arrival));
        Ok(())
    });
}

unsafe extern "C" fn abort(ctx: *mut c_void, status: *const TF_Status) {
    // SAFETY: the plugin passes the thunk's context and a status.
    guard(None, || unsafe {
        let reason = shared(status, "status")?.to_result().err();
        call(ctx)?
            .exchange
            .abort(reason.unwrap_or_else(|| error!(Aborted, "the rendezvous was aborted")));
        Ok(())
    });
}

/// A share in the call, because a receiver's callback may finish it while we are still inside.
///
/// # Safety
/// `ctx` is NULL or a context.
unsafe fn call(ctx: *mut c_void) -> Result<Arc<Call>> {
    // SAFETY: by the contract.
    required(
        unsafe { TF_OpKernelContext::read(ctx.cast(), Call::share) },
        "rendezvous",
    )
}
