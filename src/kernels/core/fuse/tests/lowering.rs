//! Einsums and dilated convolutions reach the same fused steps as their plain relatives.

use millrace_graph::Output;
use millrace_tensor::Tensor;

use super::layers::noise;
use super::patterns::steps;
use crate::testing::Net;

impl Net {
    fn einsum(&mut self, equation: &str, inputs: [Output; 2]) -> Output {
        self.op("Einsum", &[("equation", equation.into())], &inputs)
    }

    /// An input of which the planner knows only the rank, since it is a slice whose sizes are fed.
    fn of_unknown_sizes(&mut self, dims: &[usize]) -> Output {
        let sizes: Vec<_> = dims.iter().map(|&size| size as i32).collect();
        let sizes = self.feed(Tensor::from_slice(&[dims.len()], &sizes).unwrap());
        let (x, corner) = (
            self.input(noise(dims, 0)),
            self.ints(&[dims.len()], &vec![0; dims.len()]),
        );
        self.apply("Slice", &[x, corner, sizes])
    }

    /// A projection onto three heads of depth 4, with a bias.
    fn heads(&mut self, x: Output) -> Output {
        let weights = self.weights(&[6, 3, 4]);
        let y = self.einsum("abc,cde->abde", [x, weights]);
        self.with_weights("AddV2", y, &[3, 4])
    }

    /// A convolution with a filter of size 3 on each spatial axis, between moves to and from the batch.
    fn atrous(&mut self, op: &str, x: Output, block: &[usize], margins: [&[usize]; 2]) -> Output {
        let [paddings, crops] = margins.map(|values| self.ints(&[block.len(), 2], values));
        let (is_sequence, block) = (block.len() == 1, self.ints(&[block.len()], block));
        let mut y = self.apply("SpaceToBatchND", &[x, block, paddings]);
        if is_sequence {
            y = self.with_ints("ExpandDims", y, &[1]);
        }
        let filter = self.weights(&[if is_sequence { 1 } else { 3 }, 3, 4, 2]);
        let attrs = [
            ("strides", vec![1i64; 4].into()),
            ("padding", "VALID".into()),
        ];
        y = self.op(op, &attrs, &[y, filter]);
        if is_sequence {
            y = self.op("Squeeze", &[("squeeze_dims", vec![1i64].into())], &[y]);
        }
        self.apply("BatchToSpaceND", &[y, block, crops])
    }
}

/// The steps that move or compute anything.
fn work(dims: &[usize], build: impl FnOnce(&mut Net, Output) -> Output) -> Vec<String> {
    let mut steps = steps(dims, |net, x| vec![build(net, x)]);
    steps.retain(|step| !["Reshape", "ExpandDims", "Squeeze"].contains(&&**step));
    steps
}

#[test]
fn attention_of_einsums_is_fused() {
    for (scores, keys_first, mix) in [
        ("aecd,abcd->acbe", true, "acbe,aecd->abcd"),
        ("BTNH,BSNH->BNTS", false, "BNTS,BSNH->BTNH"),
    ] {
        let steps = work(&[2, 5, 6], |net, x| {
            let [q, k, v] = [(); 3].map(|()| net.heads(x));
            let q = net.with_number("Mul", q, 0.5);
            let scores = net.einsum(scores, if keys_first { [k, q] } else { [q, k] });
            let weights = net.apply("Softmax", &[scores]);
            let (mixed, output) = (net.einsum(mix, [weights, v]), net.weights(&[3, 4, 6]));
            let y = net.einsum("abcd,cde->abe", [mixed, output]);
            let y = net.with_weights("AddV2", y, &[6]);
            net.apply("AddV2", &[x, y])
        });
        let want = [
            "MatMul+bias",
            "MatMul+bias",
            "MatMul+scale+bias",
            "Attention",
            "MatMul+bias+residual",
        ];
        assert_eq!(steps, want);
    }
}

#[test]
fn a_projection_onto_heads_takes_its_activation() {
    let steps = work(&[2, 5, 6], |net, x| {
        let y = net.heads(x);
        net.gated(y, 2)
    });
    assert_eq!(steps, ["MatMul+bias+Gelu"]);
}

