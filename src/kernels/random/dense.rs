//! Tensors of independent numbers from one distribution: uniform, normal or truncated normal.

use millrace_exec::{Context, Inputs, Kernel, Prepare, Registry, Setup, kernel};
use millrace_kernels_core::array::geometry::scalar;
use millrace_kernels_core::types::{FLOATS, INDICES};
use millrace_kernels_core::widen::narrow;
use millrace_tensor::DType::{self, *};
use millrace_tensor::{Cell, Result, Tensor, bf16, ensure, f16};

use crate::bits::Draw;
use crate::shape::{as_requested, parameters, requested};
use crate::stream::{BLOCKS_PER_OUTPUT, Stream};
use crate::{Philox, bulk, seeds};

const WORDS: &[DType] = &[I32, I64, U32, U64];

/// Rough cycles for one block of uniform numbers, and of normal ones.
const UNIFORM_COST: usize = 40;
const NORMAL_COST: usize = 160;
/// Roughly how many times cheaper a block is in [`bulk`].
const BULK_GAIN: usize = 4;

pub(crate) fn register(registry: &mut Registry) {
    let mut family = |ops: &[&'static str], types, prepare: Prepare| {
        for &op in ops {
            let attr = if op == "RandomUniformInt" {
                "Tout"
            } else {
                "dtype"
            };
            let mut entry = registry.op(op);
            entry.types(attr, types).shape(as_requested).kernel(prepare);
            if !op.starts_with("State") {
                entry.only_reads();
            }
        }
    };
    family(
        &[
            "RandomUniform",
            "StatelessRandomUniform",
            "StatelessRandomUniformV2",
            "StatefulUniform",
        ],
        FLOATS,
        |setup| prepare(setup, uniform),
    );
    family(
        &[
            "RandomStandardNormal",
            "StatelessRandomNormal",
            "StatelessRandomNormalV2",
            "StatefulStandardNormalV2",
        ],
        FLOATS,
        |setup| prepare(setup, normal),
    );
    family(
        &[
            "TruncatedNormal",
            "StatelessTruncatedNormal",
            "StatelessTruncatedNormalV2",
            "StatefulTruncatedNormal",
        ],
        FLOATS,
        |setup| prepare(setup, truncated_normal),
    );
    family(
        &[
            "StatelessRandomUniformFullInt",
            "StatelessRandomUniformFullIntV2",
            "StatefulUniformFullInt",
        ],
        WORDS,
        |setup| prepare(setup, words),
    );
    family(
        &[
            "RandomUniformInt",
            "StatelessRandomUniformInt",
            "StatelessRandomUniformIntV2",
            "StatefulUniformInt",
        ],
        INDICES,
        integers,
    );
    family(&["NonDeterministicInts"], WORDS, unseeded_words);
}

/// A tensor that is to be drawn.
struct Order<'a> {
    cx: &'a Context<'a>,
    dims: &'a [usize],
    start: Philox,
}

impl Order<'_> {
    /// Draws groups of `N` numbers, each from the next stretch of `stride` blocks.
    fn fill<T: Cell + Copy, const N: usize>(
        &self,
        dtype: DType,
        (stride, cost): (u64, usize),
        draw: impl Fn(&mut Philox) -> [T; N] + Sync,
    ) -> Result<Tensor> {
        let mut output = self.cx.alloc(dtype, self.dims)?;
        let start = &self.start;
        (self.cx.pool()).split_rows(output.cells_mut()?, N, cost, |groups, part: &mut [T]| {
            let group = |index| draw(&mut start.stretch(index, stride));
            let (whole, rest) = part.as_chunks_mut();
            for (numbers, index) in whole.iter_mut().zip(groups.clone()) {
                *numbers = group(index);
            }
            if !rest.is_empty() {
                rest.copy_from_slice(&group(groups.end - 1)[..rest.len()]);
            }
        });
        Ok(output)
    }

    /// Draws `f32` by a routine that fills many groups, each from the next block.
    fn fill_in_bulk(
        &self,
        cost: usize,
        draw: &(dyn Fn(Philox, &mut [[f32; 4]]) + Sync),
    ) -> Result<Tensor> {
        let mut output = self.cx.alloc(F32, self.dims)?;
        let start = &self.start;
        (self.cx.pool()).split_rows(output.values_mut()?, 4, cost / BULK_GAIN, |groups, part| {
            let (whole, rest) = part.as_chunks_mut();
            draw(start.stretch(groups.start, 1), whole);
            if !rest.is_empty() {
                let mut last = [[0.0; 4]];
                draw(start.stretch(groups.end - 1, 1), &mut last);
                rest.copy_from_slice(&last[0][..rest.len()]);
            }
        });
        Ok(output)
    }
}

