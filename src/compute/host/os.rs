//! What depends on the operating system. This is Linux.

use std::ffi::c_int;
use std::io;
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use parking_lot::Mutex;

/// Has the forking thread call `before`, and then one of the others in each process.
pub(super) fn around_forks(
    before: unsafe extern "C" fn(),
    in_parent: unsafe extern "C" fn(),
    in_child: unsafe extern "C" fn(),
) {
    // SAFETY: the C library forgets the handlers if their code is ever unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Acts as a memory fence on every thread of the process.
pub(super) fn fence_all_threads() {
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
pub(super) fn sleep_while_equal(word: &AtomicU32, value: u32, timeout: Option<Duration>) {
    let timeout = timeout.map(|timeout| libc::timespec {
        tv_sec: timeout.as_secs().min(i32::MAX as u64) as _,
        tv_nsec: timeout.subsec_nanos() as _,
    });
    let timeout = timeout.as_ref().map_or(null(), std::ptr::from_ref);
    let command = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the word and any timeout outlive the call, which only reads them.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), command, value, timeout) };
}

pub(super) fn wake_all(word: &AtomicU32) {
    let command = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the call uses the address only as a key.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), command, c_int::MAX) };
}

struct Signals(libc::sigset_t);

impl Signals {
    fn only(signal: c_int) -> Self {
        let mut set = MaybeUninit::zeroed();
        // SAFETY: the first call initialises the set.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            libc::sigaddset(set.as_mut_ptr(), signal);
            Self(set.assume_init())
        }
    }

    /// All but those that concern the very thread that gets them: faults, and a profiler's.
    fn of_the_host() -> Self {
        use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP};
        let mut set = MaybeUninit::zeroed();
        // SAFETY: the first call initialises the set.
        unsafe {
            libc::sigfillset(set.as_mut_ptr());
            for signal in [
                SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP,
            ] {
                libc::sigdelset(set.as_mut_ptr(), signal);
            }
            Self(set.assume_init())
        }
    }

    /// Changes this thread's mask, and returns the old one.
    fn apply(&self, how: c_int) -> Self {
        let mut before = MaybeUninit::zeroed();
        // SAFETY: both sets are valid, as is one of zeros.
        unsafe {
            libc::pthread_sigmask(how, &self.0, before.as_mut_ptr());
            Self(before.assume_init())
        }
    }

    fn blocked_during<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.apply(libc::SIG_BLOCK);
        let result = work();
        before.apply(libc::SIG_SETMASK);
        result
    }

    /// Discards one of them that is blocked and pending.
    fn discard(&self) {
        let (tv_sec, tv_nsec) = (0, 0);
        // SAFETY: the set and the timeout are valid, and no details are asked for.
        unsafe { libc::sigtimedwait(&self.0, null_mut(), &libc::timespec { tv_sec, tv_nsec }) };
    }
}

fn is_pending(signal: c_int) -> bool {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: the first call fills the set.
    unsafe {
        libc::sigpending(set.as_mut_ptr()) == 0 && libc::sigismember(set.as_ptr(), signal) == 1
    }
}

/// Leaves the host's signals to the host's threads, from now on.
pub fn refuse_signals() {
    Signals::of_the_host().apply(libc::SIG_BLOCK);
}

/// Calls `work`, whose new threads are then born refusing signals.
pub(super) fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    Signals::of_the_host().blocked_during(work)
}

/// One of the host's two streams of text.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Console {
    Output = 1,
    Error = 2,
}

impl Console {
    /// Writes all of `text`, unmixed with that of the library's other threads. A stream that is
    /// closed or has no reader is the host's choice: the text is lost, and no `SIGPIPE` is raised.
    pub fn write(self, mut text: &[u8]) {
        static TURNS: [Mutex<()>; 2] = [const { Mutex::new(()) }; 2];
        let _inside = super::enter();
        // After a torn fork, the turn may be that of a thread which is gone.
        let _turn = TURNS[self as usize - 1].try_lock_for(Duration::from_secs(1));
        let broken_pipe = Signals::only(libc::SIGPIPE);
        broken_pipe.blocked_during(|| {
            let is_the_hosts = is_pending(libc::SIGPIPE);
            while !text.is_empty() {
                // SAFETY: the call reads only `text`.
                let count = unsafe { libc::write(self as c_int, text.as_ptr().cast(), text.len()) };
                match usize::try_from(count) {
                    Ok(count @ 1..) => text = &text[count..],
                    Err(_) if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
                    _ => break,
                }
            }
            if !text.is_empty() && !is_the_hosts {
                broken_pipe.discard();
            }
        });
    }
}
