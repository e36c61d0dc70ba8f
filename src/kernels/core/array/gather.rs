//! Picking slices of a tensor by index.

use millrace_exec::{Context, Editor, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_tensor::{Dim, PartialShape, Result, Shape, Tensor, ensure};

use super::copy::assemble;
use super::geometry::{
    INDEX_CHUNK, Sizes, axis_in, exact, for_each_index_chunk, one, only_rank, partial, scalar,
    sizes_of,
};
use super::strided::for_each_stretch;
use crate::types::ANY;
use crate::variable::read_as;

// Indices are checked whatever `validate_indices` says, as they are in TensorFlow.
pub(super) fn register(registry: &mut Registry) {
    registry
        .op("Gather")
        .shape(|cx| result_shape(cx, Some(0), 0))
        .kernel(|_| kernel(|cx, inputs| gather(cx, &inputs[0], &inputs[1], 0, 0)))
        .types("Tparams", ANY);
    registry
        .op("GatherV2")
        .shape(gather_on_axis_shape)
        .kernel(gather_on_axis)
        .types("Tparams", ANY);
    registry
        .op("ResourceGather")
        .kernel(gather_from_variable)
        .simplify(gather_from_frozen)
        .only_reads()
        .types("dtype", ANY);
}

/// How many leading axes the table and the indices share; it may count from the indices' end.
fn batch_rank(batch_dims: i64, indices_rank: usize) -> Result<usize> {
    let rank = indices_rank as i64;
    ensure!(
        (-rank..=rank).contains(&batch_dims),
        "batch_dims must be in [{}, {rank}], but is {batch_dims}",
        -rank
    );
    Ok((batch_dims + if batch_dims < 0 { rank } else { 0 }) as usize)
}

struct Geometry {
    sizes: Sizes,
    axis: usize,
    batch_rank: usize,
}

impl Geometry {
    fn new(table: &[Dim], indices: &[Dim], axis: i64, batch_dims: i64) -> Result<Self> {
        let axis = axis_in(axis, table.len())?;
        let batch_rank = batch_rank(batch_dims, indices.len())?;
        ensure!(
            batch_rank <= axis,
            "batch_dims, {batch_rank}, must not be more than the axis, {axis}"
        );
        let mut sizes = Sizes::from_slice(&table[..axis]);
        for (size, &other) in sizes.iter_mut().zip(&indices[..batch_rank]) {
            *size = PartialShape::merge_dims(*size, other).map_err(|error| {
                let (table, indices) = (partial(table), partial(indices));
                error.within(format_args!("the batch axes of {table} and {indices}"))
            })?;
        }
        sizes.extend_from_slice(&indices[batch_rank..]);
        sizes.extend_from_slice(&table[axis + 1..]);
        Ok(Self {
            sizes,
            axis,
            batch_rank,
        })
    }
}

fn result_shape(
    cx: &ShapeContext<'_>,
    axis: Option<i64>,
    batch_dims: i64,
) -> Result<Vec<PartialShape>> {
    let (Some(table), Some(indices)) = (cx.shape(0).dims(), cx.shape(1).dims()) else {
        return only_rank(cx, None);
    };
    match axis {
        Some(axis) => one(&Geometry::new(table, indices, axis, batch_dims)?.sizes),
        None => {
            let added = indices.len() - batch_rank(batch_dims, indices.len())?;
            only_rank(cx, (table.len() + added).checked_sub(1))
        }
    }
}

fn gather_on_axis_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let axis = cx.constant(2).map(|axis| scalar(&axis, "the axis"));
    result_shape(cx, axis.transpose()?, cx.attrs().int("batch_dims")?)
}

