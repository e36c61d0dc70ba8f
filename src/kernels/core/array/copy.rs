//! The only loops of data movement that depend on the element type.
//!
//! An op describes its result as [`Block`]s, in code that is compiled once, and a [`Target`]
//! copies them.

use std::ops::Range;
use std::sync::OnceLock;

use millrace_compute::ThreadPool;
use millrace_compute::transpose::transpose;
use millrace_exec::Context;
use millrace_tensor::{Cell, DType, Result, Tensor, with_cell};

/// Roughly what a core copies in a cycle, for deciding whether to share a copy.
const BYTES_PER_CYCLE: usize = 16;

/// Narrower matrices have no whole tile for the blocked transpose.
const SMALLEST_TILED_SIDE: usize = 8;

/// A matrix of elements to copy. Positions and strides count elements.
#[derive(Clone, Copy)]
pub struct Block {
    /// How many rows there are.
    pub rows: usize,
    /// The length of a row, which is contiguous in the target.
    pub len: usize,
    /// Where the first row goes.
    pub to: usize,
    /// The distance between rows in the target.
    pub to_stride: usize,
    /// Where the first row starts in the source.
    pub from: usize,
    /// The distance between rows in the source.
    pub from_stride: isize,
    /// The distance in the source between neighbours in a row: 0 repeats one element.
    pub step: isize,
}

impl Block {
    /// One contiguous run.
    pub fn run(to: usize, from: usize, len: usize) -> Self {
        Self {
            rows: 1,
            len,
            to,
            to_stride: len,
            from,
            from_stride: len as isize,
            step: 1,
        }
    }

    /// A run filled with the source's first element.
    pub fn fill(to: usize, len: usize) -> Self {
        Self {
            from_stride: 0,
            step: 0,
            ..Self::run(to, 0, len)
        }
    }

    /// The same row `rows` times, `to_stride` apart in the target.
    pub fn in_rows(self, rows: usize, to_stride: usize) -> Self {
        Self {
            rows,
            to_stride,
            ..self
        }
    }
}

/// The part of a result that one task writes. Positions count from the start of that part.
pub trait Target {
    /// Copies a block of `source`.
    fn copy(&mut self, source: &Tensor, block: Block) -> Result<()>;

    /// Copies the runs of `len` elements at `starts` in `source`, one after another from `to`.
    fn gather(&mut self, source: &Tensor, starts: &[usize], len: usize, to: usize) -> Result<()>;
}

/// Writes a range of a result's rows.
type Writer<'a> = &'a (dyn Fn(Range<usize>, &mut dyn Target) -> Result<()> + Sync);

/// Makes a tensor whose rows of `width` elements `write` must fill, on several threads if it is
/// large. An empty tensor needs no call.
pub fn assemble(
    cx: &Context<'_>,
    dtype: DType,
    dims: &[usize],
    width: usize,
    write: Writer<'_>,
) -> Result<Tensor> {
    let mut output = cx.alloc(dtype, dims)?;
    if output.is_empty() {
        return Ok(output);
    }
    let pool = cx.pool();
    if dtype.size() == Some(size_of::<u32>()) {
        share(pool, output.cells_mut()?, width, &|rows, cells| {
            write(rows, &mut Words { cells, pool })
        })?;
    } else {
        with_cell!(dtype, T => {
            share::<T>(pool, output.cells_mut()?, width, &|rows, mut cells| write(rows, &mut cells))
        })?;
    }
    Ok(output)
}

/// Lets `write` change a unique tensor, on the calling thread.
pub fn overwrite(
    tensor: &mut Tensor,
    write: &mut dyn FnMut(&mut dyn Target) -> Result<()>,
) -> Result<()> {
    with_cell!(tensor.dtype(), T => write(&mut tensor.cells_mut::<T>()?))
}

type TypedWriter<'a, T> = &'a (dyn Fn(Range<usize>, &mut [T]) -> Result<()> + Sync);

fn share<T: Cell>(
    pool: &ThreadPool,
    cells: &mut [T],
    width: usize,
    write: TypedWriter<'_, T>,
) -> Result<()> {
    // Rows may be a single element, so tasks are made of groups whose cost is a whole number.
    let group = BYTES_PER_CYCLE.div_ceil(width * size_of::<T>());
    let cost = group * width * size_of::<T>() / BYTES_PER_CYCLE;
    let rows = cells.len() / width;
    if pool.task_count(rows / group, cost) == 1 {
        return write(0..rows, cells);
    }
    let failure = OnceLock::new();
    pool.split_rows(cells, group * width, cost, |groups, part| {
        if let Err(error) = write(groups.start * group..rows.min(groups.end * group), part) {
            failure.get_or_init(|| error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

impl<T: Cell> Target for &mut [T] {
    fn copy(&mut self, source: &Tensor, block: Block) -> Result<()> {
        let source = source.cells::<T>()?;
        let Block { len, step, .. } = block;
        if len == 0 {
            return Ok(());
        }
        let mut from = block.from;
        for row in 0..block.rows {
            let to = &mut self[block.to + row * block.to_stride..][..len];
            match step {
                1 => copy_run(to, &source[from..][..len])?,
                0 => {
                    let value = &source[from];
                    to.iter_mut().try_for_each(|to| to.assign(value))?;
                }
                _ => {
                    let mut at = from;
                    for to in to {
                        to.assign(&source[at])?;
                        at = at.wrapping_add_signed(step);
                    }
                }
            }
            from = from.wrapping_add_signed(block.from_stride);
        }
        Ok(())
    }

    fn gather(&mut self, source: &Tensor, starts: &[usize], len: usize, to: usize) -> Result<()> {
        let source = source.cells::<T>()?;
        (self[to..].chunks_exact_mut(len).zip(starts))
            .try_for_each(|(to, &start)| copy_run(to, &source[start..][..len]))
    }
}

/// Copies a run that is not empty. A short one takes two moves of fixed size, which may overlap,
/// in place of a call to `memcpy`.
#[inline(always)]
pub(super) fn copy_run<T: Cell>(to: &mut [T], from: &[T]) -> Result<()> {
    match to.len() {
        1 => to[0].assign(&from[0]),
        2..4 => copy_ends::<T, 2>(to, from),
        4..8 => copy_ends::<T, 4>(to, from),
        8..=16 if size_of::<T>() <= 8 => copy_ends::<T, 8>(to, from),
        _ => T::assign_all(to, from),
    }
}

#[inline(always)]
fn copy_ends<T: Cell, const N: usize>(to: &mut [T], from: &[T]) -> Result<()> {
    let last = to.len() - N;
    T::assign_all(&mut to[..N], &from[..N])?;
    T::assign_all(&mut to[last..][..N], &from[last..][..N])
}

/// A target of four-byte elements, for which there is a blocked transpose.
struct Words<'a> {
    cells: &'a mut [u32],
    pool: &'a ThreadPool,
}

impl Target for Words<'_> {
    fn copy(&mut self, source: &Tensor, block: Block) -> Result<()> {
        let is_transpose = block.from_stride == 1 && block.step > 1;
        if !is_transpose || block.rows.min(block.len) < SMALLEST_TILED_SIDE {
            return self.cells.copy(source, block);
        }
        transpose(
            self.pool,
            [block.len, block.rows],
            &source.cells()?[block.from..],
            block.step as usize,
            bytemuck::cast_slice_mut(&mut self.cells[block.to..]),
            block.to_stride,
        );
        Ok(())
    }

    fn gather(&mut self, source: &Tensor, starts: &[usize], len: usize, to: usize) -> Result<()> {
        self.cells.gather(source, starts, len, to)
    }
}
