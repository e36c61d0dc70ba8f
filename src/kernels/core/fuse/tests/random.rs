//! Random networks, some with NaN and infinities among their inputs.

use millrace_graph::Output;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::layers::{GATED_SPELLINGS, LAYER_NORM_SPELLINGS, noise};
use crate::testing::Net;

const LAYER_KINDS: usize = 14;

/// Adds a layer to the last of `values`, all of which have four dimensions. `choice` settles its
/// details.
fn add_layer(net: &mut Net, values: &[Output], kind: usize, mut choice: usize) -> Output {
    let mut pick = |options: usize| {
        let picked = choice % options;
        choice /= options;
        picked
    };
    let x = values[values.len() - 1];
    let dims = net.dims(x);
    let binary = ["AddV2", "Mul", "Sub", "Maximum"][pick(4)];
    match kind {
        0 => net.apply(
            [
                "Relu",
                "Relu6",
                "Tanh",
                "Sigmoid",
                "LeakyRelu",
                "Neg",
                "Abs",
            ][pick(7)],
            &[x],
        ),
        1 => net.gated(x, pick(GATED_SPELLINGS)),
        2 => net.with_weights(binary, x, &dims[pick(5)..]),
        3 => net.with_weights(
            binary,
            x,
            &[[dims[1], 1, 1], [1, 1, dims[3]], [1; 3]][pick(3)],
        ),
        4 => {
            let alike: Vec<_> = values
                .iter()
                .filter(|&&value| net.dims(value) == dims)
                .collect();
            net.apply(binary, &[*alike[pick(alike.len())], x])
        }
        5 => net.with_weights("BiasAdd", x, &dims[3..]),
        6 => net.batch_norm(x),
        7 => net.layer_norm(x, 3 - pick(4) / 3, pick(LAYER_NORM_SPELLINGS)),
        8 => net.pad(
            x,
            [
                0,
                pick(9) / 8,
                pick(3),
                pick(2),
                pick(2),
                pick(3),
                pick(9) / 8,
                0,
            ],
        ),
        9 | 10 => {
            let window = [1, 3, 2][pick(3)];
            let padding = if pick(2) == 0 && dims[1].min(dims[2]) >= window {
                "VALID"
            } else {
                "SAME"
            };
            let (op, outputs) = match kind {
                9 => ("Conv2D", [dims[3], 5, 32][pick(3)]),
                _ => ("DepthwiseConv2dNative", 1 + pick(4) / 3),
            };
            net.convolve(op, x, [window, 1 + pick(3) / 2, outputs], padding)
        }
        11 => net.dense(x, [dims[3], 1, 17][pick(3)]),
        12 => {
            let bounded = net.apply("Tanh", &[x]);
            net.attention([bounded, bounded, x], &[dims[1], dims[1]][pick(3)..])
        }
        _ => net.with_ints("Reshape", x, &[1, dims[0] * dims[1], dims[3], dims[2]]),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn rewrites_change_no_result(
        dims in [1..3usize, 1..10, 1..10, 1..34],
        special in prop::option::weighted(0.4, (0..3usize, any::<usize>())),
        layers in prop::collection::vec((0..LAYER_KINDS, any::<usize>(), 0..8), 1..8),
    ) {
        let mut input = noise(&dims, 0);
        if let Some((which, place)) = special {
            let values = input.values_mut::<f32>().unwrap();
            values[place % values.len()] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY][which];
        }
        let mut net = Net::new();
        let (mut values, mut fetches) = (vec![net.input(input)], Vec::new());
        for (kind, choice, fetch) in layers {
            fetches.extend(values.last().filter(|_| fetch == 0));
            values.push(add_layer(&mut net, &values, kind, choice));
        }
        fetches.extend(values.last());
        net.run_with(&fetches, &[]).unwrap();
    }
}
