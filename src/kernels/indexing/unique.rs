//! Distinct elements, in the order in which they first come.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{Sizes, axis_in, partial, vector};
use millrace_kernels_core::array::indices::{to_indices, try_collect, try_repeat};
use millrace_kernels_core::array::keys::{COMPARABLE, keys_of};
use millrace_kernels_core::array::permuted;
use millrace_kernels_core::array::slices::take;
use millrace_tensor::{
    DType, PartialShape, Result, TString, Tensor, bail, ensure, fallibly, try_vec,
};
use rustc_hash::FxHashMap;

pub(crate) fn register(registry: &mut Registry) {
    for op in [
        "Unique",
        "UniqueV2",
        "UniqueWithCounts",
        "UniqueWithCountsV2",
    ] {
        registry
            .op(op)
            .shape(unique_shapes)
            .kernel(unique)
            .types("T", COMPARABLE);
    }
    registry
        .op("ListDiff")
        .shape(difference_shapes)
        .kernel(difference)
        .types("T", COMPARABLE);
}

/// Items numbered so that equal ones have the same number, from 0 in the order of first coming.
struct Numbering {
    numbers: Vec<usize>,
    /// The position of the first item with each number.
    firsts: Vec<usize>,
}

impl Numbering {
    fn new<K: Hash + Eq>(items: impl ExactSizeIterator<Item = K>) -> Result<Self> {
        /// Beyond this many, the table grows with the distinct items, which may be few.
        const MOST_RESERVED: usize = 4096;
        let len = items.len();
        let (mut numbers, mut firsts) = (try_vec(len)?, try_vec(len)?);
        let mut seen = FxHashMap::default();
        for (position, item) in items.enumerate() {
            if seen.len() == seen.capacity() {
                fallibly("distinct elements", || {
                    seen.try_reserve((len - position).min(MOST_RESERVED))
                })?;
            }
            numbers.push(match seen.entry(item) {
                Entry::Occupied(entry) => *entry.get(),
                Entry::Vacant(entry) => {
                    firsts.push(position);
                    *entry.insert(firsts.len() - 1)
                }
            });
        }
        Ok(Self { numbers, firsts })
    }

    fn of_elements(tensors: &[&Tensor]) -> Result<Self> {
        if tensors[0].dtype() != DType::String {
            return Self::new(keys_of(tensors)?.into_iter());
        }
        let mut strings = try_vec(tensors.iter().map(|tensor| tensor.len()).sum())?;
        for tensor in tensors {
            strings.extend(tensor.values()?.iter().map(TString::as_bytes));
        }
        Self::new(strings.into_iter())
    }

    /// `dims` is the tensor's shape as the axes before, the axis of the slices and those after.
    fn of_slices(cx: &Context<'_>, tensor: &Tensor, dims: [usize; 3]) -> Result<Self> {
        let [outer, len, inner] = dims;
        let width = outer * inner;
        if width == 1 {
            return Self::of_elements(&[tensor]);
        }
        let rows = permuted(cx, tensor, &dims, [1, 0, 2].into_iter(), &[len, width])?;
        let elements = Self::of_elements(&[&rows])?.numbers;
        Self::new((0..len).map(|row| &elements[row * width..][..width]))
    }
}

/// Without an axis, the input must be a vector.
fn resolve(axis: Option<&Tensor>, rank: usize) -> Result<usize> {
    let axes = axis.map(|axis| vector(axis, "the axis")).transpose()?;
    match axes.as_deref() {
        None | Some([]) => {
            ensure!(rank == 1, "the input must be a vector, but has rank {rank}");
            Ok(0)
        }
        Some(&[axis]) => axis_in(axis, rank),
        Some(axes) => bail!(InvalidArgument, "there may be only one axis, not {axes:?}"),
    }
}

fn unique_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let mut shapes = vec![partial(&[None]); cx.output_count()];
    let axis = (cx.input_count() > 1).then(|| cx.constant(1));
    match (cx.shape(0).dims(), axis) {
        (None, None) => {}
        (None, Some(_)) => shapes[0] = PartialShape::unknown(),
        (Some(input), Some(None)) if input.len() != 1 => {
            shapes[0] = PartialShape::of_rank(input.len())?;
        }
        (Some(input), axis) => {
            let mut sizes = Sizes::from_slice(input);
            let axis = resolve(axis.flatten().as_ref(), input.len())?;
            shapes[1] = partial(&[sizes[axis].take()]);
            shapes[0] = partial(&sizes);
        }
    }
    Ok(shapes)
}

fn unique(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (dtype, has_counts) = (setup.attrs().dtype("out_idx")?, setup.outputs().len() == 3);
    kernel(move |cx, inputs| {
        let (input, mut dims) = (&inputs[0], inputs[0].shape().to_dims());
        let axis = resolve(inputs.get(1), dims.len())?;
        let [outer, len, inner] = [&dims[..axis], &dims[axis..=axis], &dims[axis + 1..]]
            .map(|dims| dims.iter().product());
        let Numbering { numbers, firsts } = Numbering::of_slices(cx, input, [outer, len, inner])?;
        let distinct = firsts.len();
        dims[axis] = distinct;
        let values = if distinct == len || input.is_empty() {
            input.view(0, &dims)?
        } else {
            let row = |row| firsts.iter().map(move |first| (row * len + first) * inner);
            let starts = try_collect(outer * distinct, (0..outer).flat_map(row))?;
            take(cx, input, &starts, &dims)?
        };
        let indices = to_indices(cx, dtype, &[len], &numbers)?;
        if !has_counts {
            return Ok([values, indices].into());
        }
        let mut counts = try_repeat(0, distinct)?;
        numbers.iter().for_each(|&number| counts[number] += 1);
        Ok([
            values,
            indices,
            to_indices(cx, dtype, &[distinct], &counts)?,
        ]
        .into())
    })
}

fn difference_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    cx.shape(0).with_rank::<1>()?;
    cx.shape(1).with_rank::<1>()?;
    Ok(vec![partial(&[None]); 2])
}

/// The elements of `x` that are not in `y`, and their positions.
fn difference(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("out_idx")?;
    kernel(move |cx, inputs| {
        let (x, y) = (&inputs[0], &inputs[1]);
        let ([len], [unwanted]) = (x.dims("x")?, y.dims("y")?);
        let Numbering { numbers, firsts } = Numbering::of_elements(&[y, x])?;
        let kept = (0..len).filter(|at| firsts[numbers[unwanted + at]] >= unwanted);
        let kept = try_collect(len, kept)?;
        let dims = [kept.len()];
        Ok([
            take(cx, x, &kept, &dims)?,
            to_indices(cx, dtype, &dims, &kept)?,
        ]
        .into())
    })
}