fn gather(
    cx: &Context<'_>,
    table: &Tensor,
    indices: &Tensor,
    axis: i64,
    batch_dims: i64,
) -> Result<Outputs> {
    let geometry = Geometry::new(&sizes_of(table), &sizes_of(indices), axis, batch_dims)?;
    let shape = Shape::new(&exact(&geometry.sizes)?)?;
    let (dims, axis, batch_rank) = (table.shape(), geometry.axis, geometry.batch_rank);
    let product = |sizes: &[usize]| sizes.iter().product::<usize>();
    let (outer, inner) = (product(&dims[batch_rank..axis]), product(&dims[axis + 1..]));
    let (choices, picks) = (dims[axis], product(&indices.shape()[batch_rank..]));
    let loops = [product(&dims[..batch_rank]), outer, picks];
    let output = assemble(cx, table.dtype(), &shape, inner, &|range, target| {
        let mut starts = [0; INDEX_CHUNK];
        for_each_stretch(&loops, range, |at, done, count| {
            let (base, begin) = ((at[0] * outer + at[1]) * choices, at[0] * picks + at[2]);
            for_each_index_chunk(indices, begin..begin + count, &mut |first, chunk| {
                for (offset, (start, &index)) in starts.iter_mut().zip(chunk).enumerate() {
                    ensure!(
                        (0..choices as i64).contains(&index),
                        "indices[{}] = {index} is not in [0, {choices})",
                        coordinates(indices.shape(), first + offset)
                    );
                    *start = (base + index as usize) * inner;
                }
                let to = (done + first - begin) * inner;
                target.gather(table, &starts[..chunk.len()], inner, to)
            })
        })
    });
    Ok(output?.into())
}

/// A row-major position, written as an index for each axis.
#[cold]
fn coordinates(dims: &[usize], position: usize) -> String {
    let strides = super::strided::strides(dims);
    let indices = (strides.iter().zip(dims)).map(|(stride, size)| position / stride % size);
    let indices: Vec<_> = indices.map(|index| index.to_string()).collect();
    indices.join(",")
}

fn gather_on_axis(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let batch_dims = setup.attrs().int("batch_dims")?;
    kernel(move |cx, inputs| {
        let axis = scalar(&inputs[2], "the axis")?;
        let (table, indices) = (&inputs[0], &inputs[1]);
        // One slice of the first axis, as a loop takes in each step, needs no copy.
        if let (0, 0, 0, [count, dims @ ..]) = (axis, batch_dims, indices.rank(), &**table.shape())
            && let Some(index) = indices
                .int("the index")
                .ok()
                .and_then(|i| usize::try_from(i).ok())
            && index < *count
        {
            return Ok(table.view(index * (table.len() / count), dims)?.into());
        }
        gather(cx, table, indices, axis, batch_dims)
    })
}

/// Gathers on the axis that follows the batch axes. Reading a variable shares its buffer.
fn gather_from_variable(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("dtype")?;
    let batch_dims = setup.attrs().int("batch_dims")?;
    kernel(move |cx, inputs| {
        let (table, indices) = (read_as(&inputs[0], dtype)?, &inputs[1]);
        let axis = batch_rank(batch_dims, indices.rank())? as i64;
        gather(cx, &table, indices, axis, batch_dims)
    })
}

fn gather_from_frozen(editor: &mut Editor<'_>) -> Result<()> {
    let (batch_dims, indices) = (editor.current().attrs().int("batch_dims")?, editor.input(1));
    let axis = match editor.shape(indices).rank() {
        Some(rank) if batch_dims < 0 => batch_dims + rank as i64,
        _ => batch_dims,
    };
    if axis >= 0
        && let Some(table) = editor.frozen(editor.input(0))
        && table.dtype() == editor.dtype(editor.output(0))
    {
        let table = editor.add_constant(table);
        let axis = editor.add_constant(Tensor::scalar(axis)?);
        let attrs = Attrs::default().with("batch_dims", batch_dims);
        let gathered = editor.add("GatherV2", attrs, &[table, indices, axis])?;
        editor.replace(&[gathered]);
    }
    Ok(())
}
