//! Classes drawn by their logits.

use std::borrow::Cow;

use millrace_compute::Rows;
use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{one, scalar};
use millrace_kernels_core::types::FLOATS;
use millrace_kernels_core::widen::{convert, narrow};
use millrace_tensor::{DType, PartialShape, Result, Tensor, ensure, to_size};

use crate::bits::Draw;
use crate::stream::Stream;

/// Rough cycles for one class, and for one sample.
const COST: usize = 30;

pub(crate) fn register(registry: &mut Registry) {
    for op in ["Multinomial", "StatelessMultinomial"] {
        registry
            .op(op)
            .types("T", FLOATS)
            .shape(shape)
            .kernel(multinomial)
            .only_reads();
    }
}

fn sample_count(operand: &Tensor) -> Result<usize> {
    to_size(scalar(operand, "num_samples")?)
}

fn shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let [batch, _] = cx.shape(0).with_rank()?;
    one(&[
        batch,
        cx.constant(1).as_ref().map(sample_count).transpose()?,
    ])
}

fn multinomial(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (stream, dtype) = (Stream::new(setup)?, setup.outputs()[0].dtype);
    kernel(move |cx, inputs| {
        let [batch, classes] = inputs[0].dims("the logits")?;
        let samples = sample_count(&inputs[1])?;
        ensure!(classes > 0, "the logits have no classes");
        let mut output = cx.alloc(DType::I64, &[batch, samples])?;
        let reserved = 2 * batch as u64 * samples.next_multiple_of(4) as u64;
        let start = stream.reserve_outputs(inputs, reserved)?;
        if output.is_empty() {
            return Ok(narrow(cx, output, dtype)?.into());
        }
        let logits = convert(cx, Cow::Borrowed(&inputs[0]), DType::F64)?;
        let logits = logits.values::<f64>()?;
        cx.pool().split_with_scratch(
            batch,
            COST * (classes + samples),
            Rows::new(output.values_mut::<i64>()?, samples),
            &mut cx.scratch::<f64>(classes * cx.pool().threads())?,
            |rows, chosen, totals| {
                // The rows share one run of uniform numbers, of which a block holds two.
                let first = rows.start * samples;
                let mut philox = start.stretch(first / 2, 1);
                let pairs = std::iter::repeat_with(|| f64::uniform(&mut philox));
                let mut uniforms = pairs.flatten().skip(first % 2);
                for (row, chosen) in rows.zip(chosen.chunks_mut(samples)) {
                    let whole = accumulate(&logits[row * classes..][..classes], totals);
                    for (class, uniform) in chosen.iter_mut().zip(&mut uniforms) {
                        *class = totals.partition_point(|&total| total <= uniform * whole) as i64;
                    }
                }
            },
        );
        Ok(narrow(cx, output, dtype)?.into())
    })
}

/// Writes the running totals of the classes' weights, and returns the last. A logit that is not
/// finite has no weight.
fn accumulate(logits: &[f64], totals: &mut [f64]) -> f64 {
    let finite = logits.iter().copied().filter(|logit| logit.is_finite());
    let greatest = finite.fold(f64::MIN, f64::max);
    let mut sum = 0.0;
    for (total, logit) in totals.iter_mut().zip(logits) {
        if logit.is_finite() {
            sum += (logit - greatest).exp();
        }
        *total = sum;
    }
    sum
}
