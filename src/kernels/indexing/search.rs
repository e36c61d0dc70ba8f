//! Where a value stands among others.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{one, scalar};
use millrace_kernels_core::array::indices::{Indices, to_indices, try_repeat, within};
use millrace_kernels_core::array::keys::Keys;
use millrace_kernels_core::types::REALS;
use millrace_tensor::{Bool, DType, PartialShape, Result, ensure};

pub(crate) fn register(registry: &mut Registry) {
    for op in ["LowerBound", "UpperBound"] {
        registry
            .op(op)
            .shape(bound_shape)
            .kernel(bound)
            .types("T", REALS);
    }
    for op in ["InTopK", "InTopKV2"] {
        registry.op(op).shape(in_top_k_shape).kernel(in_top_k);
    }
}

fn bound_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let ([rows, _], [value_rows, count]) = (cx.shape(0).with_rank()?, cx.shape(1).with_rank()?);
    one(&[PartialShape::merge_dims(rows, value_rows)?, count])
}

/// How many values are searched for at a time.
const CHUNK: usize = 256;

fn bound(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (is_upper, dtype) = (setup.op() == "UpperBound", setup.attrs().dtype("out_type")?);
    kernel(move |cx, inputs| {
        let [rows, len] = inputs[0].dims("sorted_inputs")?;
        let [value_rows, count] = inputs[1].dims("values")?;
        ensure!(
            rows == value_rows,
            "sorted_inputs has {rows} rows, but values has {value_rows}"
        );
        let (sorted, values) = (Keys::new(&inputs[0])?, Keys::new(&inputs[1])?);
        let mut places = try_repeat(0, rows * count)?;
        let cost = 8 * len.max(2).ilog2() as usize;
        cx.pool()
            .split_rows(&mut places, 1, cost, |range, mut places| {
                let (mut keys, mut first) = ([0; CHUNK], range.start);
                while first < range.end {
                    let (row, column) = (first / count, first % count);
                    let keys = &mut keys[..CHUNK.min(count - column).min(range.end - first)];
                    values.read(first, keys);
                    let (now, later) = places.split_at_mut(keys.len());
                    sorted.search(row * len..(row + 1) * len, keys, is_upper, now);
                    (first, places) = (first + keys.len(), later);
                }
            });
        Ok(to_indices(cx, dtype, &[rows, count], &places)?.into())
    })
}

fn in_top_k_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let ([rows, _], [targets]) = (cx.shape(0).with_rank()?, cx.shape(1).with_rank()?);
    one(&[PartialShape::merge_dims(rows, targets)?])
}

/// Ties count in the target's favour. A row with a score that is not finite gives false.
fn in_top_k(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let fixed = (setup.input_count() == 2).then(|| setup.attrs().int("k"));
    let fixed = fixed.transpose()?;
    kernel(move |cx, inputs| {
        let k = fixed.map_or_else(|| scalar(&inputs[2], "k"), Ok)?;
        let ([rows, classes], [len]) = (inputs[0].dims("predictions")?, inputs[1].dims("targets")?);
        ensure!(
            rows == len,
            "there are {len} targets for {rows} rows of predictions"
        );
        let (scores, targets) = (inputs[0].values::<f32>()?, Indices::new(cx, &inputs[1])?);
        let (targets, mut output) = (&*targets, cx.alloc(DType::Bool, &[rows])?);
        (cx.pool()).split_rows(
            output.values_mut()?,
            1,
            classes,
            |range, answers: &mut [Bool]| {
                for (row, answer) in range.zip(answers) {
                    let scores = &scores[row * classes..][..classes];
                    let is_among = within(targets[row], classes).is_some_and(|target| {
                        let better = scores.iter().filter(|&&score| score > scores[target]);
                        (better.count() as i64) < k
                            && scores
                                .iter()
                                .fold(true, |all, score| all & score.is_finite())
                    });
                    *answer = is_among.into();
                }
            },
        );
        Ok(output.into())
    })
}
