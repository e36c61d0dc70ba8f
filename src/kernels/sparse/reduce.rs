//! Sums, maxima and softmax over a sparse tensor's entries. Missing entries take no part.

use std::borrow::Cow;

use millrace_exec::{Context, Inputs, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::combine::Combine;
use millrace_kernels_core::array::geometry::{Ints, axis_in, one, only_rank, per_axis};
use millrace_kernels_core::array::index_tensor;
use millrace_kernels_core::array::indices::{try_collect, try_repeat};
use millrace_kernels_core::array::slices::{NOWHERE, place, take};
use millrace_kernels_core::types::{FLOATS, NUMBERS, REALS};
use millrace_kernels_core::widen::{convert, narrow, widen};
use millrace_tensor::{DType, MAX_RANK, PartialShape, Result, Shape, Tensor, ensure, try_vec};

use crate::coordinates::{Coordinates, Sparse, known_sizes, part_shapes};

pub(crate) fn register(registry: &mut Registry) {
    for (op, types) in [("SparseReduceSum", NUMBERS), ("SparseReduceMax", REALS)] {
        registry
            .op(op)
            .shape(dense_shape)
            .kernel(to_dense)
            .types("T", types);
    }
    for (op, types) in [
        ("SparseReduceSumSparse", NUMBERS),
        ("SparseReduceMaxSparse", REALS),
    ] {
        registry
            .op(op)
            .shape(sparse_shapes)
            .kernel(to_sparse)
            .types("T", types);
    }
    registry
        .op("SparseSoftmax")
        .shape(|cx| one(&known_sizes(cx, [0, 1, 2])[..1]))
        .kernel(softmax)
        .types("T", FLOATS);
}

/// For each axis of the result, the input's axis, or `None` if it is reduced and kept.
struct Layout(Vec<Option<usize>>);

impl Layout {
    fn new(rank: usize, axes: &Tensor, keep_dims: bool) -> Result<Self> {
        ensure!(
            axes.rank() <= 1,
            "reduction_axes must be a scalar or a vector"
        );
        let mut sources = try_collect(rank, (0..rank).map(Some))?;
        for &axis in axes.values::<i32>()? {
            sources[axis_in(axis.into(), rank)?] = None;
        }
        sources.retain(|source| keep_dims || source.is_some());
        Ok(Self(sources))
    }

    /// The sizes or coordinates of the result, with `reduced` on the axes that are.
    fn project<'a>(&'a self, input: &'a [i64], reduced: i64) -> impl Iterator<Item = i64> + 'a {
        (self.0.iter()).map(move |source| source.map_or(reduced, |axis| input[axis]))
    }
}

fn known_layout(cx: &ShapeContext<'_>) -> Result<Option<Layout>> {
    let rank = known_sizes(cx, [0, 1, 2])[1].filter(|&rank| rank <= MAX_RANK);
    let keep_dims = cx.attrs().bool("keep_dims")?;
    let layout = |(rank, axes)| Layout::new(rank, &axes, keep_dims);
    rank.zip(cx.constant(3)).map(layout).transpose()
}

fn dense_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    match (known_layout(cx)?, cx.constant(2)) {
        (Some(layout), Some(shape)) => {
            let shape = per_axis(
                &shape,
                known_sizes(cx, [0, 1, 2])[1].unwrap_or(0),
                "the shape",
            )?;
            let dims: Ints = layout.project(&shape, 1).collect();
            Ok(vec![(&Shape::from_i64(&dims)?).into()])
        }
        (layout, _) => only_rank(cx, layout.map(|layout| layout.0.len())),
    }
}

fn sparse_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(part_shapes(
        None,
        known_layout(cx)?.map(|layout| layout.0.len()),
    ))
}

#[derive(Clone, Copy)]
struct Reduction {
    combine: Combine,
    keep_dims: bool,
}

impl Reduction {
    fn new(setup: &Setup<'_>) -> Result<Self> {
        let combine = if setup.op().contains("Sum") {
            Combine::Add
        } else {
            Combine::Max
        };
        let keep_dims = setup.attrs().bool("keep_dims")?;
        Ok(Self { combine, keep_dims })
    }

    /// The indices, the values and the shape of the result.
    fn run(self, cx: &Context<'_>, inputs: &Inputs<'_>) -> Result<[Tensor; 3]> {
        let input = Sparse::at(inputs, 0)?;
        let layout = Layout::new(input.rank(), &inputs[3], self.keep_dims)?;
        let (count, rank) = (input.indices.count, layout.0.len());
        let mut flat = try_vec(count * rank)?;
        (input.indices.iter()).for_each(|index| flat.extend(layout.project(index, 0)));
        let projected = Coordinates {
            flat: &flat,
            count,
            rank,
        };

        // Each group's result starts as its first value, and the others are combined with it.
        let (order, mut firsts) = (projected.order()?, try_vec(count)?);
        let mut places = try_repeat(NOWHERE, count)?;
        for group in projected.groups(&order, rank) {
            (group[1..].iter()).for_each(|&entry| places[entry] = firsts.len());
            firsts.push(group[0]);
        }
        let wide = widen(cx, input.values)?;
        let mut values = take(cx, &wide, &firsts, &[firsts.len()])?;
        self.combine.scatter(&mut values, &wide, &places)?;
        Ok([
            projected.select(cx, &firsts, 0..rank)?,
            narrow(cx, values, input.values.dtype())?,
            index_tensor(cx, DType::I64, &[rank], layout.project(input.shape, 1))?,
        ])
    }
}

fn to_sparse(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let reduction = Reduction::new(setup)?;
    kernel(move |cx, inputs| Ok(reduction.run(cx, inputs)?.into()))
}

fn to_dense(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let reduction = Reduction::new(setup)?;
    kernel(move |cx, inputs| {
        let [indices, values, shape] = reduction.run(cx, inputs)?;
        let shape = Shape::from_i64(shape.values()?)?;
        let mut output = cx.zeros(values.dtype(), &shape)?;
        place(
            &mut output,
            &values,
            &Coordinates::new(&indices)?.positions(&shape)?,
        )?;
        Ok(output.into())
    })
}

/// Normalises along the last axis. The results are in row-major order, whatever the input's.
fn softmax(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let input = Sparse::at(inputs, 0)?;
        let (last, order) = (input.last_axis()?, input.indices.order()?);
        let logits = convert(cx, Cow::Borrowed(input.values), DType::F64)?;
        let mut output = take(cx, &logits, &order, &[order.len()])?;
        let mut rest = output.values_mut::<f64>()?;
        for group in input.indices.groups(&order, last) {
            let row;
            (row, rest) = rest.split_at_mut(group.len());
            let greatest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            row.iter_mut().for_each(|x| *x = (*x - greatest).exp());
            let sum: f64 = row.iter().sum();
            row.iter_mut().for_each(|x| *x /= sum);
        }
        Ok(narrow(cx, output, input.values.dtype())?.into())
    })
}
