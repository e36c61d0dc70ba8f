//! What a port to another operating system has to write again. This is Linux.
//!
//! It holds mechanisms only: what to do with them, and what a failure means, is the callers' choice.

pub mod errno;
mod folder;
pub mod fs;
mod library;
mod process;
mod signals;
mod threads;

pub use library::{LIBRARY_PATH_VARIABLE, Library};
pub(crate) use process::around_forks;
pub use process::{HOST_NAME_FILE, peak_memory, standard_input};
pub use signals::{SEND_WITHOUT_SIGNAL, refuse_signals};
pub(crate) use signals::{without_signals, write_without_signal};
pub use threads::Thread;
pub(crate) use threads::{fence_all_threads, sleep_while_equal, wake_all};
