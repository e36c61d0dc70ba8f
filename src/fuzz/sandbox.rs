//! What keeps an arbitrary input from harming the machine.

use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use millrace_files::{Access, Trust, create_folder, delete_tree, join};
use millrace_session::SessionOptions;
use millrace_tensor::{Allocator, set_memory_budget};

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// The memory of all cases that run at once.
const BUDGET: usize = 256 << 20;

/// How long a run may loop or wait, which a graph is free to do for ever.
pub(crate) const PATIENCE: Duration = Duration::from_millis(100);

/// Makes this a process for untrusted models: an op can use no file but those of a [`Scratch`],
/// and nothing can open a connection.
pub fn sandbox() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        Trust::withhold_from_all();
        set_memory_budget(BUDGET);
        millrace_exec::log::add_listener(|_| {});
    });
}

/// A new folder in `ram://`, which goes when this is dropped.
pub struct Scratch(String);

impl Default for Scratch {
    fn default() -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let name = format!("ram://scratch-{}", COUNT.fetch_add(1, Relaxed));
        create_folder(&name).unwrap();
        Self(name)
    }
}

impl Scratch {
    /// Its own name.
    pub fn name(&self) -> &str {
        &self.0
    }

    /// The name of something in it.
    pub fn at(&self, name: &str) -> Vec<u8> {
        join(&self.0, name)
    }

    /// The options of a session of one thread, which may write here and nowhere else.
    pub fn options(&self) -> SessionOptions {
        let mut options = SessionOptions::default();
        options.trust.is_withheld = true;
        (options
            .trust
            .folders
            .allow(self.0.as_bytes(), Access::Write))
        .unwrap();
        options.config.intra_op_parallelism_threads = 1;
        options
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        _ = delete_tree(&self.0);
    }
}
