//! The loop that all segment ops share.

use millrace_exec::Context;
use millrace_kernels_core::elementwise::vectorized_for;
use millrace_kernels_core::widen::{wide_type, widen};
use millrace_tensor::{Complex64 as C128, DType, Dims, Element, Result, Tensor, with_element};

use crate::fold::{Fold, with_fold};

/// Threads share unsorted rows only from this width, since each must look at every id.
const SHARED_WIDTH: usize = 16;

/// Which rows go into which segments.
#[derive(Clone, Copy)]
pub(crate) struct Segments<'a> {
    /// The segment of each term. A term whose id is out of range is left out.
    pub(crate) ids: &'a [i64],
    /// The row of each term, which must exist. `None` takes the rows in order.
    pub(crate) picks: Option<&'a [i64]>,
    /// Whether the ids never decrease.
    pub(crate) sorted: bool,
    pub(crate) count: usize,
}

impl Segments<'_> {
    /// Folds rows of shape `row`, in the data's wide type. Each segment starts as the scalar
    /// `start`; but if the ids are sorted, only the empty ones show it.
    pub(crate) fn fold(
        mut self,
        cx: &Context<'_>,
        fold: Fold,
        start: &Tensor,
        data: &Tensor,
        row: &[usize],
    ) -> Result<Tensor> {
        let dims: Dims = [self.count].iter().chain(row).copied().collect();
        let mut output = cx.alloc(start.dtype(), &dims)?;
        if output.is_empty() {
            return Ok(output);
        }
        let width = output.len() / self.count;
        // Only the rows that are used of what may be a large table get widened.
        let picked = (self
            .picks
            .take_if(|_| wide_type(data.dtype()) != data.dtype()))
        .map(|picks| gather(cx, data, width, picks))
        .transpose()?;
        let data = widen(cx, picked.as_ref().unwrap_or(data))?;
        with_fold!(fold, data.dtype(), |combine, T| {
            self.run::<T>(
                cx,
                data.values()?,
                *start.item("start")?,
                output.values_mut()?,
                combine,
            );
            Ok(())
        })?;
        Ok(output)
    }

    fn run<T: Element + Copy>(
        self,
        cx: &Context<'_>,
        data: &[T],
        start: T,
        output: &mut [T],
        combine: impl Fn(T, T) -> T + Sync,
    ) {
        let width = output.len() / self.count;
        let cost = if self.sorted || width >= SHARED_WIDTH {
            (self.ids.len() / self.count + 1).saturating_mul(width)
        } else {
            0
        };
        cx.pool()
            .split_rows(output, width, cost, |segments, output| {
                output.fill(start);
                let first_term = |segment| self.ids.partition_point(|&id| id < segment as i64);
                let terms = if self.sorted {
                    first_term(segments.start)..first_term(segments.end)
                } else {
                    0..self.ids.len()
                };
                vectorized_for::<T>(
                    #[inline(always)]
                    || {
                        let mut previous = usize::MAX;
                        for term in terms {
                            let segment = self.ids[term] as usize;
                            if !segments.contains(&segment) {
                                continue;
                            }
                            let row = self.picks.map_or(term, |picks| picks[term] as usize);
                            let values = &data[row * width..][..width];
                            let results =
                                &mut output[(segment - segments.start) * width..][..width];
                            if self.sorted && segment != previous {
                                results.copy_from_slice(values);
                                previous = segment;
                            } else {
                                for (result, &value) in results.iter_mut().zip(values) {
                                    *result = combine(*result, value);
                                }
                            }
                        }
                    },
                );
            });
    }
}

fn gather(cx: &Context<'_>, data: &Tensor, width: usize, picks: &[i64]) -> Result<Tensor> {
    let mut output = cx.alloc(data.dtype(), &[picks.len(), width])?;
    if !output.is_empty() {
        let (bytes, size) = (data.bytes()?, output.byte_len() / picks.len());
        for (row, &pick) in output.bytes_mut()?.chunks_mut(size).zip(picks) {
            row.copy_from_slice(&bytes[pick as usize * size..][..size]);
        }
    }
    Ok(output)
}

/// What a segment's sum is divided by.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Divisor {
    One,
    Count,
    RootOfCount,
}

impl Divisor {
    /// Divides each row of a tensor of a wide type, given the ids, which are all numbers of its rows.
    pub(super) fn apply(self, cx: &Context<'_>, rows: &mut Tensor, ids: &[i64]) -> Result<()> {
        if self == Self::One || rows.is_empty() {
            return Ok(());
        }
        rows.make_unique()?;
        let mut counts = cx.scratch::<i64>(rows.shape()[0])?;
        let counts = &mut *counts;
        counts.fill(0);
        ids.iter().for_each(|&id| counts[id as usize] += 1);
        let divisor = |count: i64| match self {
            Self::RootOfCount => (count as f64).sqrt(),
            _ => count as f64,
        };
        match rows.dtype() {
            DType::Complex128 => divide(rows, counts, divisor, |sum: C128, by| sum / by),
            dtype => with_element!(dtype, [f32, f64, i32, i64, u64], T => {
                divide(rows, counts, divisor, |sum: T, by| sum / by as T)
            }),
        }
    }
}

fn divide<T: Element + Copy>(
    rows: &mut Tensor,
    counts: &[i64],
    divisor: impl Fn(i64) -> f64,
    quotient: impl Fn(T, f64) -> T,
) -> Result<()> {
    let width = rows.len() / counts.len();
    for (row, &count) in rows.values_mut()?.chunks_mut(width).zip(counts) {
        if count > 1 {
            let by = divisor(count);
            row.iter_mut().for_each(|sum| *sum = quotient(*sum, by));
        }
    }
    Ok(())
}
