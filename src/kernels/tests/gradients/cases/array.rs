//! Ops that move elements.

use millrace_tensor::PartialShape;

use crate::case::*;

pub fn cases() -> Vec<Case> {
    let families = [
        identities(),
        permutations(),
        joins(),
        slices(),
        gathers(),
        row_slices(),
        scatters(),
        diagonals(),
        quantization(),
    ];
    families.into_iter().flatten().collect()
}

fn pairs(values: &[i32]) -> Input {
    ints(values).shaped(&[values.len() / 2, 2])
}

fn identities() -> Vec<Case> {
    let (x, rows) = (|| real(&[2, 3]), || PartialShape::new([None, Some(3)]));
    vec![
        op("Identity", [x()]).twice(),
        op("RefIdentity", [x().reference()]).graph_only(),
        op("DeepCopy", [x()]),
        op("GuaranteeConst", [x()]),
        op("Snapshot", [x()]),
        op("IdentityN", [list([x(), int(1), complex(&[2])])]),
        op("IdentityN", [list([x(), x()])]).outputs(&[1]),
        op("EnsureShape", [x()]).attr("shape", rows()),
        op("PlaceholderWithDefault", [x()]).attr("shape", rows()),
        op("Print", [x(), list([int(1)])]).attr("first_n", 0),
        op("CheckNumerics", [x()]).attr("message", "x"),
        op("CheckNumericsV2", [x()]).attr("message", "x"),
        op("ReadVariableOp", [x().variable()]).attr("dtype", DType::F64),
        op("Reshape", [x(), ints(&[3, -1])]).twice(),
        op("ExpandDims", [x(), int(-1)]),
        op("Squeeze", [real(&[1, 2, 1])]).attr("squeeze_dims", vec![2]),
    ]
}

fn permutations() -> Vec<Case> {
    let x = || real(&[2, 3, 4]);
    let mut cases = vec![
        op("Transpose", [x(), ints(&[1, 2, 0])]).twice(),
        op("Transpose", [x(), longs(&[-1, 0, 1])]),
        op(
            "ConjugateTranspose",
            [complex(&[2, 3, 2]), ints(&[1, 2, 0])],
        ),
        op("Reverse", [x(), bools(&[true, false, true])]),
        op("ReverseV2", [x(), ints(&[-1, 1])]),
        op("ReverseSequence", [x(), longs(&[2, 4, 1])])
            .attr("seq_dim", 2)
            .attr("batch_dim", 1),
        op("Roll", [x(), ints(&[1, -5]), ints(&[1, -1])]),
        op("SpaceToBatch", [real(&[1, 3, 2, 2]), pairs(&[1, 0, 1, 1])]).attr("block_size", 2),
        op("BatchToSpace", [real(&[4, 2, 2, 1]), pairs(&[1, 0, 0, 2])]).attr("block_size", 2),
        op("SpaceToBatchND", [x(), ints(&[2]), pairs(&[0, 1])]),
        op("BatchToSpaceND", [x(), ints(&[2]), pairs(&[1, 2])]),
    ];
    for name in ["SpaceToDepth", "DepthToSpace"] {
        for format in ["NHWC", "NCHW"] {
            cases.push(
                op(name, [real(&[1, 4, 2, 4])])
                    .attr("block_size", 2)
                    .attr("data_format", format),
            );
        }
    }
    cases
}

fn joins() -> Vec<Case> {
    let x = || real(&[2, 4]);
    let parts = || list([real(&[2, 1]), real(&[2, 0]), x()]);
    let stitched = || {
        [
            list([int(2), pairs(&[4, 0, 1, 3])]),
            list([real(&[2]), real(&[2, 2, 2])]),
        ]
    };
    vec![
        op("Concat", [int(1), parts()]),
        op("ConcatV2", [parts(), int(-1)]).twice(),
        op("ConcatV2", [parts(), int(-1).constant()]),
        op(
            "ConcatV2",
            [list([x().fixed(), real(&[1, 4])]), longs(&[0]).shaped(&[])],
        ),
        op("Split", [int(-1), x()]).attr("num_split", 2).twice(),
        op("Split", [int(0), x()]).attr("num_split", 1),
        op("SplitV", [x(), ints(&[1, -1, 1]), int(1)])
            .attr("num_split", 3)
            .outputs(&[1]),
        op("Pack", [list([x(), x(), x()])]).attr("axis", -2).twice(),
        op("Unpack", [x()])
            .attr("num", 4)
            .attr("axis", 1)
            .outputs(&[0, 2]),
        op("Tile", [x(), ints(&[3, 2])]).twice(),
        op("Tile", [x(), longs(&[1, 0])]),
        op("Tile", [scalar(0.5), ints(&[])]),
        op("BroadcastTo", [real(&[3, 1]), ints(&[2, 3, 2])]).twice(),
        op("Fill", [ints(&[2, 3]), scalar(0.5)]).twice(),
        op("DynamicPartition", [real(&[2, 2, 3]), pairs(&[2, 0, 0, 2])]).attr("num_partitions", 3),
        op("DynamicPartition", [x(), int(1)])
            .attr("num_partitions", 2)
            .outputs(&[1]),
        op("DynamicStitch", stitched()),
        op("ParallelDynamicStitch", stitched()),
    ]
}

