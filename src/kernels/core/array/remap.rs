//! Results in which each position on an axis stands for some position on that axis of the input.

use millrace_exec::Context;
use millrace_tensor::{Dims, Result, Tensor, try_vec};

use super::combine::Combine;
use super::copy::{Block, assemble};
use super::strided::{for_each_stretch, strides};
use crate::widen::{narrow, widen};

/// Takes an axis and a position on it, and gives the position that it stands for.
pub(super) type Origin<'a> = &'a (dyn Fn(usize, usize) -> usize + Sync);

/// A tensor of shape `dims`. Each of its rows, which span the axes from `axis` on, is made by
/// copying `pieces` from the input's row that `origin` leads to.
pub(super) fn remapped(
    cx: &Context<'_>,
    input: &Tensor,
    dims: &[usize],
    axis: usize,
    origin: Origin<'_>,
    pieces: &[Block],
) -> Result<Tensor> {
    let strides = strides(input.shape());
    let width = dims[axis..].iter().product();
    // An axis of size 1 at the end makes each row a stretch.
    let rows: Dims = dims[..axis].iter().copied().chain([1]).collect();
    assemble(cx, input.dtype(), dims, width, &|range, target| {
        for_each_stretch(&rows, range, |index, done, _| {
            let start = start_of(&index[..axis], &strides, origin);
            pieces.iter().try_for_each(|&piece| {
                let (to, from) = (piece.to + done * width, piece.from + start);
                target.copy(input, Block { to, from, ..piece })
            })
        })
    })
}

/// The gradient of such a result: each element is added where it came from, in a tensor of shape
/// `dims`. Positions stand for themselves on the trailing axes whose sizes agree.
pub(super) fn folded(
    cx: &Context<'_>,
    gradient: &Tensor,
    dims: &[usize],
    origin: Origin<'_>,
) -> Result<Tensor> {
    let Some(last) = (0..dims.len()).rfind(|&axis| dims[axis] != gradient.shape()[axis]) else {
        return Ok(gradient.clone());
    };
    let wide = widen(cx, gradient)?;
    let mut sums = cx.zeros(wide.dtype(), dims)?;
    if !gradient.is_empty() {
        let (strides, runs) = (strides(dims), &gradient.shape()[..=last]);
        let count = runs.iter().product();
        let mut starts = try_vec(count)?;
        for_each_stretch(runs, 0..count, |index, _, len| {
            let start = start_of(&index[..last], &strides, origin);
            starts.extend((0..len).map(|at| start + origin(last, at) * strides[last]));
            Ok(())
        })?;
        Combine::Add.scatter(&mut sums, &wide, &starts)?;
    }
    narrow(cx, sums, gradient.dtype())
}

fn start_of(index: &[usize], strides: &[usize], origin: Origin<'_>) -> usize {
    let axes = index.iter().zip(strides).enumerate();
    axes.map(|(axis, (&at, stride))| origin(axis, at) * stride)
        .sum()
}
