//! The gradient of an LSTM over a whole sequence, or for one step.

use millrace_compute::Epilogue;
use millrace_compute::matmul::{Matrix, Right, pack, packed_len};
use millrace_exec::{Context, Inputs, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry;
use millrace_kernels_core::widen::narrow;
use millrace_tensor::DType::{F16, F32};
use millrace_tensor::{PartialShape, Result, Tensor};

use super::lstm::{Layer, Variant};
use super::{multiply, operand, plus_matrix, values, values_mut};

pub(super) fn register(registry: &mut Registry) {
    for op in ["BlockLSTMGrad", "BlockLSTMGradV2"] {
        registry
            .op(op)
            .types("T", &[F16, F32])
            .shape(|cx| Ok((1..=8).map(|input| cx.shape(input).clone()).collect()))
            .kernel(prepare);
    }
    registry
        .op("LSTMBlockCellGrad")
        .types("T", &[F16, F32])
        .shape(step_shapes)
        .kernel(prepare);
}

fn step_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let state @ [batch, cells] = cx.shape(1).with_rank()?;
    let own = [state, [batch, geometry::multiply(cells, Some(4))?]].map(PartialShape::new);
    Ok(own
        .into_iter()
        .chain((4..7).map(|input| cx.shape(input).clone()))
        .collect())
}

/// A layer with what its forward pass gave, for all steps.
struct Backward {
    variant: Variant,
    layer: Layer,
    /// The first six outputs, and the gradients of the cell states and of the last output.
    saved: [Tensor; 8],
}

impl Backward {
    fn new(cx: &Context<'_>, variant: Variant, inputs: &Inputs<'_>) -> Result<Self> {
        let (layer, first, last) = (
            variant.layer(cx, inputs)?,
            8 + usize::from(variant.is_sequence),
            inputs.count() - 1,
        );
        let read = |input: usize, what| operand(cx, &inputs[input], what, &layer.state_dims);
        let saved = [
            read(first, "i")?,
            read(first + 1, "cs")?,
            read(first + 2, "f")?,
            read(first + 3, "o")?,
            read(first + 4, "ci")?,
            read(first + 5, "co")?,
            read(last - 1, "cs_grad")?,
            read(last, "h_grad")?,
        ];
        Ok(Self {
            variant,
            layer,
            saved,
        })
    }

    /// Zeros in the shape of one of the layer's operands.
    fn zeros(&self, cx: &Context<'_>, operand: usize) -> Result<Tensor> {
        cx.zeros(F32, self.layer.operands[operand].shape())
    }

    /// Goes back through one step. `d_state` and `d_hidden` hold what later steps have passed down;
    /// the first is replaced by what this one passes on, and the peepholes' gradients are added to.
    fn step(
        &self,
        step: usize,
        d_state: &mut [f32],
        d_hidden: &[f32],
        d_sums: &mut [f32],
        d_peepholes: [&mut [f32]; 3],
    ) -> Result<()> {
        let (cells, len) = (self.layer.cells, d_state.len());
        let [_, first_state, _, _, to_input, to_forget, to_output, _] =
            values(&self.layer.operands)?;
        let saved = values(&self.saved)?;
        let before = step
            .checked_sub(1)
            .map_or(first_state, |step| &saved[1][step * len..]);
        let [d_to_input, d_to_forget, d_to_output] = d_peepholes;
        let peephole = |weights: &[f32], cell: usize| {
            if self.variant.has_peepholes {
                weights[cell]
            } else {
                0.0
            }
        };
        for (row, d_sums) in d_sums.chunks_mut((4 * cells).max(1)).enumerate() {
            for (cell, at) in (0..cells).zip(row * cells..) {
                let [
                    input,
                    state,
                    forget,
                    output,
                    candidate,
                    squashed,
                    own_state,
                    own_hidden,
                ] = saved.map(|values| values[step * len + at]);
                let d_hidden = d_hidden[at] + own_hidden;
                let d_output = d_hidden * squashed * output * (1.0 - output);
                let d_cell = d_hidden * output * (1.0 - squashed * squashed)
                    + d_state[at]
                    + own_state
                    + d_output * peephole(to_output, cell);
                let d_input = d_cell * candidate * input * (1.0 - input);
                let d_candidate = d_cell * input * (1.0 - candidate * candidate);
                let d_forget = d_cell * before[at] * forget * (1.0 - forget);
                for (quarter, gradient) in self.variant.quarters.into_iter().zip([
                    d_input,
                    d_candidate,
                    d_forget,
                    d_output,
                ]) {
                    d_sums[quarter * cells + cell] = gradient;
                }
                d_state[at] = d_cell * forget
                    + d_input * peephole(to_input, cell)
                    + d_forget * peephole(to_forget, cell);
                if self.variant.has_peepholes {
                    d_to_input[cell] += d_input * before[at];
                    d_to_forget[cell] += d_forget * before[at];
                    d_to_output[cell] += d_output * state;
                }
            }
        }
        Ok(())
    }

