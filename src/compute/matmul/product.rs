//! The `f32` product: checking its arguments, choosing a method and sharing it between threads.

use std::ops::Range;

use super::panels::{packed_len, panel_columns, panel_count};
use super::tile::has_many_registers;
use super::transposed::{DOT_ROWS, dots, swapped, swapped_len};
use super::{Grid, Job, Matrix, Right, Target, Wide, packing_len};
use crate::epilogue::holds;
use crate::simd::{Level, Simd, with_simd};
use crate::{Epilogue, Rows, ThreadPool};

/// The fewest rows that are worth a task: fewer would not make up for fetching the right operand.
const TASK_ROWS: usize = 24;
/// The most values of the left operand for which the operands are swapped; they must stay in cache.
const SWAPPED_LEFT: usize = 128 * 1024;

/// At the portable level, a raw product with no size below this goes to `matrixmultiply`, which has
/// kernels for instruction sets that have no level here.
const LIBRARY_SIZE: usize = 32;
const PORTABLE_LANES: usize = 4;

/// The sizes of the product of a `rows` by `depth` matrix and a `depth` by `columns` one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Product {
    /// Rows of the left operand and the result.
    pub rows: usize,
    /// Terms in each sum.
    pub depth: usize,
    /// Columns of the right operand and the result.
    pub columns: usize,
}

/// The rough cost of a product, for [`ThreadPool::task_count`]. Fetching the right operand costs
/// about as much as two more rows.
#[inline]
pub(crate) fn cycles(rows: usize, depth: usize, columns: usize) -> usize {
    rows.saturating_add(2)
        .saturating_mul(depth.saturating_add(4))
        .saturating_mul(columns)
        / 16
}

/// Part `index` of `0..total`, cut into `parts` nearly equal ones.
#[inline]
pub(crate) fn share(total: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| index * (total / parts) + index * (total % parts) / parts;
    start(index)..start(index + 1)
}

impl Product {
    /// Scratch for each thread when the right operand is raw. A packed one needs none.
    #[inline]
    pub fn scratch_len(&self) -> usize {
        let swapped = if self.suits_swapping() {
            swapped_len(self.rows, self.depth)
        } else {
            0
        };
        packing_len(self.depth, self.columns).max(swapped)
    }

    /// Whether moving the left operand and the result costs much less than packing the right one.
    #[inline]
    fn suits_swapping(&self) -> bool {
        let moved = self
            .rows
            .saturating_mul(self.depth.saturating_add(self.columns));
        self.rows.saturating_mul(self.depth) <= SWAPPED_LEFT
            && moved < self.depth.saturating_mul(self.columns) / 2
    }

    /// Writes `epilogue(left * right)` to rows of `out` that are `stride` apart. `scratch` holds
    /// [`Product::scratch_len`] values for each of the pool's threads.
    ///
    /// # Panics
    /// If a slice is too short, or the output's rows overlap.
    #[inline]
    pub fn run(
        &self,
        pool: &ThreadPool,
        (left, right): (Matrix, Right),
        epilogue: &Epilogue,
        out: &mut [f32],
        stride: usize,
        scratch: &mut [f32],
    ) {
        self.start(Some(pool), (left, right), epilogue, out, stride, scratch);
    }

    /// [`Product::run`] on the calling thread alone, with one thread's scratch.
    #[inline]
    pub fn run_here(
        &self,
        operands: (Matrix, Right),
        epilogue: &Epilogue,
        out: &mut [f32],
        stride: usize,
        scratch: &mut [f32],
    ) {
        self.start(None, operands, epilogue, out, stride, scratch);
    }

