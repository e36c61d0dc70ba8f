//! The reverse pass over a trace.

use std::ops::Range;

use millrace_tensor::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Place, StepId, TensorKey, Trace};
use crate::Gradient;

/// How many dense gradients of one tensor wait to be added up, which bounds their memory.
const MOST_PARTS: usize = 4;

/// The arithmetic of a reverse pass.
pub trait Differentiate<S> {
    /// A computed tensor.
    type Tensor: Clone;

    /// The gradients of a step's inputs, from those of its outputs, of which there is at least one.
    fn backward(
        &self,
        step: S,
        output_gradients: Vec<Option<Gradient<Self::Tensor>>>,
        wanted: &[bool],
    ) -> Result<Vec<Option<Gradient<Self::Tensor>>>>;

    /// The sum of two or more gradients.
    fn sum(&self, parts: Vec<Gradient<Self::Tensor>>) -> Result<Gradient<Self::Tensor>>;
}

/// A step to go back through. Its numbers are those of slots, where gradients gather.
struct Visit<S> {
    /// Nothing for an input that depends on no source.
    inputs: SmallVec<[Option<usize>; 2]>,
    outputs: Range<usize>,
    saved: S,
}

/// The steps between some sources and some targets, oldest first. It no longer needs its trace.
pub struct Reversal<S> {
    visits: Vec<Visit<S>>,
    /// For each slot, whether its tensor is a source.
    is_source: Vec<bool>,
    targets: Vec<Option<usize>>,
    sources: Vec<Option<usize>>,
}

impl<S: Clone> Trace<S> {
    /// Picks the steps through which gradients of `targets` can reach `sources`.
    pub fn reversal(
        &self,
        targets: &[Option<TensorKey>],
        sources: &[Option<TensorKey>],
    ) -> Reversal<S> {
        let place = |key: &Option<TensorKey>| self.watched.get(&(*key)?).copied();
        let source_places: FxHashSet<_> = sources.iter().filter_map(place).collect();
        let mut slots = FxHashMap::<Place, usize>::default();
        let (mut visits, mut is_source) = (Vec::new(), Vec::new());
        for id in self.ancestors(targets.iter().filter_map(place)) {
            let step = &self.steps[&id];
            let inputs: SmallVec<[_; 2]> = (step.inputs.iter())
                .map(|input| slots.get(&(*input)?).copied())
                .collect();
            let (is_on_path, first) = (inputs.iter().any(Option::is_some), is_source.len());
            for output in 0..step.outputs.len() {
                let place = Place { step: id, output };
                is_source.push(source_places.contains(&place));
                if is_on_path || is_source[first + output] {
                    slots.insert(place, first + output);
                }
            }
            if is_on_path {
                visits.push(Visit {
                    inputs,
                    outputs: first..is_source.len(),
                    saved: step.saved.clone(),
                });
            }
        }
        let slot = |key| slots.get(&place(key)?).copied();
        Reversal {
            visits,
            is_source,
            targets: targets.iter().map(slot).collect(),
            sources: sources.iter().map(slot).collect(),
        }
    }

    /// The steps that `places` come from, directly or not, oldest first.
    fn ancestors(&self, places: impl Iterator<Item = Place>) -> Vec<StepId> {
        let mut pending: Vec<_> = places.map(|place| place.step).collect();
        let mut seen = FxHashSet::default();
        while let Some(id) = pending.pop() {
            if seen.insert(id) {
                pending.extend(
                    self.steps[&id]
                        .inputs
                        .iter()
                        .flatten()
                        .map(|input| input.step),
                );
            }
        }
        let mut ancestors = Vec::from_iter(seen);
        ancestors.sort_unstable();
        ancestors
    }
}

impl<S> Reversal<S> {
    /// The gradient of each source, if the targets depend on it. `seed` gives the gradient of a
    /// target, by its index. What a step saved is dropped as soon as the pass has gone through it.
    pub fn run<D: Differentiate<S>>(
        mut self,
        math: &D,
        seed: impl Fn(usize) -> Result<D::Tensor>,
    ) -> Result<Vec<Option<Gradient<D::Tensor>>>> {
        let mut slots = vec![Vec::new(); self.is_source.len()];
        for (index, slot) in self.targets.iter().enumerate() {
            if let &Some(slot) = slot {
                slots[slot].push(Gradient::Dense(seed(index)?));
            }
        }
        while let Some(visit) = self.visits.pop() {
            let take = |slot: usize| {
                let sum = total(math, &mut slots[slot]);
                if !self.is_source[slot] {
                    slots[slot] = Vec::new();
                }
                sum
            };
            let output_gradients = visit.outputs.map(take).collect::<Result<Vec<_>>>()?;
            if output_gradients.iter().all(Option::is_none) {
                continue;
            }
            let wanted: SmallVec<[_; 8]> = visit.inputs.iter().map(Option::is_some).collect();
            let gradients = math.backward(visit.saved, output_gradients, &wanted)?;
            for pair in visit.inputs.into_iter().zip(gradients) {
                let (Some(slot), Some(gradient)) = pair else {
                    continue;
                };
                // Row slices are small, and joining them again and again would be quadratic.
                let is_dense = matches!(gradient, Gradient::Dense(_));
                slots[slot].push(gradient);
                if is_dense && slots[slot].len() >= MOST_PARTS {
                    total(math, &mut slots[slot])?;
                }
            }
        }
        let result =
            |slot: Option<usize>| slot.map_or(Ok(None), |slot| total(math, &mut slots[slot]));
        self.sources.into_iter().map(result).collect()
    }
}

/// Replaces `parts` with their sum, and returns that.
fn total<S, D: Differentiate<S>>(
    math: &D,
    parts: &mut Vec<Gradient<D::Tensor>>,
) -> Result<Option<Gradient<D::Tensor>>> {
    if parts.len() > 1 {
        *parts = vec![math.sum(std::mem::take(parts))?];
    }
    Ok(parts.first().cloned())
}
