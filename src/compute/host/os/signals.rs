//! Keeping out of the way of the host's signals, and raising none.

use std::ffi::c_int;
use std::io;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use crate::host::Console;

/// The flags with which sending to a peer that has gone only fails.
pub const SEND_WITHOUT_SIGNAL: c_int = libc::MSG_NOSIGNAL;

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
pub(crate) fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    Signals::of_the_host().blocked_during(work)
}

/// Writes as much of `text` as the stream takes, and raises no `SIGPIPE` if it has no reader.
pub(crate) fn write_without_signal(console: Console, mut text: &[u8]) {
    let stream = match console {
        Console::Output => libc::STDOUT_FILENO,
        Console::Error => libc::STDERR_FILENO,
    };
    let broken_pipe = Signals::only(libc::SIGPIPE);
    broken_pipe.blocked_during(|| {
        let is_the_hosts = is_pending(libc::SIGPIPE);
        while !text.is_empty() {
            // SAFETY: the call reads only `text`.
            let count = unsafe { libc::write(stream, text.as_ptr().cast(), text.len()) };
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
