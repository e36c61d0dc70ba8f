//! Python's indexing: ranges with steps, single indices, new axes and an ellipsis.

use millrace_exec::{Editor, Inputs, Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_tensor::{Dim, Dims, PartialShape, Result, Tensor, ensure};
use smallvec::SmallVec;

use super::geometry::{Sizes, bypass_if, constant_input, exact, one, only_rank, partial, vector};
use super::strided::{Walk, strides};
use crate::types::ANY;

/// The masks are 32-bit integers with a bit for each entry.
const MAX_ENTRIES: usize = 31;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("StridedSlice")
        .shape(strided_slice_shape)
        .kernel(strided_slice)
        .simplify(bypass_whole)
        .types("T", ANY);
}

/// The indices taken from one axis of the input.
#[derive(Clone, Copy, PartialEq)]
struct Span {
    first: usize,
    len: usize,
    step: isize,
}

impl Span {
    fn whole(len: usize) -> Self {
        Self {
            first: 0,
            len,
            step: 1,
        }
    }

    /// `begin:end:step` on an axis of this size. Bounds are clamped, and `None` is an open end.
    fn of_range(size: usize, begin: Option<i64>, end: Option<i64>, step: i64) -> Self {
        let size = size as i64;
        let (low, high) = if step > 0 { (0, size) } else { (-1, size - 1) };
        let (open_begin, open_end) = if step > 0 { (low, high) } else { (high, low) };
        let clamp = |at: i64| if at < 0 { at + size } else { at }.clamp(low, high);
        let (begin, end) = (begin.map_or(open_begin, clamp), end.map_or(open_end, clamp));
        let distance = ((end - begin) * step.signum()).max(0) as u64;
        Self {
            first: begin.max(0) as usize,
            len: distance.div_ceil(step.unsigned_abs()) as usize,
            step: step as isize,
        }
    }

    fn of_index(size: usize, index: i64) -> Result<Self> {
        let size = size as i64;
        ensure!(
            (-size..size).contains(&index),
            "the index {index} is out of bounds for an axis of size {size}"
        );
        Ok(Self {
            first: index.rem_euclid(size) as usize,
            ..Self::whole(1)
        })
    }
}

/// What a slice takes from each axis of the input, where that is known, and the result's sizes.
#[derive(Default)]
struct Selection {
    spans: SmallVec<[Option<Span>; 6]>,
    sizes: Sizes,
}

impl Selection {
    fn keep(&mut self, span: Option<Span>) {
        self.spans.push(span);
        self.sizes.push(span.map(|span| span.len));
    }

    fn keep_whole(&mut self, axes: &[Dim]) {
        (axes.iter()).for_each(|size| self.keep(size.map(Span::whole)));
    }
}

pub(super) struct Masks {
    begin: i64,
    end: i64,
    ellipsis: i64,
    new_axis: i64,
    shrink: i64,
}

impl Masks {
    pub(super) fn new(attrs: &Attrs) -> Result<Self> {
        let ellipsis = attrs.int("ellipsis_mask")?;
        ensure!(
            ellipsis.count_ones() <= 1,
            "a slice may have only one ellipsis"
        );
        // An entry with several bits is an ellipsis before a new axis, and that before an index.
        Ok(Self {
            begin: attrs.int("begin_mask")?,
            end: attrs.int("end_mask")?,
            ellipsis,
            new_axis: attrs.int("new_axis_mask")? & !ellipsis,
            shrink: attrs.int("shrink_axis_mask")?,
        })
    }

    /// The elements of a tensor of shape `dims` that inputs 1 to 3 select, and the slice's sizes.
    #[inline]
    pub(super) fn walk(&self, dims: &[usize], inputs: &Inputs<'_>) -> Result<(Walk, Dims)> {
        let sizes: Sizes = dims.iter().copied().map(Some).collect();
        let operands = [1, 2, 3].map(|operand| inputs.get(operand));
        let selection = self.select(&sizes, inputs[1].len(), operands)?;
        let mut walk = Walk::default();
        for (span, &stride) in selection.spans.iter().flatten().zip(&strides(dims)) {
            walk.along(stride, span.first, span.len, span.step);
        }
        Ok((walk, exact(&selection.sizes)?))
    }

