//! Threads as C expects them, and waiting without a lock.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// One of the system's own threads. Rust's have no guard size, and a smaller stack than C expects.
pub struct Thread(libc::pthread_t);

struct Work {
    /// Linux keeps 15 bytes and a NUL.
    name: [u8; 16],
    function: unsafe extern "C" fn(*mut c_void),
    param: *mut c_void,
}

impl Thread {
    /// Starts a thread that calls `function` with `param`, unless the system refuses. A size of 0
    /// is the system's choice, and a long name is cut.
    ///
    /// # Safety
    /// That call is sound on another thread.
    pub unsafe fn start(
        name: &[u8],
        stack_size: usize,
        guard_size: usize,
        function: unsafe extern "C" fn(*mut c_void),
        param: *mut c_void,
    ) -> Option<Self> {
        let mut work = Box::new(Work {
            name: [0; 16],
            function,
            param,
        });
        let kept = name.len().min(work.name.len() - 1);
        work.name[..kept].copy_from_slice(&name[..kept]);

        let (mut attributes, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        let (attributes, work) = (attributes.as_mut_ptr(), Box::into_raw(work));
        // SAFETY: the attributes are set up before they are used. The work is freed by the thread, or
        // here if there is none.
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
            Some(Self(thread.assume_init()))
        }
    }

    /// Waits until the thread has ended. One that is the caller is left to end by itself.
    pub fn join(self) {
        // SAFETY: the thread has been neither joined nor detached. Joining fails if it is the caller.
        unsafe {
            if libc::pthread_join(self.0, null_mut()) != 0 {
                libc::pthread_detach(self.0);
            }
        }
    }
}

extern "C" fn run(work: *mut c_void) -> *mut c_void {
    // SAFETY: `Thread::start` hands over the work, whose name ends with a NUL, and its caller vouches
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

/// Acts as a memory fence on every thread of the process.
pub(crate) fn fence_all_threads() {
    const FENCE: c_int = 1 << 3;
    const REGISTER: c_int = 1 << 4;
    // SAFETY: the call touches no memory.
    let works = |command: c_int| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } == 0;
    if !(works(REGISTER) && works(FENCE)) {
        // Far longer than a processor keeps a store to itself.
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Sleeps, if `word` is `value`, until [`wake_all`] or the timeout. It may return early.
pub(crate) fn sleep_while_equal(word: &AtomicU32, value: u32, timeout: Option<Duration>) {
    let timeout = timeout.map(|timeout| libc::timespec {
        tv_sec: timeout.as_secs().min(i32::MAX as u64) as _,
        tv_nsec: timeout.subsec_nanos() as _,
    });
    let timeout = timeout.as_ref().map_or(null(), std::ptr::from_ref);
    let command = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the word and any timeout outlive the call, which only reads them.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), command, value, timeout) };
}

pub(crate) fn wake_all(word: &AtomicU32) {
    let command = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the call uses the address only as a key.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), command, c_int::MAX) };
}
