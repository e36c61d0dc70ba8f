use proptest::prelude::*;

use super::*;
use crate::Activation;
use crate::testing::{assert_close, config, everywhere, random};

const EDGES: [f32; 16] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    6.0,
    1e-30,
    -1e-30,
    1e-4,
    88.7,
    88.8,
    -87.3,
    1e30,
    -1e30,
    f32::INFINITY,
    f32::NEG_INFINITY,
    f32::NAN,
];

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// Compares with `plain`, allowing an error of `tolerance * (|result| + floor)`.
fn check_unary(op: Unary, tolerance: f64, floor: f64, plain: fn(f64) -> f64) {
    let ramp = |step: f32| (-4000..4000).map(move |index| index as f32 * step);
    let input: Vec<f32> = ramp(0.0027)
        .chain(ramp(0.031))
        .chain(EDGES)
        .chain([0.5])
        .collect();
    everywhere(|pool| {
        let mut output = input.clone();
        unary(pool, op, Source::Output, &mut output);
        for (&x, &got) in input.iter().zip(&output) {
            let want = plain(x.into());
            let error = (f64::from(got) - want).abs();
            let close = want.is_finite() && error <= tolerance * (want.abs() + floor) + 2e-38;
            assert!(
                close || got == want as f32 || got.is_nan() && want.is_nan(),
                "{op:?}({x}) = {got}, not {want}"
            );
        }
    });
}

#[test]
fn elementary_functions_are_accurate() {
    check_unary(Unary::Abs, 0.0, 0.0, f64::abs);
    check_unary(Unary::Neg, 0.0, 0.0, |x| -x);
    check_unary(Unary::Square, 1e-7, 0.0, |x| x * x);
    check_unary(Unary::Power(3), 2e-7, 0.0, |x| x.powi(3));
    check_unary(Unary::Power(-4), 5e-7, 0.0, |x| x.powi(-4));
    check_unary(Unary::Power(0), 0.0, 0.0, |_| 1.0);
    check_unary(Unary::Sqrt, 1e-7, 0.0, f64::sqrt);
    check_unary(Unary::Rsqrt, 2e-7, 0.0, |x| 1.0 / x.sqrt());
    check_unary(Unary::Reciprocal, 1e-7, 0.0, f64::recip);
    check_unary(Unary::Exp, 1e-7, 0.0, f64::exp);
    check_unary(Unary::Log, 3e-7, 0.0, f64::ln);
    check_unary(Unary::Erf, 5e-7, 0.0, libm::erf);
    check_unary(Unary::Erfc, 1e-6, 1e-3, libm::erfc);
    check_unary(Unary::Erfc, 1e-5, 0.0, libm::erfc);
    check_unary(Unary::Softplus, 5e-6, 0.0, |x| {
        if x > 50.0 { x } else { x.exp().ln_1p() }
    });
    let elu = Unary::Elu {
        scale: 2.0,
        negative_scale: 0.5,
    };
    check_unary(elu, 1e-6, 0.1, |x| {
        if x < 0.0 { x.exp_m1() / 2.0 } else { 2.0 * x }
    });
}

#[test]
fn activations_are_accurate() {
    let check =
        |op, tolerance, floor, plain| check_unary(Unary::Activation(op), tolerance, floor, plain);
    check(Activation::Identity, 0.0, 0.0, |x| x);
    check(Activation::RELU6, 0.0, 0.0, |x| x.clamp(0.0, 6.0));
    check(Activation::LeakyRelu(2.0), 0.0, 0.0, |x| {
        if x > 0.0 { x } else { 2.0 * x }
    });
    check(Activation::Sigmoid, 5e-7, 1e-3, sigmoid);
    check(Activation::Sigmoid, 5e-6, 0.0, sigmoid);
    check(Activation::Swish, 5e-7, 0.1, |x| x * sigmoid(x));
    check(Activation::HardSwish, 5e-7, 0.1, |x| {
        x * (x + 3.0).clamp(0.0, 6.0) / 6.0
    });
    check(Activation::Tanh, 5e-7, 0.0, f64::tanh);
    check(Activation::Gelu, 1e-6, 0.6, |x| {
        x / 2.0 * libm::erfc(-x / 2f64.sqrt())
    });
    check(Activation::GeluTanh, 5e-7, 0.1, |x| {
        x * sigmoid((8.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3)))
    });
}