    /// `operands` are begin, end and strides, each with `count` entries, where they are known.
    fn select(
        &self,
        input: &[Dim],
        count: usize,
        operands: [Option<&Tensor>; 3],
    ) -> Result<Selection> {
        ensure!(
            count <= MAX_ENTRIES,
            "a slice has {count} entries; the limit is {MAX_ENTRIES}"
        );
        let read = |operand: Option<&Tensor>, what| {
            let entries = operand.map(|operand| vector(operand, what)).transpose()?;
            ensure!(
                entries.as_ref().is_none_or(|all| all.len() == count),
                "begin, end and strides must have the same length, but {what} is not of {count}"
            );
            Ok(entries)
        };
        let (begin, end) = (read(operands[0], "begin")?, read(operands[1], "end")?);
        let steps = read(operands[2], "strides")?;
        let indexed = (!(self.ellipsis | self.new_axis) & ((1 << count) - 1)).count_ones() as usize;
        ensure!(
            indexed <= input.len(),
            "{indexed} indices are too many for the shape {}",
            partial(input)
        );

        let mut selection = Selection::default();
        for entry in 0..count {
            let has = |mask: i64| mask >> entry & 1 == 1;
            let rest = &input[selection.spans.len()..];
            if has(self.ellipsis) {
                selection.keep_whole(&rest[..input.len() - indexed]);
                continue;
            } else if has(self.new_axis) {
                selection.sizes.push(Some(1));
                continue;
            }
            let [begin, end, step] =
                [&begin, &end, &steps].map(|all| all.as_ref().map(|all| all[entry]));
            ensure!(step != Some(0), "strides[{entry}] must not be zero");
            if has(self.shrink) {
                ensure!(
                    step.is_none_or(|step| step > 0),
                    "strides[{entry}] must be positive, since the entry is a single index"
                );
                let span = rest[0]
                    .zip(begin)
                    .map(|(size, at)| Span::of_index(size, at));
                selection.spans.push(span.transpose()?);
            } else {
                let bound =
                    |mask, at: Option<i64>| if has(mask) { Some(None) } else { at.map(Some) };
                let span = || {
                    let (begin, end) = (bound(self.begin, begin)?, bound(self.end, end)?);
                    Some(Span::of_range(rest[0]?, begin, end, step?))
                };
                selection.keep(span());
            }
        }
        selection.keep_whole(&input[selection.spans.len()..]);
        Ok(selection)
    }
}

fn strided_slice_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let masks = Masks::new(cx.attrs())?;
    let count = (1..4).find_map(|operand| cx.shape(operand).dim(0));
    let (Some(input), Some(count)) = (cx.shape(0).dims(), count) else {
        return only_rank(cx, None);
    };
    let operands = [1, 2, 3].map(|operand| cx.constant(operand));
    let selection = masks.select(input, count, operands.each_ref().map(Option::as_ref))?;
    one(&selection.sizes)
}

fn strided_slice(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let masks = Masks::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let (walk, dims) = masks.walk(inputs[0].shape(), inputs)?;
        Ok(walk.read(cx, &inputs[0], &dims)?.into())
    })
}

fn bypass_whole(editor: &mut Editor<'_>) -> Result<()> {
    let masks = Masks::new(editor.current().attrs());
    let (Some(end), Some(steps)) = (constant_input(editor, 2), constant_input(editor, 3)) else {
        return Ok(());
    };
    bypass_if(editor, |input, begin| {
        let selection = masks?.select(input, begin.len(), [begin, &end, &steps].map(Some))?;
        let mut axes = selection.spans.iter().zip(input);
        Ok(*selection.sizes == *input
            && axes.all(|(&span, size)| size.is_some() && span == size.map(Span::whole)))
    })
}
