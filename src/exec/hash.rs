//! TensorFlow's general hash, on which both trained models and its other processes depend.

use std::num::Wrapping;

/// MurmurHash64A with TensorFlow's seed.
pub fn murmur(bytes: &[u8]) -> u64 {
    const FACTOR: Wrapping<u64> = Wrapping(0xc6a4_a793_5bd1_e995);
    let fold = |word: Wrapping<u64>| word ^ (word >> 47);
    let mut hash = Wrapping(0xde_cafc_affe) ^ (Wrapping(bytes.len() as u64) * FACTOR);
    let (words, rest) = bytes.as_chunks::<8>();
    for &word in words {
        hash = (hash ^ (fold(Wrapping(u64::from_le_bytes(word)) * FACTOR) * FACTOR)) * FACTOR;
    }
    if !rest.is_empty() {
        let last = (rest.iter().rev()).fold(0, |word, &byte| word << 8 | u64::from(byte));
        hash = (hash ^ Wrapping(last)) * FACTOR;
    }
    fold(fold(hash) * FACTOR).0
}

/// One hash from two, in order.
pub(crate) fn combine(first: u64, second: u64) -> u64 {
    let spread = Wrapping(first << 10) + Wrapping(first >> 4);
    first ^ (Wrapping(second) + Wrapping(0x9e37_79b9_7f4a_7800) + spread).0
}
