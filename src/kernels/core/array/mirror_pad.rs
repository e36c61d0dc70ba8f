//! Surrounding a tensor with its own reflections.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{Dim, PartialShape, Result, Shape, ensure};

use super::copy::Block;
use super::geometry::{Sizes, add, exact, one, only_rank, ranked, sizes_of};
use super::pad::{margins, pad_shape, padded_sizes};
use super::remap::{folded, remapped};
use crate::types::{ANY, NUMBERS};

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("MirrorPad")
        .shape(pad_shape)
        .kernel(mirror_pad)
        .types("T", ANY);
    registry
        .op("MirrorPadGrad")
        .shape(gradient_shape)
        .kernel(gradient)
        .types("T", NUMBERS);
}

#[derive(Clone, Copy)]
struct Mirror {
    /// 1 if the reflection leaves out the element at the edge, and otherwise 0.
    skipped: usize,
}

impl Mirror {
    fn new(setup: &Setup<'_>) -> Result<Self> {
        let skipped = (setup.attrs().string("mode")? == "REFLECT").into();
        Ok(Self { skipped })
    }

    fn check(self, dims: &[usize], margins: &[[usize; 2]]) -> Result<()> {
        for (&size, &[before, after]) in dims.iter().zip(margins) {
            ensure!(
                before.max(after) <= size.saturating_sub(self.skipped),
                "paddings of {before} and {after} are too wide for an axis of size {size}"
            );
        }
        Ok(())
    }

    /// The position on an axis of this size that shows at position `at` of the padded one.
    fn origin(self, size: usize, before: usize, at: usize) -> usize {
        match at.checked_sub(before) {
            None => before - 1 - at + self.skipped,
            Some(at) if at < size => at,
            Some(at) => size - 1 - (at - size) - self.skipped,
        }
    }
}

fn mirror_pad(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let mirror = Mirror::new(setup)?;
    kernel(move |cx, inputs| {
        let (input, dims) = (&inputs[0], inputs[0].shape());
        let margins = margins(&inputs[1], dims.rank(), "paddings")?;
        mirror.check(dims, &margins)?;
        let Some(last) = margins.iter().rposition(|&margin| margin != [0, 0]) else {
            return Ok(inputs.take(0).into());
        };
        let result = Shape::new(&exact(&padded_sizes(&sizes_of(input), &margins)?)?)?;
        let origin = |axis: usize, at| mirror.origin(dims[axis], margins[axis][0], at);
        let ([before, after], size) = (margins[last], dims[last]);
        let inner: usize = dims[last + 1..].iter().product();
        let reflection = |at: usize, count: usize| {
            let first = if count > 0 { origin(last, at) } else { 0 };
            Block {
                from_stride: -(inner as isize),
                ..Block::run(at * inner, first * inner, inner).in_rows(count, inner)
            }
        };
        let pieces = [
            reflection(0, before),
            Block::run(before * inner, 0, size * inner),
            reflection(before + size, after),
        ];
        Ok(remapped(cx, input, &result, last, &origin, &pieces)?.into())
    })
}

fn unpadded_sizes(padded: &[Dim], margins: &[[usize; 2]]) -> Result<Sizes> {
    let unpadded = |(&size, &[before, after]): (&Dim, &[usize; 2])| {
        let Some((size, both)) = size.zip(add(Some(before), Some(after))?) else {
            return Ok(None);
        };
        ensure!(
            both <= size,
            "paddings of {before} and {after} are more than the size {size}"
        );
        Ok(Some(size - both))
    };
    padded.iter().zip(margins).map(unpadded).collect()
}

fn gradient_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    match (ranked(cx, 0, 1), cx.constant(1)) {
        (Some(padded), Some(paddings)) => {
            let margins = margins(&paddings, padded.len(), "paddings")?;
            one(&unpadded_sizes(&padded, &margins)?)
        }
        (padded, _) => only_rank(cx, padded.map(|padded| padded.len())),
    }
}

fn gradient(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let mirror = Mirror::new(setup)?;
    kernel(move |cx, inputs| {
        let margins = margins(&inputs[1], inputs[0].rank(), "paddings")?;
        let dims = exact(&unpadded_sizes(&sizes_of(&inputs[0]), &margins)?)?;
        mirror.check(&dims, &margins)?;
        let origin = |axis: usize, at| mirror.origin(dims[axis], margins[axis][0], at);
        Ok(folded(cx, &inputs[0], &dims, &origin)?.into())
    })
}
