//! Prepared kernels, by the key of their op.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use millrace_tensor::Result;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::engine::Kernel;

/// How many kernels a cache takes before it drops those that it can.
const MOST_KERNELS: usize = 4096;

/// An op whose key is longer, such as a `Const` with a large value, is prepared each time.
pub(crate) const LONGEST_KEY: usize = 16 << 10;

type Kernels = FxHashMap<Box<[u8]>, Arc<Kernel>>;

#[derive(Default)]
struct Contents {
    kernels: Kernels,
    /// How many survived the last eviction.
    kept: usize,
}

/// The kernels of a context. Every thread gets the same one for a key, since a kernel may have
/// state, such as a seeded random sequence.
#[derive(Default)]
pub(crate) struct SharedCache {
    contents: Mutex<Contents>,
    /// Counts the calls of [`SharedCache::retain`]. It changes only under the lock.
    generation: AtomicU64,
}

impl SharedCache {
    /// Drops the other kernels. A [`LocalCache`] notices at its next look-up.
    pub(crate) fn retain(&self, keep: impl Fn(&Kernel) -> bool) {
        let mut contents = self.contents.lock();
        contents.kernels.retain(|_, kernel| keep(kernel));
        contents.kept = 0;
        self.generation.fetch_add(1, Ordering::Release);
    }

    fn get(
        &self,
        key: &[u8],
        prepare: impl FnOnce() -> Result<Arc<Kernel>>,
    ) -> Result<Arc<Kernel>> {
        let generation = self.generation.load(Ordering::Acquire);
        if let Some(kernel) = self.contents.lock().kernels.get(key) {
            return Ok(kernel.clone());
        }
        let kernel = prepare()?;
        let mut contents = self.contents.lock();
        if self.generation.load(Ordering::Acquire) != generation {
            // It may rest on a function that has just been removed.
            return Ok(kernel);
        }
        if contents.kernels.len() >= MOST_KERNELS + 2 * contents.kept {
            contents.kernels.retain(|_, kernel| kernel.may_have_state());
            contents.kept = contents.kernels.len();
        }
        Ok(contents.kernels.entry(key.into()).or_insert(kernel).clone())
    }
}

/// One caller's kernels. It stands in front of the shared cache, so that a hit writes nothing that
/// other threads read.
#[derive(Default)]
pub(crate) struct LocalCache {
    kernels: Kernels,
    generation: u64,
}

impl LocalCache {
    /// Lends `work` the kernel for `key`, which is prepared first if neither cache has it.
    #[inline]
    pub(crate) fn with<R>(
        &mut self,
        shared: &SharedCache,
        key: &[u8],
        prepare: impl FnOnce() -> Result<Arc<Kernel>>,
        work: impl FnOnce(&Arc<Kernel>) -> Result<R>,
    ) -> Result<R> {
        let generation = shared.generation.load(Ordering::Acquire);
        if self.generation != generation {
            self.generation = generation;
            self.kernels.clear();
        }
        let missed;
        let kernel = match self.kernels.get(key) {
            Some(kernel) => kernel,
            None => {
                missed = self.fetch(shared, key, prepare)?;
                &missed
            }
        };
        work(kernel)
    }

    #[cold]
    fn fetch(
        &mut self,
        shared: &SharedCache,
        key: &[u8],
        prepare: impl FnOnce() -> Result<Arc<Kernel>>,
    ) -> Result<Arc<Kernel>> {
        if key.len() > LONGEST_KEY {
            return prepare();
        }
        let kernel = shared.get(key, prepare)?;
        if self.kernels.len() == MOST_KERNELS {
            self.kernels.clear();
        }
        self.kernels.insert(key.into(), kernel.clone());
        Ok(kernel)
    }
}
