//! Random words one at a time, in the order that TensorFlow's shuffles take them.

use millrace_kernels_random::Philox;

/// A position in a stream of words.
pub(crate) struct Draws {
    stream: Philox,
    block: [u32; 4],
    used: usize,
}

impl Draws {
    pub(crate) fn new((seed, seed2): (u64, u64)) -> Self {
        Self {
            stream: Philox::from_seeds(seed, seed2),
            block: [0; 4],
            used: 4,
        }
    }

    pub(crate) fn word(&mut self) -> u32 {
        if self.used == self.block.len() {
            (self.block, self.used) = (self.stream.next_block(), 0);
        }
        self.used += 1;
        self.block[self.used - 1]
    }

    /// An index into `len` items, of which there must be some.
    pub(crate) fn index(&mut self, len: usize) -> usize {
        self.word() as usize % len
    }
}
