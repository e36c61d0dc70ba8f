//! This process and its machine.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;

/// A file whose first line is the machine's name, if the system has one.
pub const HOST_NAME_FILE: Option<&str> = Some("/proc/sys/kernel/hostname");

/// Has the forking thread call `before`, and then one of the others in each process.
pub(crate) fn around_forks(
    before: unsafe extern "C" fn(),
    in_parent: unsafe extern "C" fn(),
    in_child: unsafe extern "C" fn(),
) {
    // SAFETY: the C library forgets the handlers if their code is ever unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// A second handle on the standard input, which can also seek and write if the first can.
pub fn standard_input() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// The most bytes that the process has had in memory. Unlike `getrusage`, this leaves out what the
/// parent held when it started this process.
pub fn peak_memory() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kilobytes.parse::<u64>().ok()? * 1024)
}
