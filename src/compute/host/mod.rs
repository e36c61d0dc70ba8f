//! Living in someone else's process: forks, signals, threads and the console.
//!
//! Only [`os`] knows the operating system, for every crate. The C tests cover forks and signals,
//! since each case needs a process.

#![deny(unsafe_code)]

mod birth;
mod condvar;
mod console;
mod gate;
#[allow(unsafe_code)]
pub mod os;

use std::io;
use std::num::NonZero;
use std::thread::{Builder, JoinHandle};

pub use birth::{Birth, ProcessBound};
pub use condvar::Condvar;
pub use console::Console;
pub use gate::{Inside, enter, exempt_this_thread, finish_before_forks, idle, is_inside, pause};
pub use os::refuse_signals;

/// The stack of a thread on which any op may run: as much as a main thread usually has.
pub const FULL_STACK: usize = 8 << 20;

/// How many threads can work at once, given the caller's affinity mask and the cgroup's quota.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

/// Starts a thread that is never handed one of the host's signals.
pub fn spawn(builder: Builder, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    start(builder, Box::new(work))
}

/// Takes a box, so that the machinery of threads is compiled once.
fn start(builder: Builder, work: Box<dyn FnOnce() + Send>) -> io::Result<JoinHandle<()>> {
    os::without_signals(|| builder.spawn(work))
}
