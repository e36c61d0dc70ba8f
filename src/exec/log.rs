//! The library's few messages. `TF_CPP_MIN_LOG_LEVEL` silences those below a severity.

use std::env;
use std::fmt::Display;
use std::sync::{Arc, OnceLock};

pub use millrace_compute::host::Console;
use parking_lot::RwLock;

/// How serious a message is, numbered as `TF_CPP_MIN_LOG_LEVEL` is.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Severity {
    Info,
    Warning,
    Error,
}

/// Writes a line to the standard error, unless its severity is silenced.
pub fn write(severity: Severity, message: impl Display) {
    static LOWEST: OnceLock<i32> = OnceLock::new();
    let configured = || env::var("TF_CPP_MIN_LOG_LEVEL").ok()?.trim().parse().ok();
    if severity as i32 >= *LOWEST.get_or_init(|| configured().unwrap_or(0)) {
        Console::Error.write(format!("Millrace {severity:?}: {message}\n").as_bytes());
    }
}

type Listener = Arc<dyn Fn(&[u8]) + Send + Sync>;

static LISTENERS: RwLock<Vec<Listener>> = RwLock::new(Vec::new());

/// Has `listener` receive what graphs print from now on, in place of the stream that they name.
pub fn add_listener(listener: impl Fn(&[u8]) + Send + Sync + 'static) {
    LISTENERS.write().push(Arc::new(listener));
}

/// Hands printed text to the listeners, and says whether there are any.
pub fn tell_listeners(text: &[u8]) -> bool {
    // Not under the lock: a listener may add another.
    let listeners = LISTENERS.read().clone();
    listeners.iter().for_each(|listener| listener(text));
    !listeners.is_empty()
}
