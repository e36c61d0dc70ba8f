use millrace_tensor::{Code, Complex32, DType, Tensor, bf16};

use crate::testing::{assert_close, floats, ramp, run};

#[test]
fn batches_broadcast_with_any_transposes() {
    let (rows, depth, columns) = (3, 9, 18);
    for batches in [
        [[2, 3], [2, 3]],
        [[2, 3], [1, 1]],
        [[2, 3], [2, 1]],
        [[2, 1], [1, 3]],
        [[0, 3], [1, 3]],
    ] {
        for [adj_x, adj_y] in [[false, false], [true, false], [false, true], [true, true]] {
            let left = ramp(
                &[
                    batches[0],
                    if adj_x { [depth, rows] } else { [rows, depth] },
                ]
                .concat(),
            );
            let right = ramp(
                &[
                    batches[1],
                    if adj_y {
                        [columns, depth]
                    } else {
                        [depth, columns]
                    },
                ]
                .concat(),
            );
            let at = |tensor: &Tensor, turned, [a, b, i, j]: [usize; 4]| {
                let ([p, q, height, width], [i, j]) = (
                    tensor.dims("").unwrap(),
                    if turned { [j, i] } else { [i, j] },
                );
                tensor.values::<f32>().unwrap()[((a % p * q + b % q) * height + i) * width + j]
            };
            let dims = (batches[0][0], 3, rows, columns);
            let sum = |(a, b, i, j)| {
                (0..depth)
                    .map(|k| at(&left, adj_x, [a, b, i, k]) * at(&right, adj_y, [a, b, k, j]))
                    .sum()
            };
            let want: Vec<f32> = ndarray::indices(dims).into_iter().map(sum).collect();
            let attrs = [("adj_x", adj_x.into()), ("adj_y", adj_y.into())];
            let got = run("BatchMatMulV2", &attrs, &[left, right]).unwrap();
            assert_close(&got[0], &floats(&<[usize; 4]>::from(dims), &want));
        }
    }
}

#[test]
fn an_empty_depth_gives_zeros() {
    let got = run("MatMul", &[], &[ramp(&[2, 0]), ramp(&[0, 2])]).unwrap();
    assert_close(&got[0], &floats(&[2, 2], &[0.0; 4]));
}

#[test]
fn only_batched_ops_conjugate() {
    let number = |re, im| Tensor::from_slice(&[1, 1], &[Complex32::new(re, im)]).unwrap();
    let inputs = [number(1.0, 2.0), number(3.0, 4.0)];
    let got = run("MatMul", &[("transpose_a", true.into())], &inputs).unwrap();
    assert_close(&got[0], &number(-5.0, 10.0));
    let got = run("BatchMatMul", &[("adj_x", true.into())], &inputs).unwrap();
    assert_close(&got[0], &number(11.0, -2.0));
}

#[test]
fn bytes_are_multiplied_in_the_result_type() {
    let left = Tensor::from_slice(&[1, 2], &[-100i8, 100]).unwrap();
    let right = Tensor::from_slice(&[2, 1], &[200u8, 3]).unwrap();
    let got = run(
        "BatchMatMulV3",
        &[("Tout", DType::I32.into())],
        &[left.clone(), right],
    )
    .unwrap();
    assert_eq!(got[0].values::<i32>().unwrap(), [-19700]);
    let right = Tensor::from_slice(&[2, 1], &[0.5, 1.0].map(bf16::from_f32)).unwrap();
    let got = run(
        "BatchMatMulV3",
        &[("Tout", DType::BF16.into())],
        &[left, right],
    )
    .unwrap();
    assert_eq!(got[0].values::<bf16>().unwrap(), [bf16::from_f32(50.0)]);
}

#[test]
fn misfits_name_both_shapes() {
    for (op, left, right) in [
        ("MatMul", &[2, 3][..], &[4, 2][..]),
        ("BatchMatMul", &[1, 2, 2], &[3, 2, 2]),
    ] {
        let inputs = [ramp(left), ramp(right)];
        let error = run(op, &[], &inputs).unwrap_err();
        assert_eq!(error.code(), Code::InvalidArgument);
        assert!(
            inputs
                .iter()
                .all(|input| error.message().contains(&input.shape().to_string())),
            "{error}"
        );
    }
}