fn slices() -> Vec<Case> {
    let x = || real(&[3, 4]);
    let ranges = || [ints(&[0, 1, 3]), ints(&[0, 2, 0]), ints(&[1, 1, -2])];
    // x[None, 1, 3::-2]
    let masked = |case: Case| {
        case.attr("new_axis_mask", 1)
            .attr("shrink_axis_mask", 2)
            .attr("end_mask", 4)
    };
    let update = |value| {
        let inputs = [x()].into_iter().chain(ranges()).chain([value]);
        masked(op("TensorStridedSliceUpdate", inputs))
    };
    vec![
        op("Slice", [x(), ints(&[1, 1]), ints(&[-1, 2])]).twice(),
        op("Slice", [x(), longs(&[0, 3]), longs(&[2, 1])]),
        op("Pad", [x(), pairs(&[1, 0, 2, 3])]).twice(),
        op(
            "PadV2",
            [
                x(),
                longs(&[0, 1, 1, 0]).shaped(&[2, 2]),
                scalar(2.0).fixed(),
            ],
        ),
        op("MirrorPad", [x(), pairs(&[1, 2, 3, 0])])
            .attr("mode", "REFLECT")
            .twice(),
        op("MirrorPad", [x(), pairs(&[1, 3, 2, 0])])
            .attr("mode", "SYMMETRIC")
            .twice(),
        masked(op("StridedSlice", [x()].into_iter().chain(ranges()))).twice(),
        // x[..., :3]
        op(
            "StridedSlice",
            [x(), longs(&[0, 2]), longs(&[0, 3]), longs(&[1, 1])],
        )
        .attr("ellipsis_mask", 1)
        .attr("begin_mask", 2),
        update(real(&[1, 2])),
        update(scalar(0.5)),
    ]
}

fn gathers() -> Vec<Case> {
    let (table, picks) = (
        || real(&[2, 3, 4, 2]),
        || ints(&[2, 0, 2, 1, 1, 0]).shaped(&[2, 3]),
    );
    let along = |axis| op("GatherV2", [table(), picks(), int(axis)]);
    let of_variable = |name, table: Input, indices| {
        op(name, [table.variable(), indices]).attr("dtype", DType::F64)
    };
    vec![
        op("Gather", [real(&[4, 2]), picks()]),
        op("GatherV2", [real(&[4, 2]), picks(), int(0).constant()]).twice(),
        op(
            "GatherV2",
            [real(&[4, 2]), longs(&[3]).shaped(&[]), int(-2)],
        ),
        op("GatherV2", [real(&[4, 2]), ints(&[]), int(0)]),
        along(1).twice(),
        along(-2),
        along(1).attr("batch_dims", 1),
        along(2).attr("batch_dims", 1),
        along(2).attr("batch_dims", 2),
        along(2).attr("batch_dims", -1),
        op("GatherV2", [real(&[2, 3]), picks(), int(-1)]),
        of_variable("ResourceGather", real(&[4, 2]), picks()).twice(),
        of_variable("ResourceGather", table(), picks()).attr("batch_dims", 1),
        op("GatherNd", [table(), pairs(&[1, 2, 0, 0, 1, 2])]).twice(),
        op("GatherNd", [table(), longs(&[1, 2, 3])]),
        op(
            "GatherNd",
            [real(&[4, 2]), picks().shaped(&[2, 3, 1]).constant()],
        ),
        op("GatherNd", [real(&[4, 2]), ints(&[1, 7]).shaped(&[2, 1])])
            .attr("bad_indices_policy", "IGNORE"),
        of_variable("ResourceGatherNd", table(), pairs(&[1, 2, 0, 0])),
        of_variable("ResourceGatherNd", table(), ints(&[1, 1]).shaped(&[2, 1])),
    ]
}

/// Look-ups in a table that is made of parts.
fn row_slices() -> Vec<Case> {
    let joined = |axis| {
        let inputs = [real(&[3, 2]), real(&[3, 2]), ints(&[2, 0, 2])];
        formula("ConcatV2 under a look-up", inputs, move |b, x| {
            let table = b.concat(&x[..2], axis).map("Identity");
            let rows = if axis == 0 {
                b.join(&[x[2], x[2] + 3.0])
            } else {
                x[2]
            };
            vec![table.gather(rows, 0)]
        })
    };
    vec![joined(0).twice(), joined(-1).twice()]
}

