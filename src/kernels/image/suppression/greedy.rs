//! The parts of a greedy choice of boxes: candidates by falling score, and tests for overlap.

use millrace_kernels_core::grow::Grow;
use millrace_tensor::{Result, ensure, try_vec};

/// A score and an index in one integer, which is greater for a higher score and then a lower index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Candidate(u64);

impl Candidate {
    #[inline]
    pub(super) fn new(score: f32, index: usize) -> Self {
        // Adding zero makes the two zeros equal.
        let bits = (score + 0.0).to_bits();
        let ordered = if bits >> 31 == 0 {
            bits | 1 << 31
        } else {
            !bits
        };
        Self(u64::from(ordered) << 32 | u64::from(!(index as u32)))
    }

    #[inline]
    pub(super) fn index(self) -> usize {
        !(self.0 as u32) as usize
    }

    #[inline]
    pub(super) fn score(self) -> f32 {
        let ordered = (self.0 >> 32) as u32;
        f32::from_bits(if ordered >> 31 == 1 {
            ordered ^ 1 << 31
        } else {
            !ordered
        })
    }
}

/// The scores above `floor`, in no order.
pub(super) fn candidates(scores: &[f32], floor: f32) -> Result<Vec<Candidate>> {
    ensure!(
        i32::try_from(scores.len()).is_ok(),
        "{} scores are too many to index",
        scores.len()
    );
    let mut found = try_vec(scores.iter().filter(|&&score| score > floor).count())?;
    let above = scores
        .iter()
        .enumerate()
        .filter(|&(_, &score)| score > floor);
    found.extend(above.map(|(index, &score)| Candidate::new(score, index)));
    Ok(found)
}

/// Candidates, best first. Most are never reached, so they are sorted a growing batch at a time.
pub(super) struct BestFirst {
    candidates: Vec<Candidate>,
    /// How many at the start are not sorted yet. None of them beats any of the others.
    unsorted: usize,
    batch: usize,
}

impl BestFirst {
    pub(super) fn new(candidates: Vec<Candidate>) -> Self {
        Self {
            unsorted: candidates.len(),
            candidates,
            batch: 512,
        }
    }
}

impl Iterator for BestFirst {
    type Item = Candidate;

    fn next(&mut self) -> Option<Candidate> {
        if self.unsorted == self.candidates.len() && self.unsorted > 0 {
            self.unsorted = self.unsorted.saturating_sub(self.batch);
            self.batch *= 8;
            self.candidates
                .select_nth_unstable(self.unsorted)
                .2
                .sort_unstable();
        }
        self.candidates.pop()
    }
}

/// A box whose corners are in order.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    low: [f32; 2],
    high: [f32; 2],
    area: f32,
}

impl Bounds {
    #[inline]
    pub(super) fn new([a, b, c, d]: [f32; 4]) -> Self {
        let (low, high) = ([a.min(c), b.min(d)], [a.max(c), b.max(d)]);
        Self {
            low,
            high,
            area: (high[0] - low[0]) * (high[1] - low[1]),
        }
    }

    /// The area of the intersection over that of the union; zero if a box is empty.
    #[inline]
    pub(super) fn overlap(self, other: Self) -> f32 {
        // Unlike `f32::min` and `f32::max`, each of these is one vector instruction.
        let (least, most) = (
            |a: f32, b: f32| if a < b { a } else { b },
            |a: f32, b: f32| if a > b { a } else { b },
        );
        let side = |axis: usize| {
            most(
                least(self.high[axis], other.high[axis]) - most(self.low[axis], other.low[axis]),
                0.0,
            )
        };
        let shared = side(0) * side(1);
        most(shared / (self.area + other.area - shared), 0.0)
    }
}

const LANES: usize = 8;

/// The boxes chosen so far, laid out so that several are compared at once.
#[derive(Clone, Default)]
pub(super) struct Chosen {
    /// The fields of [`Bounds`]. Unused lanes hold empty boxes, which overlap nothing.
    groups: Vec<[[f32; LANES]; 5]>,
    len: usize,
}

impl Chosen {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Adds a box unless it overlaps a chosen one by more than `limit`, which is not negative.
    pub(super) fn admit(&mut self, bounds: Bounds, limit: f32) -> Result<bool> {
        // A box is likeliest to overlap those with scores like its own, which came last.
        let clashes = self
            .groups
            .iter()
            .rev()
            .any(|[top, left, bottom, right, area]| {
                (0..LANES).fold(false, |clashes, at| {
                    let other = Bounds {
                        low: [top[at], left[at]],
                        high: [bottom[at], right[at]],
                        area: area[at],
                    };
                    clashes | (bounds.overlap(other) > limit)
                })
            });
        if clashes {
            return Ok(false);
        }
        if self.len.is_multiple_of(LANES) {
            self.groups.put(Default::default())?;
        }
        let Bounds {
            low: [top, left],
            high: [bottom, right],
            area,
        } = bounds;
        for (lanes, value) in self.groups[self.len / LANES]
            .iter_mut()
            .zip([top, left, bottom, right, area])
        {
            lanes[self.len % LANES] = value;
        }
        self.len += 1;
        Ok(true)
    }
}
