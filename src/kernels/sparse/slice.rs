//! Cutting sparse tensors into pieces, and joining them.

use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{add, axis_in, length, one, per_axis, scalar};
use millrace_kernels_core::array::indices::{try_collect, try_repeat};
use millrace_kernels_core::array::keys::sorted_positions;
use millrace_kernels_core::array::slices::{NOWHERE, chain, pick};
use millrace_kernels_core::types::{ANY, NUMBERS};
use millrace_tensor::{PartialShape, Result, Tensor, bail, ensure, error, try_vec};

use crate::coordinates::{Coordinates, Sparse, known_sizes, part_shapes, rows_mut};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("SparseSlice")
        .shape(slice_shapes)
        .kernel(slice)
        .types("T", ANY);
    registry
        .op("SparseSliceGrad")
        .shape(|cx| one(&[cx.shape(1).with_rank::<2>()?[0]]))
        .kernel(slice_gradient)
        .types("T", NUMBERS);
    registry
        .op("SparseSplit")
        .shape(split_shapes)
        .kernel(split)
        .types("T", ANY);
    registry
        .op("SparseConcat")
        .shape(concat_shapes)
        .kernel(concat)
        .types("T", ANY);
}

/// Some entries as a sparse tensor of shape `sizes`, whose origin is at `corner`.
fn piece(
    cx: &Context<'_>,
    sparse: Sparse<'_>,
    entries: &[usize],
    corner: &[i64],
    sizes: &[i64],
) -> Result<[Tensor; 3]> {
    let [mut indices, values] = sparse.select(cx, entries)?;
    for row in rows_mut(&mut indices)? {
        (row.iter_mut().zip(corner)).for_each(|(at, first)| *at -= first);
    }
    Ok([indices, values, cx.tensor(&[sizes.len()], sizes)?])
}

fn slice_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let rank = known_sizes(cx, [0, 1, 2])[1];
    Ok(part_shapes(None, rank.or(length(cx, 3)).or(length(cx, 4))))
}

/// The result's shape stops at the end of the input's.
fn slice(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let sparse = Sparse::at(inputs, 0)?;
        let (count, rank) = (sparse.indices.count, sparse.rank());
        let (corner, sizes) = (
            per_axis(&inputs[3], rank, "start")?,
            per_axis(&inputs[4], rank, "size")?,
        );
        ensure!(
            sizes.iter().all(|&size| size >= 0),
            "the size {sizes:?} must not be negative"
        );
        let is_inside = |&entry: &usize| {
            let mut axes = sparse.indices.get(entry).iter().zip(&corner).zip(&sizes);
            axes.all(|((at, &first), &size)| {
                (at.checked_sub(first)).is_some_and(|at| (0..size).contains(&at))
            })
        };
        let entries = try_collect(count, (0..count).filter(is_inside))?;
        let clipped = (0..rank)
            .map(|axis| (sparse.shape[axis].saturating_sub(corner[axis])).clamp(0, sizes[axis]));
        Ok(piece(cx, sparse, &entries, &corner, &try_collect(rank, clipped)?)?.into())
    })
}

/// The slice's entries are some of the input's, in the same order.
fn slice_gradient(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let (whole, part) = (Coordinates::new(&inputs[1])?, Coordinates::new(&inputs[3])?);
        let (gradient, [count]) = (&inputs[0], inputs[0].dims("backprop_val_grad")?);
        let corner = per_axis(&inputs[2], whole.rank, "input_start")?;
        ensure!(
            [part.count, part.rank] == [count, whole.rank],
            "output_indices must have shape [{count},{}], but has shape {}",
            whole.rank,
            inputs[3].shape()
        );
        let (mut sources, mut next) = (try_repeat(NOWHERE, whole.count)?, 0);
        for (source, index) in sources.iter_mut().zip(whole.iter()) {
            let moved = index
                .iter()
                .zip(&corner)
                .map(|(at, &first)| at.wrapping_sub(first));
            if next < count && moved.eq(part.get(next).iter().copied()) {
                *source = next;
                next += 1;
            }
        }
        if next < count {
            bail!(
                Internal,
                "output_indices[{next}] is not one of the input's indices"
            );
        }
        let mut output = cx.zeros(gradient.dtype(), &[whole.count])?;
        pick(&mut output, gradient, &sources)?;
        Ok(output.into())
    })
}

