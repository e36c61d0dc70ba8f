//! An LSTM over a whole sequence, or for one step.

use millrace_compute::Activation::{Sigmoid, Tanh};
use millrace_compute::matmul::{Matrix, Right, pack, packed_len};
use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::scalar;
use millrace_kernels_core::widen::{narrow, widen};
use millrace_tensor::DType::{F16, F32};
use millrace_tensor::{PartialShape, Result, Tensor, ensure};

use super::{activate, multiply, operand, plus_bias, plus_matrix, values, values_mut};

pub(super) fn register(registry: &mut Registry) {
    for op in ["LSTMBlockCell", "BlockLSTM", "BlockLSTMV2"] {
        registry
            .op(op)
            .types("T", &[F16, F32])
            .shape(shapes)
            .kernel(prepare);
    }
}

/// Every output is like the input, with a value for each cell.
fn shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let first = cx.input_count() - 8;
    let mut dims = if first == 0 {
        cx.shape(0).with_rank::<2>()?.to_vec()
    } else {
        cx.shape(1).with_rank::<3>()?.to_vec()
    };
    let ([batch, cells], [gates]) = (
        cx.shape(first + 1).with_rank()?,
        cx.shape(first + 7).with_rank()?,
    );
    dims[first] = PartialShape::merge_dims(dims[first], batch)?;
    dims[first + 1] = cells.or(gates.map(|gates| gates / 4));
    Ok(vec![PartialShape::new(dims); 7])
}

/// What tells the LSTM ops and their gradients apart.
#[derive(Clone, Copy)]
pub(super) struct Variant {
    /// Whether the inputs start with the number of steps, and have an axis for time.
    pub(super) is_sequence: bool,
    /// Which quarter of the weights' columns is for the input gate, the candidate, the forget gate and the output gate.
    pub(super) quarters: [usize; 4],
    pub(super) has_peepholes: bool,
}

/// The inputs that all of these ops start with.
pub(super) struct Layer {
    /// The steps to run, which may be fewer than the input holds.
    pub(super) steps: usize,
    pub(super) batch: usize,
    pub(super) width: usize,
    pub(super) cells: usize,
    /// The shape of the gates and states of all steps.
    pub(super) state_dims: Vec<usize>,
    /// The input, the first cell state and output, the weights, three peepholes and the bias.
    pub(super) operands: [Tensor; 8],
}

impl Variant {
    pub(super) fn new(setup: &Setup<'_>) -> Result<Self> {
        Ok(Self {
            is_sequence: setup.op().starts_with("Block"),
            quarters: if setup.op().ends_with("V2") {
                [0, 2, 1, 3]
            } else {
                [0, 1, 2, 3]
            },
            has_peepholes: setup.attrs().bool("use_peephole")?,
        })
    }

    pub(super) fn layer(self, cx: &Context<'_>, inputs: &Inputs<'_>) -> Result<Layer> {
        let first = usize::from(self.is_sequence);
        let (x, [_, cells]) = (&inputs[first], inputs[first + 1].dims("cs_prev")?);
        let (steps, [batch, width]) = if self.is_sequence {
            let (steps, [length, batch, width]) =
                (scalar(&inputs[0], "seq_len_max")?, x.dims("x")?);
            ensure!(
                steps as usize <= length,
                "seq_len_max must be in [0, {length}], not {steps}"
            );
            (steps as usize, [batch, width])
        } else {
            (1, x.dims("x")?)
        };
        let read =
            |input: usize, what, dims: &[usize]| operand(cx, &inputs[first + input], what, dims);
        let peephole = |input: usize, what| {
            let [len] = inputs[first + input].dims(what)?;
            read(input, what, &[if self.has_peepholes { cells } else { len }])
        };
        let operands = [
            widen(cx, x)?.into_owned(),
            read(1, "cs_prev", &[batch, cells])?,
            read(2, "h_prev", &[batch, cells])?,
            read(3, "w", &[width + cells, cells.saturating_mul(4)])?,
            peephole(4, "wci")?,
            peephole(5, "wcf")?,
            peephole(6, "wco")?,
            read(7, "b", &[4 * cells])?,
        ];
        let state_dims = [&x.shape()[..x.rank() - 1], &[cells]].concat();
        Ok(Layer {
            steps,
            batch,
            width,
            cells,
            state_dims,
            operands,
        })
    }
}

struct Lstm {
    variant: Variant,
    forget_bias: f32,
    /// The bound on the cell state, if it is positive.
    clip: f32,
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    Ok(Box::new(Lstm {
        variant: Variant::new(setup)?,
        forget_bias: setup.attrs().float("forget_bias").unwrap_or(0.0),
        clip: setup.attrs().float("cell_clip")?,
    }))
}

