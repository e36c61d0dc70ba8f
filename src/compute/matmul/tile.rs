//! The micro-kernel: a few rows by a few vectors of sums, held in registers.
//!
//! Each step along the depth loads a row of vectors from the right operand and broadcasts one value
//! for each row from the left, which is read where it lies. Products, convolutions and their
//! gradients differ only in the offsets that they hand to it.

use std::ptr::null;

use super::Sink;
use crate::simd::Simd;

/// Whether there are thirty-two registers of so many lanes, as with AVX-512 and NEON, or sixteen.
pub(super) const fn has_many_registers(lanes: usize) -> bool {
    lanes == 16 || (lanes == 4 && cfg!(target_arch = "aarch64"))
}

/// Vectors across a panel of the right operand.
pub(super) const fn panel_vectors(lanes: usize) -> usize {
    if has_many_registers(lanes) { 4 } else { 2 }
}

/// The most rows that the registers hold at a width of `vectors`; zero if there is no such tile.
///
/// A tile one vector wider than a panel takes in an odd last vector, which alone would have too few
/// sums to hide the latency of a multiply-add. Still wider ones span panels, for the same reason.
pub(super) const fn max_rows(lanes: usize, vectors: usize) -> usize {
    match (lanes, vectors) {
        (_, 1..=4) if has_many_registers(lanes) => 6,
        (_, 5) if has_many_registers(lanes) => 4,
        (8, 1..=2) => 6,
        (4, 1..=2) => 4,
        // Twelve sums would need every register, and then the compiler spills.
        (8 | 4, 3) => 3,
        (8 | 4, 4) => 2,
        (_, 8) => 1,
        _ => 0,
    }
}

/// Whether a tile also exists in a form for plain matrices. Only those that do the bulk of a
/// product are worth the code.
const fn has_even_tile(lanes: usize, rows: usize, vectors: usize) -> bool {
    (lanes > 4 || has_many_registers(lanes))
        && vectors >= 2
        && vectors <= panel_vectors(lanes) + 1
        && rows + 1 >= max_rows(lanes, vectors)
        && rows > 2
}

/// Steps along the depth in one turn of the main loop.
pub(super) const UNROLL: usize = 4;
/// Values in a cache line.
pub(crate) const LINE: usize = 16;

/// Cache lines that one turn of the main loop prefetches: as many as it uses of a panel, over four.
const fn prefetches(lanes: usize) -> usize {
    (panel_vectors(lanes) * lanes).div_ceil(LINE)
}

/// A column of tiles. All strides and offsets count values.
pub(crate) struct Strip<'a> {
    /// Row `r` meets `left[left_rows[r] + segment + i * step]` for each segment and `i < run`.
    pub left: *const f32,
    pub left_rows: *const usize,
    /// Promises that those rows are so far apart, and that `out_rows` are consecutive.
    pub spacing: Option<usize>,
    pub segments: &'a [usize],
    pub run: usize,
    pub step: usize,
    /// The strip's first column in the right operand, whose rows must hold whole vectors.
    pub right: *const f32,
    pub right_stride: usize,
    /// From one panel to the next, for the tiles that span several.
    pub panel_stride: usize,
    /// Row `r` of the results is row `out_rows[r]` of the sink.
    pub sink: Sink,
    pub out_rows: *const usize,
    /// The strip's results are `columns` wide, and start at `column` of the output and epilogue.
    pub column: usize,
    pub columns: usize,
    /// Memory that is needed next, and the values to move on after each prefetch.
    pub ahead: *const f32,
    pub ahead_step: usize,
}

impl<'a> Strip<'a> {
    /// A strip with contiguous runs, whose addresses and width are still to be set.
    #[inline(always)]
    pub fn new(segments: &'a [usize], run: usize, sink: Sink) -> Self {
        Strip {
            left: null(),
            left_rows: null(),
            spacing: None,
            segments,
            run,
            step: 1,
            right: null(),
            right_stride: 0,
            panel_stride: 0,
            sink,
            out_rows: null(),
            column: 0,
            columns: 0,
            // Prefetching an unmapped address is slow.
            ahead: segments.as_ptr().cast(),
            ahead_step: 0,
        }
    }

    /// How many times the main loop turns in a strip of the given size.
    #[inline(always)]
    pub fn turns<S: Simd>(rows: usize, depth: usize) -> usize {
        rows.div_ceil(max_rows(S::LANES, 1)) * (depth / UNROLL)
    }

    /// Spreads the prefetching of `values` values evenly over `turns` turns, as far as they reach.
    #[inline(always)]
    pub fn pace<S: Simd>(&mut self, values: usize, turns: usize) {
        self.ahead_step = values
            .div_ceil(turns.max(1))
            .min(prefetches(S::LANES) * LINE);
    }

