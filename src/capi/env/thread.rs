//! Threads for the caller's own work. They are POSIX threads, because Rust's have no guard size and a
//! smaller stack than C expects.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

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
pub struct TF_Thread(libc::pthread_t);

const DEFAULT_OPTIONS: TF_ThreadOptions = TF_ThreadOptions {
    stack_size: 0,
    guard_size: 0,
    numa_node: -1,
};

struct Work {
    /// Linux keeps 15 bytes and a NUL.
    name: [u8; 16],
    function: unsafe extern "C" fn(*mut c_void),
    param: *mut c_void,
}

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
    let mut work = Box::new(Work {
        name: [0; 16],
        function: work_func?,
        param,
    });
    // SAFETY: the caller passes a string or NULL.
    let name = unsafe { c_str(thread_name, "thread_name") }
        .unwrap_or_default()
        .to_bytes();
    let kept = name.len().min(work.name.len() - 1);
    work.name[..kept].copy_from_slice(&name[..kept]);

    let TF_ThreadOptions {
        stack_size,
        guard_size,
        ..
    } = *options.unwrap_or(&DEFAULT_OPTIONS);
    let (mut attributes, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let (attributes, work) = (attributes.as_mut_ptr(), Box::into_raw(work));
    // SAFETY: the attributes are set up before they are used. The work is freed by the thread, or here if
    // there is none.
    unsafe {
        libc::pthread_attr_init(attributes);
        // A stack below the system's least size is refused, which leaves the default.
        libc::pthread_attr_setstacksize(attributes, stack_size);
        if guard_size != 0 {
            libc::pthread_attr_setguardsize(attributes, guard_size);
        }
        let error = libc::pthread_create(thread.as_mut_ptr(), attributes, run, work.cast());
        libc::pthread_attr_destroy(attributes);
        if error != 0 {
            drop(Box::from_raw(work));
            return None;
        }
        Some(Box::new(TF_Thread(thread.assume_init())))
    }
}

extern "C" fn run(work: *mut c_void) -> *mut c_void {
    // SAFETY: `TF_StartThread` hands over the work, whose name ends with a NUL, and its caller vouches
    // for the function.
    unsafe {
        let Work {
            name,
            function,
            param,
        } = *Box::from_raw(work.cast());
        if name[0] != 0 {
            libc::pthread_setname_np(libc::pthread_self(), name.as_ptr().cast());
        }
        function(param);
    }
    null_mut()
}

/// Waits until the thread has ended, and frees it. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_JoinThread(thread: Option<Box<TF_Thread>>) {
    let Some(thread) = thread else { return };
    // SAFETY: the thread has been neither joined nor detached. Joining fails if it is the caller.
    unsafe {
        if libc::pthread_join(thread.0, null_mut()) != 0 {
            libc::pthread_detach(thread.0);
        }
    }
}
