//! Surrounding a tensor with a constant.

use millrace_exec::{Context, Editor, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{Dim, Dims, PartialShape, Result, Shape, Tensor, ensure};
use smallvec::SmallVec;

use super::copy::{Block, Target, assemble};
use super::fill::filled;
use super::geometry::{
    Sizes, add, bypass_if, exact, for_each_index_chunk, one, only_rank, ranked, sizes_of,
};
use super::strided::for_each_stretch;
use crate::types::ANY;

pub(super) fn register(registry: &mut Registry) {
    for op in ["Pad", "PadV2"] {
        registry
            .op(op)
            .shape(pad_shape)
            .kernel(pad)
            .simplify(bypass_unpadded)
            .types("T", ANY);
    }
}

/// How much comes before and after each axis.
pub(super) type Margins = SmallVec<[[usize; 2]; 6]>;

/// Reads a matrix with a row for each of `rank` axes.
pub(super) fn margins(operand: &Tensor, rank: usize, what: &str) -> Result<Margins> {
    ensure!(
        **operand.shape() == [rank, 2],
        "{what} must have shape [{rank},2], but has shape {}",
        operand.shape()
    );
    let mut margins = Margins::from_elem([0; 2], rank);
    let flat = margins.as_flattened_mut();
    for_each_index_chunk(operand, 0..operand.len(), &mut |first, amounts| {
        for (margin, &amount) in flat[first..].iter_mut().zip(amounts) {
            ensure!(amount >= 0, "{what} must not be negative, but has {amount}");
            *margin = amount as usize;
        }
        Ok(())
    })?;
    Ok(margins)
}

pub(super) fn padded_sizes(input: &[Dim], margins: &[[usize; 2]]) -> Result<Sizes> {
    (input.iter().zip(margins))
        .map(|(&size, &[before, after])| add(add(size, Some(before))?, Some(after)))
        .collect()
}

pub(super) fn pad_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    match (ranked(cx, 0, 1), cx.constant(1)) {
        (Some(input), Some(paddings)) => {
            let margins = margins(&paddings, input.len(), "paddings")?;
            one(&padded_sizes(&input, &margins)?)
        }
        (input, _) => only_rank(cx, input.map(|input| input.len())),
    }
}

fn pad(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let zero = Tensor::zeros(setup.dtype(0), &[])?;
    kernel(move |cx, inputs| {
        let value = inputs.get(2).unwrap_or(&zero);
        value.dims::<0>("constant_values")?;
        let margins = margins(&inputs[1], inputs[0].rank(), "paddings")?;
        Ok(padded(cx, &inputs[0], &margins, value)?.into())
    })
}

fn bypass_unpadded(editor: &mut Editor<'_>) -> Result<()> {
    let value = editor.current().inputs().get(2);
    if value.is_some_and(|&value| editor.shape(value).rank() != Some(0)) {
        return Ok(());
    }
    bypass_if(editor, |input, paddings| {
        Ok(are_zero(&margins(paddings, input.len(), "paddings")?))
    })
}

fn are_zero(margins: &[[usize; 2]]) -> bool {
    margins.iter().all(|&margin| margin == [0, 0])
}

/// An axis of the result, with the input in the middle.
#[derive(Clone, Copy)]
struct Axis {
    before: usize,
    len: usize,
    after: usize,
}

impl Axis {
    fn total(self) -> usize {
        self.before + self.len + self.after
    }
}

/// `input` within margins of the scalar `value`.
pub(super) fn padded(
    cx: &Context<'_>,
    input: &Tensor,
    margins: &[[usize; 2]],
    value: &Tensor,
) -> Result<Tensor> {
    if are_zero(margins) {
        return Ok(input.clone());
    }
    let shape = Shape::new(&exact(&padded_sizes(&sizes_of(input), margins)?)?)?;
    if input.is_empty() {
        return filled(cx, &shape, value);
    }
    // An axis without margins merges into the one before it, starting from an axis of size 1.
    let mut axes = SmallVec::<[Axis; 6]>::new();
    let (mut before, mut len, mut after) = (0, 1, 0);
    for (&size, &margin) in input.shape().iter().zip(margins) {
        if margin == [0, 0] {
            (before, len, after) = (before * size, len * size, after * size);
        } else {
            axes.push(Axis { before, len, after });
            (before, len, after) = (margin[0], size, margin[1]);
        }
    }
    let row = Axis { before, len, after };
    let totals: Dims = axes.iter().map(|axis| axis.total()).collect();
    assemble(cx, input.dtype(), &shape, row.total(), &|range, target| {
        for_each_stretch(&totals, range, |index, done, count| {
            let stretch = Stretch {
                row,
                to: done * row.total(),
                count,
            };
            stretch.write(target, &axes, index, input, value)
        })
    })
}

/// Consecutive rows of the result that differ only on the last of the outer axes.
struct Stretch {
    row: Axis,
    to: usize,
    count: usize,
}

impl Stretch {
    fn write(
        &self,
        target: &mut dyn Target,
        axes: &[Axis],
        index: &[usize],
        input: &Tensor,
        value: &Tensor,
    ) -> Result<()> {
        let (row, width, last) = (self.row, self.row.total(), axes.len() - 1);
        let plane = (axes[..last].iter().zip(index)).try_fold(0, |plane, (axis, at)| {
            let at = at.checked_sub(axis.before).filter(|&at| at < axis.len)?;
            Some(plane * axis.len + at)
        });
        let (axis, at) = (axes[last], index[last]);
        let first = at.max(axis.before);
        let end = (at + self.count).min(axis.before + axis.len);
        let Some(plane) = plane.filter(|_| first < end) else {
            return target.copy(value, Block::fill(self.to, self.count * width));
        };
        let (rows, start) = (end - first, self.to + (first - at) * width + row.before);
        let from = (plane * axis.len + first - axis.before) * row.len;
        target.copy(value, Block::fill(self.to, start - self.to))?;
        target.copy(input, Block::run(start, from, row.len).in_rows(rows, width))?;
        // One row's end and the next one's start are a single gap.
        let gap = Block::fill(start + row.len, width - row.len);
        target.copy(value, gap.in_rows(rows - 1, width))?;
        let tail = start + (rows - 1) * width + row.len;
        let tail_len = self.to + self.count * width - tail;
        target.copy(value, Block::fill(tail, tail_len))
    }
}