    /// Computes the first `rows` rows, in tiles of nearly equal height.
    ///
    /// # Safety
    /// Every address that the fields describe must be valid for those rows, and the width must be
    /// one that [`max_rows`] lists.
    #[inline(always)]
    pub unsafe fn compute<S: Simd>(&mut self, simd: S, rows: usize) {
        // SAFETY: passed on from the caller.
        unsafe {
            match self.columns.div_ceil(S::LANES) {
                1 => self.compute_at::<S, 1>(simd, rows),
                2 => self.compute_at::<S, 2>(simd, rows),
                3 => self.compute_at::<S, 3>(simd, rows),
                4 => self.compute_at::<S, 4>(simd, rows),
                5 => self.compute_at::<S, 5>(simd, rows),
                _ => self.compute_at::<S, 8>(simd, rows),
            }
        }
    }

    /// [`Strip::compute`] at a width of `V` vectors.
    #[inline(always)]
    unsafe fn compute_at<S: Simd, const V: usize>(&mut self, simd: S, rows: usize) {
        let most = max_rows(S::LANES, V).max(1);
        let tiles = rows.div_ceil(most);
        // SAFETY: in each case the tiles add up to `rows` rows.
        unsafe {
            if tiles == 1 {
                self.tiles_of::<S, V>(simd, rows, 0, 1);
            } else {
                let height = if tiles * most - rows <= tiles {
                    most
                } else {
                    rows.div_ceil(tiles)
                };
                let lower = height * tiles - rows;
                self.tiles_of::<S, V>(simd, height, 0, tiles - lower);
                self.tiles_of::<S, V>(simd, height - 1, (tiles - lower) * height, lower);
            }
        }
    }

    /// Computes `count` tiles of `height` rows from row `first` on.
    unsafe fn tiles_of<S: Simd, const V: usize>(
        &mut self,
        simd: S,
        height: usize,
        first: usize,
        count: usize,
    ) {
        macro_rules! choose {
            ($($rows:literal)*) => {
                match height {
                    _ if count == 0 => {}
                    $($rows => if const { $rows <= max_rows(S::LANES, V) } {
                        if const { has_even_tile(S::LANES, $rows, V) } && let Some(spacing) = self.even_spacing::<S, V>() {
                            return simd.vectorize(
                                #[inline(always)]
                                // SAFETY: the caller vouches for these rows.
                                move || unsafe { self.even_tiles::<S, $rows, V>(simd, first, count, spacing) },
                            );
                        }
                        simd.vectorize(
                            #[inline(always)]
                            move || for index in 0..count {
                                // SAFETY: the caller vouches for these rows.
                                unsafe { self.tile::<S, $rows, V>(simd, first + index * $rows) }
                            },
                        )
                    },)*
                    _ => unreachable!("no tile has {height} rows"),
                }
            };
        }
        choose!(1 2 3 4 5 6)
    }

    /// The spacing of the rows, if the strip is a product of plain matrices in whole turns and vectors.
    #[inline(always)]
    fn even_spacing<S: Simd, const V: usize>(&self) -> Option<usize> {
        let whole =
            self.columns == V * S::LANES && self.run >= UNROLL && self.run.is_multiple_of(UNROLL);
        self.spacing.filter(|_| {
            whole && self.segments.len() == 1 && self.step == 1 && self.right_stride == self.columns
        })
    }

    /// Computes tiles of a strip that has an [even spacing](Strip::even_spacing). They take a third
    /// of the set-up of the general tile, which counts when the depth is small.
    #[inline(always)]
    unsafe fn even_tiles<S: Simd, const R: usize, const V: usize>(
        &mut self,
        s: S,
        first: usize,
        count: usize,
        spacing: usize,
    ) {
        let offsets = std::array::from_fn(|v| v * S::LANES);
        let (mut ahead, ahead_step) = (self.ahead, self.ahead_step);
        // SAFETY: the caller vouches for every address that the fields describe.
        unsafe {
            let mut left = self.left.add(*self.left_rows.add(first) + self.segments[0]);
            let (start, end) = (
                *self.out_rows.add(first),
                self.right.wrapping_add(self.run * V * S::LANES),
            );
            for row in (0..count).map(|index| start + index * R) {
                for r in 0..R {
                    self.sink.prefetch::<S, V>(s, row + r, self.column);
                }
                let mut sums = [[s.zero(); V]; R];
                let (mut right, mut at) = (self.right, left);
                loop {
                    let rows = std::array::from_fn(|r| at.add(r * spacing));
                    turn(s, &mut sums, rows, 0, (right, V * S::LANES), offsets, ahead);
                    (at, ahead) = (at.add(UNROLL), ahead.wrapping_add(ahead_step));
                    right = right.wrapping_add(UNROLL * V * S::LANES);
                    if right == end {
                        break;
                    }
                }
                self.sink.store(
                    s,
                    sums,
                    std::array::from_fn(|r| row + r),
                    self.column,
                    S::LANES,
                );
                left = left.wrapping_add(R * spacing);
            }
        }
        self.ahead = ahead;
    }

