//! From one block of random bits to uniform and normal floats.

use std::f64::consts::TAU;

use millrace_tensor::{Element, bf16, f16};
use num_traits::Float;

use crate::Philox;

/// The Box-Muller transform takes the logarithm of no less than this.
pub(crate) const SMALLEST_UNIFORM: f64 = 1e-7;

/// A float of which one block gives `N`.
pub(crate) trait Draw<const N: usize>: Float + Element {
    /// Uniform in `[0, 1)`.
    fn uniform(philox: &mut Philox) -> [Self; N];

    /// Standard normal.
    fn normal(philox: &mut Philox) -> [Self; N];
}

/// The low `bits` bits of a word, as a binary fraction.
#[inline(always)]
pub(crate) fn fraction(word: u32, bits: u32) -> f32 {
    (word & ((1 << bits) - 1)) as i32 as f32 / (1 << bits) as f32
}

#[inline]
fn fractions(philox: &mut Philox, bits: u32) -> [f32; 4] {
    philox.next_block().map(|word| fraction(word, bits))
}

/// Two normal numbers from a uniform number and a uniform angle.
#[inline]
fn box_muller<T: Float>(uniform: T, angle: T) -> [T; 2] {
    let log = uniform.ln();
    let radius = (-(log + log)).sqrt();
    let (sine, cosine) = angle.sin_cos();
    [sine * radius, cosine * radius]
}

impl Draw<4> for f32 {
    #[inline]
    fn uniform(philox: &mut Philox) -> [Self; 4] {
        fractions(philox, Self::MANTISSA_DIGITS - 1)
    }

    #[inline]
    fn normal(philox: &mut Philox) -> [Self; 4] {
        let pair = |uniform: f32, turn: f32| {
            let angle = TAU * f64::from(turn);
            box_muller(uniform.max(SMALLEST_UNIFORM as f32), angle as f32)
        };
        let uniform = Self::uniform(philox);
        let ([a, b], [c, d]) = (pair(uniform[0], uniform[1]), pair(uniform[2], uniform[3]));
        [a, b, c, d]
    }
}

impl Draw<2> for f64 {
    #[inline]
    fn uniform(philox: &mut Philox) -> [Self; 2] {
        // The first word of a pair gives the high bits.
        let fraction = |pair: u64| pair.rotate_left(32) & ((1 << 52) - 1);
        (philox.next_pair()).map(|pair| fraction(pair) as f64 * Self::EPSILON)
    }

    #[inline]
    fn normal(philox: &mut Philox) -> [Self; 2] {
        let [uniform, turn] = Self::uniform(philox);
        box_muller(uniform.max(SMALLEST_UNIFORM), TAU * turn)
    }
}

macro_rules! draw_halves {
    ($($type:ty),+) => {$(
        impl Draw<4> for $type {
            #[inline]
            fn uniform(philox: &mut Philox) -> [Self; 4] {
                fractions(philox, Self::MANTISSA_DIGITS - 1).map(Self::from_f32)
            }

            #[inline]
            fn normal(philox: &mut Philox) -> [Self; 4] {
                f32::normal(philox).map(Self::from_f32)
            }
        }
    )+};
}
draw_halves!(f16, bf16);
