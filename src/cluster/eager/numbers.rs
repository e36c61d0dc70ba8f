//! The numbers under which a task keeps the outputs of ops.
//!
//! TensorFlow's servers cut them to 32 bits, so they are used again. A context's client takes the
//! positive ones. A server sends ops too when a function spans tasks, and has a share of the others.

use std::ops::Range;

use millrace_tensor::{Result, bail};
use rustc_hash::FxHashMap;

use super::UNKEPT;

/// The client's.
pub(super) const POSITIVE: Range<i64> = 1..i32::MAX as i64;

/// The share of the server that comes at `position` among `count` tasks.
pub(super) fn share(position: usize, count: usize) -> Range<i64> {
    let size = (UNKEPT - i64::from(i32::MIN)) / count.max(1) as i64;
    let start = i64::from(i32::MIN) + position as i64 * size;
    start..start + size
}

pub(super) struct Numbers {
    range: Range<i64>,
    last: i64,
    /// How many of each op's outputs are still held.
    held: FxHashMap<i64, usize>,
}

impl Numbers {
    pub(super) fn new(range: Range<i64>) -> Self {
        Self {
            last: range.end,
            range,
            held: FxHashMap::default(),
        }
    }

    pub(super) fn set_range(&mut self, range: Range<i64>) {
        self.range = range;
    }

    /// A number for an op, which is taken until each output has been [given back](Self::give_back).
    pub(super) fn take(&mut self, outputs: usize) -> Result<i64> {
        for _ in self.range.clone() {
            let next = Some(self.last + 1).filter(|next| self.range.contains(next));
            self.last = next.unwrap_or(self.range.start);
            if !self.held.contains_key(&self.last) {
                (self.held).extend((outputs > 0).then_some((self.last, outputs)));
                return Ok(self.last);
            }
        }
        bail!(ResourceExhausted, "the task holds too many values");
    }

    pub(super) fn give_back(&mut self, number: i64) {
        match self.held.get_mut(&number) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.held.remove(&number),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_comes_again_only_when_all_its_outputs_have_gone() {
        let mut numbers = Numbers::new(1..3);
        assert_eq!((numbers.take(2), numbers.take(1)), (Ok(1), Ok(2)));
        numbers.give_back(1);
        assert!(numbers.take(1).is_err());
        numbers.give_back(1);
        assert_eq!(numbers.take(1), Ok(1));
    }

    #[test]
    fn shares_do_not_overlap() {
        assert_eq!(share(0, 3).end, share(1, 3).start);
        assert!(share(2, 3).end <= UNKEPT && share(0, 1).end <= UNKEPT);
    }
}
