//! Long runs of uniform and normal `f32`, in loops that the compiler vectorises for each
//! instruction set.

use std::f32::consts::FRAC_PI_2;

use millrace_compute::elementwise::{Unary, unary};
use millrace_compute::simd::{Routine, Simd, dispatch};
use millrace_compute::{Source, ThreadPool};

use crate::Philox;
use crate::bits::{SMALLEST_UNIFORM, fraction};

/// How many pairs of normal numbers go through the steps together.
const PAIRS: usize = 256;

/// The Taylor series of `sin(x) / x` and of `cos(x)` in `x²`, highest power first.
const SINE: [f32; 5] = [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0];
const COSINE: [f32; 5] = [1.0 / 40_320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0];

/// Fills each group with the uniform numbers of one block.
pub(crate) fn uniform(start: Philox, groups: &mut [[f32; 4]]) {
    dispatch(Uniform(start, groups));
}

/// Fills each group with the normal numbers of one block, by the Box-Muller transform.
pub(crate) fn normal(pool: &ThreadPool, start: Philox, groups: &mut [[f32; 4]]) {
    for (index, chunk) in groups.chunks_mut(PAIRS / 2).enumerate() {
        uniform(start.stretch(index, PAIRS as u64 / 2), chunk);
        let (pairs, _) = chunk.as_flattened_mut().as_chunks_mut();
        let logs = &mut [0.0; PAIRS][..pairs.len()];
        for (log, [uniform, _]) in logs.iter_mut().zip(&*pairs) {
            *log = uniform.max(SMALLEST_UNIFORM as f32);
        }
        unary(pool, Unary::Log, Source::Output, logs);
        dispatch(Rotate { logs, pairs });
    }
}

struct Uniform<'a>(Philox, &'a mut [[f32; 4]]);

impl Routine for Uniform<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, _: S) {
        self.0
            .fill(self.1, |word| fraction(word, f32::MANTISSA_DIGITS - 1));
    }
}

/// Turns each pair into a point: its second number gives the angle, and a logarithm the radius.
struct Rotate<'a> {
    logs: &'a [f32],
    pairs: &'a mut [[f32; 2]],
}

impl Routine for Rotate<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        for (pair, &log) in self.pairs.iter_mut().zip(self.logs) {
            let radius = (-2.0 * log).sqrt();
            let [sine, cosine] = sine_and_cosine(pair[1]);
            *pair = [sine * radius, cosine * radius];
        }
    }
}

/// Of an angle given as a fraction of a turn.
#[inline(always)]
fn sine_and_cosine(turn: f32) -> [f32; 2] {
    // Adding this rounds a small number to an integer, which is left in the lowest bits.
    const ROUNDER: f32 = (1 << 23) as f32;
    let rounded = 4.0 * turn + ROUNDER;
    let (quadrant, angle) = (
        rounded.to_bits(),
        (4.0 * turn - (rounded - ROUNDER)) * FRAC_PI_2,
    );
    let square = angle * angle;
    let series =
        |[a, b, c, d, e]: [f32; 5]| (((a * square + b) * square + c) * square + d) * square + e;
    let (sine, cosine) = (angle * series(SINE), series(COSINE));
    let (sine, cosine) = if quadrant & 1 == 0 {
        (sine, cosine)
    } else {
        (cosine, -sine)
    };
    if quadrant & 2 == 0 {
        [sine, cosine]
    } else {
        [-sine, -cosine]
    }
}
