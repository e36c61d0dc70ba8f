//! How a session is configured, by its caller and by the environment.

use std::time::Duration;

use millrace_exec::{RuntimeOptions, Trust};
use millrace_proto::ConfigProto;
use millrace_tensor::{Result, bail};

use crate::{Connect, Master};

/// The settings of a new session.
#[derive(Clone, Debug, Default)]
pub struct SessionOptions {
    /// Where it runs. The empty target means this process.
    pub target: String,
    /// What reaches any other target.
    pub connect: Option<Connect>,
    /// TensorFlow's settings.
    pub config: ConfigProto,
    /// Whether to fold, freeze and fuse; by default, unless `MILLRACE_OPTIMIZE` is `0`.
    pub optimize: Option<bool>,
    /// Whether its graph is kept from files and the network.
    pub trust: Trust,
}

impl SessionOptions {
    /// The master at the target, unless that is this process.
    pub(crate) fn master(&self) -> Result<Option<Box<dyn Master>>> {
        if !self.target.is_empty() && self.trust.confinement().is_some() {
            let target = &self.target;
            bail!(
                PermissionDenied,
                "an untrusted model may not run at the target \"{target}\""
            );
        }
        let master = self.connect.map_or(Ok(None), |connect| connect(self))?;
        if master.is_none() && !self.target.is_empty() {
            let target = &self.target;
            bail!(
                NotFound,
                "No session factory registered for the target \"{target}\""
            );
        }
        Ok(master)
    }

    /// Steps run one after another on the caller's thread, which satisfies any inter-op count,
    /// so only the intra-op count makes threads.
    pub(crate) fn runtime(&self) -> RuntimeOptions {
        let mut options =
            RuntimeOptions::from_environment(self.config.intra_op_parallelism_threads);
        options.optimize = self.optimize.unwrap_or(options.optimize);
        options
    }
}

/// A timeout as TensorFlow's options give it: in milliseconds, with zero or less for none.
pub fn timeout(milliseconds: i64) -> Option<Duration> {
    u64::try_from(milliseconds)
        .ok()
        .filter(|&ms| ms > 0)
        .map(Duration::from_millis)
}
