//! `Segment*` and `SparseSegment*`, whose ids never decrease.

use millrace_exec::{Context, Kernel, Prepare, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::types::{FLOATS, NUMBERS, REALS};
use millrace_kernels_core::widen::narrow;
use millrace_tensor::{PartialShape, Result, Tensor, ensure};

use super::rows::{Divisor, Segments};
use super::{check_indices, row_count, shape_with_rows};
use crate::fold::Fold;
use crate::operands::{as_i64, known_size, size};

pub(super) fn register(registry: &mut Registry) {
    let dense: [(_, _, Prepare); 5] = [
        ("SegmentSum", NUMBERS, |_| dense(Fold::Sum, Divisor::One)),
        ("SegmentMean", NUMBERS, |_| dense(Fold::Sum, Divisor::Count)),
        ("SegmentProd", NUMBERS, |_| dense(Fold::Prod, Divisor::One)),
        ("SegmentMax", REALS, |_| dense(Fold::Max, Divisor::One)),
        ("SegmentMin", REALS, |_| dense(Fold::Min, Divisor::One)),
    ];
    for (op, types, prepare) in dense {
        registry
            .op(op)
            .types("T", types)
            .shape(dense_shape)
            .kernel(prepare);
    }
    let sparse: [(_, _, Prepare); 3] = [
        (
            ["SparseSegmentSum", "SparseSegmentSumWithNumSegments"],
            REALS,
            |setup| sparse(setup, Divisor::One),
        ),
        (
            ["SparseSegmentMean", "SparseSegmentMeanWithNumSegments"],
            FLOATS,
            |setup| sparse(setup, Divisor::Count),
        ),
        (
            ["SparseSegmentSqrtN", "SparseSegmentSqrtNWithNumSegments"],
            FLOATS,
            |setup| sparse(setup, Divisor::RootOfCount),
        ),
    ];
    for (ops, types, prepare) in sparse {
        for op in ops {
            registry
                .op(op)
                .types("T", types)
                .shape(sparse_shape)
                .kernel(prepare);
        }
    }
}

/// Checks the order of the ids, and gives the number of segments that they reach.
fn segments_reached(ids: &[i64]) -> Result<usize> {
    ensure!(ids.is_sorted(), "segment ids are not increasing");
    ensure!(
        ids.first().is_none_or(|&first| first >= 0),
        "segment ids must be >= 0"
    );
    Ok(ids.last().map_or(0, |&last| last as usize + 1))
}

fn dense_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    cx.shape(1).with_rank::<1>()?;
    Ok(vec![shape_with_rows(cx, None, Some(1))?])
}

fn sparse_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    cx.shape(1).merge(cx.shape(2))?.with_rank::<1>()?;
    let rows = match cx.input_count() {
        4 => known_size(cx, 3, "num_segments")?,
        _ => None,
    };
    Ok(vec![shape_with_rows(cx, rows, Some(1))?])
}

fn dense(fold: Fold, divisor: Divisor) -> Result<Box<dyn Kernel>> {
    kernel(move |cx, inputs| {
        let (rows, [count]) = (row_count(&inputs[0])?, inputs[1].dims("segment_ids")?);
        ensure!(
            rows == count,
            "segment_ids should be the same size as dimension 0 of input, not {count} for {rows}"
        );
        let ids = as_i64(cx, &inputs[1])?;
        let ids = ids.values()?;
        let segments = Segments {
            ids,
            picks: None,
            sorted: true,
            count: segments_reached(ids)?,
        };
        Ok(reduce(cx, &inputs[0], segments, fold, divisor)?.into())
    })
}

/// The attribute `sparse_gradient` concerns only whoever builds the gradient.
fn sparse(setup: &Setup<'_>, divisor: Divisor) -> Result<Box<dyn Kernel>> {
    let has_count = setup.input_count() == 4;
    kernel(move |cx, inputs| {
        let (indices, ids) = (as_i64(cx, &inputs[1])?, as_i64(cx, &inputs[2])?);
        check_indices(&indices, &ids, row_count(&inputs[0])?)?;
        let ids = ids.values()?;
        let reached = segments_reached(ids)?;
        let count = if has_count {
            size(&inputs[3], "num_segments")?
        } else {
            reached
        };
        ensure!(
            reached <= count,
            "segment ids must be < num_segments, but {} is not below {count}",
            reached - 1
        );
        let segments = Segments {
            ids,
            picks: Some(indices.values()?),
            sorted: true,
            count,
        };
        Ok(reduce(cx, &inputs[0], segments, Fold::Sum, divisor)?.into())
    })
}

fn reduce(
    cx: &Context<'_>,
    data: &Tensor,
    segments: Segments<'_>,
    fold: Fold,
    divisor: Divisor,
) -> Result<Tensor> {
    // An empty segment's extreme is zero here.
    let empty = if fold == Fold::Prod { fold } else { Fold::Sum }.of_nothing(cx, data.dtype())?;
    let mut output = segments.fold(cx, fold, &empty, data, &data.shape()[1..])?;
    divisor.apply(cx, &mut output, segments.ids)?;
    narrow(cx, output, data.dtype())
}
