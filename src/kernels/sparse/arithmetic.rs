//! Element-wise arithmetic of a sparse tensor with another, or with a dense one.

use std::borrow::Cow;

use millrace_exec::{Context, Inputs, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::combine::{Combine, pairwise};
use millrace_kernels_core::array::geometry::{one, partial};
use millrace_kernels_core::array::indices::{try_collect, try_repeat, within};
use millrace_kernels_core::array::slices::{NOWHERE, pick, place, take};
use millrace_kernels_core::array::strided::strides;
use millrace_kernels_core::types::{NUMBERS, REALS};
use millrace_kernels_core::widen::convert;
use millrace_tensor::{Complex64, DType, PartialShape, Result, Tensor, bail, ensure, try_vec};

use crate::coordinates::{Coordinates, Pair, Sparse, known_sizes, merge, part_shapes, rows_mut};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("SparseAdd")
        .shape(union_shapes)
        .kernel(add)
        .types("T", NUMBERS);
    registry
        .op("SparseAddGrad")
        .shape(|cx| {
            Ok([1, 2]
                .map(|input| partial(&[cx.shape(input).dim(0)]))
                .into())
        })
        .kernel(add_gradient)
        .types("T", NUMBERS);
    registry
        .op("SparseSparseMaximum")
        .shape(union_shapes)
        .kernel(|_| extreme(Combine::Max))
        .types("T", REALS);
    registry
        .op("SparseSparseMinimum")
        .shape(union_shapes)
        .kernel(|_| extreme(Combine::Min))
        .types("T", REALS);
    for op in [
        "SparseDenseCwiseAdd",
        "SparseDenseCwiseMul",
        "SparseDenseCwiseDiv",
    ] {
        registry
            .op(op)
            .shape(|cx| one(&known_sizes(cx, [0, 1, 2])[..1]))
            .kernel(with_dense)
            .types("T", NUMBERS);
    }
}

fn union_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let rank = known_sizes(cx, [0, 1, 2])[1].or(known_sizes(cx, [3, 4, 5])[1]);
    Ok(part_shapes(None, rank)[..cx.output_count()].to_vec())
}

/// The entries of either of two sparse tensors of one shape.
struct Union<'a> {
    sides: [Sparse<'a>; 2],
    pairs: Vec<Pair>,
}

impl<'a> Union<'a> {
    fn new(inputs: &'a Inputs<'_>) -> Result<Self> {
        let sides @ [a, b] = [Sparse::at(inputs, 0)?, Sparse::at(inputs, 3)?];
        ensure!(
            a.shape == b.shape && a.rank() > 0,
            "the shapes must be equal and have an axis, but are {:?} and {:?}",
            a.shape,
            b.shape
        );
        let pairs = merge(a.indices, b.indices)?;
        Ok(Self { sides, pairs })
    }

    /// One side's values, with zeros where it has no entry.
    fn spread(&self, cx: &Context<'_>, side: usize) -> Result<Tensor> {
        let (values, count) = (self.sides[side].values, self.pairs.len());
        let entries = self.pairs.iter().map(|pair| pair[side].unwrap_or(NOWHERE));
        let mut spread = cx.zeros(values.dtype(), &[count])?;
        pick(&mut spread, values, &try_collect(count, entries)?)?;
        Ok(spread)
    }

    fn values(&self, cx: &Context<'_>, combine: Combine) -> Result<Tensor> {
        let (mut values, other) = (self.spread(cx, 0)?, self.spread(cx, 1)?);
        combine.scatter(&mut values, &other, &[0])?;
        cx.recycle(other);
        Ok(values)
    }

    fn indices(&self, cx: &Context<'_>) -> Result<Tensor> {
        let mut indices = cx.alloc(DType::I64, &[self.pairs.len(), self.sides[0].rank()])?;
        for (row, pair) in rows_mut(&mut indices)?.zip(&self.pairs) {
            let mut sources = self.sides.iter().zip(pair);
            if let Some(index) = sources.find_map(|(side, &entry)| Some(side.indices.get(entry?))) {
                row.copy_from_slice(index);
            }
        }
        Ok(indices)
    }
}

