//! What gradients of functions share, however deeply those nest.

use std::hash::Hash;
use std::sync::Arc;

use millrace_graph::Attrs;
use millrace_tensor::{Result, bail};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Extension, Plan, Question};
use crate::Emitter;

/// How deep functions may call each other. Each level takes some of the native stack.
const MAX_NESTING: usize = 32;

/// The functions that have been derived from those of one library.
#[derive(Default)]
pub struct FlowCache {
    pub(super) plans: Memo<Question, Arc<Plan>>,
    /// How an op is extended to return all that a gradient might read.
    pub(super) extensions: Memo<(String, Attrs), Option<Extension>>,
    /// The functions that run in place of ops under a tape.
    pub(super) forward_forms: Memo<(String, Attrs), Option<Arc<str>>>,
}

impl FlowCache {
    /// Forgets everything, as is needed once a function's name may mean something else.
    pub fn clear(&self) {
        self.plans.0.lock().clear();
        self.extensions.0.lock().clear();
        self.forward_forms.0.lock().clear();
    }
}

pub(super) struct Memo<K, V>(Mutex<FxHashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Memo<K, V> {
    /// `make` runs without the lock, since it asks for the answers of inner functions.
    pub(super) fn get_or_make(&self, key: &K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        if let Some(known) = self.0.lock().get(key) {
            return Ok(known.clone());
        }
        let made = make()?;
        self.0.lock().insert(key.clone(), made.clone());
        Ok(made)
    }
}

/// The surroundings of a function's body.
#[derive(Clone, Copy)]
pub(crate) struct Nest<'a> {
    /// The emitter of the op that runs the function, which has the library.
    pub(crate) outer: &'a dyn Emitter,
    pub(crate) cache: &'a FlowCache,
    pub(crate) depth: usize,
}

impl<'a> Nest<'a> {
    /// For the functions of an op of `outer`. `own_cache` serves if that has none.
    pub(super) fn inside(outer: &'a dyn Emitter, own_cache: &'a FlowCache) -> Result<Self> {
        let depth = outer.nesting().unwrap_or(0) + 1;
        if depth > MAX_NESTING {
            bail!(
                Unimplemented,
                "functions are recursive, or nest deeper than {MAX_NESTING} levels"
            );
        }
        Ok(Self {
            outer,
            cache: outer.cache().unwrap_or(own_cache),
            depth,
        })
    }
}
