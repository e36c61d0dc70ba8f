//! The segment ops that are told the number of segments, and take ids in any order.

use millrace_exec::{Kernel, Prepare, Registry, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::types::{NUMBERS, REALS};
use millrace_kernels_core::widen::narrow;
use millrace_tensor::{PartialShape, Result, ensure};

use super::{Segments, shape_with_rows};
use crate::fold::Fold;
use crate::operands::{as_i64, known_size, size};

pub(super) fn register(registry: &mut Registry) {
    // The V2 ops promise sorted ids, and are otherwise the same.
    let ops: [(_, _, Prepare); 4] = [
        (["UnsortedSegmentSum", "SegmentSumV2"], NUMBERS, |_| {
            prepare(Fold::Sum)
        }),
        (["UnsortedSegmentProd", "SegmentProdV2"], NUMBERS, |_| {
            prepare(Fold::Prod)
        }),
        (["UnsortedSegmentMax", "SegmentMaxV2"], REALS, |_| {
            prepare(Fold::Max)
        }),
        (["UnsortedSegmentMin", "SegmentMinV2"], REALS, |_| {
            prepare(Fold::Min)
        }),
    ];
    for (ops, types, prepare) in ops {
        for op in ops {
            registry
                .op(op)
                .types("T", types)
                .shape(shape)
                .kernel(prepare);
        }
    }
}

fn shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let count = known_size(cx, 2, "num_segments")?;
    Ok(vec![shape_with_rows(cx, count, cx.shape(1).rank())?])
}

/// A row with a negative id is left out.
fn prepare(fold: Fold) -> Result<Box<dyn Kernel>> {
    kernel(move |cx, inputs| {
        let (data, ids, count) = (
            &inputs[0],
            as_i64(cx, &inputs[1])?,
            size(&inputs[2], "num_segments")?,
        );
        ensure!(
            data.shape().starts_with(ids.shape()),
            "data.shape = {} does not start with segment_ids.shape = {}",
            data.shape(),
            ids.shape()
        );
        let (row, ids) = (&data.shape()[ids.rank()..], ids.values::<i64>()?);
        for (at, &id) in ids.iter().enumerate() {
            ensure!(
                id < count as i64,
                "segment_ids[{at}] = {id} is out of range [0, {count})"
            );
        }
        let segments = Segments {
            ids,
            picks: None,
            sorted: false,
            count,
        };
        let output = segments.fold(cx, fold, &fold.of_nothing(cx, data.dtype())?, data, row)?;
        Ok(narrow(cx, output, data.dtype())?.into())
    })
}
