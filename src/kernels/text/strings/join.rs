//! Joining strings across tensors, along axes and by segment.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{
    Sizes, axis_in, exact, one, only_rank, scalar, sizes_of,
};
use millrace_kernels_core::{grow::Grow, types};
use millrace_tensor::{
    Code, DType, Dim, PartialShape, Result, TString, Tensor, ensure, to_size, try_vec,
};

use super::{offsets, put_joined};
use crate::each::{STRING_COST, build};

pub(super) fn register(registry: &mut Registry) {
    registry.op("StringJoin").shape(joined_shape).kernel(join);
    registry
        .op("ReduceJoin")
        .shape(reduced_shape)
        .kernel(reduce);
    registry
        .op("UnsortedSegmentJoin")
        .types("Tindices", types::INDICES)
        .types("Tnumsegments", types::INDICES)
        .shape(segments_shape)
        .kernel(join_segments);
}

/// Scalars go with any shape, and an input of unknown rank may be one.
fn joined_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let mut arrays = (0..cx.input_count())
        .map(|input| cx.shape(input))
        .filter(|shape| shape.rank() != Some(0));
    let first = arrays.next().cloned().unwrap_or(PartialShape::scalar());
    Ok(vec![arrays.try_fold(first, |all, next| all.merge(next))?])
}

fn join(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let separator = setup.attrs().bytes("separator")?.to_vec();
    kernel(move |cx, inputs| {
        let mut dims: &[usize] = &[];
        let mut columns = try_vec(inputs.count())?;
        for input in inputs.iter() {
            if input.rank() > 0 {
                ensure!(
                    dims.is_empty() || *dims == **input.shape(),
                    "the inputs must be scalars or of one shape, but have shapes {dims:?} and {}",
                    input.shape()
                );
                dims = input.shape();
            }
            columns.push((input.values::<TString>()?, input.rank().min(1)));
        }
        let joined = build(cx, dims, columns.len() * STRING_COST, |index, out| {
            let pieces = (columns.iter()).map(|(column, step)| column[index * step].as_bytes());
            put_joined(out, pieces, &separator)
        });
        Ok(joined?.into())
    })
}

/// The axes to reduce, in the order given.
fn reduced_axes(indices: &Tensor, rank: usize) -> Result<Vec<usize>> {
    let mut axes = Vec::new();
    for index in indices.ints()? {
        let axis = axis_in(index, rank).map_err(|error| error.with_code(Code::OutOfRange))?;
        ensure!(!axes.contains(&axis), "the axis {index} is reduced twice");
        axes.push(axis);
    }
    Ok(axes)
}

fn reduced_sizes(sizes: &[Dim], axes: &[usize], keep_dims: bool) -> Sizes {
    (sizes.iter().enumerate())
        .filter_map(|(axis, &size)| match axes.contains(&axis) {
            true => keep_dims.then_some(Some(1)),
            false => Some(size),
        })
        .collect()
}

fn reduced_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let keep_dims = cx.attrs().bool("keep_dims")?;
    let Some(sizes) = cx.shape(0).dims() else {
        return Ok(vec![PartialShape::unknown()]);
    };
    if let Some(indices) = cx.constant(1) {
        let axes = reduced_axes(&indices, sizes.len())?;
        return one(&reduced_sizes(sizes, &axes, keep_dims));
    }
    let rank = match keep_dims {
        true => Some(sizes.len()),
        false => (cx.shape(1).to_shape()).and_then(|axes| sizes.len().checked_sub(axes.elements())),
    };
    only_rank(cx, rank)
}

fn reduce(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let keep_dims = setup.attrs().bool("keep_dims")?;
    let separator = setup.attrs().bytes("separator")?.to_vec();
    kernel(move |cx, inputs| {
        let (shape, strings) = (inputs[0].shape(), inputs[0].values::<TString>()?);
        let axes = reduced_axes(&inputs[1], shape.rank())?;
        let dims = exact(&reduced_sizes(&sizes_of(&inputs[0]), &axes, keep_dims))?;
        if strings.is_empty() {
            return Ok(cx.alloc(DType::String, &dims)?.into());
        }
        let walk = |axis: usize| (shape[axis], shape[axis + 1..].iter().product());
        let kept = (0..shape.rank()).filter(|axis| !axes.contains(axis));
        let starts = offsets(kept.map(walk))?;
        // The axis that is named first is joined first, so it varies fastest.
        let steps = offsets(axes.iter().rev().copied().map(walk))?;
        let joined = build(cx, &dims, steps.len() * STRING_COST, |index, out| {
            let pieces = (steps.iter()).map(|step| strings[starts[index] + step].as_bytes());
            put_joined(out, pieces, &separator)
        });
        Ok(joined?.into())
    })
}

fn segment_sizes(data: &[Dim], ids: &[Dim], count: Dim) -> Result<Sizes> {
    ensure!(
        ids.len() <= data.len(),
        "the segment ids have more dimensions than the strings"
    );
    for (&a, &b) in data.iter().zip(ids) {
        PartialShape::merge_dims(a, b)?;
    }
    Ok([count].iter().chain(&data[ids.len()..]).copied().collect())
}

fn segments_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    cx.shape(2).with_rank::<0>()?;
    let count = (cx.constant(2)).map(|count| to_size(count.int("num_segments")?));
    match (cx.shape(0).dims(), cx.shape(1).dims()) {
        (Some(data), Some(ids)) => one(&segment_sizes(data, ids, count.transpose()?)?),
        _ => only_rank(cx, None),
    }
}

fn join_segments(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let separator = setup.attrs().bytes("separator")?.to_vec();
    kernel(move |cx, inputs| {
        let count = to_size(scalar(&inputs[2], "num_segments")?)?;
        let (data, ids) = (sizes_of(&inputs[0]), sizes_of(&inputs[1]));
        let dims = exact(&segment_sizes(&data, &ids, Some(count))?)?;
        let mut members = try_vec(inputs[1].len())?;
        for (row, id) in inputs[1].ints()?.into_iter().enumerate() {
            ensure!(
                (0..count as i64).contains(&id),
                "the segment id {id} is not in [0, {count})"
            );
            members.push((id as usize, row));
        }
        members.sort_unstable();
        let strings = inputs[0].values::<TString>()?;
        let width: usize = dims[1..].iter().product();
        let mut output = cx.alloc(DType::String, &dims)?;
        let (results, mut text) = (output.values_mut::<TString>()?, Vec::new());
        for segment in members.chunk_by(|a, b| a.0 == b.0) {
            for column in 0..width {
                text.clear();
                for (_, row) in segment {
                    // Empty strings at the start of a segment get no separator.
                    if !text.is_empty() {
                        text.put_all(&separator)?;
                    }
                    text.put_all(strings[row * width + column].as_bytes())?;
                }
                results[segment[0].0 * width + column] = TString::new(&text)?;
            }
        }
        Ok(output.into())
    })
}
