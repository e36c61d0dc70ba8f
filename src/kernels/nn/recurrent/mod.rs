//! Whole LSTM and GRU cells as single ops, and their gradients. All compute in `f32`.

mod gru;
mod lstm;
mod lstm_gradient;

use millrace_compute::elementwise::{Unary, unary};
use millrace_compute::matmul::{Matrix, Product, Right};
use millrace_compute::{Activation, Epilogue, Residual, Source};
use millrace_exec::{Context, Registry};
use millrace_kernels_core::widen::widen;
use millrace_tensor::{Result, Tensor};

use crate::ensure_shape;

pub(crate) fn register(registry: &mut Registry) {
    gru::register(registry);
    lstm::register(registry);
    lstm_gradient::register(registry);
}

/// An input that must have these sizes, as `f32`.
fn operand(cx: &Context<'_>, tensor: &Tensor, what: &str, dims: &[usize]) -> Result<Tensor> {
    ensure_shape(tensor, what, dims)?;
    Ok(widen(cx, tensor)?.into_owned())
}

/// Overwrites `out` with `epilogue(left * right)`, for the rows, depth and columns given.
fn multiply(
    cx: &Context<'_>,
    [rows, depth, columns]: [usize; 3],
    operands: (Matrix<'_>, Right<'_>),
    epilogue: &Epilogue<'_>,
    out: &mut [f32],
) -> Result<()> {
    if !out.is_empty() {
        let product = Product {
            rows,
            depth,
            columns,
        };
        cx.count_flops(|| 2.0 * out.len() as f64 * depth as f64);
        let mut scratch = cx.scratch(product.scratch_len().saturating_mul(cx.pool().threads()))?;
        product.run(cx.pool(), operands, epilogue, out, columns, &mut scratch);
    }
    Ok(())
}

fn plus_bias(bias: &[f32]) -> Epilogue<'_> {
    Epilogue {
        bias: Some(bias),
        ..Epilogue::default()
    }
}

/// The epilogue that adds a matrix with `stride` columns.
fn plus_matrix(data: &[f32], stride: usize) -> Epilogue<'_> {
    Epilogue {
        residual: Some(Residual { data, stride }),
        ..Epilogue::default()
    }
}

fn activate(cx: &Context<'_>, activation: Activation, values: &mut [f32]) {
    unary(
        cx.pool(),
        Unary::Activation(activation),
        Source::Output,
        values,
    );
}

/// The elements of several `f32` tensors.
fn values<const N: usize>(tensors: &[Tensor; N]) -> Result<[&[f32]; N]> {
    let mut slices = [&[][..]; N];
    for (slice, tensor) in slices.iter_mut().zip(tensors) {
        *slice = tensor.values()?;
    }
    Ok(slices)
}

/// Like [`values`], to write.
fn values_mut<const N: usize>(tensors: &mut [Tensor; N]) -> Result<[&mut [f32]; N]> {
    let mut slices = [(); N].map(|()| Default::default());
    for (slice, tensor) in slices.iter_mut().zip(tensors) {
        *slice = tensor.values_mut()?;
    }
    Ok(slices)
}
