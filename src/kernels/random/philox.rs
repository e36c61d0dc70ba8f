//! Philox 4×32 with ten rounds: a keyed function from a 128-bit counter to 128 random bits.

use std::hash::{BuildHasher, RandomState};

const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];
const ROUNDS: usize = 10;

/// The key with which the seed of a stateless op is scrambled.
const SCRAMBLING_KEY: u64 = 0x0246_1e29_3ec8_f720;

/// A position in a stream of blocks of random bits.
#[derive(Clone, Debug)]
pub struct Philox {
    counter: u128,
    key: u64,
}

/// The seeds that a pair of `seed` and `seed2` operands stand for: fresh ones if both are 0.
pub fn seeds(seed: i64, seed2: i64) -> (u64, u64) {
    if (seed, seed2) != (0, 0) {
        return (seed as u64, seed2 as u64);
    }
    // The standard library keys each of these anew, from the system's entropy.
    let entropy = RandomState::new();
    (entropy.hash_one(0), entropy.hash_one(1))
}

impl Philox {
    /// The start of the stream that TensorFlow gives to a stateful op with these seeds.
    pub fn from_seeds(seed: u64, seed2: u64) -> Self {
        Self::from_state([0, seed2, seed])
    }

    /// The start of the stream of a stateless op with this seed.
    pub(crate) fn scrambled([low, high]: [u64; 2]) -> Self {
        let [key, counter] = Self::from_state([low, high, SCRAMBLING_KEY]).next_pair();
        Self::from_seeds(key, counter)
    }

    /// The inverse of [`Philox::state`].
    pub(crate) fn from_state([low, high, key]: [u64; 3]) -> Self {
        let counter = u128::from(high) << 64 | u128::from(low);
        Self { counter, key }
    }

    /// The halves of the counter, the low one first, and the key.
    pub(crate) fn state(&self) -> [u64; 3] {
        [self.counter as u64, (self.counter >> 64) as u64, self.key]
    }

    /// Passes over blocks, in constant time.
    #[inline]
    pub fn skip(&mut self, blocks: u64) {
        self.counter = self.counter.wrapping_add(blocks.into());
    }

    /// The start of one of the stretches of `blocks` blocks that follow each other from here.
    #[inline]
    pub(crate) fn stretch(&self, index: usize, blocks: u64) -> Self {
        let mut start = self.clone();
        start.skip(blocks.wrapping_mul(index as u64));
        start
    }

    /// The next 128 bits.
    #[inline]
    pub fn next_block(&mut self) -> [u32; 4] {
        let block = encrypt(self.counter_words(), self.key);
        self.skip(1);
        block
    }

    /// Converts each word of the next blocks. The loop can be vectorised.
    #[inline(always)]
    pub(crate) fn fill<T>(&mut self, mut blocks: &mut [[T; 4]], convert: impl Fn(u32) -> T) {
        while !blocks.is_empty() {
            // Until it carries, only the lowest word of the counter changes.
            let ([lowest, b, c, d], key) = (self.counter_words(), self.key);
            let run;
            (run, blocks) = blocks.split_at_mut(blocks.len().min(!lowest as usize + 1));
            for (index, block) in run.iter_mut().enumerate() {
                let [a, b, c, d] = encrypt([lowest + index as u32, b, c, d], key);
                *block = [convert(a), convert(b), convert(c), convert(d)];
            }
            self.skip(run.len() as u64);
        }
    }

    #[inline]
    fn counter_words(&self) -> [u32; 4] {
        [0, 32, 64, 96].map(|shift| (self.counter >> shift) as u32)
    }

    /// The next block, as two long words.
    #[inline]
    pub(crate) fn next_pair(&mut self) -> [u64; 2] {
        let [a, b, c, d] = self.next_block().map(u64::from);
        [b << 32 | a, d << 32 | c]
    }
}

/// The block that belongs to a counter.
#[inline(always)]
fn encrypt(mut words: [u32; 4], key: u64) -> [u32; 4] {
    let mut key = [key as u32, (key >> 32) as u32];
    for _ in 0..ROUNDS {
        let first = MULTIPLIERS[0] * u64::from(words[0]);
        let second = MULTIPLIERS[1] * u64::from(words[2]);
        words = [
            (second >> 32) as u32 ^ words[1] ^ key[0],
            second as u32,
            (first >> 32) as u32 ^ words[3] ^ key[1],
            first as u32,
        ];
        key = [
            key[0].wrapping_add(KEY_STEPS[0]),
            key[1].wrapping_add(KEY_STEPS[1]),
        ];
    }
    words
}
