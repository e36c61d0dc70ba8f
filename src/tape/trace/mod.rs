//! A tape's record: which step made each watched tensor, and from which others.
//!
//! Steps refer to each other by number, so that neither walking nor dropping a trace recurses.

mod reverse;

use std::collections::hash_map::Entry;

pub use reverse::{Differentiate, Reversal};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Names a tensor. No other tensor may get the same key while a trace has the step that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorKey(pub usize);

/// Names a step. A later step has a larger number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepId(u64);

/// One output of a step.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place {
    step: StepId,
    output: usize,
}

struct Step<S> {
    /// Nothing for an input that was not watched.
    inputs: SmallVec<[Option<Place>; 2]>,
    /// Nothing for an output that can have no gradient.
    outputs: SmallVec<[Option<TensorKey>; 1]>,
    /// How many inputs of later steps are its outputs.
    uses: usize,
    saved: S,
}

/// The steps that led to the watched tensors. `S` is what a step saves for its gradient.
pub struct Trace<S> {
    steps: FxHashMap<StepId, Step<S>>,
    watched: FxHashMap<TensorKey, Place>,
    next: u64,
}

impl<S> Default for Trace<S> {
    fn default() -> Self {
        Self {
            steps: FxHashMap::default(),
            watched: FxHashMap::default(),
            next: 0,
        }
    }
}

impl<S> Trace<S> {
    /// Whether gradients can be asked of a tensor, and can pass through it.
    pub fn watches(&self, key: TensorKey) -> bool {
        self.watched.contains_key(&key)
    }

    /// Adds a step and watches its outputs; without inputs, it is how watching begins. An output
    /// that was watched already now comes from this step, and its former step is returned.
    pub fn record(
        &mut self,
        inputs: impl Iterator<Item = Option<TensorKey>>,
        outputs: impl Iterator<Item = Option<TensorKey>>,
        saved: S,
    ) -> Vec<StepId> {
        let id = StepId(self.next);
        self.next += 1;
        let step = Step {
            inputs: (inputs.map(|key| self.watched.get(&key?).copied())).collect(),
            outputs: outputs.collect(),
            uses: 0,
            saved,
        };
        for input in step.inputs.iter().flatten() {
            (self.steps.entry(input.step)).and_modify(|maker| maker.uses += 1);
        }
        let watch = |(output, key): (usize, &Option<TensorKey>)| {
            let former = self.watched.insert((*key)?, Place { step: id, output })?;
            Some(former.step)
        };
        let displaced = step.outputs.iter().enumerate().filter_map(watch).collect();
        self.steps.insert(id, step);
        displaced
    }

    /// Stops watching a tensor, and returns the step that made it, for [`Trace::remove_unused`].
    pub fn unwatch(&mut self, key: TensorKey) -> Option<StepId> {
        self.watched.remove(&key).map(|place| place.step)
    }

    /// Removes a step if no later one uses it, and each of its outputs is unwatched or `is_lost`.
    /// The steps that only it used join `unused`, to be tried once what it saved has been dropped.
    pub fn remove_unused(
        &mut self,
        id: StepId,
        is_lost: impl Fn(&S, usize) -> bool,
        unused: &mut Vec<StepId>,
    ) -> Option<S> {
        let Entry::Occupied(entry) = self.steps.entry(id) else {
            return None;
        };
        let step = entry.get();
        if step.uses > 0 {
            return None;
        }
        let its = |key: &TensorKey| self.watched.get(key).filter(|place| place.step == id);
        let live: Vec<_> = (step.outputs.iter().flatten())
            .filter_map(|key| Some((*key, its(key)?.output)))
            .collect();
        if !live.iter().all(|&(_, output)| is_lost(&step.saved, output)) {
            return None;
        }
        let step = entry.remove();
        for (key, _) in live {
            self.watched.remove(&key);
        }
        for input in step.inputs.iter().flatten() {
            if let Some(maker) = self.steps.get_mut(&input.step) {
                maker.uses -= 1;
                unused.extend((maker.uses == 0).then_some(input.step));
            }
        }
        Some(step.saved)
    }
}
