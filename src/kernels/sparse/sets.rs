//! Tensors whose last axis holds sets.

use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{Ints, only_rank, vector};
use millrace_kernels_core::array::indices::{to_indices, try_collect, try_repeat};
use millrace_kernels_core::array::keys::{COMPARABLE, keys_of};
use millrace_kernels_core::array::slices::{chain, take};
use millrace_tensor::{DType, PartialShape, Result, Shape, Tensor, bail, ensure, try_vec};

use crate::coordinates::{Sparse, known_sizes, part_shapes, rows_mut};

pub(crate) fn register(registry: &mut Registry) {
    for op in [
        "DenseToDenseSetOperation",
        "DenseToSparseSetOperation",
        "SparseToSparseSetOperation",
    ] {
        registry
            .op(op)
            .shape(operation_shapes)
            .kernel(operation)
            .types("T", COMPARABLE);
    }
    registry
        .op("SetSize")
        .shape(size_shape)
        .kernel(size)
        .types("T", COMPARABLE);
}

struct Sets<'a> {
    /// The sizes of all axes but the last.
    shape: Shape,
    values: &'a Tensor,
    /// For each value, the row-major position of its set.
    owners: Vec<usize>,
}

impl<'a> Sets<'a> {
    fn dense(values: &'a Tensor) -> Result<Self> {
        let [outer @ .., width] = &**values.shape() else {
            bail!(InvalidArgument, "sets must not be a scalar");
        };
        ensure!(!outer.is_empty(), "sets must have at least 2 axes");
        let mut owners = try_vec(values.len())?;
        for set in 0..values.len() / width.max(&1) {
            owners.resize(owners.len() + width, set);
        }
        let shape = Shape::new(outer)?;
        Ok(Self {
            shape,
            values,
            owners,
        })
    }

    fn sparse(inputs: &'a Inputs<'_>, first: usize, validate: bool) -> Result<Self> {
        let sparse = Sparse::at(inputs, first)?;
        let shape = Shape::from_i64(&sparse.shape[..sparse.last_axis()?])?;
        sparse.check_bounds()?;
        if validate {
            sparse.indices.check_ascending()?;
        }
        let owner = |index: &[i64]| {
            (index.iter().zip(shape.iter()))
                .fold(0, |owner, (&at, size)| owner * size + at as usize)
        };
        let owners = try_collect(sparse.indices.count, sparse.indices.iter().map(owner))?;
        Ok(Self {
            shape,
            values: sparse.values,
            owners,
        })
    }
}

/// A value's set, its key, and its position among all the values.
type Member = (usize, u64, usize);

/// The members of all the operands' sets, sorted.
fn members(operands: &[&Sets<'_>]) -> Result<Vec<Member>> {
    let keys = keys_of(&Vec::from_iter(operands.iter().map(|sets| sets.values)))?;
    let owners = operands.iter().flat_map(|sets| &sets.owners);
    let members = (owners.zip(&keys).enumerate()).map(|(at, (&owner, &key))| (owner, key, at));
    let mut members = try_collect(keys.len(), members)?;
    members.sort_unstable();
    Ok(members)
}

/// The runs of members that are one value in one set.
fn distinct(members: &[Member]) -> impl Iterator<Item = &[Member]> {
    members.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1))
}

fn operation_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let rank = match cx.input_count() {
        2 => cx.shape(0).rank().or(cx.shape(1).rank()),
        4 => cx.shape(0).rank().or(known_sizes(cx, [1, 2, 3])[1]),
        _ => known_sizes(cx, [0, 1, 2])[1].or(known_sizes(cx, [3, 4, 5])[1]),
    };
    Ok(part_shapes(None, rank))
}

/// Takes whether a value is in the first set and whether it is in the second.
type Rule = fn(bool, bool) -> bool;

fn operation(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let validate = setup.attrs().bool("validate_indices")?;
    let rule: Rule = match &*setup.attrs().string("set_operation")?.to_ascii_lowercase() {
        "a-b" => |a, b| a && !b,
        "b-a" => |a, b| b && !a,
        "intersection" => |a, b| a && b,
        "union" => |a, b| a || b,
        other => bail!(InvalidArgument, "'{other}' is not a set operation"),
    };
    kernel(move |cx, inputs| {
        let sparse = |first| Sets::sparse(inputs, first, validate);
        let (a, b) = match inputs.count() {
            2 => (Sets::dense(&inputs[0])?, Sets::dense(&inputs[1])?),
            4 => (Sets::dense(&inputs[0])?, sparse(1)?),
            _ => (sparse(0)?, sparse(3)?),
        };
        apply(cx, rule, &a, &b)
    })
}

/// Each set of the result is in ascending order.
fn apply(cx: &Context<'_>, rule: Rule, a: &Sets<'_>, b: &Sets<'_>) -> Result<Outputs> {
    let (shape, rank) = (&a.shape, a.shape.rank());
    ensure!(
        *shape == b.shape,
        "the sets are laid out as {shape} and as {}",
        b.shape
    );
    let (members, in_a) = (members(&[a, b])?, a.values.len());
    let kept =
        distinct(&members).filter(|same| rule(same[0].2 < in_a, same[same.len() - 1].2 >= in_a));
    let kept = try_collect(members.len(), kept.map(|same| same[0]))?;

    let mut indices = cx.alloc(DType::I64, &[kept.len(), rank + 1])?;
    let (mut rows, mut outer, mut sizes) = (rows_mut(&mut indices)?, Ints::new(), shape.to_dims());
    outer.resize(rank, 0);
    sizes.push(0);
    for set in kept.chunk_by(|a, b| a.0 == b.0) {
        let mut rest = set[0].0;
        for (at, size) in outer.iter_mut().zip(shape.iter()).rev() {
            (*at, rest) = ((rest % size) as i64, rest / size);
        }
        for (column, row) in (0..set.len() as i64).zip(&mut rows) {
            row[..rank].copy_from_slice(&outer);
            row[rank] = column;
        }
        sizes[rank] = sizes[rank].max(set.len());
    }
    drop(rows);
    let all = chain(
        cx,
        a.values.dtype(),
        &[members.len()],
        &mut [a.values, b.values].into_iter(),
    )?;
    let sources = try_collect(kept.len(), kept.iter().map(|member| member.2))?;
    let values = take(cx, &all, &sources, &[kept.len()])?;
    Ok([
        indices,
        values,
        to_indices(cx, DType::I64, &[rank + 1], &sizes)?,
    ]
    .into())
}

fn size_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let Some(shape) = cx.constant(2) else {
        return only_rank(
            cx,
            known_sizes(cx, [0, 1, 2])[1].and_then(|rank| rank.checked_sub(1)),
        );
    };
    let mut sizes = vector(&shape, "set_shape")?;
    sizes.pop();
    Ok(vec![(&Shape::from_i64(&sizes)?).into()])
}

fn size(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let validate = setup.attrs().bool("validate_indices")?;
    kernel(move |cx, inputs| {
        let sets = Sets::sparse(inputs, 0, validate)?;
        let mut sizes = try_repeat(0, sets.shape.elements())?;
        distinct(&members(&[&sets])?).for_each(|same| sizes[same[0].0] += 1);
        Ok(to_indices(cx, DType::I32, &sets.shape, &sizes)?.into())
    })
}