type Distribution = fn(&Order<'_>, DType) -> Result<Tensor>;

fn prepare(setup: &Setup<'_>, distribution: Distribution) -> Result<Box<dyn Kernel>> {
    let (stream, dtype) = (Stream::new(setup)?, setup.outputs()[0].dtype);
    kernel(move |cx, inputs| {
        Ok(draw(cx, &stream, inputs, dtype, &|order| {
            distribution(order, dtype)
        })?
        .into())
    })
}

fn draw(
    cx: &Context<'_>,
    stream: &Stream,
    inputs: &Inputs<'_>,
    dtype: DType,
    distribution: &dyn Fn(&Order<'_>) -> Result<Tensor>,
) -> Result<Tensor> {
    let dims = &requested(inputs)?;
    stream.check(inputs)?;
    if dims.elements() == 0 {
        return cx.alloc(dtype, dims);
    }
    let start = stream.reserve_outputs(inputs, dims.elements() as u64)?;
    distribution(&Order { cx, dims, start })
}

fn uniform(order: &Order<'_>, dtype: DType) -> Result<Tensor> {
    let pace = (1, UNIFORM_COST);
    match dtype {
        F16 => order.fill(dtype, pace, f16::uniform),
        BF16 => order.fill(dtype, pace, bf16::uniform),
        F32 => order.fill_in_bulk(UNIFORM_COST, &bulk::uniform),
        _ => order.fill(dtype, pace, f64::uniform),
    }
}

fn normal(order: &Order<'_>, dtype: DType) -> Result<Tensor> {
    if dtype == F64 {
        return order.fill(dtype, (1, NORMAL_COST), f64::normal);
    }
    let pool = order.cx.pool();
    let wide = order.fill_in_bulk(NORMAL_COST, &|start, groups| {
        bulk::normal(pool, start, groups)
    })?;
    narrow(order.cx, wide, dtype)
}

fn truncated_normal(order: &Order<'_>, dtype: DType) -> Result<Tensor> {
    match dtype {
        F64 => order.fill(
            dtype,
            (BLOCKS_PER_OUTPUT / 2, NORMAL_COST),
            within_two::<f64, 2>,
        ),
        _ => {
            let wide = order.fill(F32, (BLOCKS_PER_OUTPUT, NORMAL_COST), within_two::<f32, 4>)?;
            narrow(order.cx, wide, dtype)
        }
    }
}

/// The first `N` normal numbers that are less than two deviations from the mean.
fn within_two<T: Draw<N>, const N: usize>(philox: &mut Philox) -> [T; N] {
    let (mut kept, mut count, two) = ([T::zero(); N], 0, T::one() + T::one());
    while count < N {
        for number in T::normal(philox) {
            if count < N && number.abs() < two {
                kept[count] = number;
                count += 1;
            }
        }
    }
    kept
}

/// Integers of which every bit is random.
fn words(order: &Order<'_>, dtype: DType) -> Result<Tensor> {
    match dtype {
        I32 | U32 => order.fill(dtype, (1, UNIFORM_COST), Philox::next_block),
        _ => order.fill(dtype, (1, UNIFORM_COST), Philox::next_pair),
    }
}

fn unseeded_words(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.outputs()[0].dtype;
    kernel(move |cx, inputs| {
        let (seed, seed2) = seeds(0, 0);
        let (dims, start) = (&requested(inputs)?, Philox::from_seeds(seed, seed2));
        Ok(words(&Order { cx, dims, start }, dtype)?.into())
    })
}

fn integers(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (stream, dtype) = (Stream::new(setup)?, setup.outputs()[0].dtype);
    kernel(move |cx, inputs| {
        let [low, high] = parameters(inputs);
        let (low, high) = (scalar(low, "minval")?, scalar(high, "maxval")?);
        let is_empty = requested(inputs)?.elements() == 0;
        ensure!(
            low < high || is_empty,
            "minval must be less than maxval, but {low} >= {high}"
        );
        let (range, pace) = (high.abs_diff(low), (1, UNIFORM_COST));
        let output = draw(cx, &stream, inputs, dtype, &|order| match dtype {
            I32 => order.fill(dtype, pace, |philox| {
                (philox.next_block()).map(|word| (low as u32).wrapping_add(word % range as u32))
            }),
            _ => order.fill(dtype, pace, |philox| {
                (philox.next_pair()).map(|word| (low as u64).wrapping_add(word % range))
            }),
        })?;
        Ok(output.into())
    })
}
