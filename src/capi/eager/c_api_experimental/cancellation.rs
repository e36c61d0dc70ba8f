//! Cancellation.

use std::ffi::{c_char, c_void};

use millrace_eager::CancellationManager;

use crate::boundary::{delete, guard, required, shared};
use crate::eager::c_api::op::TFE_Op;
use crate::tf_status::TF_Status;

/// A switch that is thrown once, to stop ops and to call callbacks. Any number of threads may use it at once.
#[derive(Default)]
pub struct TFE_CancellationManager(CancellationManager);

/// The number under which a callback is registered.
pub type TFE_CancellationToken = i64;

/// What to call on cancellation.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TFE_CancelCallback {
    /// The function.
    callback: Option<unsafe extern "C" fn(context: *mut c_void)>,
    /// Its argument.
    context: *mut c_void,
}

// SAFETY: the API calls a callback on whichever thread cancels.
unsafe impl Send for TFE_CancelCallback {}

impl TFE_CancelCallback {
    fn call(self) {
        if let Some(callback) = self.callback {
            // SAFETY: this is the argument that the caller gave with it.
            unsafe { callback(self.context) }
        }
    }
}

/// The whole body of a function that works on a manager, and gives false or 0 for NULL.
///
/// # Safety
/// `manager` is NULL or valid.
unsafe fn with<T: Default>(
    manager: *const TFE_CancellationManager,
    body: impl FnOnce(&CancellationManager) -> T,
) -> T {
    // SAFETY: by the contract.
    guard(None, || Ok(body(&unsafe { shared(manager, "manager") }?.0))).unwrap_or_default()
}

/// Makes a manager. Free it with `TFE_DeleteCancellationManager`.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_NewCancellationManager() -> Box<TFE_CancellationManager> {
    Box::default()
}

/// Frees a manager, after cancelling if callbacks are still registered. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_DeleteCancellationManager(manager: *mut TFE_CancellationManager) {
    // SAFETY: the caller gives up a manager. Callbacks may still use it, so it is boxed only after them.
    unsafe {
        with(manager, CancellationManager::cancel_if_watched);
        delete((!manager.is_null()).then(|| Box::from_raw(manager)));
    }
}

/// Stops the manager's ops, and calls its callbacks on this thread. Only the first call does anything.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_CancellationManagerStartCancel(manager: *mut TFE_CancellationManager) {
    // SAFETY: the caller passes a manager.
    unsafe { with(manager, CancellationManager::cancel) }
}

/// Whether the callbacks are being called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_CancellationManagerIsCancelling(
    manager: *mut TFE_CancellationManager,
) -> bool {
    // SAFETY: the caller passes a manager.
    unsafe { with(manager, CancellationManager::is_cancelling) }
}

/// Whether it has been cancelled and the callbacks have returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_CancellationManagerIsCancelled(
    manager: *mut TFE_CancellationManager,
) -> bool {
    // SAFETY: the caller passes a manager.
    unsafe { with(manager, CancellationManager::is_cancelled) }
}

/// A token that the manager has not given before.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_CancellationManagerGetToken(
    manager: *mut TFE_CancellationManager,
) -> TFE_CancellationToken {
    // SAFETY: the caller passes a manager.
    unsafe { with(manager, CancellationManager::new_token) }
}

/// Registers a copy of `c_callback`, or returns false if cancelling has begun. The name is not used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_CancellationManagerRegisterCallback(
    manager: *mut TFE_CancellationManager,
    token: TFE_CancellationToken,
    c_callback: Option<&TFE_CancelCallback>,
    _callback_name: *const c_char,
) -> bool {
    // SAFETY: the caller passes a manager.
    c_callback.is_some_and(|&callback| unsafe {
        with(manager, |manager| {
            manager.register(token, move || callback.call())
        })
    })
}

/// Removes a callback. If cancelling has begun it returns false instead, once the callbacks that another thread
/// is calling have returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_CancellationManagerDeregisterCallback(
    manager: *mut TFE_CancellationManager,
    token: TFE_CancellationToken,
) -> bool {
    // SAFETY: the caller passes a manager.
    unsafe { with(manager, |manager| manager.deregister(token)) }
}

/// Like `TFE_CancellationManagerDeregisterCallback`, but never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_CancellationManagerTryDeregisterCallback(
    manager: *mut TFE_CancellationManager,
    token: TFE_CancellationToken,
) -> bool {
    // SAFETY: the caller passes a manager.
    unsafe { with(manager, |manager| manager.try_deregister(token)) }
}

/// Lets the manager end the op with `TF_CANCELLED`, if it calls a function, loops or waits. Any other op runs to
/// its end. The manager may be freed before the op.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetCancellationManager(
    op: Option<&mut TFE_Op>,
    cancellation_manager: *mut TFE_CancellationManager,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a manager.
        let manager = unsafe { shared(cancellation_manager, "cancellation_manager") }?;
        required(op, "op")?.op.set_cancellation(&manager.0);
        Ok(())
    });
}
