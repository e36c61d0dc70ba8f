//! Batch norm and an activation of tensors joined by channel, straight from the pieces.
//!
//! A densely connected network appends a few channels at each layer and normalises the whole. Once
//! every layer reads the pieces, the ever wider copies of them are not needed.

use millrace_compute::Activation;
use millrace_exec::{Editor, Kernel, Operation, Program, Setup, Value, kernel};
use millrace_tensor::{DType, Result, Shape};
use smallvec::SmallVec;

use super::activation::activation;
use super::pattern::{MUL, addition, either, float_output, is_per_column, made_by};
use crate::tail::Tail;

/// The most inputs; beyond that, the earliest pieces are read from a copy.
const MOST_PIECES: usize = 64;

/// Rows are joined about this many elements at a time, and finished while in the nearest cache.
const BAND_ELEMENTS: usize = 4096;

/// Its inputs are the pieces, and then those of the tail.
#[derive(Clone)]
struct Joined {
    shape: Shape,
    widths: Vec<usize>,
    tail: Tail,
}

pub(super) fn fuse(editor: &mut Editor<'_>) -> Result<()> {
    if let Some((joined, inputs)) = float_output(editor).and_then(|root| find(editor, root)) {
        editor.fuse(joined, &inputs);
    }
    Ok(())
}

fn find(program: &Program, root: Value) -> Option<(Joined, Vec<Value>)> {
    let private = |value| program.is_private(value).then_some(value);
    let (activation, sum) = match activation(program, root) {
        Some((activation, sum)) => (activation, private(sum)?),
        None => (Activation::Identity, root),
    };
    let [a, b] = addition(program, sum)?;
    let (whole, operands) = [[a, b], [b, a]].into_iter().find_map(|[product, bias]| {
        either(program, private(product)?, MUL, |whole, scale| {
            let fits = |operand| is_per_column(program.shape(operand), program.shape(whole));
            (fits(scale) && fits(bias) && parts(program, whole).is_some())
                .then_some((whole, [scale, bias]))
        })
    })?;

    let (mut pieces, mut pending) = (Vec::new(), vec![whole]);
    while let Some(value) = pending.pop() {
        match parts(program, value) {
            Some(parts) if pieces.len() + pending.len() + parts.len() <= MOST_PIECES => {
                pending.extend(parts.iter().rev());
            }
            _ => pieces.push(value),
        }
    }
    let widths = pieces.iter().map(|&piece| width(program, piece));
    let joined = Joined {
        shape: program.shape(whole).to_shape()?,
        widths: widths.collect::<Option<_>>()?,
        tail: Tail {
            scale: true,
            bias: true,
            residual: false,
            activation,
        },
    };
    pieces.extend(operands);
    Some((joined, pieces))
}

/// The last size of a tensor whose whole shape is known and not empty.
fn width(program: &Program, value: Value) -> Option<usize> {
    let shape = program.shape(value).to_shape()?;
    shape.last().copied().filter(|_| shape.elements() > 0)
}

/// What `whole` joins along its last axis.
fn parts(program: &Program, whole: Value) -> Option<&[Value]> {
    let (_, parts) = made_by(program, whole, &["ConcatV2"])?
        .inputs()
        .split_last()?;
    let widths = parts.iter().map(|&part| width(program, part));
    (widths.sum::<Option<usize>>()? == width(program, whole)?).then_some(parts)
}

impl Operation for Joined {
    fn name(&self) -> String {
        self.tail.name("ConcatV2")
    }

    fn prepare(&self, _: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
        let Self {
            shape,
            widths,
            tail,
        } = self.clone();
        let channels: usize = widths.iter().sum();
        let band = BAND_ELEMENTS.div_ceil(channels);
        kernel(move |cx, inputs| {
            let pieces = (0..widths.len()).map(|piece| inputs[piece].values::<f32>());
            let pieces = pieces.collect::<Result<SmallVec<[_; MOST_PIECES]>>>()?;
            let epilogue = tail.epilogue(inputs, widths.len(), shape.elements(), channels)?;
            let (mut output, pool) = (cx.alloc(DType::F32, &shape)?, cx.pool());
            pool.split_rows(
                output.values_mut()?,
                band * channels,
                BAND_ELEMENTS,
                |bands, out| {
                    for (index, out) in bands.zip(out.chunks_mut(band * channels)) {
                        let mut column = 0;
                        for (piece, &width) in pieces.iter().zip(&widths) {
                            let rows = piece[index * band * width..].chunks(width);
                            for (to, from) in out.chunks_mut(channels).zip(rows) {
                                to[column..column + width].copy_from_slice(from);
                            }
                            column += width;
                        }
                        epilogue.run(pool, out, channels);
                    }
                },
            );
            Ok(output.into())
        })
    }
}
