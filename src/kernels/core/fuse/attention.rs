//! Multi-head attention as one step: heads are read and written through strides, and the scores of
//! a few queries at a time stay in cache from their product through the softmax to their use.

use std::ops::Range;

use millrace_compute::broadcast::Broadcast;
use millrace_compute::elementwise::{Chain, Operand};
use millrace_compute::matmul::{Matrix, Product, Right};
use millrace_compute::softmax::softmax;
use millrace_compute::{Epilogue, Rows, Source, ThreadPool};
use millrace_exec::{
    Context, Editor, Inputs, Kernel, Operation, Outputs, Program, Setup, Value, kernel,
};
use millrace_tensor::{DType, Result};
use smallvec::SmallVec;

use super::formula::Formula;
use super::pattern::{PRODUCTS, float_output, ints, made_by, operands};

/// The most scores at a time, which fit a second-level cache beside a head's keys and values.
const BLOCK_SCORES: usize = 32 * 1024;
/// The fewest queries at a time; fewer would not make up for fetching the keys and values.
const BLOCK_QUERIES: usize = 48;

/// A tensor seen as a matrix for each batch item and head.
#[derive(Clone, Copy)]
struct View {
    dims: [usize; 4],
    strides: [usize; 4],
}

impl View {
    /// A contiguous tensor of up to four dimensions; those of size 1 broadcast.
    fn of(shape: &[usize]) -> Option<Self> {
        let mut view = Self {
            dims: [1; 4],
            strides: [0; 4],
        };
        view.dims
            .get_mut(4usize.checked_sub(shape.len())?..)?
            .copy_from_slice(shape);
        for axis in (0..4).filter(|&axis| view.dims[axis] != 1) {
            view.strides[axis] = view.dims[axis + 1..].iter().product();
        }
        Some(view)
    }

    fn permuted(self, order: [usize; 4]) -> Self {
        Self {
            dims: order.map(|axis| self.dims[axis]),
            strides: order.map(|axis| self.strides[axis]),
        }
    }

    fn matrix<'a>(&self, data: &'a [f32], [item, head, row]: [usize; 3]) -> Matrix<'a> {
        let [items, heads, rows, columns] = self.strides;
        // An axis of size 1 is contiguous as much as it is broadcast, and products prefer that.
        let columns = if self.dims[3] == 1 { 1 } else { columns };
        Matrix {
            data: &data[item * items + head * heads + row * rows..],
            strides: [rows, columns],
        }
    }
}

/// Its inputs are the queries, keys and values, then the other operands of `adjust`.
#[derive(Clone)]
struct Attention {
    /// `[batch, heads, queries, depth]`
    queries: View,
    /// `[batch, heads, depth, keys]`
    keys: View,
    /// `[batch, heads, keys, width]`
    values: View,
    /// Scales and masks the scores, which are the operand without a view.
    adjust: Option<(Chain, Vec<Option<View>>)>,
}

pub(super) fn fuse(editor: &mut Editor<'_>) -> Result<()> {
    if let Some((attention, inputs)) = float_output(editor).and_then(|root| find(editor, root)) {
        editor.fuse(attention, &inputs);
    }
    Ok(())
}

/// The input and order of a transpose of four dimensions.
fn transposed(program: &Program, value: Value) -> Option<(Value, [usize; 4])> {
    let [source, order] = operands(program, value, &["Transpose"])?;
    let order: [i64; 4] = ints(program, order)?[..].try_into().ok()?;
    (0..4)
        .all(|axis| order.contains(&axis))
        .then(|| (source, order.map(|axis| axis as usize)))
}

/// One operand of a product, looking through the transposes that made it.
fn operand(program: &Program, product: Value, side: usize) -> Option<(Value, View)> {
    let node = made_by(program, product, PRODUCTS)?;
    let is_adjoint = node.attrs().bool(["adj_x", "adj_y"][side]).ok()?;
    let (mut value, mut order) = (
        node.inputs()[side],
        if is_adjoint {
            [0, 1, 3, 2]
        } else {
            [0, 1, 2, 3]
        },
    );
    while let Some((source, inner)) = transposed(program, value) {
        (value, order) = (source, order.map(|axis| inner[axis]));
    }
    let shape = program
        .shape(value)
        .to_shape()
        .filter(|s| s.rank() == 4 && s.elements() > 0)?;
    let view = View::of(&shape)?.permuted(order);
    // The products need rows or columns to be contiguous.
    let is_usable = program.dtype(value) == DType::F32 && order[2..].contains(&3);
    is_usable.then_some((value, view))
}

/// The pattern ends where the heads are put side by side again.
fn find(program: &Program, root: Value) -> Option<(Attention, Vec<Value>)> {
    let private = |value| program.is_private(value).then_some(value);
    let (mixed, [0, 2, 1, 3]) = transposed(program, root)? else {
        return None;
    };
    let (v, values) = operand(program, private(mixed)?, 1)?;
    let mix = program.node(mixed.node);
    let weights = private(mix.inputs()[0]).filter(|_| mix.attrs().bool("adj_x") == Ok(false))?;
    let [logits] = operands(program, weights, &["Softmax"])?;
    let shape = program.shape(private(logits)?).to_shape()?;

    let formula = Formula::gather(program, logits);
    let leaves = formula
        .as_ref()
        .map_or(std::slice::from_ref(&logits), |(_, leaves, _)| leaves);
    let is_scores =
        |&leaf: &Value| made_by(program, leaf, PRODUCTS).is_some() && program.is_private(leaf);
    let scores = leaves.iter().copied().find(is_scores)?;
    let ((q, queries), (k, keys)) = (operand(program, scores, 0)?, operand(program, scores, 1)?);
    let [batch, heads, length, depth] = queries.dims;
    let fits = *shape == [batch, heads, length, keys.dims[3]]
        && keys.dims[..3] == [batch, heads, depth]
        && values.dims[..3] == [batch, heads, keys.dims[3]];

    let mut inputs = vec![q, k, v];
    let mut views = Vec::new();
    for &leaf in leaves {
        views.push(match leaf == scores {
            true => None,
            false => Some(View::of(&program.shape(leaf).to_shape()?)?),
        });
        inputs.extend((leaf != scores).then_some(leaf));
    }
    let adjust = formula.map(|(formula, ..)| (formula.chain, views));
    fits.then_some((
        Attention {
            queries,
            keys,
            values,
            adjust,
        },
        inputs,
    ))
}

