//! Ragged tensors, or their rows, as the elements of a variant tensor.

use millrace_exec::{Context, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{length, one, partial, shape_from, shaped_by};
use millrace_kernels_core::array::indices::{Indices, to_indices};
use millrace_kernels_core::array::slices::chain;
use millrace_kernels_core::variant::RaggedValue;
use millrace_tensor::{
    DType, Dims, Object, PartialShape, Result, Tensor, bail, ensure, to_size, try_vec,
};

use super::Ragged;
use super::gather::{descend, uniform_splits};
use crate::{PLAIN, lasting};

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("RaggedTensorToVariant")
        .shape(encoded_shape)
        .kernel(encode)
        .types("Tvalues", PLAIN);
    registry
        .op("RaggedTensorFromVariant")
        .shape(decoded_shapes)
        .kernel(decode)
        .types("Tvalues", PLAIN);
    registry
        .op("RaggedTensorToVariantGradient")
        .shape(|cx| shaped_by(cx, 2))
        .kernel(gradient)
        .types("Tvalues", PLAIN);
}

fn row_count(element: &RaggedValue) -> usize {
    (element.splits.first()).map_or_else(|| element.values.shape()[0], |splits| splits.len() - 1)
}

fn encoded_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    match (cx.attrs().bool("batched_input")?, cx.input_count()) {
        (false, _) => one(&[]),
        (true, 1) => one(&[cx.shape(0).dim(0)]),
        (true, _) => one(&[length(cx, 0).and_then(|len| len.checked_sub(1))]),
    }
}

/// One row, whose values are a view.
fn row_of(cx: &Context<'_>, ragged: &Ragged<'_>, dtype: DType, row: usize) -> Result<RaggedValue> {
    let (dims, width) = (ragged.values.shape(), ragged.width());
    let Some((outermost, levels)) = ragged.levels.split_first() else {
        let values = ragged.values.view(row * width, &dims[1..])?;
        return Ok(RaggedValue {
            splits: Vec::new(),
            values,
        });
    };
    let mut items = outermost[row] as usize..outermost[row + 1] as usize;
    let splits = (levels.iter())
        .map(|splits| descend(cx, dtype, splits, std::slice::from_mut(&mut items)))
        .collect::<Result<_>>()?;
    let mut dims = dims.to_dims();
    dims[0] = items.len();
    let values = ragged.values.view(items.start * width, &dims)?;
    Ok(RaggedValue { splits, values })
}

fn encode(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (is_batched, dtype) = (
        setup.attrs().bool("batched_input")?,
        setup.attrs().dtype("Tsplits")?,
    );
    kernel(move |cx, inputs| {
        let mut splits = Vec::new();
        for input in 0..inputs.count() {
            splits.push(lasting(inputs.take(input))?);
        }
        let values = splits.remove(splits.len() - 1);
        if is_batched || !splits.is_empty() {
            let ragged = Ragged::new(cx, splits.iter(), &values)?;
            ragged.check_complete()?;
            if is_batched {
                let mut output = cx.alloc(DType::Variant, &[ragged.rows(0)])?;
                for (row, object) in output.cells_mut()?.iter_mut().enumerate() {
                    *object = Object::new(row_of(cx, &ragged, dtype, row)?);
                }
                return Ok(output.into());
            }
        }
        Ok(Tensor::from_object(DType::Variant, RaggedValue { splits, values })?.into())
    })
}

fn decoded_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let mut shapes = vec![partial(&[None]); cx.output_count() - 1];
    shapes.push(PartialShape::unknown());
    Ok(shapes)
}

/// The types and the number of levels that every element must have.
#[derive(Clone, Copy)]
struct Kind {
    levels: usize,
    splits: DType,
    values: DType,
}

impl Kind {
    fn elements(self, variants: &Tensor) -> Result<Vec<&RaggedValue>> {
        let mut elements = try_vec(variants.len())?;
        for (at, object) in variants.cells::<Object>()?.iter().enumerate() {
            let Some(element) = object.get::<RaggedValue>() else {
                bail!(
                    InvalidArgument,
                    "element {at} does not hold a ragged tensor"
                );
            };
            let Self {
                levels,
                splits,
                values,
            } = self;
            ensure!(
                element.splits.len() == levels
                    && element.splits.iter().all(|level| level.dtype() == splits)
                    && element.values.dtype() == values,
                "element {at} is not of ragged rank {levels} with {splits} splits and {values} values"
            );
            elements.push(element);
        }
        Ok(elements)
    }

