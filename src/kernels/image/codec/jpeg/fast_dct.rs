//! Arai, Agui and Nakajima's inverse cosine transform in 16-bit integers.
//!
//! TensorFlow decodes with it by default. On photographs of high quality it is as much as 15 levels
//! from the true transform, so to give the same pixels this rounds wherever libjpeg's does.

use std::f64::consts::{PI, SQRT_2};
use std::ops::{Index, IndexMut};

use millrace_compute::ThreadPool;
use millrace_kernels_core::elementwise::vectorized;

/// Blocks that are transformed together, each in one lane of a vector.
pub(super) const LANES: usize = 16;

/// The coefficients, in zigzag order, of that many blocks side by side.
pub(super) type Group = [[i16; LANES]; 64];

/// One block of a group.
pub(super) struct Block<'a>(pub(super) &'a mut Group, pub(super) usize);

impl Index<usize> for Block<'_> {
    type Output = i16;

    #[inline(always)]
    fn index(&self, at: usize) -> &i16 {
        &self.0[at % 64][self.1 % LANES]
    }
}

impl IndexMut<usize> for Block<'_> {
    #[inline(always)]
    fn index_mut(&mut self, at: usize) -> &mut i16 {
        &mut self.0[at % 64][self.1 % LANES]
    }
}

/// The row and column of each coefficient in zigzag order.
fn zigzag() -> impl Iterator<Item = [usize; 2]> {
    let diagonal = |sum: usize| {
        (sum.saturating_sub(7)..=sum.min(7)).map(move |at| {
            if sum % 2 == 1 {
                [at, sum - at]
            } else {
                [sum - at, at]
            }
        })
    };
    (0..15).flat_map(diagonal)
}

/// The transform along one axis. Sums wrap, as in the vector code that it must agree with.
#[inline(always)]
fn butterfly(x: [i16; 8]) -> [i16; 8] {
    // A product with a number of 256ths, rounded down.
    let times = |value: i16, factor: i32| ((i32::from(value << 2) * (factor << 6)) >> 16) as i16;
    let both = |a: i16, b: i16| (a.wrapping_add(b), a.wrapping_sub(b));

    let ((sum, difference), (outer, inner)) = (both(x[0], x[4]), both(x[2], x[6]));
    let (even0, even3) = both(sum, outer);
    let (even1, even2) = both(difference, times(inner, 362).wrapping_sub(outer));

    let ((sum17, difference17), (sum53, difference53)) = (both(x[1], x[7]), both(x[5], x[3]));
    let (odd0, across) = both(sum17, sum53);
    let shared = times(difference53.wrapping_add(difference17), 473);
    let turned = times(difference53, -413)
        .wrapping_sub(difference53)
        .wrapping_add(shared);
    let odd1 = turned.wrapping_sub(odd0);
    let odd2 = times(across, 362).wrapping_sub(odd1);
    let odd3 = shared
        .wrapping_sub(times(difference17, 277))
        .wrapping_sub(odd2);

    let ((y0, y7), (y1, y6)) = (both(even0, odd0), both(even1, odd1));
    let ((y2, y5), (y3, y4)) = (both(even2, odd2), both(even3, odd3));
    [y0, y1, y2, y3, y4, y5, y6, y7]
}

type Lines = [[i16; LANES]; 8];

#[inline(always)]
fn butterflies(lines: &Lines, results: &mut Lines) {
    let [a, b, c, d, e, f, g, h] = lines;
    for lane in 0..LANES {
        let values = butterfly([
            a[lane], b[lane], c[lane], d[lane], e[lane], f[lane], g[lane], h[lane],
        ]);
        for (result, value) in results.iter_mut().zip(values) {
            result[lane] = value;
        }
    }
}

/// Turns rows of `across` groups into rows of samples. `steps` is the quantisation table.
pub(super) fn invert(
    pool: &ThreadPool,
    groups: &[Group],
    across: usize,
    steps: &[u16; 64],
    samples: &mut [u8],
) {
    // The method leaves a factor for each frequency, which goes into the steps with two spare bits.
    let factor = |frequency: usize| {
        if frequency == 0 {
            1.0
        } else {
            (frequency as f64 * PI / 16.0).cos() * SQRT_2
        }
    };
    let mut terms = [(0, 0, 0); 64];
    for ((term, [row, column]), &step) in terms.iter_mut().zip(zigzag()).zip(steps) {
        let scale = (factor(row) * factor(column) * 16384.0).round() as i32;
        *term = (
            row,
            column,
            ((i32::from(step) * scale + (1 << 11)) >> 12) as i16,
        );
    }
    let stride = across * LANES * 8;
    pool.split_rows(samples, 8 * stride, 16 * stride, |rows, samples| {
        vectorized(
            #[inline(always)]
            || {
                for (row, samples) in rows.zip(samples.chunks_mut(8 * stride)) {
                    for (at, group) in groups[row * across..][..across].iter().enumerate() {
                        invert_group(group, &terms, &mut samples[at * LANES * 8..], stride);
                    }
                }
            },
        )
    });
}

#[inline(always)]
fn invert_group(
    group: &Group,
    terms: &[(usize, usize, i16); 64],
    samples: &mut [u8],
    stride: usize,
) {
    let (mut columns, mut rows, mut results) = (
        [Lines::default(); 8],
        [Lines::default(); 8],
        Lines::default(),
    );
    for (coefficients, &(row, column, step)) in group.iter().zip(terms) {
        for (to, coefficient) in columns[column % 8][row % 8].iter_mut().zip(coefficients) {
            *to = coefficient.wrapping_mul(step);
        }
    }
    for (x, column) in columns.iter().enumerate() {
        butterflies(column, &mut results);
        rows.iter_mut()
            .zip(results)
            .for_each(|(row, result)| row[x] = result);
    }
    for (y, row) in rows.iter().enumerate() {
        butterflies(row, &mut results);
        // Gathering a block's row in one word takes shifts, where moving bytes would take shuffles.
        let mut words = [0u64; LANES];
        for (x, result) in results.iter().enumerate() {
            for (word, value) in words.iter_mut().zip(result) {
                *word |= u64::from(((value >> 5).clamp(-128, 127) + 128) as u8) << (8 * x);
            }
        }
        for (to, word) in samples[y * stride..][..8 * LANES]
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(words)
        {
            *to = word.to_le_bytes();
        }
    }
}
