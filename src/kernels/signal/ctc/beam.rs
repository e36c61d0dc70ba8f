//! Beam search over a tree of label prefixes. The last class is the blank.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use millrace_kernels_core::grow::Grow;
use millrace_tensor::{Result, fallibly};

use super::{IMPOSSIBLE, log_add, normalizer};

/// The empty prefix. It is nobody's child, so in a list of children its index means none.
const ROOT: usize = 0;

/// The logarithms of a prefix's chances, by what its last step gave.
#[derive(Clone, Copy)]
struct Chances {
    blank: f64,
    label: f64,
    total: f64,
}

impl Chances {
    const NONE: Self = Self::new_label(IMPOSSIBLE);

    const fn new_label(label: f64) -> Self {
        Self {
            blank: IMPOSSIBLE,
            label,
            total: label,
        }
    }
}

struct Prefix {
    parent: usize,
    label: usize,
    first_child: usize,
    next_sibling: usize,
    /// As of the step before.
    old: Chances,
    /// [`Chances::NONE`] outside the beam.
    new: Chances,
}

impl Prefix {
    /// The chance that `label`, if it comes next, is a new label and not a repeat.
    fn chance_to_grow(&self, label: usize) -> f64 {
        if label == self.label {
            self.old.blank
        } else {
            self.old.total
        }
    }
}

/// A prefix in the beam. The likelier one is the lesser, so a heap has the worst on top.
#[derive(Clone, Copy)]
struct Entry {
    total: f64,
    prefix: usize,
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        other
            .total
            .total_cmp(&self.total)
            .then(self.prefix.cmp(&other.prefix))
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Entry {}

/// The likeliest prefixes of one sequence.
pub(super) struct Beam {
    width: usize,
    prefixes: Vec<Prefix>,
    /// The best first.
    entries: Vec<Entry>,
    /// By label, the children of the prefix that is being extended.
    children: Vec<usize>,
}

impl Beam {
    pub(super) fn new(width: usize, classes: usize) -> Result<Self> {
        let blank = classes - 1;
        let root = Prefix {
            parent: ROOT,
            label: blank,
            first_child: ROOT,
            next_sibling: ROOT,
            old: Chances::NONE,
            new: Chances {
                blank: 0.0,
                label: IMPOSSIBLE,
                total: 0.0,
            },
        };
        let mut children = Vec::new();
        children.put_many(ROOT, blank)?;
        Ok(Self {
            width,
            prefixes: vec![root],
            entries: vec![Entry {
                total: 0.0,
                prefix: ROOT,
            }],
            children,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The labels of the prefix with this rank, and the logarithm of its chance.
    pub(super) fn path(&self, rank: usize) -> Result<(Vec<usize>, f64)> {
        let (mut labels, Entry { total, mut prefix }) = (Vec::new(), self.entries[rank]);
        while prefix != ROOT {
            labels.put(self.prefixes[prefix].label)?;
            prefix = self.prefixes[prefix].parent;
        }
        labels.reverse();
        Ok((labels, total))
    }

    /// Takes in the logits of one more step.
    pub(super) fn step(&mut self, logits: &[f64]) -> Result<()> {
        let (last, offset) = (std::mem::take(&mut self.entries), normalizer(logits));
        for entry in &last {
            self.prefixes[entry.prefix].old = self.prefixes[entry.prefix].new;
        }
        let mut next = Vec::new();
        for &Entry { prefix, .. } in &last {
            let total = self.stay(prefix, logits, offset);
            next.put(Entry { total, prefix })?;
        }
        let mut next = BinaryHeap::from(next);
        for entry in &last {
            if self.admits(&next, self.prefixes[entry.prefix].old.total) {
                self.extend(entry.prefix, logits, offset, &mut next)?;
            }
        }
        self.entries = next.into_sorted_vec();
        Ok(())
    }

    /// Updates a prefix of the beam for a step that gives a blank or its last label.
    fn stay(&mut self, index: usize, logits: &[f64], offset: f64) -> f64 {
        let prefix = &self.prefixes[index];
        let (parent, mut label) = (&self.prefixes[prefix.parent], prefix.old.label);
        if index != ROOT && parent.new.total != IMPOSSIBLE {
            label = log_add(label, parent.chance_to_grow(prefix.label));
        }
        label += logits[prefix.label] - offset;
        let blank = prefix.old.total + logits[logits.len() - 1] - offset;
        let total = log_add(blank, label);
        self.prefixes[index].new = Chances {
            blank,
            label,
            total,
        };
        total
    }

    fn admits(&self, next: &BinaryHeap<Entry>, total: f64) -> bool {
        let worst = next.peek().filter(|_| next.len() >= self.width);
        total > worst.map_or(IMPOSSIBLE, |worst| worst.total)
    }

    /// Offers the beam each child of `parent` that it does not hold.
    fn extend(
        &mut self,
        parent: usize,
        logits: &[f64],
        offset: f64,
        next: &mut BinaryHeap<Entry>,
    ) -> Result<()> {
        let mut child = self.prefixes[parent].first_child;
        while child != ROOT {
            self.children[self.prefixes[child].label] = child;
            child = self.prefixes[child].next_sibling;
        }
        for (label, logit) in logits[..logits.len() - 1].iter().enumerate() {
            let mut child = std::mem::replace(&mut self.children[label], ROOT);
            if child != ROOT && self.prefixes[child].new.total != IMPOSSIBLE {
                continue;
            }
            let total = logit - offset + self.prefixes[parent].chance_to_grow(label);
            if !self.admits(next, total) {
                // If it was pushed out earlier in this step, it is no longer extended either.
                if child != ROOT {
                    self.prefixes[child].old = Chances::NONE;
                }
                continue;
            }
            if child == ROOT {
                child = self.add_child(parent, label)?;
            }
            if next.len() >= self.width
                && let Some(worst) = next.pop()
            {
                self.prefixes[worst.prefix].new = Chances::NONE;
            }
            self.prefixes[child].new = Chances::new_label(total);
            fallibly("the beam", || next.try_reserve(1))?;
            next.push(Entry {
                total,
                prefix: child,
            });
        }
        Ok(())
    }

    fn add_child(&mut self, parent: usize, label: usize) -> Result<usize> {
        let child = self.prefixes.len();
        let next_sibling = std::mem::replace(&mut self.prefixes[parent].first_child, child);
        let (old, new) = (Chances::NONE, Chances::NONE);
        self.prefixes.put(Prefix {
            parent,
            label,
            first_child: ROOT,
            next_sibling,
            old,
            new,
        })?;
        Ok(child)
    }
}