#[test]
fn saturating_functions_reach_their_limits_exactly() {
    let (tanh, sigmoid) = (
        Unary::Activation(Activation::Tanh),
        Unary::Activation(Activation::Sigmoid),
    );
    for (op, want) in [
        (tanh, [-1.0, 1.0]),
        (sigmoid, [0.0, 1.0]),
        (Unary::Erf, [-1.0, 1.0]),
        (Unary::Erfc, [2.0, 0.0]),
    ] {
        everywhere(|pool| {
            let mut got = [0.0; 2];
            unary(pool, op, Source::Slice(&[-200.0, 200.0]), &mut got);
            assert_eq!(got, want, "{op:?}");
        });
    }
}

#[test]
fn binary_functions_match_scalar_code_on_edge_values() {
    let check = |op, plain: fn(f32, f32) -> f32| {
        let (rows, columns) = (Broadcast::periodic(16, 16), Broadcast::periodic(16, 1));
        everywhere(|pool| {
            let mut output = [0.0; 256];
            binary(
                pool,
                op,
                Operand::Array(&EDGES, &rows),
                Operand::Array(&EDGES, &columns),
                &mut output,
            );
            for (at, got) in output.into_iter().enumerate() {
                let want = plain(EDGES[at / 16], EDGES[at % 16]);
                assert!(
                    got == want || got.is_nan() && want.is_nan(),
                    "{op:?} at {at}"
                );
            }
        });
    };
    check(Binary::Add, |a, b| a + b);
    check(Binary::Sub, |a, b| a - b);
    check(Binary::Mul, |a, b| a * b);
    check(Binary::Div, |a, b| a / b);
    check(
        Binary::Maximum,
        |a, b| if a.is_nan() || a > b { a } else { b },
    );
    check(
        Binary::Minimum,
        |a, b| if a.is_nan() || a < b { a } else { b },
    );
    check(Binary::SquaredDifference, |a, b| (a - b) * (a - b));
    check(Binary::ReluGradient, |a, b| a * f32::from(b > 0.0));
    check(Binary::Relu6Gradient, |a, b| {
        a * f32::from(b > 0.0 && b < 6.0)
    });
}

#[test]
fn faulty_or_oversized_chains_are_refused() {
    assert!(Chain::new(1, &[]).is_none());
    assert!(Chain::new(1, &[Step::Unary(Unary::Abs, 1)]).is_none());
    let all_alive = |count: usize| {
        let uses = (1..=count).map(|value| Step::Unary(Unary::Neg, value));
        let steps: Vec<_> = std::iter::repeat_n(Step::Unary(Unary::Abs, 0), count)
            .chain(uses)
            .collect();
        Chain::new(1, &steps)
    };
    assert!(all_alive(6).is_some() && all_alive(7).is_none());
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn a_chain_reads_every_kind_of_operand(rows in 1..300usize, columns in 1..300usize) {
        let (x, y) = (random(rows * columns, 1), random(rows * columns, 2));
        let (by_row, by_column) = (random(rows, 3), random(columns, 4));
        let plain = |at: usize| {
            let centred = f64::from(x[at] - by_row[at / columns]);
            (centred * f64::from(by_column[at % columns]) + f64::from(y[at])).tanh() * centred + 0.25 - f64::from(x[at])
        };
        let want: Vec<_> = (0..x.len()).map(plain).collect();
        let steps = [
            Step::Binary(Binary::Sub, 0, 1),
            Step::MulAdd(5, 2, 3),
            Step::Unary(Unary::Activation(Activation::Tanh), 6),
            Step::MulAdd(7, 5, 4),
            Step::Binary(Binary::Sub, 8, 0),
        ];
        let layouts = [Broadcast::periodic(rows, columns), Broadcast::periodic(columns, 1)];
        let operands = [
            Operand::Output,
            Operand::Array(&by_row, &layouts[0]),
            Operand::Array(&by_column, &layouts[1]),
            Operand::full(&y),
            Operand::scalar(&0.25),
        ];
        everywhere(|pool| {
            let mut got = x.clone();
            Chain::new(5, &steps).unwrap().run(pool, &operands, &mut got);
            assert_close(&got, &want, 1e-6);
        });
    }
}
