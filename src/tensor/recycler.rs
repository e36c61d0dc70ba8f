//! Reuse of buffers from step to step and from run to run.

use triomphe::Arc;

use crate::buffer::Content;
use crate::{ALIGNMENT, Buffer, DType, Result, Shape, Tensor};

/// How many times too large a reused buffer may be. A looser fit lets a network whose layers
/// shrink stay in a few buffers; the bound limits what a long-lived tensor can waste.
const LOOSEST_FIT: usize = 4;

/// The most buffers kept, which bounds the search.
const MOST_SPARES: usize = 256;

/// Rounds a large count up by at most a quarter. A slightly larger input then fits the buffers that
/// there are, whereas new ones would cost a page fault for every page.
fn with_headroom(elements: usize) -> usize {
    match elements.checked_ilog2() {
        Some(bits @ 12..) => elements.next_multiple_of(1 << (bits - 2)),
        _ => elements,
    }
}

struct Spare {
    len: usize,
    /// Whether it came back since the last [`Recycler::trim`].
    recent: bool,
    buffer: Arc<Buffer>,
}

/// Keeps the buffers of tensors that are no longer needed, and makes new tensors from them.
#[derive(Default)]
pub struct Recycler {
    /// The last to come back, and so the likeliest to be in cache, is last.
    spares: Vec<Spare>,
}

impl Recycler {
    /// A unique tensor. Numbers in it are arbitrary; strings and objects are empty.
    #[inline]
    pub fn tensor(&mut self, dtype: DType, dims: &[usize]) -> Result<Tensor> {
        let shape = Shape::new(dims)?;
        let Some(bytes) = dtype
            .size()
            .and_then(|size| size.checked_mul(shape.elements()))
        else {
            return Tensor::zeros(dtype, dims).or_else(|_| {
                self.spares.clear();
                Tensor::zeros(dtype, dims)
            });
        };
        let buffer = match self.take(bytes) {
            Some(buffer) => buffer,
            None => Arc::new(self.fresh(dtype, &shape)?),
        };
        Ok(Tensor {
            buffer,
            offset: 0,
            shape,
            dtype,
        })
    }

    /// Keeps the tensor's buffer, if nothing else uses it.
    #[inline]
    pub fn recycle(&mut self, tensor: Tensor) {
        let reusable = tensor.is_unique() && tensor.buffer.content() == Content::Plain;
        if reusable && self.spares.len() < MOST_SPARES {
            let buffer = tensor.buffer;
            self.spares.push(Spare {
                len: buffer.len(),
                recent: true,
                buffer,
            });
        }
    }

    /// Frees the buffers that were not used since the last call, so that memory follows the work.
    pub fn trim(&mut self) {
        self.spares
            .retain_mut(|spare| std::mem::take(&mut spare.recent));
    }

    /// When memory is short, the spares and the headroom are given up first.
    fn fresh(&mut self, dtype: DType, shape: &Shape) -> Result<Buffer> {
        Buffer::for_tensor(dtype, shape, with_headroom(shape.elements())).or_else(|_| {
            self.spares.clear();
            Buffer::for_tensor(dtype, shape, shape.elements())
        })
    }

    fn take(&mut self, bytes: usize) -> Option<Arc<Buffer>> {
        let mut limit = bytes
            .max(ALIGNMENT)
            .saturating_mul(LOOSEST_FIT)
            .saturating_add(1);
        let mut best = None;
        for (index, spare) in self.spares.iter().enumerate().rev() {
            if (bytes..limit).contains(&spare.len) {
                (best, limit) = (Some(index), spare.len);
                if spare.len == bytes {
                    break;
                }
            }
        }
        best.map(|index| self.spares.remove(index).buffer)
    }
}
