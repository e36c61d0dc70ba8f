//! Closing sessions, one or all.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use millrace_exec::Runtime;
use millrace_tensor::{Result, error};
use parking_lot::Mutex;

use crate::SessionOptions;

/// The runtime of every session in the process, by its address.
static OPEN: Mutex<BTreeMap<usize, Weak<Runtime>>> = Mutex::new(BTreeMap::new());

/// Keeps a session within reach of [`reset`] until it is dropped.
pub(crate) struct Enrolment(usize);

impl Enrolment {
    pub(crate) fn new(runtime: &Arc<Runtime>) -> Self {
        let address = Arc::as_ptr(runtime).addr();
        OPEN.lock().insert(address, Arc::downgrade(runtime));
        Self(address)
    }
}

impl Drop for Enrolment {
    fn drop(&mut self) {
        OPEN.lock().remove(&self.0);
    }
}

pub(crate) fn close(runtime: &Runtime) {
    (runtime.cancellation()).cancel(error!(Cancelled, "Session has been closed."));
}

/// Closes every session at the options' target, as TensorFlow does. Sessions in one process share no
/// resources, so that puts the resources of every container out of reach. A cluster empties
/// only `containers`, or else the default one.
pub fn reset(options: &SessionOptions, containers: Vec<String>) -> Result<()> {
    if let Some(master) = options.master()? {
        return master.reset(containers);
    }
    let open: Vec<_> = OPEN.lock().values().filter_map(Weak::upgrade).collect();
    open.iter().for_each(|runtime| close(runtime));
    Ok(())
}
