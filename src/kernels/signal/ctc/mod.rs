//! Connectionist temporal classification: the loss, and decoders of its logits.

mod beam;
mod decoders;
mod loss;

use std::borrow::Cow;

use millrace_exec::{Context, Registry};
use millrace_kernels_core::widen::convert;
use millrace_tensor::{Code, DType, Error, Result, Tensor, ensure};

const TYPES: &[DType] = &[DType::F32, DType::F64];

/// The logarithm of no chance.
const IMPOSSIBLE: f64 = f64::NEG_INFINITY;

pub(crate) fn register(registry: &mut Registry) {
    decoders::register(registry);
    loss::register(registry);
}

/// A batch of sequences of logits, with time as the first axis.
struct Sequences<'a> {
    logits: &'a [f64],
    lengths: &'a [i32],
    steps: usize,
    classes: usize,
}

impl<'a> Sequences<'a> {
    fn widen<'t>(cx: &Context<'_>, logits: &'t Tensor) -> Result<Cow<'t, Tensor>> {
        convert(cx, Cow::Borrowed(logits), DType::F64)
    }

    /// `misfit` is the op's code for lengths that do not fit the logits.
    fn new(logits: &'a Tensor, lengths: &'a Tensor, misfit: Code) -> Result<Self> {
        let [steps, batch, classes] = logits.dims("the logits")?;
        let [count] = lengths.dims("sequence_length")?;
        ensure!(
            steps > 0 && classes > 0,
            "the logits of shape {} have no steps or no classes",
            logits.shape()
        );
        if count != batch {
            return Err(Error::new(
                misfit,
                format!("there are {count} lengths for {batch} sequences"),
            ));
        }
        let lengths = lengths.values::<i32>()?;
        if let Some(length) = lengths
            .iter()
            .find(|&&length| i64::from(length) > steps as i64)
        {
            return Err(Error::new(
                misfit,
                format!("the length {length} is more than the {steps} steps"),
            ));
        }
        Ok(Self {
            logits: logits.values()?,
            lengths,
            steps,
            classes,
        })
    }

    fn batch(&self) -> usize {
        self.lengths.len()
    }

    /// The logits of each step of one sequence.
    fn frames(
        &self,
        sequence: usize,
    ) -> impl DoubleEndedIterator<Item = &'a [f64]> + ExactSizeIterator {
        let (logits, batch, classes) = (self.logits, self.batch(), self.classes);
        (0..self.lengths[sequence].max(0) as usize)
            .map(move |step| &logits[(step * batch + sequence) * classes..][..classes])
    }
}

/// The sum of two chances, in logarithms. The small correction is an `f32`, as in TensorFlow.
fn log_add(a: f64, b: f64) -> f64 {
    let (greater, lesser) = if a > b { (a, b) } else { (b, a) };
    if lesser == IMPOSSIBLE {
        greater
    } else {
        greater + f64::from(((lesser - greater) as f32).exp().ln_1p())
    }
}

/// What to subtract from logits to make them the logarithms of chances.
fn normalizer(logits: &[f64]) -> f64 {
    let greatest = logits.iter().copied().fold(IMPOSSIBLE, f64::max);
    greatest
        + logits
            .iter()
            .map(|logit| (logit - greatest).exp())
            .sum::<f64>()
            .ln()
}
