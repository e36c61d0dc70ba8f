//! Decisions that are read from a string of bytes, so that a fuzzer can steer them.

/// Once its bytes have run out, it always takes the first option.
pub struct Choices(std::vec::IntoIter<u8>);

impl Choices {
    /// Follows these bytes.
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self(bytes.into().into_iter())
    }

    /// Follows pseudo-random bytes, which depend only on `key`.
    pub fn seeded(key: &str) -> Self {
        let mut bytes = vec![0; 160];
        let mut word = millrace_exec::murmur(key.as_bytes()).to_le_bytes();
        for place in bytes.as_chunks_mut().0 {
            (*place, word) = (word, millrace_exec::murmur(&word).to_le_bytes());
        }
        Self::new(bytes)
    }

    /// A number below `count`, or zero if there is none.
    pub fn below(&mut self, count: usize) -> usize {
        let mut byte = || usize::from(self.0.next().unwrap_or(0));
        match count {
            0 | 1 => 0,
            2..=64 => byte() % count,
            _ => (byte() | byte() << 8) % count,
        }
    }

    pub(crate) fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    /// One of `options`, if there are any.
    pub(crate) fn any<T: Clone>(&mut self, options: &[T]) -> Option<T> {
        options.get(self.below(options.len())).cloned()
    }

    pub(crate) fn of<T: Clone, const N: usize>(&mut self, options: [T; N]) -> T {
        options[self.below(N)].clone()
    }
}
