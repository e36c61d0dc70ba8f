//! The gradients of the `SparseSegment*` ops: each segment's row goes back to the rows that it came from.

use millrace_exec::{Context, Inputs, Kernel, Prepare, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::types::FLOATS;
use millrace_kernels_core::widen::{narrow, widen};
use millrace_tensor::{PartialShape, Result, Tensor, try_vec};

use super::rows::{Divisor, Segments};
use super::{check_indices, check_range, row_count, shape_with_rows};
use crate::fold::Fold;
use crate::operands::{as_i64, known_size, size};

pub(super) fn register(registry: &mut Registry) {
    let ops: [(_, Prepare); 3] = [
        (
            ["SparseSegmentSumGrad", "SparseSegmentSumGradV2"],
            |setup| prepare(setup, Divisor::One),
        ),
        (
            ["SparseSegmentMeanGrad", "SparseSegmentMeanGradV2"],
            |setup| prepare(setup, Divisor::Count),
        ),
        (
            ["SparseSegmentSqrtNGrad", "SparseSegmentSqrtNGradV2"],
            |setup| prepare(setup, Divisor::RootOfCount),
        ),
    ];
    for (ops, prepare) in ops {
        for op in ops {
            registry
                .op(op)
                .types("T", FLOATS)
                .shape(shapes)
                .kernel(prepare);
        }
    }
}

fn shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    cx.shape(1).merge(cx.shape(2))?.with_rank::<1>()?;
    let rows = known_size(cx, 3, "output_dim0")?;
    Ok(match cx.output_count() {
        1 => vec![shape_with_rows(cx, rows, Some(1))?],
        _ => vec![
            shape_with_rows(cx, None, Some(1))?,
            PartialShape::new([None]),
        ],
    })
}

/// The V2 ops give only the rows that were used, and their indices.
fn prepare(setup: &Setup<'_>, divisor: Divisor) -> Result<Box<dyn Kernel>> {
    let is_dense = setup.outputs().len() == 1;
    kernel(move |cx, inputs| {
        let (indices, ids) = (as_i64(cx, &inputs[1])?, as_i64(cx, &inputs[2])?);
        let rows = size(&inputs[3], "output_dim0")?;
        check_indices(&indices, &ids, rows)?;
        let (indices, ids) = (indices.values::<i64>()?, ids.values()?);
        check_range(ids, "segment_ids", row_count(&inputs[0])?)?;
        if is_dense {
            return Ok(spread(cx, inputs, divisor, ids, indices, rows)?.into());
        }
        let (used, places) = distinct(cx, indices)?;
        let output = spread(cx, inputs, divisor, ids, places.values()?, used.len())?;
        Ok([output, narrow(cx, used, inputs[1].dtype())?].into())
    })
}

/// Adds the share of the gradient's row `ids[i]` to row `targets[i]` of the result.
fn spread(
    cx: &Context<'_>,
    inputs: &Inputs<'_>,
    divisor: Divisor,
    ids: &[i64],
    targets: &[i64],
    count: usize,
) -> Result<Tensor> {
    let (dtype, mut shares) = (inputs[0].dtype(), widen(cx, &inputs[0])?.into_owned());
    divisor.apply(cx, &mut shares, ids)?;
    let segments = Segments {
        ids: targets,
        picks: Some(ids),
        sorted: false,
        count,
    };
    let zero = Fold::Sum.of_nothing(cx, dtype)?;
    narrow(
        cx,
        segments.fold(cx, Fold::Sum, &zero, &shares, &shares.shape()[1..])?,
        dtype,
    )
}

/// The distinct values in order, and the place among them of each value.
fn distinct(cx: &Context<'_>, values: &[i64]) -> Result<(Tensor, Tensor)> {
    let mut sorted = try_vec(values.len())?;
    sorted.extend_from_slice(values);
    sorted.sort_unstable();
    sorted.dedup();
    let mut places = cx.tensor(&[values.len()], values)?;
    for place in places.values_mut::<i64>()? {
        *place = sorted.partition_point(|value| value < place) as i64;
    }
    Ok((cx.tensor(&[sorted.len()], &sorted)?, places))
}