    fn of_step(&self, cx: &Context<'_>) -> Result<[Tensor; 5]> {
        let (zeros, d_sums) = (
            |operand| self.zeros(cx, operand),
            cx.alloc(F32, &[self.layer.batch, 4 * self.layer.cells])?,
        );
        let mut outputs = [zeros(1)?, d_sums, zeros(4)?, zeros(5)?, zeros(6)?];
        let [d_state, d_sums, d_peepholes @ ..] = values_mut(&mut outputs)?;
        self.step(0, d_state, zeros(2)?.values()?, d_sums, d_peepholes)?;
        Ok(outputs)
    }

    /// The gradients of all the layer's operands, given the output of each step.
    fn of_sequence(&self, cx: &Context<'_>, hidden: &[f32]) -> Result<[Tensor; 8]> {
        let Layer {
            steps,
            batch,
            width,
            cells,
            ..
        } = self.layer;
        let zeros = |operand| self.zeros(cx, operand);
        let mut outputs = [
            zeros(0)?,
            zeros(1)?,
            zeros(2)?,
            zeros(3)?,
            zeros(4)?,
            zeros(5)?,
            zeros(6)?,
            zeros(7)?,
        ];
        if steps == 0 || hidden.is_empty() {
            return Ok(outputs);
        }
        let [
            d_x,
            d_state,
            d_hidden,
            d_weights,
            d_to_input,
            d_to_forget,
            d_to_output,
            d_bias,
        ] = values_mut(&mut outputs)?;
        let [x, _, first_hidden, weights, ..] = values(&self.layer.operands)?;
        let (rows, columns, plain) = (steps * batch, 4 * cells, &Epilogue::default());
        let (weights, mut packed) = (
            Matrix::new(weights, columns),
            cx.scratch(packed_len(columns, cells))?,
        );
        pack(
            weights.at(width, 0).transposed(),
            columns,
            cells,
            &mut packed,
        );
        let mut d_sums = cx.scratch(rows * columns)?;
        for (step, d_sums) in d_sums.chunks_mut(batch * columns).enumerate().rev() {
            cx.check_cancelled()?;
            self.step(
                step,
                d_state,
                d_hidden,
                d_sums,
                [d_to_input, d_to_forget, d_to_output],
            )?;
            multiply(
                cx,
                [batch, columns, cells],
                (Matrix::new(d_sums, columns), Right::Packed(&packed)),
                plain,
                d_hidden,
            )?;
        }

        // What does not feed the recurrence is done for all steps at once.
        for row in d_sums.chunks(columns) {
            d_bias
                .iter_mut()
                .zip(row)
                .for_each(|(sum, term)| *sum += term);
        }
        let d_sums = Matrix::new(&d_sums, columns);
        multiply(
            cx,
            [rows, columns, width],
            (d_sums, Right::Raw(weights.transposed())),
            plain,
            &mut d_x[..rows * width],
        )?;
        let (d_of_input, d_of_hidden) = d_weights.split_at_mut(width * columns);
        multiply(
            cx,
            [width, rows, columns],
            (Matrix::new(x, width).transposed(), Right::Raw(d_sums)),
            plain,
            d_of_input,
        )?;
        let (mut of_first, left) = (cx.scratch(cells * columns)?, |hidden| {
            Matrix::new(hidden, cells).transposed()
        });
        multiply(
            cx,
            [cells, batch, columns],
            (left(first_hidden), Right::Raw(d_sums)),
            plain,
            &mut of_first,
        )?;
        let later = (left(hidden), Right::Raw(d_sums.at(batch, 0)));
        multiply(
            cx,
            [cells, rows - batch, columns],
            later,
            &plus_matrix(&of_first, columns),
            d_of_hidden,
        )?;
        Ok(outputs)
    }
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let variant = Variant::new(setup)?;
    kernel(move |cx, inputs| {
        let backward = Backward::new(cx, variant, inputs)?;
        let outputs: Vec<_> = if variant.is_sequence {
            let hidden = operand(cx, &inputs[15], "h", &backward.layer.state_dims)?;
            backward.of_sequence(cx, hidden.values()?)?.into()
        } else {
            backward.of_step(cx)?.into()
        };
        outputs
            .into_iter()
            .map(|output| narrow(cx, output, inputs[1].dtype()))
            .collect()
    })
}
