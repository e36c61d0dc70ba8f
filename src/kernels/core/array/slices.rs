//! Moving runs of elements to and from listed places.
//!
//! An op that picks or scatters works out where each run starts, in code that knows no element
//! type, and leaves the moving to these functions.

use millrace_exec::Context;
use millrace_tensor::{Cell, DType, Result, Shape, Tensor, ensure, with_cell};

use super::copy::{Block, assemble, copy_run, overwrite};

/// The start of a run that is left out.
pub const NOWHERE: usize = usize::MAX;

/// The runs at `starts` in `source`, one after another, as a tensor of shape `dims`. No run may
/// be left out.
pub fn take(cx: &Context<'_>, source: &Tensor, starts: &[usize], dims: &[usize]) -> Result<Tensor> {
    let len = Shape::new(dims)?.elements() / starts.len().max(1);
    assemble(cx, source.dtype(), dims, len, &|runs, target| {
        target.gather(source, &starts[runs], len, 0)
    })
}

/// Like [`take`], into a tensor that keeps its elements where a run is left out.
pub fn pick(target: &mut Tensor, source: &Tensor, starts: &[usize]) -> Result<()> {
    fn typed<T: Cell>(target: &mut [T], source: &[T], starts: &[usize]) -> Result<()> {
        let len = target.len() / starts.len();
        (target.chunks_exact_mut(len).zip(starts))
            .filter(|&(_, &start)| start != NOWHERE)
            .try_for_each(|(to, &start)| copy_run(to, &source[start..][..len]))
    }
    if target.is_empty() {
        return Ok(());
    }
    with_cell!(source.dtype(), T => typed::<T>(target.cells_mut()?, source.cells()?, starts))
}

/// Cuts `source` into a run for each of `starts`, and copies them there in order.
pub fn place(target: &mut Tensor, source: &Tensor, starts: &[usize]) -> Result<()> {
    fn typed<T: Cell>(target: &mut [T], source: &[T], starts: &[usize]) -> Result<()> {
        let len = source.len() / starts.len();
        (source.chunks_exact(len).zip(starts))
            .filter(|&(_, &start)| start != NOWHERE)
            .try_for_each(|(from, &start)| copy_run(&mut target[start..][..len], from))
    }
    if source.is_empty() {
        return Ok(());
    }
    with_cell!(source.dtype(), T => typed::<T>(target.cells_mut()?, source.cells()?, starts))
}

/// All the elements of `parts`, which are of this type and must fill the shape.
pub fn chain(
    cx: &Context<'_>,
    dtype: DType,
    dims: &[usize],
    parts: &mut dyn Iterator<Item = &Tensor>,
) -> Result<Tensor> {
    let mut output = cx.alloc(dtype, dims)?;
    let (len, mut done) = (output.len(), 0);
    overwrite(&mut output, &mut |target| {
        for part in &mut *parts {
            ensure!(
                part.len() <= len - done,
                "the parts are too large for the shape {dims:?}"
            );
            target.copy(part, Block::run(done, 0, part.len()))?;
            done += part.len();
        }
        Ok(())
    })?;
    ensure!(done == len, "the parts do not fill the shape {dims:?}");
    Ok(output)
}

/// `tensor` if nothing else uses it, and otherwise a copy that may be written.
pub fn writable(cx: &Context<'_>, tensor: Tensor) -> Result<Tensor> {
    if tensor.is_unique() {
        return Ok(tensor);
    }
    assemble(cx, tensor.dtype(), tensor.shape(), 1, &|range, target| {
        target.copy(&tensor, Block::run(0, range.start, range.len()))
    })
}
