//! Sparse and ragged tensors.

use crate::case::*;

const ORDERED: [i64; 8] = [0, 0, 0, 2, 2, 1, 2, 2];
const SHUFFLED: [i64; 8] = [2, 2, 0, 0, 2, 1, 0, 2];
const OTHER: [i64; 6] = [0, 2, 1, 1, 2, 2];

pub fn cases() -> Vec<Case> {
    [arithmetic(real), arithmetic(complex), others(), ragged()]
        .into_iter()
        .flatten()
        .collect()
}

/// The three inputs of a sparse 3 by 4 matrix, and then `rest`.
fn sparse(indices: &[i64], numbers: fn(&[usize]) -> Input, rest: &[Input]) -> Vec<Input> {
    let count = indices.len() / 2;
    let parts = [
        longs(indices).shaped(&[count, 2]),
        numbers(&[count]),
        longs(&[3, 4]),
    ];
    [&parts, rest].concat()
}

fn arithmetic(numbers: fn(&[usize]) -> Input) -> Vec<Case> {
    let with = |rest: &[Input]| sparse(&ORDERED, numbers, rest);
    let mut cases = vec![
        op(
            "SparseAdd",
            with(&sparse(&OTHER, numbers, &[scalar(0.0).fixed()])),
        ),
        op("SparseTensorDenseAdd", with(&[numbers(&[3, 4])])).twice(),
    ];
    for name in [
        "SparseDenseCwiseAdd",
        "SparseDenseCwiseMul",
        "SparseDenseCwiseDiv",
    ] {
        for dims in [&[3, 4][..], &[3, 1], &[4], &[]] {
            cases.push(op(name, with(&[numbers(dims).within(0.5, 2.0)])));
        }
    }
    for axes in [int(0), ints(&[-1]), ints(&[0, 1])] {
        let case =
            |keep| op("SparseReduceSum", with(std::slice::from_ref(&axes))).attr("keep_dims", keep);
        cases.extend([false, true].map(case));
    }
    for (flip_a, depth) in [(false, 4), (true, 3)] {
        for (flip_b, dims) in [(false, [depth, 2]), (true, [2, depth])] {
            let case = op("SparseTensorDenseMatMul", with(&[numbers(&dims)]));
            cases.push(
                case.attr("adjoint_a", flip_a)
                    .attr("adjoint_b", flip_b)
                    .twice(),
            );
        }
    }
    cases
}

fn others() -> Vec<Case> {
    let with = |rest: &[Input]| sparse(&ORDERED, real, rest);
    let grid = || longs(&ORDERED).shaped(&[4, 2]);
    vec![
        op(
            "SparseAdd",
            with(&sparse(&OTHER, real, &[scalar(0.5).fixed()])),
        ),
        op("SparseSparseMaximum", with(&sparse(&OTHER, real, &[]))),
        op("SparseSparseMinimum", with(&sparse(&OTHER, real, &[]))),
        op("SparseSoftmax", with(&[])).twice(),
        op("SparseSoftmax", sparse(&SHUFFLED, real, &[])),
        op("SparseReorder", sparse(&SHUFFLED, real, &[])).twice(),
        op("SparseSlice", with(&[longs(&[0, 1]), longs(&[3, 2])])),
        op("SparseFillEmptyRows", sparse(&SHUFFLED, real, &[real(&[])])),
        op(
            "SparseToDense",
            [grid(), longs(&[3, 4]), real(&[4]), real(&[])],
        )
        .twice(),
        op(
            "SparseToDense",
            [grid(), longs(&[3, 4]), real(&[]), real(&[])],
        ),
        op(
            "SparseToDense",
            [ints(&[1, 3]), ints(&[5]), real(&[2]), real(&[])],
        ),
        op("SparseToDense", [int(1), ints(&[3]), real(&[]), real(&[])]),
    ]
}

fn ragged() -> Vec<Case> {
    let (outer, inner) = (|| longs(&[0, 2, 2, 3]), || longs(&[0, 1, 4, 5]));
    let dense = |shape: &[i64], default: &[usize], partitions: Vec<Input>, kinds: &[&str]| {
        let inputs = [longs(shape), real(&[5, 2]), real(default), list(partitions)];
        let kinds: Vec<_> = kinds.iter().map(|&kind| kind.to_owned()).collect();
        op("RaggedTensorToTensor", inputs).attr("row_partition_types", kinds)
    };
    let row_ids = vec![longs(&[4]).shaped(&[]), longs(&[0, 0, 2, 2, 2])];
    let through_variants = |batched: bool| {
        formula(
            "RaggedTensorToVariant",
            [outer(), inner(), real(&[5, 2])],
            move |b, x| {
                let encode = b
                    .call("RaggedTensorToVariant")
                    .list([x[0], x[1]])
                    .input(x[2]);
                let [_, _, values] = (b.call("RaggedTensorFromVariant"))
                    .input(encode.attr("batched_input", batched).output())
                    .attr("input_ragged_rank", if batched { 1 } else { 2 })
                    .attr("output_ragged_rank", 2)
                    .attr("Tvalues", DType::F64)
                    .outputs();
                vec![values]
            },
        )
    };
    vec![
        op(
            "RaggedFillEmptyRows",
            [
                longs(&[0, 0, 2]),
                real(&[3]),
                longs(&[4]).shaped(&[]),
                real(&[]),
            ],
        ),
        op(
            "RaggedGather",
            [list([inner()]), real(&[5]), ints(&[1, 2, 1])],
        )
        .attr("OUTPUT_RAGGED_RANK", 1),
        op(
            "RaggedGather",
            [
                list([outer(), inner()]),
                real(&[5, 2]),
                longs(&[2, 0, 1, 0]).shaped(&[2, 2]),
            ],
        )
        .attr("OUTPUT_RAGGED_RANK", 3),
        op(
            "RaggedTensorToSparse",
            [list([outer(), inner()]), real(&[5, 2])],
        ),
        dense(&[-1, -1, 2], &[], vec![inner()], &["ROW_SPLITS"]).twice(),
        dense(
            &[4, 2, 2, 2],
            &[2],
            vec![outer(), inner()],
            &["ROW_SPLITS"; 2],
        ),
        dense(
            &[-1, 2, -1],
            &[1],
            row_ids,
            &["FIRST_DIM_SIZE", "VALUE_ROWIDS"],
        ),
        through_variants(false),
        through_variants(true),
    ]
}
