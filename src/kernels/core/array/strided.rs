//! Reads a tensor in any order that strides can describe: slices, transposes, tiles and reversals.

use std::ops::Range;

use millrace_exec::Context;
use millrace_tensor::{Cell, Dims, Result, Shape, Tensor, with_cell};
use smallvec::SmallVec;

use super::copy::{Block, assemble};

/// The distance in elements between neighbours along each axis of a row-major tensor.
#[inline]
pub fn strides(dims: &[usize]) -> Dims {
    let mut strides = Dims::from_slice(dims);
    let mut stride = 1;
    for entry in strides.iter_mut().rev() {
        stride *= std::mem::replace(entry, stride);
    }
    strides
}

/// Nested loops over a source's elements, outermost first, with as few levels as will do.
#[derive(Default)]
pub struct Walk {
    start: usize,
    lens: SmallVec<[usize; 8]>,
    strides: SmallVec<[isize; 8]>,
}

impl Walk {
    /// Adds an inner loop over `len` indices, `step` apart from `first`, of an axis with this
    /// `stride`. The indices must be on the axis.
    #[inline]
    pub fn along(&mut self, stride: usize, first: usize, len: usize, step: isize) {
        // A result that is empty or too large is never walked, so its numbers may wrap.
        self.start = self.start.wrapping_add(first.wrapping_mul(stride));
        if len == 1 {
            return;
        }
        let stride = (stride as isize).wrapping_mul(step);
        match (self.lens.last_mut(), self.strides.last_mut()) {
            (Some(outer_len), Some(outer)) if *outer == stride.wrapping_mul(len as isize) => {
                (*outer_len, *outer) = (outer_len.wrapping_mul(len), stride);
            }
            _ => {
                self.lens.push(len);
                self.strides.push(stride);
            }
        }
    }

    /// Adds an inner loop over a whole axis.
    #[inline]
    pub fn whole(&mut self, stride: usize, len: usize) {
        self.along(stride, 0, len, 1);
    }

    /// Adds an inner loop that stays in place.
    #[inline]
    pub fn repeat(&mut self, times: usize) {
        self.whole(0, times);
    }

    /// The elements visited, as a tensor of shape `dims`: a view if they are one contiguous run.
    pub fn read(&self, cx: &Context<'_>, source: &Tensor, dims: &[usize]) -> Result<Tensor> {
        if Shape::new(dims)?.elements() == 0 {
            return cx.alloc(source.dtype(), dims);
        }
        match (&self.lens[..], &self.strides[..]) {
            ([], _) | (_, [1]) => source.view(self.start, dims),
            (_, &[step]) => assemble(cx, source.dtype(), dims, 1, &|range, target| {
                let from = self.start.wrapping_add_signed(range.start as isize * step);
                let run = Block::run(0, from, range.len());
                target.copy(source, Block { step, ..run })
            }),
            _ => self.read_rows(cx, source, dims),
        }
    }

    /// Whether the elements visited are one run, in order.
    pub fn is_contiguous(&self) -> bool {
        matches!(self.strides[..], [] | [1])
    }

    /// The reverse of [`Walk::read`]: gives the elements visited the values of `source`, which
    /// has one for each.
    pub fn write(&self, target: &mut Tensor, source: &Tensor) -> Result<()> {
        with_cell!(source.dtype(), T => self.write_cells::<T>(target.cells_mut()?, source.cells()?))
    }

    fn write_cells<T: Cell>(&self, target: &mut [T], source: &[T]) -> Result<()> {
        let step = match (source, self.strides.last()) {
            ([], _) => return Ok(()),
            (_, None) => return target[self.start].assign(&source[0]),
            (_, Some(&step)) => step,
        };
        for_each_stretch(&self.lens, 0..source.len(), |index, done, len| {
            let (mut at, run) = (self.position(index), &source[done..][..len]);
            if step == 1 {
                return T::assign_all(&mut target[at..][..len], run);
            }
            for value in run {
                target[at].assign(value)?;
                at = at.wrapping_add_signed(step);
            }
            Ok(())
        })
    }

    /// Where the outer loops stand at `index`.
    #[inline]
    fn position(&self, index: &[usize]) -> usize {
        let offsets = index.iter().zip(&self.strides);
        let offset = offsets.map(|(&at, stride)| at as isize * stride).sum();
        self.start.wrapping_add_signed(offset)
    }

    /// The two innermost loops make blocks.
    fn read_rows(&self, cx: &Context<'_>, source: &Tensor, dims: &[usize]) -> Result<Tensor> {
        let last = self.lens.len() - 1;
        let len = self.lens[last];
        assemble(cx, source.dtype(), dims, len, &|range, target| {
            for_each_stretch(&self.lens[..last], range, |index, done, rows| {
                let block = Block {
                    rows,
                    from_stride: self.strides[last - 1],
                    step: self.strides[last],
                    ..Block::run(done * len, self.position(index), len)
                };
                target.copy(source, block)
            })
        })
    }
}

/// Cuts a range of the row-major positions of `lens` into stretches along the last axis, and calls
/// `visit(first index, positions before it in the range, length)`. No entry of `lens` may be 0.
#[inline]
pub fn for_each_stretch(
    lens: &[usize],
    range: Range<usize>,
    mut visit: impl FnMut(&[usize], usize, usize) -> Result<()>,
) -> Result<()> {
    let mut index = SmallVec::<[usize; 8]>::from_slice(lens);
    let (index, mut rest) = (&mut index[..], range.start);
    for at in index.iter_mut().rev() {
        (*at, rest) = (rest % *at, rest / *at);
    }
    let (last, mut done) = (lens.len() - 1, 0);
    while done < range.len() {
        let count = (lens[last] - index[last]).min(range.len() - done);
        visit(index, done, count)?;
        done += count;
        index[last] = 0;
        for (at, &len) in index[..last].iter_mut().zip(lens).rev() {
            *at += 1;
            if *at < len {
                break;
            }
            *at = 0;
        }
    }
    Ok(())
}
