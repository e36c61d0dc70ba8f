//! Loops over strings that may fail, on several threads when they are long.

use std::ops::Range;

use millrace_exec::Context;
use millrace_tensor::{DType, Element, Error, Result, TString, Tensor};
use parking_lot::Mutex;

/// The cost of reaching a string and storing a result, in cycles.
pub(crate) const STRING_COST: usize = 16;

/// The start of a string, for a message.
pub(crate) fn quoted(text: &[u8]) -> String {
    const SHOWN: usize = 80;
    let start = String::from_utf8_lossy(&text[..text.len().min(SHOWN)]);
    let rest = if text.len() > SHOWN { "..." } else { "" };
    format!("'{}{rest}'", start.escape_debug())
}

/// The cost of one of `strings`, judged by a few of them.
pub(crate) fn cost_of(strings: &[TString], per_byte: usize) -> usize {
    let sample = strings.iter().step_by(strings.len() / 8 + 1);
    let count = sample.len().max(1);
    let bytes: usize = sample.map(|string| string.as_bytes().len()).sum();
    STRING_COST + bytes / count * per_byte
}

/// Fills a range of rows, given their elements.
type FillRows<'a, T> = &'a (dyn Fn(Range<usize>, &mut [T]) -> Result<()> + Sync);

/// Fills rows of `width` elements. Of several errors it returns that of the first row, so that the
/// answer does not depend on the threads.
pub(crate) fn fill_rows<T: Send>(
    cx: &Context<'_>,
    data: &mut [T],
    width: usize,
    cost: usize,
    fill: FillRows<'_, T>,
) -> Result<()> {
    let first: Mutex<Option<(usize, Error)>> = Mutex::new(None);
    cx.pool().split_rows(data, width, cost, |rows, part| {
        let start = rows.start;
        if let Err(error) = fill(rows, part) {
            let mut first = first.lock();
            if first.as_ref().is_none_or(|(row, _)| start < *row) {
                *first = Some((start, error));
            }
        }
    });
    first.into_inner().map_or(Ok(()), |(_, error)| Err(error))
}

/// A function of each string.
pub(crate) fn map<T: Element>(
    cx: &Context<'_>,
    input: &Tensor,
    per_byte: usize,
    function: impl Fn(&[u8]) -> Result<T> + Sync,
) -> Result<Tensor> {
    let strings = input.values::<TString>()?;
    let mut output = cx.alloc(T::DTYPE, input.shape())?;
    let cost = cost_of(strings, per_byte);
    fill_rows(cx, output.values_mut()?, 1, cost, &|range, part| {
        for (result, string) in part.iter_mut().zip(&strings[range]) {
            *result = function(string.as_bytes())?;
        }
        Ok(())
    })?;
    Ok(output)
}

/// A string tensor. `write` gets each flat index and an empty buffer for that element.
pub(crate) fn build(
    cx: &Context<'_>,
    dims: &[usize],
    cost: usize,
    write: impl Fn(usize, &mut Vec<u8>) -> Result<()> + Sync,
) -> Result<Tensor> {
    let mut output = cx.alloc(DType::String, dims)?;
    fill_rows(cx, output.values_mut()?, 1, cost, &|range, part| {
        let mut text = Vec::new();
        for (index, result) in range.zip(part) {
            text.clear();
            write(index, &mut text)?;
            *result = TString::new(&text)?;
        }
        Ok(())
    })?;
    Ok(output)
}

/// A new string from each string, written into an empty buffer.
pub(crate) fn rewrite(
    cx: &Context<'_>,
    input: &Tensor,
    per_byte: usize,
    write: impl Fn(&[u8], &mut Vec<u8>) -> Result<()> + Sync,
) -> Result<Tensor> {
    let strings = input.values::<TString>()?;
    let cost = cost_of(strings, per_byte);
    build(cx, input.shape(), cost, |index, out| {
        write(strings[index].as_bytes(), out)
    })
}
