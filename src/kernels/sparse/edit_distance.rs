//! The Levenshtein distance between the sequences on the last axis of two sparse tensors.

use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{Ints, only_rank, vector};
use millrace_kernels_core::array::indices::{BadIndices, locate, try_collect};
use millrace_kernels_core::array::keys::{COMPARABLE, keys_of};
use millrace_tensor::{DType, PartialShape, Result, Shape, ensure, try_vec};

use crate::coordinates::{Coordinates, Sparse, known_sizes};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("EditDistance")
        .shape(distances_shape)
        .kernel(edit_distance)
        .types("T", COMPARABLE);
}

/// The greater size on each axis but the last.
fn result_shape(hypothesis: &[i64], truth: &[i64]) -> Result<Shape> {
    ensure!(
        hypothesis.len() == truth.len() && truth.len() >= 2,
        "the shapes {hypothesis:?} and {truth:?} must have the same rank, of 2 or more"
    );
    let sizes = hypothesis.iter().zip(&truth[..truth.len() - 1]);
    Shape::from_i64(&sizes.map(|(a, b)| *a.max(b)).collect::<Ints>())
}

fn distances_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    if let (Some(hypothesis), Some(truth)) = (cx.constant(2), cx.constant(5)) {
        let (hypothesis, truth) = (vector(&hypothesis, "a shape")?, vector(&truth, "a shape")?);
        return Ok(vec![(&result_shape(&hypothesis, &truth)?).into()]);
    }
    let rank = known_sizes(cx, [0, 1, 2])[1].or(known_sizes(cx, [3, 4, 5])[1]);
    only_rank(cx, rank.and_then(|rank| rank.checked_sub(1)))
}

/// The keys of a tensor's values in row-major order, each with the position of its sequence.
fn sequences(indices: Coordinates<'_>, keys: &[u64], shape: &Shape) -> Result<Vec<(usize, u64)>> {
    let (order, mut outer) = (indices.order()?, try_vec(indices.flat.len())?);
    (order.iter()).for_each(|&entry| outer.extend_from_slice(&indices.get(entry)[..shape.rank()]));
    let owners = locate(
        &outer,
        [order.len(), shape.rank()],
        shape,
        BadIndices::Refuse,
    )?;
    try_collect(
        order.len(),
        (owners.into_iter().zip(order)).map(|(owner, entry)| (owner, keys[entry])),
    )
}

/// Takes the leading items that belong to `owner`.
fn next_sequence<'a>(items: &mut &'a [(usize, u64)], owner: usize) -> &'a [(usize, u64)] {
    let sequence;
    (sequence, *items) = items.split_at(items.iter().take_while(|item| item.0 == owner).count());
    sequence
}

/// `costs` is working memory with room for one more item than `b` has.
fn distance<T: PartialEq>(
    cx: &Context<'_>,
    a: &[T],
    b: &[T],
    costs: &mut Vec<usize>,
) -> Result<usize> {
    costs.clear();
    costs.extend(0..=b.len());
    for (done, x) in a.iter().enumerate() {
        cx.check_cancelled()?;
        let (mut diagonal, mut left) = (done, done + 1);
        costs[0] = left;
        for (cost, y) in costs[1..].iter_mut().zip(b) {
            left = (diagonal + usize::from(x != y)).min(left.min(*cost) + 1);
            diagonal = std::mem::replace(cost, left);
        }
    }
    Ok(costs[b.len()])
}

fn edit_distance(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let normalize = setup.attrs().bool("normalize")?;
    kernel(move |cx, inputs| {
        let (hypothesis, truth) = (Sparse::at(inputs, 0)?, Sparse::at(inputs, 3)?);
        let shape = result_shape(hypothesis.shape, truth.shape)?;
        let keys = keys_of(&[hypothesis.values, truth.values])?;
        let (hypothesis_keys, truth_keys) = keys.split_at(hypothesis.values.len());
        let guesses = sequences(hypothesis.indices, hypothesis_keys, &shape)?;
        let answers = sequences(truth.indices, truth_keys, &shape)?;
        let (mut guesses, mut answers) = (&guesses[..], &answers[..]);
        let mut costs = try_vec(answers.len() + 1)?;
        let mut output = cx.alloc(DType::F32, &shape)?;
        for (owner, result) in output.values_mut::<f32>()?.iter_mut().enumerate() {
            let (guess, answer) = (
                next_sequence(&mut guesses, owner),
                next_sequence(&mut answers, owner),
            );
            *result = distance(cx, guess, answer, &mut costs)? as f32;
            if normalize && *result > 0.0 {
                *result /= answer.len() as f32;
            }
        }
        Ok(output.into())
    })
}
