//! One step of a gated recurrent unit, and its gradient.

use millrace_compute::matmul::{Matrix, Right};
use millrace_compute::{Activation, Epilogue};
use millrace_exec::{Context, Inputs, Outputs, Registry, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry;
use millrace_tensor::DType::F32;
use millrace_tensor::{Dim, PartialShape, Result, Tensor};

use super::{multiply, operand, plus_bias, plus_matrix, values, values_mut};

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("GRUBlockCell")
        .types("T", &[F32])
        .shape(|cx| Ok(vec![PartialShape::new(state_dims(cx)?); 4]))
        .kernel(|_| kernel(forward));
    registry
        .op("GRUBlockCellGrad")
        .types("T", &[F32])
        .shape(gradient_shapes)
        .kernel(|_| kernel(gradient));
}

fn state_dims(cx: &ShapeContext<'_>) -> Result<[Dim; 2]> {
    let ([batch, _], [same, cells]) = (cx.shape(0).with_rank()?, cx.shape(1).with_rank()?);
    Ok([PartialShape::merge_dims(batch, same)?, cells])
}

fn gradient_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let [batch, cells] = state_dims(cx)?;
    let widths = [
        cx.shape(0).dim(1),
        cells,
        cells,
        geometry::multiply(cells, Some(2))?,
    ];
    Ok(widths.map(|width| PartialShape::new([batch, width])).into())
}

/// The batch, the input's width and the cells, and the six inputs that both ops start with.
fn operands(cx: &Context<'_>, inputs: &Inputs<'_>) -> Result<([usize; 3], [Tensor; 6])> {
    let ([batch, width], [_, cells]) = (inputs[0].dims("x")?, inputs[1].dims("h_prev")?);
    let operands = [
        inputs[0].clone(),
        operand(cx, &inputs[1], "h_prev", &[batch, cells])?,
        operand(cx, &inputs[2], "w_ru", &[width + cells, 2 * cells])?,
        operand(cx, &inputs[3], "w_c", &[width + cells, cells])?,
        operand(cx, &inputs[4], "b_ru", &[2 * cells])?,
        operand(cx, &inputs[5], "b_c", &[cells])?,
    ];
    Ok(([batch, width, cells], operands))
}

fn forward(cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
    let ([batch, width, cells], operands) = operands(cx, inputs)?;
    let [x, before, gate_weights, weights, gate_bias, bias] = values(&operands)?;
    let state = || cx.alloc(F32, &[batch, cells]);
    let mut outputs = [state()?, state()?, state()?, state()?];
    if before.is_empty() {
        return Ok(outputs.into());
    }
    let [reset, update, candidate, after] = values_mut(&mut outputs)?;
    // The first rows of each matrix of weights are for the input, and the others for the state.
    let layer = |state: &[f32], weights: &[f32], bias: &[f32], activation, out: &mut [f32]| {
        let (columns, mut partial) = (bias.len(), cx.scratch(out.len())?);
        let [of_input, of_state] =
            [0, width].map(|row| Right::Raw(Matrix::new(weights, columns).at(row, 0)));
        multiply(
            cx,
            [batch, width, columns],
            (Matrix::new(x, width), of_input),
            &plus_bias(bias),
            &mut partial,
        )?;
        let epilogue = Epilogue {
            activation,
            ..plus_matrix(&partial, columns)
        };
        multiply(
            cx,
            [batch, cells, columns],
            (Matrix::new(state, cells), of_state),
            &epilogue,
            out,
        )
    };
    let mut gates = cx.scratch(2 * before.len())?;
    layer(
        before,
        gate_weights,
        gate_bias,
        Activation::Sigmoid,
        &mut gates,
    )?;
    for (row, gates) in gates.chunks(2 * cells).enumerate() {
        reset[row * cells..][..cells].copy_from_slice(&gates[..cells]);
        update[row * cells..][..cells].copy_from_slice(&gates[cells..]);
    }
    (0..before.len()).for_each(|at| after[at] = before[at] * reset[at]);
    layer(after, weights, bias, Activation::Tanh, candidate)?;
    (0..before.len())
        .for_each(|at| after[at] = update[at] * (before[at] - candidate[at]) + candidate[at]);
    Ok(outputs.into())
}

fn gradient(cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
    let ([batch, width, cells], operands) = operands(cx, inputs)?;
    let [_, before, gate_weights, weights, ..] = values(&operands)?;
    let state = |input: usize, what| operand(cx, &inputs[input], what, &[batch, cells]);
    let states = [
        state(6, "r")?,
        state(7, "u")?,
        state(8, "c")?,
        state(9, "d_h")?,
    ];
    let [reset, update, candidate, d_after] = values(&states)?;
    let matrix = |columns| cx.zeros(F32, &[batch, columns]);
    let mut outputs = [
        matrix(width)?,
        matrix(cells)?,
        matrix(cells)?,
        matrix(2 * cells)?,
    ];
    if before.is_empty() {
        return Ok(outputs.into());
    }
    let [d_x, d_before, d_candidate, d_gates] = values_mut(&mut outputs)?;
    let back =
        |gradient: &[f32], weights: &[f32], first_row, epilogue: &Epilogue<'_>, out: &mut [f32]| {
            let depth = gradient.len() / batch;
            let right = Right::Raw(Matrix::new(weights, depth).at(first_row, 0).transposed());
            multiply(
                cx,
                [batch, depth, out.len() / batch],
                (Matrix::new(gradient, depth), right),
                epilogue,
                out,
            )
        };
    (0..before.len()).for_each(|at| {
        d_candidate[at] = d_after[at] * (1.0 - update[at]) * (1.0 - candidate[at].powi(2))
    });
    let (mut via_input, mut via_state) = (cx.scratch(d_x.len())?, cx.scratch(before.len())?);
    back(
        d_candidate,
        weights,
        0,
        &Epilogue::default(),
        &mut via_input,
    )?;
    back(
        d_candidate,
        weights,
        width,
        &Epilogue::default(),
        &mut via_state,
    )?;
    for (at, d_reset_state) in via_state.iter_mut().enumerate() {
        let (reset, update, to) = (reset[at], update[at], at + at / cells * cells);
        d_gates[to] = *d_reset_state * before[at] * reset * (1.0 - reset);
        d_gates[to + cells] = d_after[at] * (before[at] - candidate[at]) * update * (1.0 - update);
        *d_reset_state = *d_reset_state * reset + d_after[at] * update;
    }
    back(
        d_gates,
        gate_weights,
        0,
        &plus_matrix(&via_input, width),
        d_x,
    )?;
    back(
        d_gates,
        gate_weights,
        width,
        &plus_matrix(&via_state, cells),
        d_before,
    )?;
    Ok(outputs.into())
}