fn scatters() -> Vec<Case> {
    let (repeated, distinct) = (|| pairs(&[1, 2, 0, 0, 1, 2]), || pairs(&[1, 2, 0, 0, 1, 0]));
    let scatter = |name, indices| op(name, [real(&[2, 3, 2]), indices, real(&[3, 2])]);
    let ignoring =
        |name| scatter(name, pairs(&[1, 2, 5, 0, 0, 1])).attr("bad_indices_policy", "IGNORE");
    vec![
        op("ScatterNd", [repeated(), real(&[3, 2]), ints(&[2, 3, 2])]).twice(),
        scatter("ScatterNdNonAliasingAdd", repeated()),
        op(
            "ScatterNdNonAliasingAdd",
            [real(&[3, 2]), ints(&[2, 2]), real(&[2, 2])],
        ),
        scatter("TensorScatterAdd", repeated()),
        scatter("TensorScatterSub", repeated()),
        scatter("TensorScatterMax", repeated()),
        scatter("TensorScatterMin", repeated()),
        scatter("TensorScatterUpdate", distinct()).twice(),
        ignoring("TensorScatterUpdate"),
        ignoring("TensorScatterMax"),
    ]
}

fn diagonals() -> Vec<Case> {
    let (matrices, band, packed) = (|| real(&[2, 3, 4]), || ints(&[-1, 2]), || real(&[2, 4, 3]));
    let filler = || scalar(0.5).fixed();
    let mut cases = vec![
        op("Diag", [real(&[2, 2])]),
        op("DiagPart", [real(&[3, 3])]),
        op("MatrixBandPart", [matrices(), int(0), int(1)]),
        op("MatrixDiag", [real(&[2, 3])]).twice(),
        op("MatrixDiagPart", [matrices()]).twice(),
        op("MatrixSetDiag", [matrices(), real(&[2, 3])]),
        op("MatrixDiagV2", [packed(), band(), int(3), int(4), filler()]),
        op("MatrixDiagPartV2", [matrices(), band(), filler()]),
        op("MatrixSetDiagV2", [matrices(), packed(), band()]),
        op(
            "MatrixDiagV3",
            [real(&[2]), int(1), int(-1), int(-1), filler()],
        ),
    ];
    for align in ["LEFT_RIGHT", "RIGHT_LEFT"] {
        let third = [
            op("MatrixDiagV3", [packed(), band(), int(3), int(4), filler()]),
            op("MatrixDiagPartV3", [matrices(), band(), filler()]),
            op("MatrixSetDiagV3", [matrices(), packed(), band()]),
        ];
        cases.extend(third.map(|case| case.attr("align", align)));
    }
    cases
}

/// The steps of 16 bits are so fine that a wide difference sees only the slope of the staircase.
fn quantization() -> Vec<Case> {
    let inside = || values(&[-0.6, 0.1, 0.7, 0.3]).shaped(&[2, 2]);
    let clipped = || values(&[-1.5, 0.2, 0.7, 1.6]).shaped(&[2, 2]);
    let ends = |x: Input, end: fn(f64) -> Input| [x, end(-1.0), end(1.0)];
    let fixed = |end| scalar(end).fixed();
    let given = |case: Case| case.attr("range_given", true).attr("num_bits", 16);
    let cases = [
        given(op("QuantizeAndDequantize", [inside()]))
            .attr("input_min", -1.0)
            .attr("input_max", 1.0)
            .graph_version(21),
        given(op("QuantizeAndDequantizeV2", ends(inside(), fixed))),
        op(
            "QuantizeAndDequantizeV3",
            [inside(), fixed(-1.0), fixed(1.0), int(16)],
        ),
        given(op("QuantizeAndDequantizeV4", ends(clipped(), fixed))),
        op(
            "QuantizeAndDequantizeV4Grad",
            [real(&[2, 2])]
                .into_iter()
                .chain(ends(clipped().fixed(), |end| {
                    values(&[end, 2.0 * end]).fixed()
                })),
        )
        .attr("axis", 1)
        .outputs(&[0]),
        op(
            "QuantizeAndDequantizeV4",
            [inside(), fixed(0.0), fixed(0.0)],
        )
        .attr("num_bits", 16),
        op(
            "QuantizeAndDequantizeV4Grad",
            [real(&[2, 2]), clipped().fixed(), fixed(-1.0), fixed(1.0)],
        )
        .outputs(&[0]),
        op("FakeQuantWithMinMaxArgs", [clipped().single()])
            .attr("min", -1.0)
            .attr("max", 1.0)
            .attr("num_bits", 16),
        op(
            "FakeQuantWithMinMaxVars",
            ends(clipped().single(), |end| scalar(end).single()),
        )
        .attr("num_bits", 16)
        .attr("narrow_range", true),
        op(
            "FakeQuantWithMinMaxVarsPerChannel",
            ends(clipped().single(), |end| values(&[end, 1.2 * end]).single()),
        )
        .attr("num_bits", 16),
    ];
    cases.map(|case| case.step(0.05).tolerance(5e-3)).into()
}