#[test]
fn a_term_for_each_head_or_row_stays_behind_the_reshape() {
    for dims in [&[3, 1][..], &[4], &[5, 3, 4], &[1, 1, 1, 3, 4]] {
        let steps = work(&[2, 5, 6], |net, x| {
            let y = net.heads(x);
            net.with_weights("AddV2", y, dims)
        });
        assert_eq!(steps, ["MatMul+bias", "AddV2"]);
    }
}

#[test]
fn weights_go_on_the_right_untransposed() {
    let steps = work(&[2, 5, 6], |net, x| {
        let weights = net.weights(&[7, 6]);
        net.einsum("dc,abc->abd", [weights, x])
    });
    assert_eq!(steps, ["BatchMatMulV2"]);
}

#[test]
fn an_einsum_is_lowered_when_batch_and_length_are_unknown() {
    let mut net = Net::new();
    let x = net.of_unknown_sizes(&[2, 3, 6]);
    let y = net.heads(x);
    assert_eq!(
        net.run_with(&[y], &[]).unwrap().1,
        ["Slice", "MatMul+bias", "Reshape"]
    );
}

#[test]
fn a_convolution_between_block_moves_is_dilated() {
    for op in ["Conv2D", "DepthwiseConv2dNative"] {
        let image = work(&[2, 7, 8, 4], |net, x| {
            let y = net.atrous(op, x, &[2, 3], [&[2, 3, 4, 3], &[0, 1, 1, 0]]);
            net.apply("Tanh", &[y])
        });
        assert_eq!(image, [format!("{op}+Tanh")]);
        let sequence = work(&[2, 9, 4], |net, x| {
            net.atrous(op, x, &[4], [&[8, 3], &[0, 3]])
        });
        assert_eq!(sequence, [op]);
    }
}

#[test]
fn a_crop_beyond_the_padding_keeps_the_block_moves() {
    let steps = work(&[1, 12, 4], |net, x| {
        net.atrous("Conv2D", x, &[2], [&[0, 0], &[1, 0]])
    });
    assert_eq!(steps, ["SpaceToBatchND", "Conv2D", "BatchToSpaceND"]);
}

#[test]
fn a_reshape_to_a_varying_batch_does_not_end_the_fusions() {
    for joins in [false, true] {
        let mut net = Net::new();
        let x = net.of_unknown_sizes(&[6, 4]);
        let y = net.with_weights("MatMul", x, &[4, 8]);
        let dims: &[usize] = if joins { &[1] } else { &[] };
        let batch = net.feed(Tensor::from_slice(dims, &[2i32]).unwrap());
        let mut parts = vec![batch, net.ints(dims, &[3]), net.ints(dims, &[8])];
        parts.extend(joins.then(|| net.ints(&[], &[0])));
        let op = if joins { "ConcatV2" } else { "Pack" };
        let shape = net.apply(op, &parts);
        let y = net.apply("Reshape", &[y, shape]);
        let y = net.with_weights("BiasAdd", y, &[8]);
        let y = net.gated(y, 2);
        let mut steps = net.run_with(&[y], &[]).unwrap().1;
        steps.retain(|step| step != op);
        assert_eq!(steps, ["Slice", "MatMul+bias+Gelu", "Reshape"]);
    }
}

#[test]
fn a_network_with_channels_first_is_transposed_only_at_its_ends() {
    let steps = work(&[1, 4, 6, 7], |net, x| {
        let layer = |net: &mut Net, x| {
            let format = ("data_format", "NCHW".into());
            let attrs = [
                ("strides", vec![1i64; 4].into()),
                ("padding", "SAME".into()),
                format,
            ];
            let (filter, bias) = (net.weights(&[3, 3, 4, 4]), net.weights(&[4]));
            let y = net.op("Conv2D", &attrs, &[x, filter]);
            let y = net.with_weights("Mul", y, &[4, 1, 1]);
            net.op("BiasAdd", &attrs[2..], &[y, bias])
        };
        let first = layer(net, x);
        let first = net.apply("Relu", &[first]);
        let second = layer(net, first);
        net.apply("AddV2", &[first, second])
    });
    let kinds: Vec<_> = steps.iter().map(|step| &step[..6]).collect();
    assert_eq!(kinds, ["Transp", "Conv2D", "Conv2D", "Transp"], "{steps:?}");
}
