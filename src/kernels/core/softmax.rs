//! Softmax along the last axis, and the cross-entropy built on it.

use std::borrow::Cow::{self, Borrowed, Owned};

use millrace_compute::softmax::{log_softmax, softmax};
use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{DType, PartialShape, Result, Tensor, ensure, with_element};

use crate::elementwise::{BinaryOp, Layout, broadcast_shapes};
use crate::in_place::{overwrite, owned_or};
use crate::reduction::Reducer;
use crate::shapes;
use crate::types::FLOATS;
use crate::widen::{convert, narrow, wide_type, widen};

pub(crate) fn register(registry: &mut Registry) {
    for op in ["Softmax", "LogSoftmax"] {
        registry
            .op(op)
            .types("T", FLOATS)
            .shape(shapes::unchanged)
            .kernel(prepare);
    }
    registry
        .op("SoftmaxCrossEntropyWithLogits")
        .types("T", FLOATS)
        .shape(cross_entropy_shapes)
        .kernel(cross_entropy);
    registry
        .op("SparseSoftmaxCrossEntropyWithLogits")
        .types("T", FLOATS)
        .shape(sparse_cross_entropy_shapes)
        .kernel(|_| kernel(sparse_cross_entropy));
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Shares,
    Logarithms,
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let form = if setup.op() == "Softmax" {
        Form::Shares
    } else {
        Form::Logarithms
    };
    let dtype = setup.dtype(0);
    kernel(move |cx, inputs| {
        let logits = convert(
            cx,
            owned_or(inputs.take_unique(0), || &inputs[0]),
            wide_type(dtype),
        )?;
        Ok(narrow(cx, normalise(cx, form, logits)?, dtype)?.into())
    })
}

fn normalise(cx: &Context<'_>, form: Form, logits: Cow<'_, Tensor>) -> Result<Tensor> {
    ensure!(
        logits.rank() > 0,
        "logits must have >= 1 dimension, but are a scalar"
    );
    let width = logits.shape()[logits.rank() - 1];
    if logits.dtype() == DType::F32 {
        let routine = if form == Form::Shares {
            softmax
        } else {
            log_softmax
        };
        return overwrite(cx, logits, |source, output| {
            routine(cx.pool(), source, width, output)
        });
    }
    let mut output = cx.tensor(logits.shape(), logits.values::<f64>()?)?;
    for row in output.values_mut::<f64>()?.chunks_mut(width.max(1)) {
        let greatest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let sum: f64 = row.iter().map(|x| (x - greatest).exp()).sum();
        match form {
            Form::Shares => row
                .iter_mut()
                .for_each(|x| *x = (*x - greatest).exp() / sum),
            Form::Logarithms => row.iter_mut().for_each(|x| *x = *x - greatest - sum.ln()),
        }
    }
    Ok(output)
}

fn cross_entropy_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let [batch, classes] = broadcast_shapes(cx.shape(0), cx.shape(1))?.with_rank()?;
    Ok(vec![
        PartialShape::new([batch]),
        PartialShape::new([batch, classes]),
    ])
}

/// Gives each row's loss, and the loss's gradient with respect to the logits.
fn cross_entropy(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (dtype, wide) = (setup.dtype(0), wide_type(setup.dtype(0)));
    let (subtract, multiply) = (BinaryOp::new("Sub", wide)?, BinaryOp::new("Mul", wide)?);
    let sum = Reducer::new("Sum", wide)?;
    kernel(move |cx, inputs| {
        let (mut logits, labels) = (widen(cx, &inputs[0])?, widen(cx, &inputs[1])?);
        let shape = Layout::new([logits.shape(), labels.shape()])?.shape;
        ensure!(
            shape.rank() == 2,
            "logits and labels must broadcast to 2 dimensions, not to {shape}"
        );
        if *logits.shape() != shape {
            logits = Owned(subtract.apply(cx, logits, Owned(cx.zeros(wide, &shape)?))?);
        }
        let logarithms = normalise(cx, Form::Logarithms, Borrowed(&logits))?;
        let terms = multiply.apply(cx, Owned(logarithms), Borrowed(&labels))?;
        let likelihood = sum.reduce(cx, &terms, |axis| axis == 1, &shape[..1])?;
        let loss = subtract.apply(
            cx,
            Owned(cx.zeros(wide, &shape[..1])?),
            Borrowed(&likelihood),
        )?;
        let gradient = subtract.apply(cx, Owned(normalise(cx, Form::Shares, logits)?), labels)?;
        [terms, likelihood]
            .into_iter()
            .for_each(|spent| cx.recycle(spent));
        Ok([narrow(cx, loss, dtype)?, narrow(cx, gradient, dtype)?].into())
    })
}

