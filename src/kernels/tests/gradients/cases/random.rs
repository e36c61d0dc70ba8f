//! Random ops with continuous parameters.
//!
//! Samplers that reject draws are not smooth, so their own differences say nothing. What defines
//! the gradient is that a sample's quantile does not move, and that is what these cases check.

use millrace_tape::Term;

use crate::case::*;

/// Zero, whose gradient is zero too only if that of `quantile` is.
fn movement(quantile: Term<'_>) -> Vec<Term<'_>> {
    vec![quantile - quantile.map("StopGradient")]
}

fn gamma(name: &'static str, others: Vec<Input>) -> Case {
    let inputs = others.into_iter().chain([real(&[2]).within(0.5, 3.0)]);
    formula(name, inputs, move |b, x| {
        movement(x[x.len() - 1].with("Igamma", b.apply(name, x)))
    })
}

fn truncated_normal(low: Input, high: Input) -> Case {
    let (mean, deviation) = (real(&[2]), real(&[]).within(0.8, 1.5));
    let inputs = [ints(&[3, 2]), ints(&[1, 2]), mean, deviation, low, high];
    formula("StatelessParameterizedTruncatedNormal", inputs, |b, x| {
        let sample = b.apply("StatelessParameterizedTruncatedNormal", x);
        let scores = [x[4], sample, x[5]].map(|at| (at - x[2]) / x[3]);
        let [low, sample, high] = scores.map(|score| (score / 2f64.sqrt()).map("Erfc"));
        movement((sample - low) / (high - low))
    })
}

pub fn cases() -> Vec<Case> {
    let state = |words: &[u64]| tensor(Tensor::from_slice(&[words.len()], words).unwrap());
    let (shape, philox) = (|| ints(&[3, 2]), int(1));
    vec![
        gamma("RandomGamma", vec![ints(&[3])]),
        gamma("StatelessRandomGammaV2", vec![shape(), ints(&[1, 2])]),
        gamma(
            "StatelessRandomGammaV3",
            vec![shape(), state(&[7]), state(&[1, 2]), philox],
        ),
        truncated_normal(values(&[-1.5, -0.5]), scalar(1.2)),
        truncated_normal(scalar(7.0), scalar(8.0)),
    ]
}
