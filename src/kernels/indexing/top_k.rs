//! The greatest or least elements of each row. Of equal elements, the first counts as the better.

use std::ops::Range;

use millrace_compute::Rows;
use millrace_exec::{Context, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{
    Sizes, axis_in, exact, one, only_rank, partial, scalar, sizes_of,
};
use millrace_kernels_core::array::indices::{to_indices, try_repeat};
use millrace_kernels_core::array::keys::Keys;
use millrace_kernels_core::array::slices::take;
use millrace_kernels_core::types::{FLOATS, REALS};
use millrace_tensor::{DType, Dim, PartialShape, Result, Tensor, bail, ensure, to_size};

/// How many keys are read at a time.
const CHUNK: usize = 128;

/// Roughly the cycles that an element takes to be read and passed over.
const SCAN_COST: usize = 2;

// The results are always exact and sorted, which meets any `recall_target` and either `sorted`.
pub(crate) fn register(registry: &mut Registry) {
    for op in ["TopK", "TopKV2"] {
        registry
            .op(op)
            .shape(top_k_shapes)
            .kernel(top_k)
            .types("T", REALS);
    }
    registry
        .op("ApproxTopK")
        .shape(approximate_shapes)
        .kernel(approximate)
        .types("T", FLOATS);
    registry
        .op("NthElement")
        .shape(nth_shape)
        .kernel(nth_element)
        .types("T", REALS);
}

#[derive(Clone, Copy, PartialEq)]
enum Best {
    Greatest,
    Least,
}

/// An element's key above its column, so that the better of two candidates is the lesser.
type Candidate = u128;

fn column_of(candidate: Candidate) -> usize {
    candidate as usize
}

/// Finds the best `k` of each row of `width` elements.
struct Selection<'a> {
    keys: Keys<'a>,
    width: usize,
    k: usize,
    best: Best,
}

impl Selection<'_> {
    /// With this much room, each pruning is paid for by as many new candidates as it keeps.
    fn room(&self) -> usize {
        self.width.min(2 * self.k + 8)
    }

    /// The best `k` of a row, of which the worst comes last. `k` must not be 0.
    fn select<'r>(&self, row: usize, room: &'r mut [Candidate]) -> &'r mut [Candidate] {
        let flip = if self.best == Best::Greatest { !0 } else { 0 };
        let (mut keys, mut count) = ([0; CHUNK], 0);
        // Once `k` are known, only a key below the worst of theirs is of interest.
        let mut limit = None;
        for first in (0..self.width).step_by(CHUNK) {
            let keys = &mut keys[..CHUNK.min(self.width - first)];
            self.keys.read(row * self.width + first, keys);
            for (at, key) in keys.iter().map(|key| key ^ flip).enumerate() {
                if limit.is_some_and(|limit| key >= limit) {
                    continue;
                }
                if count == room.len() {
                    limit = Some((*room.select_nth_unstable(self.k - 1).1 >> 64) as u64);
                    count = self.k;
                }
                room[count] = Candidate::from(key) << 64 | (first + at) as Candidate;
                count += 1;
            }
        }
        room[..count].select_nth_unstable(self.k - 1);
        &mut room[..self.k]
    }

    /// For each of `rows`, the columns of the last `kept` of its best `k`, in order. `kept` is
    /// either 1 or `k`.
    fn columns(&self, cx: &Context<'_>, rows: usize, kept: usize) -> Result<Vec<usize>> {
        let mut columns = try_repeat(0, rows * kept)?;
        if columns.is_empty() {
            return Ok(columns);
        }
        let (pool, room) = (cx.pool(), self.room());
        let cost = SCAN_COST * self.width + 8 * self.k * self.width.ilog2() as usize;
        let fill = |rows: Range<usize>, columns: &mut [usize], room: &mut [Candidate]| {
            for (row, columns) in rows.zip(columns.chunks_exact_mut(kept)) {
                let best = &mut self.select(row, room)[self.k - kept..];
                best.sort_unstable();
                (columns.iter_mut().zip(best)).for_each(|(to, from)| *to = column_of(*from));
            }
        };
        if pool.task_count(rows, cost) == 1 {
            fill(0..rows, &mut columns, &mut try_repeat(0, room)?);
        } else {
            let mut rooms = try_repeat(0, room * pool.threads())?;
            pool.split_with_scratch(rows, cost, Rows::new(&mut columns, kept), &mut rooms, fill);
        }
        Ok(columns)
    }
}

