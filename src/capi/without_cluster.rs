//! What stands for a server in a build without the feature `cluster`. None can be made.

use std::sync::Arc;

use millrace_exec::Registry;
use millrace_tensor::{Result, bail};

pub(crate) enum Server {}

impl Server {
    pub(crate) fn new(_: Arc<Registry>, (): &()) -> Result<Self> {
        bail!(
            Unimplemented,
            "this library was built without the feature `cluster`"
        )
    }

    pub(crate) fn target(&self) -> &str {
        match *self {}
    }

    pub(crate) fn start(&self) -> Result<()> {
        match *self {}
    }

    pub(crate) fn stop(&self) {
        match *self {}
    }

    pub(crate) fn join(&self) {
        match *self {}
    }
}
