//! Moving the positions within spatial blocks to the batch axis, and back.
//!
//! The spatial side is seen as `[batch, blocks₁, block₁, blocks₂, block₂, …, rest]` and the batched
//! side as `[block₁, block₂, …, batch, blocks₁, blocks₂, …, rest]`, so each op is a transpose.

use millrace_exec::{Inputs, Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_tensor::{DType, Dim, Dims, PartialShape, Result, Shape, Tensor, ensure};
use smallvec::SmallVec;

use super::geometry::{
    Sizes, add, exact, length, multiply, one, only_rank, partial, shape_from, sizes_of,
};
use super::pad::{Margins, margins, padded, padded_sizes};
use super::slice::cut;
use super::transpose::permuted;
use crate::types::ANY;

pub(super) fn register(registry: &mut Registry) {
    for op in ["SpaceToBatch", "SpaceToBatchND"] {
        registry
            .op(op)
            .shape(|cx| result_shape(cx, Blocks::batched))
            .kernel(space_to_batch)
            .types("T", ANY);
    }
    for op in ["BatchToSpace", "BatchToSpaceND"] {
        registry
            .op(op)
            .shape(|cx| result_shape(cx, Blocks::cropped))
            .kernel(batch_to_space)
            .types("T", ANY);
    }
}

/// The older ops take images only, and the side of a square block as an attribute.
fn square_block(attrs: &Attrs, input_count: usize) -> Result<Option<Tensor>> {
    let square = || Tensor::from_slice(&[2], &[attrs.int("block_size")?; 2]);
    (input_count == 2).then(square).transpose()
}

/// The sizes of the finer view of either side.
type FineDims = SmallVec<[usize; 8]>;

struct Blocks {
    /// For each spatial axis; these follow the batch axis.
    shape: Shape,
    /// Paddings or crops, for every axis.
    margins: Margins,
}

impl Blocks {
    fn new(rank: usize, shape: &Tensor, amounts: &Tensor) -> Result<Self> {
        let shape = shape_from(shape, "block_shape")?;
        ensure!(
            shape.elements() > 0,
            "the sizes in block_shape must be positive, but are {shape}"
        );
        ensure!(
            shape.rank() < rank,
            "an input of rank {rank} has too few axes for blocks of shape {shape}"
        );
        let mut margins = margins(amounts, shape.rank(), "the paddings or crops")?;
        margins.insert(0, [0, 0]);
        margins.resize(rank, [0, 0]);
        Ok(Self { shape, margins })
    }

    fn of_inputs(square: Option<&Tensor>, inputs: &Inputs<'_>) -> Result<Self> {
        match square {
            Some(shape) => Self::new(inputs[0].dims::<4>("the input")?.len(), shape, &inputs[1]),
            None => Self::new(inputs[0].rank(), &inputs[1], &inputs[2]),
        }
    }

    fn batched(&self, input: &[Dim]) -> Result<Sizes> {
        let mut sizes = padded_sizes(input, &self.margins)?;
        sizes[0] = multiply(sizes[0], Some(self.shape.elements()))?;
        for (size, &block) in sizes[1..].iter_mut().zip(self.shape.iter()) {
            *size = divide(*size, block, "a padded size")?;
        }
        Ok(sizes)
    }

    fn uncropped(&self, input: &[Dim]) -> Result<Sizes> {
        let mut sizes = Sizes::from_slice(input);
        sizes[0] = divide(sizes[0], self.shape.elements(), "the batch size")?;
        for (size, &block) in sizes[1..].iter_mut().zip(self.shape.iter()) {
            *size = multiply(*size, Some(block))?;
        }
        Ok(sizes)
    }

    fn cropped(&self, input: &[Dim]) -> Result<Sizes> {
        let mut sizes = self.uncropped(input)?;
        for (size, &[before, after]) in sizes.iter_mut().zip(&self.margins) {
            if let (Some(size), Some(crop)) = (size, add(Some(before), Some(after))?) {
                ensure!(crop <= *size, "cannot crop {crop} from a size of {size}");
                *size -= crop;
            }
        }
        Ok(sizes)
    }

    /// The finer view of the spatial side, given the batched side's shape.
    fn fine_dims(&self, batched: &Shape) -> FineDims {
        let mut dims = FineDims::from_slice(&[batched[0] / self.shape.elements()]);
        for (&count, &block) in batched[1..].iter().zip(self.shape.iter()) {
            dims.extend([count, block]);
        }
        dims.push(batched[1 + self.shape.rank()..].iter().product());
        dims
    }

    /// The axes of the spatial side's finer view, in the order that the batched side has them.
    fn batched_order(&self) -> impl Iterator<Item = usize> {
        let spatial = 0..self.shape.rank();
        (spatial.clone().map(|axis| 2 * axis + 2))
            .chain([0])
            .chain(spatial.map(|axis| 2 * axis + 1))
            .chain([2 * self.shape.rank() + 1])
    }
}

pub(super) fn divide(size: Dim, by: usize, what: &str) -> Result<Dim> {
    let quotient = size.map(|size| {
        ensure!(
            size.is_multiple_of(by),
            "{what}, {size}, is not divisible by the block size {by}"
        );
        Ok(size / by)
    });
    quotient.transpose()
}

fn result_shape(
    cx: &ShapeContext<'_>,
    geometry: fn(&Blocks, &[Dim]) -> Result<Sizes>,
) -> Result<Vec<PartialShape>> {
    let square = square_block(cx.attrs(), cx.input_count())?;
    let (input, spatial) = match square {
        Some(_) => (partial(&cx.shape(0).with_rank::<4>()?), Some(2)),
        None => (cx.shape(0).clone(), length(cx, 1)),
    };
    let (Some(input), Some(spatial)) = (input.dims(), spatial) else {
        return only_rank(cx, input.rank());
    };
    // The sizes of the axes from `first` to the last spatial one are forgotten.
    let without = |first: usize| -> Sizes {
        let sizes = input.iter().enumerate();
        (sizes.map(|(axis, size)| size.filter(|_| !(first..=spatial).contains(&axis)))).collect()
    };
    let Some(shape) = square.or_else(|| cx.constant(1)) else {
        return one(&without(0));
    };
    let (input, amounts) = match cx.constant(cx.input_count() - 1) {
        Some(amounts) => (Sizes::from_slice(input), amounts),
        None => (without(1), Tensor::zeros(DType::I32, &[spatial, 2])?),
    };
    one(&geometry(
        &Blocks::new(input.len(), &shape, &amounts)?,
        &input,
    )?)
}

fn space_to_batch(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let zero = Tensor::zeros(setup.dtype(0), &[])?;
    let square = square_block(setup.attrs(), setup.input_count())?;
    kernel(move |cx, inputs| {
        let input = &inputs[0];
        let blocks = Blocks::of_inputs(square.as_ref(), inputs)?;
        let shape = Shape::new(&exact(&blocks.batched(&sizes_of(input))?)?)?;
        if shape.elements() == 0 {
            return Ok(cx.alloc(input.dtype(), &shape)?.into());
        }
        let spatial = padded(cx, input, &blocks.margins, &zero)?;
        let dims = blocks.fine_dims(&shape);
        let output = permuted(cx, &spatial, &dims, blocks.batched_order(), &shape)?;
        cx.recycle(spatial);
        Ok(output.into())
    })
}

fn batch_to_space(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let square = square_block(setup.attrs(), setup.input_count())?;
    kernel(move |cx, inputs| {
        let (input, sizes) = (&inputs[0], sizes_of(&inputs[0]));
        let blocks = Blocks::of_inputs(square.as_ref(), inputs)?;
        let result = exact(&blocks.cropped(&sizes)?)?;
        if input.is_empty() {
            return Ok(cx.alloc(input.dtype(), &result)?.into());
        }
        let fine = blocks.fine_dims(input.shape());
        let (mut dims, mut order) = (FineDims::new(), fine.clone());
        for (place, axis) in blocks.batched_order().enumerate() {
            dims.push(fine[axis]);
            order[axis] = place;
        }
        let uncropped = exact(&blocks.uncropped(&sizes)?)?;
        let spatial = permuted(cx, input, &dims, order.into_iter(), &uncropped)?;
        let corner: Dims = blocks.margins.iter().map(|margin| margin[0]).collect();
        let output = cut(cx, &spatial, &corner, &result)?;
        cx.recycle(spatial);
        Ok(output.into())
    })
}
