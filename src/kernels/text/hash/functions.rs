//! The hash functions whose exact values trained models depend on.
//!
//! FarmHash is written here because the `farmhash` crate's fingerprint is wrong for lengths that
//! are multiples of 64, from 128 on.

use std::num::Wrapping;

use siphasher::sip::SipHasher24;

type Word = Wrapping<u64>;

const K0: Word = Wrapping(0xc3a5_c85c_97cb_3127);
const K1: Word = Wrapping(0xb492_b66f_be98_f273);
const K2: Word = Wrapping(0x9ae1_6a3b_2f90_404f);
const MURMUR: Word = Wrapping(0xc6a4_a793_5bd1_e995);

/// `N` bytes from `at`, as a little-endian number.
#[inline]
fn load<const N: usize>(bytes: &[u8], at: usize) -> Word {
    let mut word = [0; 8];
    word[..N].copy_from_slice(&bytes[at..at + N]);
    Wrapping(u64::from_le_bytes(word))
}

#[inline]
fn rotate(word: Word, bits: u32) -> Word {
    Wrapping(word.0.rotate_right(bits))
}

#[inline]
fn fold(word: Word) -> Word {
    word ^ (word >> 47)
}

#[inline]
fn merge(a: Word, b: Word, factor: Word) -> Word {
    fold((b ^ fold((a ^ b) * factor)) * factor) * factor
}

/// FarmHash's `Fingerprint64`.
#[inline]
pub(crate) fn fingerprint(bytes: &[u8]) -> u64 {
    let len = bytes.len();
    let size = Wrapping(len as u64);
    let factor = K2 + size + size;
    let hash = match len {
        0 => K2,
        1..4 => {
            let [first, middle, last] = [0, len / 2, len - 1].map(|at| load::<1>(bytes, at));
            fold(((first + (middle << 8)) * K2) ^ ((size + (last << 2)) * K0)) * K2
        }
        4..8 => {
            let (first, last) = (load::<4>(bytes, 0), load::<4>(bytes, len - 4));
            merge(size + (first << 3), last, factor)
        }
        8..=16 => {
            let (first, last) = (load::<8>(bytes, 0) + K2, load::<8>(bytes, len - 8));
            let mixed = (rotate(first, 25) + last) * factor;
            merge(rotate(last, 37) * factor + first, mixed, factor)
        }
        17..=64 => medium_fingerprint(bytes, factor),
        _ => long_fingerprint(bytes),
    };
    hash.0
}

fn medium_fingerprint(bytes: &[u8], factor: Word) -> Word {
    let (len, word) = (bytes.len(), |at| load::<8>(bytes, at));
    let round = |[a, b, c, d]: [Word; 4], salt: Word| {
        let sum = rotate(a + b, 43) + rotate(c, 30) + d;
        (sum, merge(sum, a + rotate(b + salt, 18) + c, factor))
    };
    let first = word(0) * if len <= 32 { K1 } else { K2 };
    let ends = [first, word(8), word(len - 8) * factor, word(len - 16) * K2];
    let (sum, hash) = round(ends, K2);
    if len <= 32 {
        return hash;
    }
    let (c, d) = (sum + word(len - 32), hash + word(len - 24));
    round([word(16) * factor, word(24), c * factor, d * factor], first).1
}

/// The state between blocks of 64 bytes.
#[derive(Default)]
struct Lanes {
    x: Word,
    y: Word,
    z: Word,
    v: [Word; 2],
    w: [Word; 2],
}

impl Lanes {
    #[inline]
    fn absorb(&mut self, block: &[u8], factor: Word, weight: Word) {
        let word = |index: usize| load::<8>(block, 8 * index);
        let half = |first: usize, a: Word, b: Word| {
            let (start, last) = (a + word(first), word(first + 3));
            let sum = start + word(first + 1) + word(first + 2);
            let mixed = rotate(b + start + last, 21) + rotate(sum, 44);
            [sum + last, mixed + start]
        };
        let Self { x, y, z, v, w } = *self;
        let x = (rotate(x + y + v[0] + word(1), 37) * factor) ^ (w[1] * weight);
        let y = rotate(y + v[1] + word(6), 42) * factor + v[0] * weight + word(5);
        let z = rotate(z + w[0], 33) * factor;
        *self = Self {
            x: z,
            y,
            z: x,
            v: half(0, v[1] * factor, x + w[0]),
            w: half(4, z + w[1], y + word(2)),
        };
    }
}

fn long_fingerprint(bytes: &[u8]) -> Word {
    let (seed, step) = (Wrapping(81), Wrapping(113));
    let y = seed * K1 + step;
    let mut lanes = Lanes {
        x: seed * K2 + load::<8>(bytes, 0),
        y,
        z: fold(y * K2 + step) * K2,
        ..Lanes::default()
    };
    let (blocks, rest) = bytes[..bytes.len() - 1].as_chunks::<64>();
    for block in blocks {
        lanes.absorb(block, K1, Wrapping(1));
    }
    let factor = K1 + ((lanes.z & Wrapping(0xff)) << 1);
    lanes.w[0] += rest.len() as u64;
    lanes.v[0] += lanes.w[0];
    lanes.w[0] += lanes.v[0];
    lanes.absorb(&bytes[bytes.len() - 64..], factor, Wrapping(9));
    let Lanes { x, y, z, v, w } = lanes;
    let low = merge(v[0], w[0], factor) + fold(y) * K0 + z;
    merge(low, merge(v[1], w[1], factor) + x, factor)
}

/// One fingerprint from two, in order.
#[inline]
pub(crate) fn chain(first: u64, second: u64) -> u64 {
    let mixed = Wrapping(first) ^ MURMUR ^ (fold(Wrapping(second) * MURMUR) * MURMUR);
    fold(fold(mixed * MURMUR) * MURMUR).0
}

/// SipHash-2-4.
pub(crate) fn keyed(key: [i64; 2], bytes: &[u8]) -> u64 {
    SipHasher24::new_with_keys(key[0] as u64, key[1] as u64).hash(bytes)
}