impl Operation for Attention {
    fn name(&self) -> String {
        "Attention".into()
    }

    fn prepare(&self, _: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
        let (attention, length, keys) = (self.clone(), self.queries.dims[2], self.keys.dims[3]);
        let block = (BLOCK_SCORES / keys).max(BLOCK_QUERIES).min(length);
        let packing = (1..=block)
            .flat_map(|rows| self.products(rows))
            .map(|p| p.scratch_len())
            .max();
        let lane_len =
            (block * keys).next_multiple_of(16) + packing.unwrap_or(0).next_multiple_of(16);
        kernel(move |cx, inputs| attention.run(cx, inputs, block, lane_len))
    }
}

impl Attention {
    /// Works on `block` queries at a time, with `lane_len` values of scratch for each thread.
    fn run(
        &self,
        cx: &Context<'_>,
        inputs: &Inputs<'_>,
        block: usize,
        lane_len: usize,
    ) -> Result<Outputs> {
        let ([batch, heads, length, depth], [.., keys, width]) =
            (self.queries.dims, self.values.dims);
        let data = inputs
            .iter()
            .map(|input| input.values())
            .collect::<Result<SmallVec<[_; 8]>>>()?;
        let mut output = cx.alloc(DType::F32, &[batch, length, heads, width])?;
        let mut scratch = cx.scratch(lane_len * cx.pool().threads())?;

        let row_flops = 2.0 * heads as f64 * keys as f64 * (depth + width) as f64;
        cx.count_flops(|| row_flops * (batch * length) as f64);
        let pool = cx.pool();
        // One share of the queries for each thread, since every share packs all keys and values.
        let share = (batch * length).div_ceil(pool.threads());
        let shares = Rows::new(output.values_mut()?, share * heads * width);
        let cost = (row_flops / 16.0) as usize;
        pool.split_with_scratch(
            (batch * length).div_ceil(share),
            cost.saturating_mul(share),
            shares,
            &mut scratch,
            |shares, mut out, scratch| {
                let (mut row, end) = (
                    shares.start * share,
                    (shares.end * share).min(batch * length),
                );
                while row < end {
                    let (item, first) = (row / length, row % length);
                    let count = block.min(length - first).min(end - row);
                    self.attend(pool, &data, item, first..first + count, out, scratch);
                    out = &mut out[count * heads * width..];
                    row += count;
                }
            },
        );
        Ok(output.into())
    }

    /// The sizes of the two products for so many queries.
    fn products(&self, rows: usize) -> [Product; 2] {
        let ([.., depth], [.., keys, width]) = (self.queries.dims, self.values.dims);
        [
            Product {
                rows,
                depth,
                columns: keys,
            },
            Product {
                rows,
                depth: keys,
                columns: width,
            },
        ]
    }

    /// Computes every head for some queries of one batch item.
    fn attend(
        &self,
        pool: &ThreadPool,
        data: &[&[f32]],
        item: usize,
        queries: Range<usize>,
        out: &mut [f32],
        scratch: &mut [f32],
    ) {
        let [score, mix] = self.products(queries.len());
        let (heads, keys, plain) = (self.queries.dims[1], score.columns, Epilogue::default());
        let (scores, scratch) = scratch.split_at_mut((score.rows * keys).next_multiple_of(16));
        let scores = &mut scores[..score.rows * keys];
        for head in 0..heads {
            let (block, whole) = ([item, head, queries.start], [item, head, 0]);
            let factors = (
                self.queries.matrix(data[0], block),
                Right::Raw(self.keys.matrix(data[1], whole)),
            );
            score.run_here(factors, &plain, scores, keys, scratch);
            if let Some((chain, views)) = &self.adjust {
                let spreads: SmallVec<[_; 8]> = (views.iter().flatten())
                    .map(|view| match view.dims[2..] {
                        [1, columns] => Broadcast::periodic(columns, 1),
                        [_, 1] => Broadcast::periodic(score.rows, keys),
                        _ => Broadcast::SAME,
                    })
                    .collect();
                let mut others = data[3..].iter().zip(&spreads);
                let operands: SmallVec<[_; 8]> = (views.iter())
                    .map(
                        |view| match view.and_then(|view| Some((view, others.next()?))) {
                            Some((view, (data, spread))) => {
                                Operand::Array(view.matrix(data, block).data, spread)
                            }
                            None => Operand::Output,
                        },
                    )
                    .collect();
                chain.run(pool, &operands, scores);
            }
            softmax(pool, Source::Output, keys, scores);
            let factors = (
                Matrix::new(scores, keys),
                Right::Raw(self.values.matrix(data[2], whole)),
            );
            mix.run_here(
                factors,
                &plain,
                &mut out[head * mix.columns..],
                heads * mix.columns,
                scratch,
            );
        }
    }
}
