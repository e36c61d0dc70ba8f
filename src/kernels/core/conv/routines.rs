//! Choosing the routine for a checked convolution in NHWC.

use std::borrow::Cow;

use millrace_compute::conv::{ConvGeometry, filter_gradient};
use millrace_compute::depthwise::{self, Depthwise};
use millrace_compute::{Activation, Epilogue};
use millrace_exec::Context;
use millrace_tensor::{DType, Element, Result, Tensor};

use super::Pass;
use super::filter::{Method, PackedFilter};

/// The filter; or for the filter's gradient, the output's gradient.
pub(super) enum Second<'a> {
    Packed(&'a PackedFilter),
    Raw(Cow<'a, Tensor>),
}

/// Fills `output`, which is not empty. `first` is the image; or for its gradient, the output's.
pub(super) fn run(
    cx: &Context<'_>,
    pass: Pass,
    geometry: &ConvGeometry,
    (first, second): (&Tensor, &Second<'_>),
    epilogue: &Epilogue<'_>,
    output: &mut Tensor,
) -> Result<()> {
    let second = match second {
        Second::Packed(filter) => {
            let operands = (first.values()?, filter.packed.values()?);
            return filter
                .method
                .run(cx, geometry, operands, epilogue, output.values_mut()?);
        }
        Second::Raw(tensor) => tensor,
    };
    match first.dtype() {
        DType::F64 => {
            return plain(pass, geometry, [first, second], output, |sum: f64, a, b| {
                sum + a * b
            });
        }
        DType::I32 => {
            return plain(pass, geometry, [first, second], output, |sum: i32, a, b| {
                sum.wrapping_add(a.wrapping_mul(b))
            });
        }
        _ => {}
    }
    let (first, second, out) = (first.values()?, second.values()?, output.values_mut()?);
    if geometry.is_depthwise() {
        run_depthwise(cx, pass, geometry, [first, second], epilogue, out)
    } else if pass == Pass::FilterGradient {
        let mut scratch =
            cx.scratch(filter_gradient::scratch_len(geometry, cx.pool().threads()))?;
        filter_gradient::run(cx.pool(), geometry, (first, second), out, &mut scratch);
        Ok(())
    } else {
        let method = Method::of(pass);
        let mut packed = cx.scratch(method.packed_len(geometry))?;
        method.pack(geometry, second, &mut packed);
        method.run(cx, geometry, (first, &packed), epilogue, out)
    }
}

fn run_depthwise(
    cx: &Context<'_>,
    pass: Pass,
    geometry: &ConvGeometry,
    [first, second]: [&[f32]; 2],
    epilogue: &Epilogue<'_>,
    out: &mut [f32],
) -> Result<()> {
    let (pool, mut scratch) = (cx.pool(), cx.scratch(depthwise::scratch_len(geometry))?);
    match pass {
        Pass::Forward => {
            // The routine takes no residual, so with one the rest of the epilogue is a second pass.
            let &Epilogue {
                scale,
                bias,
                residual,
                activation,
            } = epilogue;
            let early = if residual.is_none() {
                activation
            } else {
                Activation::Identity
            };
            Depthwise {
                scale,
                bias,
                activation: early,
                ..Depthwise::new(*geometry, second)
            }
            .run(pool, first, out, &mut scratch);
            if residual.is_some() {
                Epilogue {
                    scale: None,
                    bias: None,
                    residual,
                    activation,
                }
                .run(pool, out, geometry.output_channels);
            }
        }
        Pass::InputGradient => {
            depthwise::input_gradient(pool, geometry, second, first, out, &mut scratch);
            epilogue.run(pool, out, geometry.input_channels);
        }
        Pass::FilterGradient => {
            depthwise::filter_gradient(pool, geometry, first, second, out, &mut scratch)
        }
    }
    Ok(())
}

/// Any pass by plain loops.
fn plain<T: Element + Copy>(
    pass: Pass,
    geometry: &ConvGeometry,
    [first, second]: [&Tensor; 2],
    output: &mut Tensor,
    multiply_add: impl Fn(T, T, T) -> T,
) -> Result<()> {
    let (first, second, out) = (
        first.values::<T>()?,
        second.values::<T>()?,
        output.values_mut::<T>()?,
    );
    out.fill(T::default());
    geometry.for_each_term(|image, filter, output| {
        let (sum, a, b) = match pass {
            Pass::Forward => (output, image, filter),
            Pass::InputGradient => (image, output, filter),
            Pass::FilterGradient => (filter, image, output),
        };
        out[sum] = multiply_add(out[sum], first[a], second[b]);
    });
    Ok(())
}