fn sparse_cross_entropy_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let ([batch, classes], [labels]) = (cx.shape(0).with_rank()?, cx.shape(1).with_rank()?);
    let batch = PartialShape::merge_dims(batch, labels)?;
    Ok(vec![
        PartialShape::new([batch]),
        PartialShape::new([batch, classes]),
    ])
}

/// Like [`cross_entropy`], for labels that are the numbers of classes.
fn sparse_cross_entropy(cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
    let ([batch, classes], [count]) = (inputs[0].dims("logits")?, inputs[1].dims("labels")?);
    ensure!(
        batch == count,
        "logits and labels must have the same first dimension, not {batch} and {count}"
    );
    ensure!(
        classes > 0,
        "Must have at least one class, but the logits have none"
    );
    let (dtype, labels) = (inputs[0].dtype(), inputs[1].ints()?);
    for &label in &labels {
        ensure!(
            (0..classes as i64).contains(&label),
            "Received a label value of {label} which is outside the valid range of [0, {classes})"
        );
    }
    let logits = convert(
        cx,
        owned_or(inputs.take_unique(0), || &inputs[0]),
        wide_type(dtype),
    )?;
    let logarithms = normalise(cx, Form::Logarithms, Borrowed(&logits))?;
    let mut gradient = normalise(cx, Form::Shares, logits)?;
    let mut loss = cx.alloc(gradient.dtype(), &[batch])?;
    with_element!(gradient.dtype(), [f32, f64], T => {
        let (logarithms, gradient) = (logarithms.values::<T>()?, gradient.values_mut::<T>()?);
        for (row, (loss, &label)) in loss.values_mut::<T>()?.iter_mut().zip(&labels).enumerate() {
            let at = row * classes + label as usize;
            *loss = 0.0 - logarithms[at];
            gradient[at] -= 1.0;
        }
        Ok(())
    })?;
    cx.recycle(logarithms);
    Ok([narrow(cx, loss, dtype)?, narrow(cx, gradient, dtype)?].into())
}

#[cfg(test)]
mod tests {
    use std::f32::consts::LN_2;

    use super::*;
    use crate::testing::{assert_close, floats, run};

    #[test]
    fn rows_become_shares() {
        let logits = [floats(&[2, 2], &[0.0, 3f32.ln(), 1000.0, 1000.0])];
        assert_close(
            &run("Softmax", &[], &logits).unwrap()[0],
            &floats(&[2, 2], &[0.25, 0.75, 0.5, 0.5]),
        );
        let logarithms = [0.25f32.ln(), 0.75f32.ln(), -LN_2, -LN_2];
        assert_close(
            &run("LogSoftmax", &[], &logits).unwrap()[0],
            &floats(&[2, 2], &logarithms),
        );
        let doubles = |values: [f64; 2]| Tensor::from_slice(&[2], &values).unwrap();
        assert_close(
            &run("Softmax", &[], &[doubles([900.0; 2])]).unwrap()[0],
            &doubles([0.5; 2]),
        );
        assert!(run("Softmax", &[], &[floats(&[], &[1.0])]).is_err());
    }

    #[test]
    fn cross_entropy_broadcasts_its_logits() {
        let inputs = [
            floats(&[2], &[0.0, 3f32.ln()]),
            floats(&[2, 2], &[1.0, 0.0, 0.0, 1.0]),
        ];
        let outputs = run("SoftmaxCrossEntropyWithLogits", &[], &inputs).unwrap();
        assert_close(&outputs[0], &floats(&[2], &[2.0 * LN_2, -0.75f32.ln()]));
        assert_close(&outputs[1], &floats(&[2, 2], &[-0.75, 0.75, 0.25, -0.25]));
    }
}