impl Lstm {
    /// Fills one step of each output from the gates' sums and the cell state before.
    fn step(
        &self,
        cx: &Context<'_>,
        layer: &Layer,
        sums: &[f32],
        before: &[f32],
        outputs: [&mut [f32]; 7],
    ) -> Result<()> {
        let [input, state, forget, output, candidate, squashed, hidden] = outputs;
        let ([.., to_input, to_forget, to_output, _], cells) =
            (values(&layer.operands)?, layer.cells);
        for (gate, quarter) in [&mut *input, candidate, forget, output]
            .into_iter()
            .zip(self.variant.quarters)
        {
            for (to, row) in gate.chunks_mut(cells).zip(sums.chunks(4 * cells)) {
                to.copy_from_slice(&row[quarter * cells..][..cells]);
            }
        }
        let peek = |gate: &mut [f32], state: &[f32], weights: &[f32]| {
            if self.variant.has_peepholes {
                for (gate, state) in gate.chunks_mut(cells).zip(state.chunks(cells)) {
                    (gate.iter_mut().zip(state).zip(weights))
                        .for_each(|((sum, state), weight)| *sum += state * weight);
                }
            }
            activate(cx, Sigmoid, gate);
        };
        forget.iter_mut().for_each(|sum| *sum += self.forget_bias);
        peek(input, before, to_input);
        peek(forget, before, to_forget);
        activate(cx, Tanh, candidate);
        let bound = if self.clip > 0.0 {
            self.clip
        } else {
            f32::INFINITY
        };
        for (at, state) in state.iter_mut().enumerate() {
            *state = (candidate[at] * input[at] + before[at] * forget[at]).clamp(-bound, bound);
        }
        peek(output, state, to_output);
        squashed.copy_from_slice(state);
        activate(cx, Tanh, squashed);
        (hidden.iter_mut().enumerate())
            .for_each(|(at, hidden)| *hidden = output[at] * squashed[at]);
        Ok(())
    }

    fn sequence(
        &self,
        cx: &Context<'_>,
        layer: &Layer,
        mut outputs: [&mut [f32]; 7],
    ) -> Result<()> {
        let &Layer {
            steps,
            batch,
            width,
            cells,
            ..
        } = layer;
        let [x, mut state, mut hidden, weights, .., bias] = values(&layer.operands)?;
        let (columns, weights) = (4 * cells, Matrix::new(weights, 4 * cells));
        // The input's share of every step is one large product.
        let mut from_input = cx.scratch(steps * batch * columns)?;
        multiply(
            cx,
            [steps * batch, width, columns],
            (Matrix::new(x, width), Right::Raw(weights)),
            &plus_bias(bias),
            &mut from_input,
        )?;
        let mut packed = cx.scratch(if steps > 1 {
            packed_len(cells, columns)
        } else {
            0
        })?;
        let recurrent = if steps > 1 {
            pack(weights.at(width, 0), cells, columns, &mut packed);
            Right::Packed(&packed)
        } else {
            Right::Raw(weights.at(width, 0))
        };
        let mut sums = cx.scratch(batch * columns)?;
        for from_input in from_input.chunks(batch * columns) {
            cx.check_cancelled()?;
            multiply(
                cx,
                [batch, cells, columns],
                (Matrix::new(hidden, cells), recurrent),
                &plus_matrix(from_input, columns),
                &mut sums,
            )?;
            let mut now = outputs
                .each_mut()
                .map(|rest| rest.split_off_mut(..batch * cells).unwrap_or_default());
            self.step(
                cx,
                layer,
                &sums,
                state,
                now.each_mut().map(|part| &mut **part),
            )?;
            let [_, next_state, .., next_hidden] = now;
            (state, hidden) = (&*next_state, &*next_hidden);
        }
        Ok(())
    }
}

impl Kernel for Lstm {
    fn run(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
        let layer = self.variant.layer(cx, inputs)?;
        let zeros = || cx.zeros(F32, &layer.state_dims);
        let mut outputs = [
            zeros()?,
            zeros()?,
            zeros()?,
            zeros()?,
            zeros()?,
            zeros()?,
            zeros()?,
        ];
        if !outputs[0].is_empty() {
            self.sequence(cx, &layer, values_mut(&mut outputs)?)?;
        }
        outputs
            .into_iter()
            .map(|output| narrow(cx, output, inputs[1].dtype()))
            .collect()
    }
}