    /// Fills `out` with contiguous results, one for each pair that `operands(index)` gives. The
    /// epilogue sees them as one tall matrix.
    ///
    /// # Panics
    /// If a slice is too short.
    pub fn run_batch<'a>(
        &self,
        pool: &ThreadPool,
        operands: impl Fn(usize) -> (Matrix<'a>, Right<'a>) + Sync,
        epilogue: &Epilogue,
        out: &mut [f32],
        scratch: &mut [f32],
    ) {
        let size = self.rows.saturating_mul(self.columns);
        let count = out.len().checked_div(size).unwrap_or(0);
        let epilogue = |index: usize| epilogue.at(index * self.rows, 0);
        // Whole products go to the threads if that keeps them about equally busy.
        if count.is_multiple_of(pool.threads()) || count >= 4 * pool.threads() {
            let cost = cycles(self.rows, self.depth, self.columns);
            pool.split_with_scratch(
                count,
                cost,
                Rows::new(out, size),
                scratch,
                |range, out, scratch| {
                    for (index, out) in range.zip(out.chunks_mut(size)) {
                        self.run_here(
                            operands(index),
                            &epilogue(index),
                            out,
                            self.columns,
                            scratch,
                        );
                    }
                },
            );
        } else {
            for (index, out) in out.chunks_exact_mut(size).enumerate() {
                self.run(
                    pool,
                    operands(index),
                    &epilogue(index),
                    out,
                    self.columns,
                    scratch,
                );
            }
        }
    }

    fn start(
        &self,
        pool: Option<&ThreadPool>,
        (left, right): (Matrix, Right),
        epilogue: &Epilogue,
        out: &mut [f32],
        stride: usize,
        scratch: &mut [f32],
    ) {
        let Product {
            rows,
            depth,
            columns,
        } = *self;
        if rows == 0 || columns == 0 {
            return;
        }
        let right_holds = match right {
            Right::Packed(packed) => packed.len() >= packed_len(depth, columns),
            Right::Raw(matrix) => matrix.holds([depth, columns]),
        };
        let out_holds = stride >= columns && holds(out.len(), [rows, columns], [stride, 1]);
        assert!(
            left.holds([rows, depth]) && right_holds && out_holds,
            "a slice is too short for {self:?}"
        );
        epilogue.check(rows, columns);
        let target = Target {
            data: out.as_mut_ptr(),
            rows: Grid::line(1),
            stride,
        };
        let job = Job {
            left: left.as_left(depth),
            right,
            target,
            cached: false,
            accumulate: false,
            epilogue,
        };
        let checked = Checked {
            product: *self,
            left,
            job,
        };
        with_simd!(Level::current(), |s| match pool
            .map(|pool| (pool, pool.task_count(cycles(rows, depth, columns), 1)))
        {
            Some((pool, tasks @ 2..)) => checked.share_out(s, pool, tasks, scratch),
            // SAFETY: this is the whole product, and only this thread works on it.
            _ => unsafe { checked.compute(s, 0..rows, 0..columns, scratch) },
        });
    }
}

/// A product whose slices are known to be long enough.
struct Checked<'a> {
    product: Product,
    left: Matrix<'a>,
    job: Job<'a>,
}