    /// Computes the `R` rows from `first` on.
    #[inline(always)]
    unsafe fn tile<S: Simd, const R: usize, const V: usize>(&mut self, s: S, first: usize) {
        let panel = panel_vectors(S::LANES);
        let panel = if V > panel + 1 { panel } else { V };
        let width = panel * S::LANES;
        // SAFETY: the caller vouches for every address that the fields describe.
        unsafe {
            let mut rows = [self.left; R];
            for (r, row) in rows.iter_mut().enumerate() {
                *row = row.add(*self.left_rows.add(first + r));
            }
            let mut offsets = [0; V];
            for (v, offset) in offsets.iter_mut().enumerate() {
                *offset = v / panel * self.panel_stride + v % panel * S::LANES;
            }
            for row in self.rows::<R>(first) {
                self.sink.prefetch::<S, V>(s, row, self.column);
            }

            let mut sums = [[s.zero(); V]; R];
            let (mut right, mut ahead) = (self.right, self.ahead);
            let dense = self.step == 1 && self.right_stride == width;
            let unrolled = if dense { self.run / UNROLL * UNROLL } else { 0 };
            for &segment in self.segments {
                let mut at = segment;
                while at != segment + unrolled {
                    turn(s, &mut sums, rows, at, (right, width), offsets, ahead);
                    ahead = ahead.wrapping_add(self.ahead_step);
                    at += UNROLL;
                    right = right.wrapping_add(UNROLL * width);
                }
                for _ in unrolled..self.run {
                    multiply_add(s, &mut sums, rows, at, right, offsets);
                    at = at.wrapping_add(self.step);
                    right = right.wrapping_add(self.right_stride);
                }
            }
            self.ahead = ahead;

            if self.columns == V * S::LANES {
                self.sink
                    .store(s, sums, self.rows(first), self.column, S::LANES);
            } else {
                let mut spilled = [[[s.zero()]; R]; V];
                for (v, vectors) in spilled.iter_mut().enumerate() {
                    for r in 0..R {
                        vectors[r] = [sums[r][v]];
                    }
                }
                self.store_ragged::<S, R>(s, &spilled, first);
            }
        }
    }

    /// Stores a tile whose last vector is not full. Tiles of all widths share it, to save code.
    #[inline(always)]
    unsafe fn store_ragged<S: Simd, const R: usize>(
        &self,
        s: S,
        spilled: &[[[S::Vector; 1]; R]],
        first: usize,
    ) {
        s.vectorize(
            #[inline(always)]
            move || {
                for (v, &sums) in spilled.iter().enumerate() {
                    let lanes = S::LANES.min(self.columns - v * S::LANES);
                    // SAFETY: these are the tile's rows, and lanes within its columns.
                    unsafe {
                        self.sink.store(
                            s,
                            sums,
                            self.rows(first),
                            self.column + v * S::LANES,
                            lanes,
                        )
                    };
                }
            },
        );
    }

    /// The sink's rows for a tile.
    #[inline(always)]
    unsafe fn rows<const R: usize>(&self, first: usize) -> [usize; R] {
        // SAFETY: the caller vouches for the table of rows.
        unsafe { self.out_rows.add(first).cast::<[usize; R]>().read() }
    }
}

/// One turn of the main loop, over contiguous values of each row and rows of `width` on the right.
#[inline(always)]
unsafe fn turn<S: Simd, const R: usize, const V: usize>(
    s: S,
    sums: &mut [[S::Vector; V]; R],
    rows: [*const f32; R],
    at: usize,
    (right, width): (*const f32, usize),
    offsets: [usize; V],
    ahead: *const f32,
) {
    for line in 0..prefetches(S::LANES) {
        s.prefetch_far(ahead.wrapping_add(line * LINE));
    }
    for step in 0..UNROLL {
        // SAFETY: the caller vouches for `UNROLL` steps.
        unsafe { multiply_add(s, sums, rows, at + step, right.add(step * width), offsets) };
    }
}

/// One step along the depth.
#[inline(always)]
unsafe fn multiply_add<S: Simd, const R: usize, const V: usize>(
    s: S,
    sums: &mut [[S::Vector; V]; R],
    rows: [*const f32; R],
    at: usize,
    right: *const f32,
    offsets: [usize; V],
) {
    // Only the shorter side fits in the registers beside the sums, so it is loaded first.
    // SAFETY: the caller vouches for `at` in each row, and for a vector at each offset.
    unsafe {
        if V <= R {
            let mut vectors = [s.zero(); V];
            for v in 0..V {
                vectors[v] = s.read(right.add(offsets[v]));
            }
            for r in 0..R {
                let value = s.splat(*rows[r].add(at));
                for v in 0..V {
                    sums[r][v] = s.fma(value, vectors[v], sums[r][v]);
                }
            }
        } else {
            let mut values = [s.zero(); R];
            for r in 0..R {
                values[r] = s.splat(*rows[r].add(at));
            }
            for v in 0..V {
                let vector = s.read(right.add(offsets[v]));
                for r in 0..R {
                    sums[r][v] = s.fma(values[r], vector, sums[r][v]);
                }
            }
        }
    }
}
