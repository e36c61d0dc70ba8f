//! Random ops with continuous parameters. A sample moves with them so that its quantile stays.

use std::f64::consts::FRAC_1_SQRT_2;

use millrace_tensor::{DType, Result};

use crate::Kept::{InputsFrom, LastInput, Output};
use crate::{Backward, Rules};

pub(super) fn register(rules: &mut Rules) {
    for name in [
        "RandomGamma",
        "StatelessRandomGammaV2",
        "StatelessRandomGammaV3",
    ] {
        rules.add(name, &[LastInput, Output(0)], gamma);
    }
    rules.add(
        "StatelessParameterizedTruncatedNormal",
        &[InputsFrom(2), Output(0)],
        truncated_normal,
    );
}

fn gamma(op: &Backward<'_>) -> Result<()> {
    let last = op.input_count().saturating_sub(1);
    op.give_broadcast(last, || {
        let (alpha, sample) = (op.input(last), op.output(0));
        let wide = match sample.dtype() {
            DType::F16 => DType::F32,
            other => other,
        };
        let slope = alpha.cast(wide).with("RandomGammaGrad", sample.cast(wide));
        op.grad(0) * slope.cast(sample.dtype())
    });
    Ok(())
}

fn truncated_normal(op: &Backward<'_>) -> Result<()> {
    // In float32 the mass of a tail would vanish at 13 deviations.
    let [mean, deviation, low, high] = [2, 3, 4, 5].map(|i| op.input(i).cast(DType::F64));
    let scores = [low, op.output(0).cast(DType::F64), high].map(|x| (x - mean) / deviation);
    let [low, sample, high] = scores;

    // Masses are measured from the nearer tail, where they do not round to one.
    let is_right = (low + high).compare("Greater", 0.0);
    let scale = mean.number(-FRAC_1_SQRT_2).except(is_right, FRAC_1_SQRT_2);
    let [at_low, at_sample, at_high] = scores.map(|score| (score * scale).map("Erfc"));
    let [by_low, by_high] =
        [(low, at_high - at_sample), (high, at_sample - at_low)].map(|(bound, mass)| {
            let densities = ((sample.square() - bound.square()) * 0.5).exp();
            densities * mass.with("DivNoNan", at_high - at_low)
        });

    // Moving or stretching the distribution together with its bounds does the same to a sample.
    let by_mean = 1.0 - by_low - by_high;
    let by_deviation = sample - low.with("MulNoNan", by_low) - high.with("MulNoNan", by_high);
    let grad = op.grad(0);
    for (i, slope) in (2..).zip([by_mean, by_deviation, by_low, by_high]) {
        op.give_broadcast(i, || grad * slope.cast(grad.dtype()));
    }
    Ok(())
}
