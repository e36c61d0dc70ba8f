//! What a forked child is told about the things that it cannot take over.

use millrace_compute::host::Birth;
use millrace_tensor::{Error, Result, bail, error};

/// The error for `what`, whose threads or sockets have stayed with the parent.
#[cold]
pub fn left_behind(what: &str) -> Error {
    error!(
        FailedPrecondition,
        "{what} belongs to the process from which this one was forked; make a new one"
    )
}

/// Refuses `what` if a thread that is now gone may have been holding its locks.
#[inline]
pub fn check_whole(birth: Birth, what: &str) -> Result<()> {
    if birth.is_torn() {
        bail!(
            FailedPrecondition,
            "this process was forked while another thread was in a long call of the library, \
             so {what} may be half changed; make a new one"
        );
    }
    Ok(())
}
