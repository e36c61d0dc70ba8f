//! Threads for the caller's own work.

use std::ffi::{c_char, c_int, c_void};

use millrace_compute::host::os::Thread;

use crate::boundary::c_str;

/// How to start a thread.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TF_ThreadOptions {
    /// The size of its stack in bytes, or 0 for the system's choice.
    pub stack_size: usize,
    /// The size of the protected area beyond its stack in bytes, or 0 for the system's choice.
    pub guard_size: usize,
    /// The NUMA node that it would like, or -1. The choice is left to the system.
    pub numa_node: c_int,
}

/// A running thread, which must be given to `TF_JoinThread`.
pub struct TF_Thread(Thread);

const DEFAULT_OPTIONS: TF_ThreadOptions = TF_ThreadOptions {
    stack_size: 0,
    guard_size: 0,
    numa_node: -1,
};

/// Sets the options that leave everything to the system.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DefaultThreadOptions(options: Option<&mut TF_ThreadOptions>) {
    if let Some(options) = options {
        *options = DEFAULT_OPTIONS;
    }
}

/// Starts a thread that calls `work_func` with `param`. `options` and `thread_name` may be NULL. It returns NULL if
/// `work_func` is NULL or the system refuses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_StartThread(
    options: Option<&TF_ThreadOptions>,
    thread_name: *const c_char,
    work_func: Option<unsafe extern "C" fn(*mut c_void)>,
    param: *mut c_void,
) -> Option<Box<TF_Thread>> {
    let function = work_func?;
    // SAFETY: the caller passes a string or NULL.
    let name = unsafe { c_str(thread_name, "thread_name") }
        .unwrap_or_default()
        .to_bytes();
    let TF_ThreadOptions {
        stack_size,
        guard_size,
        ..
    } = *options.unwrap_or(&DEFAULT_OPTIONS);
    // SAFETY: the caller vouches for the function and its argument.
    let thread = unsafe { Thread::start(name, stack_size, guard_size, function, param) }?;
    Some(Box::new(TF_Thread(thread)))
}

/// Waits until the thread has ended, and frees it. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_JoinThread(thread: Option<Box<TF_Thread>>) {
    if let Some(thread) = thread {
        thread.0.join();
    }
}