    /// Dense elements of one shape, along a new first axis.
    fn stack_dense(self, cx: &Context<'_>, elements: &[&RaggedValue]) -> Result<Tensor> {
        let mut parts = elements.iter().map(|element| &element.values);
        let mut dims = Dims::from_slice(&[elements.len()]);
        dims.extend(
            parts
                .clone()
                .take(1)
                .flat_map(|first| first.shape().to_dims()),
        );
        for shape in parts.clone().map(Tensor::shape) {
            ensure!(
                **shape == dims[1..],
                "the shapes {:?} and {shape} cannot be stacked",
                &dims[1..]
            );
        }
        chain(cx, self.values, &dims, &mut parts)
    }

    /// The values end to end. Those that have no items need not agree on the inner sizes.
    fn join_values(self, cx: &Context<'_>, elements: &[&RaggedValue]) -> Result<Tensor> {
        let mut parts = elements.iter().map(|element| &element.values);
        let model = (parts.clone().find(|part| !part.is_empty())).or_else(|| parts.clone().next());
        let mut dims = model.map_or(Dims::from_slice(&[0]), |model| model.shape().to_dims());
        let mut items = 0usize;
        for shape in parts.clone().map(Tensor::shape) {
            ensure!(
                shape.rank() > 0
                    && shape.rank() == dims.len()
                    && (shape[0] == 0 || shape[1..] == dims[1..]),
                "ragged values of the shapes {dims:?} and {shape} cannot be joined"
            );
            items = items.saturating_add(shape[0]);
        }
        dims[0] = items;
        chain(cx, self.values, &dims, &mut parts)
    }

    /// The elements as the rows of a ragged tensor whose outer axes have these sizes.
    fn stack(
        self,
        cx: &Context<'_>,
        elements: &[&RaggedValue],
        outer: &[usize],
    ) -> Result<Outputs> {
        let (values, mut outputs) = (self.join_values(cx, elements)?, Vec::new());
        uniform_splits(cx, self.splits, outer, &mut outputs)?;
        let mut splits = try_vec(elements.len() + 1)?;
        splits.push(0);
        for element in elements {
            splits.push(splits[splits.len() - 1] + row_count(element));
        }
        for level in 0..self.levels {
            outputs.push(to_indices(cx, self.splits, &[splits.len()], &splits)?);
            splits = try_vec(splits[splits.len() - 1] + 1)?;
            splits.push(0);
            for element in elements {
                let (base, own) = (
                    splits[splits.len() - 1],
                    Indices::new(cx, &element.splits[level])?,
                );
                splits.extend(own[1..].iter().map(|&at| base + at as usize));
            }
        }
        outputs.extend([
            to_indices(cx, self.splits, &[splits.len()], &splits)?,
            values,
        ]);
        Ok(outputs.into_iter().collect())
    }
}

/// The variant tensor's axes become ragged levels, unless the result is to have none.
fn decode(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (attrs, total) = (setup.attrs(), setup.outputs().len() - 1);
    let stated = usize::try_from(attrs.int("input_ragged_rank")?).ok();
    let (splits, values) = (attrs.dtype("Tsplits")?, attrs.dtype("Tvalues")?);
    kernel(move |cx, inputs| {
        let (variants, rank) = (&inputs[0], inputs[0].rank());
        let levels = stated.unwrap_or(total.saturating_sub(rank));
        ensure!(
            levels + rank == total || [levels, rank, total] == [0, 1, 0],
            "{rank} axes of elements of ragged rank {levels} do not make a ragged rank of {total}"
        );
        let kind = Kind {
            levels,
            splits,
            values,
        };
        let elements = kind.elements(variants)?;
        match (rank, total) {
            (0, _) => Ok((elements[0].splits.iter().chain([&elements[0].values]))
                .cloned()
                .collect()),
            (_, 0) => Ok(kind.stack_dense(cx, &elements)?.into()),
            _ => kind.stack(cx, &elements, variants.shape()),
        }
    })
}

/// Joins the elements' values. An element that was never set stands for zeros.
fn gradient(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("Tvalues")?;
    kernel(move |cx, inputs| {
        let (splits, shape) = (
            Indices::new(cx, &inputs[1])?,
            shape_from(&inputs[2], "dense_values_shape")?,
        );
        let mut parts = try_vec(inputs[0].len())?;
        for (at, object) in inputs[0].cells::<Object>()?.iter().enumerate() {
            parts.push(
                match (object.get::<RaggedValue>(), splits.get(at..at + 2)) {
                    (Some(element), _) if element.values.dtype() == dtype => element.values.clone(),
                    (None, Some(&[first, end])) if shape.rank() > 0 => {
                        let mut dims = shape.to_dims();
                        dims[0] = to_size(end.saturating_sub(first))?;
                        cx.zeros(dtype, &dims)?
                    }
                    _ => bail!(
                        InvalidArgument,
                        "element {at} has neither {dtype} values nor row splits"
                    ),
                },
            );
        }
        Ok(chain(cx, dtype, &shape, &mut parts.iter())?.into())
    })
}