fn split_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let shapes = part_shapes(None, known_sizes(cx, [1, 2, 3])[1]).into_iter();
    Ok((shapes.flat_map(|shape| std::iter::repeat_n(shape, cx.output_count() / 3))).collect())
}

/// If the axis does not divide evenly, the first pieces are one longer.
fn split(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let pieces = setup.attrs().int("num_split")?;
    kernel(move |cx, inputs| {
        let sparse = Sparse::at(inputs, 1)?;
        let axis = axis_in(scalar(&inputs[0], "split_dim")?, sparse.rank())?;
        let (count, size) = (sparse.indices.count, sparse.shape[axis]);
        ensure!(
            pieces <= size,
            "an axis of size {size} cannot make {pieces} pieces"
        );
        sparse.check_bounds()?;
        let (short, longer) = (size / pieces, size % pieces);
        let start = |piece: i64| piece * short + piece.min(longer);
        let mut owners = try_vec(count)?;
        for at in sparse.indices.iter().map(|index| index[axis]) {
            owners.push(if at < start(longer) {
                at / (short + 1)
            } else {
                (at - longer) / short
            });
        }
        let order = sorted_positions(count, &|a, b| owners[a].cmp(&owners[b]))?;
        let mut corner = try_repeat(0, sparse.rank())?;
        let mut sizes = try_collect(sparse.rank(), sparse.shape.iter().copied())?;
        let (mut parts, mut rest) = (try_vec(pieces as usize)?, &order[..]);
        for number in 0..pieces {
            let entries;
            (entries, rest) = rest.split_at(rest.partition_point(|&entry| owners[entry] == number));
            (corner[axis], sizes[axis]) = (start(number), start(number + 1) - start(number));
            parts.push(piece(cx, sparse, entries, &corner, &sizes)?);
        }
        let list = |part: usize| parts.iter().map(move |parts| parts[part].clone());
        Ok((0..3).flat_map(list).collect())
    })
}

fn concat_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let (parts, mut total, mut common) = (cx.input_count() / 3, Some(0), None);
    for part in 0..parts {
        let [count, rank] = known_sizes(cx, [part, parts + part, 2 * parts + part]);
        (total, common) = (add(total, count)?, PartialShape::merge_dims(common, rank)?);
    }
    Ok(part_shapes(total, common))
}

fn concat(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let axis = setup.attrs().int("concat_dim")?;
    kernel(move |cx, inputs| {
        let count = inputs.count() / 3;
        let parts = (0..count)
            .map(|part| Sparse::new([0, 1, 2].map(|list| &inputs[list * count + part])))
            .collect::<Result<Vec<_>>>()?;
        let (first, rank) = (parts[0].shape, parts[0].rank());
        let axis = axis_in(axis, rank)?;
        let total = parts.iter().map(|part| part.indices.count).sum();
        let (mut flat, mut size) = (try_vec(total * rank)?, 0i64);
        for part in &parts {
            part.check_sizes()?;
            let shape = part.shape;
            ensure!(
                shape.len() == rank && (0..rank).all(|at| at == axis || shape[at] == first[at]),
                "cannot join the shapes {first:?} and {shape:?} along axis {axis}"
            );
            let begin = flat.len();
            flat.extend_from_slice(part.indices.flat);
            for index in flat[begin..].chunks_exact_mut(rank) {
                index[axis] = index[axis].wrapping_add(size);
            }
            size = (size.checked_add(shape[axis]))
                .ok_or_else(|| error!(InvalidArgument, "the joined axis is longer than 2^63"))?;
        }
        let mut shape = cx.tensor(&[rank], first)?;
        shape.values_mut()?[axis] = size;
        let mut values = parts.iter().map(|part| part.values);
        let joined = Sparse {
            indices: Coordinates {
                flat: &flat,
                count: total,
                rank,
            },
            values: &chain(cx, parts[0].values.dtype(), &[total], &mut values)?,
            shape: shape.values()?,
        };
        let [indices, values] = joined.select(cx, &joined.indices.order()?)?;
        Ok([indices, values, shape].into())
    })
}
