//! Look-ups. Those of whole rows have row slices for a gradient, whatever the size of the table.

use millrace_tensor::{DType, Result};

use crate::Kept::Input;
use crate::rules::sizes::{END, Sizes, arranged, value_shape};
use crate::{Backward, Gradient, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    rules.add("Gather", &[Input(1)], |op| {
        gather(op, Sizes::new(op.builder(), &[0]), 0)
    });
    rules.add("GatherV2", &[Input(1), Input(2)], |op| {
        let axis = Sizes::listed(op.input(2));
        gather(op, axis, op.attrs().int("batch_dims")?)
    });
    rules.add("ResourceGather", &[Input(0), Input(1)], |op| {
        let batch_dims = op.attrs().int("batch_dims")?;
        gather(op, batch_rank(op.input(1), batch_dims), batch_dims)
    });
    rules.add("GatherNd", &[Input(1)], gather_nd);
    rules.add("ResourceGatherNd", &[Input(0), Input(1)], gather_nd);
}

/// A look-up along the third axis of a table of shape `[batch, outer, choices, inner]`, by indices
/// of shape `[batch, picks]`. Each of those sizes may stand for several axes, or for none.
pub(in crate::rules) struct Lookup<'a> {
    pub batch: Sizes<'a>,
    pub outer: Sizes<'a>,
    pub choices: Sizes<'a>,
    pub picks: Sizes<'a>,
    pub inner: Sizes<'a>,
}

impl<'a> Lookup<'a> {
    /// The gradient of the table, as a matrix of `inner` columns.
    pub(in crate::rules) fn gradient(self, grad: Term<'a>, indices: Term<'a>) -> Term<'a> {
        let builder = grad.builder();
        let [batch, outer, choices, picks, inner] =
            [self.batch, self.outer, self.choices, self.picks, self.inner]
                .map(|sizes| sizes.product());
        let (one, tables) = (Sizes::new(builder, &[1]), &batch * &outer);
        let starts = arranged(
            tables.count_up() * choices.scalar(),
            &[&batch, &outer, &one],
        );
        let rows = starts + arranged(indices.cast(DType::I32), &[&batch, &one, &picks]);
        let grad = arranged(grad, &[&batch, &outer, &picks, &inner]);
        let row_count = (&tables * &choices).scalar();
        builder.apply("UnsortedSegmentSum", &[grad, rows, row_count])
    }
}

/// How many leading axes the table and the indices share. It may count from the indices' end.
fn batch_rank(indices: Term<'_>, batch_dims: i64) -> Sizes<'_> {
    Sizes::new(indices.builder(), &[batch_dims as i32]).wrapped(|| Sizes::rank_of(indices))
}

/// Indices in a type that every op takes.
fn usable(indices: Term<'_>) -> Term<'_> {
    match indices.dtype() {
        DType::I64 => indices,
        _ => indices.cast(DType::I32),
    }
}

fn row_slices<'a>(table: Term<'a>, grad: Term<'a>, indices: Term<'a>) -> Gradient<Term<'a>> {
    let indices = usable(indices).flat();
    Gradient::Rows {
        values: arranged(grad, &[&Sizes::of(indices), &Sizes::of_axes(table, 1, END)]),
        indices,
        shape: Sizes::of(table).term(),
    }
}

fn gather<'a>(op: &Backward<'a>, axis: Sizes<'a>, batch_dims: i64) -> Result<()> {
    let [table, indices] = op.inputs();
    let is_first =
        |axis: i32| axis == 0 || value_shape(table).rank().map(|rank| -(rank as i32)) == Some(axis);
    op.give(0, || {
        if matches!(axis.known(), Some(&[axis]) if is_first(axis)) {
            return row_slices(table, op.grad(0), indices);
        }
        let (shape, end) = (Sizes::of(table), Sizes::new(op.builder(), &[END]));
        let (start, shared) = (
            Sizes::new(op.builder(), &[0]),
            batch_rank(indices, batch_dims),
        );
        let from_axis = shape.between(&axis, &end);
        let lookup = Lookup {
            batch: shape.between(&start, &shared),
            outer: shape.between(&shared, &axis),
            choices: from_axis.part(0, 1),
            picks: Sizes::of(indices).between(&shared, &end),
            inner: from_axis.part(1, END),
        };
        arranged(lookup.gradient(op.grad(0), indices), &[&shape]).into()
    });
    Ok(())
}

fn gather_nd(op: &Backward<'_>) -> Result<()> {
    let [table, indices] = op.inputs();
    let index_shape = indices.static_shape();
    let ignores_bad = matches!(op.attrs().string(POLICY), Ok("IGNORE"));
    op.give(0, || {
        let (mut grad, mut indices) = (op.grad(0), usable(indices));
        if matches!(index_shape.dims(), Some([.., Some(1)])) && !ignores_bad {
            return row_slices(table, grad, indices);
        }
        // A scatter does not take a vector for a single index.
        if index_shape.rank().is_none_or(|rank| rank < 2) {
            [grad, indices] = [grad, indices].map(|x| x.expand(0));
        }
        scatter_like(op, table, indices, grad).into()
    });
    Ok(())
}

/// The attribute that says whether an index out of range is an error.
pub(super) const POLICY: &str = "bad_indices_policy";

/// Zeros in the shape of `table`, with `updates` added at `indices`.
pub(super) fn scatter_like<'a>(
    op: &Backward<'a>,
    table: Term<'a>,
    indices: Term<'a>,
    updates: Term<'a>,
) -> Term<'a> {
    let shape = Sizes::of(table).term().cast(indices.dtype());
    let call = op.call("ScatterNd").inputs(&[indices, updates, shape]);
    call.attrs_from(op.attrs(), &[POLICY]).output()
}
