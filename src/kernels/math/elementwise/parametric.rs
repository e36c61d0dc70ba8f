//! The element-wise ops that do not fit a table: they have an attribute, or other than two inputs.

use std::borrow::Cow::{Borrowed, Owned};

use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup, kernel};
use millrace_kernels_core::elementwise::binary::BinaryOp;
use millrace_kernels_core::elementwise::broadcasting::merge_all;
use millrace_kernels_core::in_place::owned_or;
use millrace_kernels_core::shapes;
use millrace_kernels_core::types::{COMPLEX, FLOATS, NUMBERS, REALS};
use millrace_kernels_core::widen::{convert, narrow, widen};
use millrace_tensor::{Bool, DType, Result, TString, Tensor, ensure, with_element};

use crate::{WIDE_FLOATS, zip_same};

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("LeakyReluGrad")
        .types("T", FLOATS)
        .shape(merge_all)
        .kernel(leaky_relu_gradient);
    registry
        .op("ApproximateEqual")
        .types("T", WIDE_FLOATS)
        .shape(merge_all)
        .kernel(approximate_equal);
    registry
        .op("ClipByValue")
        .types("T", NUMBERS)
        .shape(shapes::unchanged)
        .kernel(clip);
    registry
        .op("ToBool")
        .shape(shapes::scalars)
        .kernel(|_| kernel(to_bool));
}

fn leaky_relu_gradient(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let alpha = setup.attrs().float("alpha")?;
    kernel(move |cx, inputs| {
        let (gradients, features) = (widen(cx, &inputs[0])?, widen(cx, &inputs[1])?);
        let output = with_element!(features.dtype(), [f32, f64], T => {
            let slope = T::from(alpha);
            zip_same(cx, &gradients, &features, |dy: T, x: T| if x > 0.0 { dy } else { dy * slope })
        })?;
        Ok(narrow(cx, output, inputs[0].dtype())?.into())
    })
}

fn approximate_equal(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let tolerance = setup.attrs().float("tolerance")?;
    kernel(move |cx, inputs| {
        let output = with_element!(inputs[0].dtype(), [f32, f64], T => {
            zip_same(cx, &inputs[0], &inputs[1], |a: T, b: T| Bool::from((a - b).abs() <= T::from(tolerance)))
        })?;
        Ok(output.into())
    })
}

/// The lower bound wins if the bounds cross. A complex number's parts are clipped one by one.
fn clip(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.dtype(0);
    let real = match dtype {
        DType::Complex64 => DType::F32,
        DType::Complex128 => DType::F64,
        real => real,
    };
    let (at_most, at_least) = (
        BinaryOp::new("Minimum", real)?,
        BinaryOp::new("Maximum", real)?,
    );
    kernel(move |cx, inputs| {
        let input = owned_or(inputs.take_unique(0), || &inputs[0]);
        let (low, high) = (&inputs[1], &inputs[2]);
        ensure!(
            [low, high]
                .iter()
                .all(|bound| bound.rank() == 0 || bound.shape() == input.shape()),
            "The bounds must be scalars or have the input's shape {}, but have shapes {} and {}",
            input.shape(),
            low.shape(),
            high.shape()
        );
        if !COMPLEX.contains(&dtype) {
            let below = at_most.apply(cx, input, Borrowed(high))?;
            return Ok(at_least.apply(cx, Owned(below), Borrowed(low))?.into());
        }
        let parts = |tensor: &Tensor| tensor.bitcast(real, &[tensor.len(), 2]);
        let below = at_most.apply(cx, Borrowed(&parts(&input)?), Borrowed(&parts(high)?))?;
        let clipped = at_least.apply(cx, Owned(below), Borrowed(&parts(low)?))?;
        Ok(clipped.bitcast(dtype, input.shape())?.into())
    })
}

/// Truth as in Python: a scalar is true unless it is zero or empty, and so is a tensor with elements.
fn to_bool(cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
    let input = &inputs[0];
    let truth = match (input.rank(), input.dtype()) {
        (1.., _) => !input.is_empty(),
        (0, DType::String) => !input.item::<TString>("input")?.as_bytes().is_empty(),
        (0, dtype) => {
            ensure!(
                dtype == DType::Bool || REALS.contains(&dtype),
                "a {dtype} scalar has no truth value"
            );
            *convert(cx, Borrowed(input), DType::F64)?.item::<f64>("input")? != 0.0
        }
    };
    Ok(cx.tensor(&[], &[Bool::from(truth)])?.into())
}