/// The input's sizes with `k` as the last.
fn result_sizes(input: &[Dim], k: Dim) -> Result<Sizes> {
    let Some((&width, outer)) = input.split_last() else {
        bail!(InvalidArgument, "the input must not be a scalar");
    };
    if let Some((k, width)) = k.zip(width) {
        ensure!(k <= width, "cannot take {k} elements from rows of {width}");
    }
    Ok(outer.iter().copied().chain([k]).collect())
}

fn best_k(cx: &Context<'_>, input: &Tensor, k: usize, best: Best, dtype: DType) -> Result<Outputs> {
    let dims = exact(&result_sizes(&sizes_of(input), Some(k))?)?;
    let (outer, width) = (&dims[..dims.len() - 1], input.shape()[dims.len() - 1]);
    let keys = Keys::new(input)?;
    let selection = Selection {
        keys,
        width,
        k,
        best,
    };
    let mut places = selection.columns(cx, outer.iter().product(), k)?;
    let indices = to_indices(cx, dtype, &dims, &places)?;
    for (row, places) in places.chunks_exact_mut(k.max(1)).enumerate() {
        places.iter_mut().for_each(|place| *place += row * width);
    }
    Ok([take(cx, input, &places, &dims)?, indices].into())
}

/// Reads `k` or `n`.
fn count(operand: &Tensor, what: &str) -> Result<usize> {
    let count = scalar(operand, what)?;
    ensure!(count >= 0, "{what} must not be negative, but is {count}");
    Ok(count as usize)
}

fn top_k_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let k = match cx.input_count() {
        1 => Some(to_size(cx.attrs().int("k")?)?),
        _ => cx.constant(1).map(|k| count(&k, "k")).transpose()?,
    };
    match cx.shape(0).dims() {
        Some(input) => Ok(vec![partial(&result_sizes(input, k)?); 2]),
        None => only_rank(cx, None),
    }
}

fn top_k(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.outputs()[1].dtype;
    let fixed = (setup.input_count() == 1).then(|| to_size(setup.attrs().int("k")?));
    let fixed = fixed.transpose()?;
    kernel(move |cx, inputs| {
        let k = fixed.map_or_else(|| count(&inputs[1], "k"), Ok)?;
        best_k(cx, &inputs[0], k, Best::Greatest, dtype)
    })
}

fn approximate_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let Some(input) = cx.shape(0).dims() else {
        return only_rank(cx, None);
    };
    let mut sizes = Sizes::from_slice(input);
    sizes[axis_in(cx.attrs().int("reduction_dimension")?, input.len())?] =
        Some(to_size(cx.attrs().int("k")?)?);
    Ok(vec![partial(&sizes); 2])
}

fn approximate(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (k, axis) = (
        to_size(setup.attrs().int("k")?)?,
        setup.attrs().int("reduction_dimension")?,
    );
    let best = match setup.attrs().bool("is_max_k")? {
        true => Best::Greatest,
        false => Best::Least,
    };
    kernel(move |cx, inputs| {
        let rank = inputs[0].rank();
        ensure!(
            axis_in(axis, rank)? + 1 == rank,
            "only the last axis can be reduced, but reduction_dimension is {axis}"
        );
        best_k(cx, &inputs[0], k, best, DType::I32)
    })
}

fn nth_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let Some(input) = cx.shape(0).dims() else {
        return only_rank(cx, None);
    };
    let n = cx.constant(1).map(|n| count(&n, "n")).transpose()?;
    one(&result_sizes(input, n.map(|n| n + 1))?[..input.len() - 1])
}

fn nth_element(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let best = match setup.attrs().bool("reverse")? {
        true => Best::Greatest,
        false => Best::Least,
    };
    kernel(move |cx, inputs| {
        let (input, k) = (&inputs[0], count(&inputs[1], "n")? + 1);
        result_sizes(&sizes_of(input), Some(k))?;
        let (outer, last) = input.shape().split_at(input.rank() - 1);
        let (keys, width) = (Keys::new(input)?, last[0]);
        let selection = Selection {
            keys,
            width,
            k,
            best,
        };
        let mut places = selection.columns(cx, outer.iter().product(), 1)?;
        (places.iter_mut().enumerate()).for_each(|(row, place)| *place += row * width);
        Ok(take(cx, input, &places, outer)?.into())
    })
}
