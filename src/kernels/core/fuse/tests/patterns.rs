//! Each rewrite fires on its pattern, and leaves what only looks like it.

use millrace_graph::Output;

use super::layers::{LAYER_NORM_SPELLINGS, noise};
use crate::testing::Net;

/// The steps of the optimised plan for a network on one input.
pub(super) fn steps(
    dims: &[usize],
    build: impl FnOnce(&mut Net, Output) -> Vec<Output>,
) -> Vec<String> {
    let mut net = Net::new();
    let x = net.input(noise(dims, 0));
    let fetches = build(&mut net, x);
    net.run_with(&fetches, &[]).unwrap().1
}

#[test]
fn each_spelling_of_an_activation_is_one_step() {
    let names = [
        "Swish",
        "HardSwish",
        "Gelu",
        "Gelu",
        "Gelu",
        "GeluTanh",
        "GeluTanh",
    ];
    for (spelling, name) in names.into_iter().enumerate() {
        assert_eq!(steps(&[50], |net, x| vec![net.gated(x, spelling)]), [name]);
    }
}

#[test]
fn a_gate_with_another_constant_is_only_a_formula() {
    let steps = steps(&[50], |net, x| {
        let gate = net.pipe(x, &[("Mul", Some(1.702)), ("Sigmoid", None)]);
        vec![net.apply("Mul", &[x, gate])]
    });
    assert_eq!(steps, ["Mul+Sigmoid+Mul"]);
}

#[test]
fn layer_norm_is_one_step_over_the_last_axis_only() {
    for spelling in 0..LAYER_NORM_SPELLINGS {
        assert_eq!(
            steps(&[2, 5, 19], |net, x| vec![net.layer_norm(x, 2, spelling)]),
            ["LayerNorm"]
        );
    }
    assert!(steps(&[2, 5, 5], |net, x| vec![net.layer_norm(x, 1, 0)]).contains(&"Mean".into()));
}

#[test]
fn a_convolution_takes_its_padding_and_all_that_follows() {
    let steps = steps(&[2, 9, 9, 8], |net, x| {
        let padded = net.pad(x, [0, 0, 2, 0, 1, 1, 0, 0]);
        let y = net.convolve("Conv2D", padded, [3, 1, 8], "VALID");
        let y = net.with_weights("BiasAdd", y, &[8]);
        let y = net.batch_norm(y);
        let y = net.apply("AddV2", &[x, y]);
        vec![net.apply("Relu", &[y])]
    });
    assert_eq!(steps, ["Conv2D+scale+bias+residual+Relu"]);
}

#[test]
fn convolutions_of_large_images_are_joined() {
    let block = |size| {
        steps(&[2, size, size, 3], |net, x| {
            let y = net.convolve("Conv2D", x, [3, 1, 16], "SAME");
            let y = net.apply("Relu", &[y]);
            let y = net.convolve("DepthwiseConv2dNative", y, [3, 1, 1], "SAME");
            let y = net.convolve("Conv2D", y, [1, 1, 3], "SAME");
            vec![net.apply("AddV2", &[y, x])]
        })
    };
    assert_eq!(
        block(60),
        ["Conv2D+Relu > DepthwiseConv2dNative > Conv2D+residual"]
    );
    assert_eq!(block(20).len(), 3);
}

#[test]
fn a_recurrent_cell_is_one_step_unless_a_gate_is_fetched() {
    let cell = |rows, fetch_gate| {
        steps(&[rows, 70], |net, h| {
            let (memory, axis) = (net.input(noise(&[rows, 192], 1)), net.ints(&[], &[1]));
            let product = net.dense(h, 4 * 192);
            let split = net
                .node("Split", &[("num_split", 4i64.into())], &[axis, product])
                .unwrap();
            let [i, f, g, o] = [(0, "Sigmoid"), (1, "Sigmoid"), (2, "Tanh"), (3, "Sigmoid")]
                .map(|(gate, op)| net.apply(op, &[split.output(gate)]));
            let f = net.with_number("Mul", f, 0.5);
            let terms = [net.apply("Mul", &[f, memory]), net.apply("Mul", &[i, g])];
            let memory = net.apply("AddV2", &terms);
            let squashed = net.apply("Tanh", &[memory]);
            let fetches = [memory, net.apply("Mul", &[o, squashed]), split.output(2)];
            fetches[..if fetch_gate { 3 } else { 2 }].to_vec()
        })
    };
    for rows in [1, 5, 32] {
        assert_eq!(cell(rows, false), ["MatMul+bias+Gates"]);
    }
    assert!(cell(5, true).contains(&"Split".into()));
}

#[test]
fn a_transpose_that_undoes_another_is_no_step() {
    let twice = |second: [usize; 3]| {
        steps(&[2, 3, 4], |net, x| {
            let y = net.with_ints("Transpose", x, &[1, 2, 0]);
            vec![net.with_ints("Transpose", y, &second)]
        })
    };
    assert_eq!([twice([2, 0, 1]).len(), twice([1, 2, 0]).len()], [0, 2]);
}

#[test]
fn a_product_takes_what_follows_a_reshape() {
    let steps = steps(&[2, 3, 8], |net, x| {
        let y = net.dense(x, 8);
        let y = net.apply("AddV2", &[y, x]);
        vec![net.gated(y, 2)]
    });
    let work: Vec<_> = steps.iter().filter(|&step| step != "Reshape").collect();
    assert_eq!(work, ["MatMul+bias+residual+Gelu"]);
}

#[test]
fn a_fetched_intermediate_ends_a_fusion() {
    let steps = steps(&[4, 8], |net, x| {
        let biased = net.dense(x, 8);
        let negated = net.apply("Neg", &[biased]);
        vec![
            biased,
            negated,
            net.pipe(negated, &[("Exp", None), ("Relu", None)]),
        ]
    });
    assert_eq!(steps, ["MatMul+bias", "Neg", "Exp+Relu"]);
}

#[test]
fn attention_is_one_step_with_any_mask() {
    for mask in [&[][..], &[300], &[170, 1], &[2, 1, 1, 300], &[3, 170, 300]] {
        let steps = steps(&[2, 170, 3, 8], |net, q| {
            let (k, v) = (
                net.input(noise(&[2, 300, 3, 8], 1)),
                net.input(noise(&[2, 300, 3, 5], 2)),
            );
            vec![net.attention([q, k, v], mask)]
        });
        assert_eq!(steps, ["Attention"]);
    }
}

#[test]
fn batch_norm_reads_the_pieces_of_nested_joins_by_channel() {
    let dense_block = |axis| {
        steps(&[2, 23, 23, 5], |net, mut x| {
            let axis = net.ints(&[], &[axis]);
            for _ in 0..2 {
                let y = net.batch_norm(x);
                let y = net.apply("Tanh", &[y]);
                let y = net.convolve("Conv2D", y, [1, 1, 5], "SAME");
                x = net.apply("ConcatV2", &[x, y, axis]);
            }
            vec![net.batch_norm(x)]
        })
    };
    let want = [
        "Mul+Add+Tanh",
        "Conv2D",
        "ConcatV2+scale+bias+Tanh",
        "Conv2D",
        "ConcatV2+scale+bias",
    ];
    assert_eq!(dense_block(3), want);
    assert!(dense_block(1).contains(&"ConcatV2".into()));
}
