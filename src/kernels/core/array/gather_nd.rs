//! Picking slices of a tensor by their coordinates on its leading axes.

use millrace_exec::{Context, Editor, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_tensor::{Dim, PartialShape, Result, Shape, Tensor, bail, ensure};

use super::geometry::{Sizes, exact, one, only_rank, partial, sizes_of};
use super::indices::{BadIndices, Indices, locate};
use super::slices::{NOWHERE, pick, take};
use crate::types::ANY;
use crate::variable::read_as;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("GatherNd")
        .shape(result_shape)
        .kernel(from_tensor)
        .types("Tparams", ANY);
    registry
        .op("ResourceGatherNd")
        .kernel(from_variable)
        .simplify(from_frozen)
        .only_reads()
        .types("dtype", ANY);
}

/// The result's sizes, if the number of coordinates in an index is known.
fn result_sizes(table: &[Dim], indices: &[Dim]) -> Result<Option<Sizes>> {
    let (Some((&depth, outer)), false) = (indices.split_last(), table.is_empty()) else {
        bail!(InvalidArgument, "params and indices must not be scalars");
    };
    let Some(depth) = depth else {
        return Ok(None);
    };
    ensure!(
        depth <= table.len(),
        "{depth} coordinates are too many for the shape {}",
        partial(table)
    );
    Ok(Some(outer.iter().chain(&table[depth..]).copied().collect()))
}

fn result_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    if let (Some(table), Some(indices)) = (cx.shape(0).dims(), cx.shape(1).dims())
        && let Some(sizes) = result_sizes(table, indices)?
    {
        return one(&sizes);
    }
    only_rank(cx, None)
}

fn gather(cx: &Context<'_>, table: &Tensor, indices: &Tensor, bad: BadIndices) -> Result<Outputs> {
    let sizes = result_sizes(&sizes_of(table), &sizes_of(indices))?;
    let shape = Shape::new(&exact(&sizes.unwrap_or_default())?)?;
    let (outer, depth) = indices.shape().split_at(indices.rank() - 1);
    if shape.elements() == 0 && indices.is_empty() {
        return Ok(cx.alloc(table.dtype(), &shape)?.into());
    }
    let counts = [outer.iter().product(), depth[0]];
    let starts = locate(&Indices::new(cx, indices)?, counts, table.shape(), bad)?;
    if bad == BadIndices::Skip && starts.contains(&NOWHERE) {
        let mut output = cx.zeros(table.dtype(), &shape)?;
        pick(&mut output, table, &starts)?;
        return Ok(output.into());
    }
    Ok(take(cx, table, &starts, &shape)?.into())
}

fn from_tensor(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let policy = BadIndices::new(setup.attrs())?;
    kernel(move |cx, inputs| gather(cx, &inputs[0], &inputs[1], policy))
}

fn from_variable(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("dtype")?;
    kernel(move |cx, inputs| {
        let table = read_as(&inputs[0], dtype)?;
        gather(cx, &table, &inputs[1], BadIndices::Refuse)
    })
}

fn from_frozen(editor: &mut Editor<'_>) -> Result<()> {
    if let Some(table) = editor.frozen(editor.input(0))
        && table.dtype() == editor.dtype(editor.output(0))
    {
        let operands = [editor.add_constant(table), editor.input(1)];
        let gathered = editor.add("GatherNd", Attrs::default(), &operands)?;
        editor.replace(&[gathered]);
    }
    Ok(())
}
