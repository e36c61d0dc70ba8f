//! Work in a process of its own, which may crash or hang. A fork has the seeds without loading them.

use std::io::{self, PipeWriter, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::ptr::null_mut;
use std::time::Duration;

/// Stops an allocation that escapes the budget before it troubles the machine.
const ADDRESS_SPACE: u64 = 2 << 30;

/// Runs `work` in a child, and gives what it wrote and how it ended. The caller must have one thread.
pub fn isolated(work: impl FnOnce(&mut PipeWriter)) -> io::Result<(Vec<u8>, ExitStatus)> {
    let (mut reader, mut writer) = io::pipe()?;
    // SAFETY: no other thread can hold a lock that the child would need.
    let child = unsafe { libc::fork() };
    if child == 0 {
        std::panic::set_hook(Box::new(|panic| {
            println!("{panic}");
            if std::env::var_os("RUST_BACKTRACE").is_some() {
                println!("{}", std::backtrace::Backtrace::capture());
            }
            // Here, so that a panic counts even where it would be caught.
            std::process::abort()
        }));
        for (resource, most) in [(libc::RLIMIT_AS, ADDRESS_SPACE), (libc::RLIMIT_CORE, 0)] {
            let limit = libc::rlimit {
                rlim_cur: most,
                rlim_max: most,
            };
            // SAFETY: the call only reads `limit`.
            unsafe { libc::setrlimit(resource, &limit) };
        }
        work(&mut writer);
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit(0) }
    }
    if child < 0 {
        return Err(io::Error::last_os_error());
    }
    drop(writer);
    let (mut written, mut status) = (Vec::new(), 0);
    reader.read_to_end(&mut written)?;
    // SAFETY: the call only writes `status`.
    if unsafe { libc::waitpid(child, &mut status, 0) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok((written, ExitStatus::from_raw(status)))
}

/// Ends this process once it has computed for `time` more, or waited for very much longer.
/// Counting processor time keeps a busy machine from looking like a hang.
pub fn allow(time: Duration) {
    let after = |time: Duration| libc::timeval {
        tv_sec: time.as_secs() as _,
        tv_usec: time.subsec_micros().into(),
    };
    for (clock, time) in [(libc::ITIMER_PROF, time), (libc::ITIMER_REAL, 100 * time)] {
        let timer = libc::itimerval {
            it_interval: after(Duration::ZERO),
            it_value: after(time),
        };
        // SAFETY: the call only reads `timer`.
        unsafe { libc::setitimer(clock, &timer, null_mut()) };
    }
}

/// Whether a process ended because of [`allow`].
pub fn timed_out(status: ExitStatus) -> bool {
    matches!(status.signal(), Some(libc::SIGPROF | libc::SIGALRM))
}

/// Closes this process's output streams.
pub fn silence() {
    // SAFETY: Rust's standard streams take a closed descriptor for one that discards.
    unsafe {
        libc::close(libc::STDOUT_FILENO);
        libc::close(libc::STDERR_FILENO);
    }
}