/// A sum of two entries is dropped if its magnitude is less than the threshold.
fn add(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let mut union = Union::new(inputs)?;
        inputs[6].dims::<0>("thresh")?;
        let threshold =
            *convert(cx, Cow::Borrowed(&inputs[6]), DType::F64)?.item::<f64>("thresh")?;
        let sums = union.values(cx, Combine::Add)?;
        let exact = convert(cx, Cow::Borrowed(&sums), DType::Complex128)?;
        let (exact, count) = (exact.values::<Complex64>()?, union.pairs.len());
        let is_kept =
            |&entry: &usize| union.pairs[entry].contains(&None) || threshold <= exact[entry].norm();
        let kept = try_collect(count, (0..count).filter(is_kept))?;
        union.pairs = try_collect(kept.len(), kept.iter().map(|&entry| union.pairs[entry]))?;
        let values = take(cx, &sums, &kept, &[kept.len()])?;
        Ok([union.indices(cx)?, values, inputs[2].clone()].into())
    })
}

fn add_gradient(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let (gradient, sum) = (&inputs[0], Coordinates::new(&inputs[3])?);
        let [count] = gradient.dims("backprop_val_grad")?;
        ensure!(
            count == sum.count,
            "there are {count} gradients for a sum of {} entries",
            sum.count
        );
        let operand_gradient = |input: usize| {
            let operand = Coordinates::new(&inputs[input])?;
            let mut output = cx.zeros(gradient.dtype(), &[operand.count])?;
            let mut places = try_repeat(NOWHERE, count)?;
            for pair in merge(sum, operand)? {
                if let [Some(from), Some(to)] = pair {
                    places[from] = to;
                }
            }
            place(&mut output, gradient, &places).map(|()| output)
        };
        Ok([operand_gradient(1)?, operand_gradient(2)?].into())
    })
}

/// A missing entry counts as zero.
fn extreme(combine: Combine) -> Result<Box<dyn Kernel>> {
    kernel(move |cx, inputs| {
        let union = Union::new(inputs)?;
        union.sides.into_iter().try_for_each(Sparse::check_bounds)?;
        Ok([union.indices(cx)?, union.values(cx, combine)?].into())
    })
}

/// The dense operand is broadcast to the sparse one, and is read only where that has entries.
fn with_dense(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let op = setup.op().trim_start_matches("SparseDenseCwise").to_owned();
    kernel(move |cx, inputs| {
        let (sparse, dense) = (Sparse::at(inputs, 0)?, &inputs[3]);
        let (shape, dims) = (sparse.shape, dense.shape());
        let mut sizes = shape.iter().rev().zip(dims.iter().rev());
        ensure!(
            (dims.rank().max(1)) <= shape.len()
                && sizes.all(|(&to, &from)| from == 1 || from as i64 == to),
            "cannot broadcast the dense shape {dims} to the sparse shape {shape:?}"
        );
        let (added, strides) = (shape.len() - dims.rank(), strides(dims));
        let mut places = try_vec(sparse.indices.count)?;
        for index in sparse.indices.iter() {
            let mut place = 0;
            for (axis, &at) in index.iter().enumerate() {
                let Some(at) = within(at, shape[axis] as usize) else {
                    bail!(
                        InvalidArgument,
                        "the index {index:?} is outside the shape {shape:?}"
                    );
                };
                if let Some(axis) = axis.checked_sub(added).filter(|&axis| dims[axis] > 1) {
                    place += at * strides[axis];
                }
            }
            places.push(place);
        }
        let met = take(cx, dense, &places, &[places.len()])?;
        Ok(pairwise(cx, &op, sparse.values, met)?.into())
    })
}
