//! How a session is configured, by its caller and by the environment.

use std::env;
use std::num::NonZero;
use std::time::Duration;

use millrace_exec::RuntimeOptions;
use millrace_proto::ConfigProto;
use millrace_tensor::{Result, bail};

/// The settings of a new session.
#[derive(Clone, Debug, Default)]
pub struct SessionOptions {
    /// Where it runs. Only the empty target, which means this process, is supported.
    pub target: String,
    /// TensorFlow's settings.
    pub config: ConfigProto,
    /// Whether to fold, freeze and fuse; by default, unless `MILLRACE_OPTIMIZE` is `0`.
    pub optimize: Option<bool>,
}

impl SessionOptions {
    pub(crate) fn check_target(&self) -> Result<()> {
        if !self.target.is_empty() {
            let target = &self.target;
            bail!(
                NotFound,
                "No session factory registered for the target \"{target}\""
            );
        }
        Ok(())
    }

    /// Steps run one after another on the caller's thread, which satisfies any inter-op count,
    /// so only the intra-op count makes threads.
    pub(crate) fn runtime(&self) -> Result<RuntimeOptions> {
        self.check_target()?;
        let threads = (usize::try_from(self.config.intra_op_parallelism_threads).ok())
            .and_then(NonZero::new)
            .or_else(|| env::var("TF_NUM_INTRAOP_THREADS").ok()?.parse().ok())
            .or_else(|| std::thread::available_parallelism().ok())
            .map_or(1, NonZero::get);
        let switched_off = || env::var_os("MILLRACE_OPTIMIZE").is_some_and(|value| value == "0");
        Ok(RuntimeOptions {
            threads,
            optimize: self.optimize.unwrap_or_else(|| !switched_off()),
        })
    }
}

/// A timeout as TensorFlow's options give it: in milliseconds, with zero or less for none.
pub(crate) fn timeout(milliseconds: i64) -> Option<Duration> {
    u64::try_from(milliseconds)
        .ok()
        .filter(|&ms| ms > 0)
        .map(Duration::from_millis)
}