impl Checked<'_> {
    /// Cuts the longer side first, so that the threads share the smaller operand.
    fn share_out<S: Simd>(&self, s: S, pool: &ThreadPool, mut tasks: usize, scratch: &mut [f32]) {
        let Product { rows, columns, .. } = self.product;
        if matches!(self.job.right, Right::Raw(_)) {
            // Each task packs for itself.
            tasks = tasks.min(pool.threads());
        }
        let panels = panel_count(S::LANES, columns);
        let units = [rows.div_ceil(TASK_ROWS), panels];
        let (major, minor) = if rows > columns { (0, 1) } else { (1, 0) };
        let mut parts = [1, 1];
        parts[major] = tasks.min(units[major]);
        parts[minor] = tasks.div_ceil(parts[major]).min(units[minor]);
        pool.split_with_scratch(
            parts[0] * parts[1],
            usize::MAX,
            (),
            scratch,
            |tasks, (), scratch| {
                for task in tasks {
                    let mut index = [0, 0];
                    (index[major], index[minor]) = (task / parts[minor], task % parts[minor]);
                    let columns =
                        panel_columns(S::LANES, columns, share(panels, parts[1], index[1]));
                    // SAFETY: tasks have separate parts of the product, in whole panels.
                    unsafe { self.compute(s, share(rows, parts[0], index[0]), columns, scratch) };
                }
            },
        );
    }

    /// Computes some rows of whole panels.
    ///
    /// # Safety
    /// They must be within the product, and no other thread may use them meanwhile.
    #[inline(always)]
    unsafe fn compute<S: Simd>(
        &self,
        s: S,
        rows: Range<usize>,
        columns: Range<usize>,
        scratch: &mut [f32],
    ) {
        // SAFETY: the slices were checked, and the caller vouches for the ranges.
        unsafe {
            if let Right::Raw(right) = self.job.right
                && right.strides[0] == 1
                && self.product.depth >= S::LANES
                && self.compute_transposed(s, right, rows.clone(), columns.clone(), scratch)
            {
                return;
            }
            if let Right::Raw(right) = self.job.right
                && S::LANES == PORTABLE_LANES
                && !has_many_registers(S::LANES)
                && self.product.depth.min(rows.len()).min(columns.len()) >= LIBRARY_SIZE
            {
                let part = Product {
                    rows: rows.len(),
                    columns: columns.len(),
                    ..self.product
                };
                let (left, right) = (self.left.at(rows.start, 0), right.at(0, columns.start));
                f32::multiply(
                    part,
                    left,
                    right,
                    self.results(rows.start, columns.start),
                    self.job.target.stride,
                );
                return self.finish(s, rows, columns);
            }
            self.job.compute(s, rows, columns, scratch);
        }
    }

    /// The address of a result.
    fn results(&self, row: usize, column: usize) -> *mut f32 {
        self.job
            .target
            .data
            .wrapping_add(row * self.job.target.stride + column)
    }

    /// Applies the epilogue to sums that are in place.
    unsafe fn finish<S: Simd>(&self, s: S, rows: Range<usize>, columns: Range<usize>) {
        for row in rows {
            // SAFETY: the caller owns these results.
            let sums = unsafe {
                std::slice::from_raw_parts_mut(self.results(row, columns.start), columns.len())
            };
            self.job.epilogue.at(row, columns.start).apply(s, sums);
        }
    }

    /// [`Checked::compute`] for a `right` that is contiguous along the depth. Returns false if it
    /// is better packed.
    unsafe fn compute_transposed<S: Simd>(
        &self,
        s: S,
        right: Matrix,
        rows: Range<usize>,
        columns: Range<usize>,
        scratch: &mut [f32],
    ) -> bool {
        let (left, depth) = (self.left.at(rows.start, 0), self.product.depth);
        let (data, stride) = (self.results(rows.start, 0), self.job.target.stride);
        // SAFETY: every access is to the caller's rows and columns.
        unsafe {
            let finish = |columns| self.finish(s, rows.clone(), columns);
            let (turned, out) = (
                right.at(0, columns.start).transposed(),
                data.add(columns.start),
            );
            if left.strides[1] == 1 && rows.len() <= DOT_ROWS {
                dots(
                    s,
                    left,
                    turned,
                    [rows.len(), depth, columns.len()],
                    out,
                    [stride, 1],
                );
                finish(columns);
            } else if left.strides[1] == 1 && columns.len() <= DOT_ROWS {
                dots(
                    s,
                    turned,
                    left,
                    [columns.len(), depth, rows.len()],
                    out,
                    [1, stride],
                );
                finish(columns);
            } else if self.product.suits_swapping() {
                let target = Target {
                    data,
                    ..self.job.target
                };
                swapped(
                    s,
                    (left, right),
                    [rows.len(), depth],
                    columns,
                    target,
                    scratch,
                    finish,
                );
            } else {
                return false;
            }
        }
        true
    }
}
