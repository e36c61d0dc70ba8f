//! Runs of neighbouring words.

use std::iter::repeat_n;

use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup};
use millrace_graph::ShapeContext;
use millrace_kernels_core::types;
use millrace_tensor::{DType, PartialShape, Result, TString, ensure};

use super::put_joined;
use crate::rows::{Rows, any_vector};

/// The largest n-gram width and pad width.
const WIDEST: i64 = 1 << 16;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("StringNGrams")
        .types("Tsplits", types::INDICES)
        .shape(shapes)
        .kernel(prepare);
}

fn shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    cx.shape(0).with_rank::<1>()?;
    let splits = PartialShape::new(cx.shape(1).with_rank::<1>()?);
    Ok(vec![any_vector(), splits])
}

/// A window that slides over a row with `padding` pads at each end.
#[derive(Clone, Copy)]
struct Window {
    width: usize,
    padding: usize,
}

impl Window {
    fn count(self, words: usize) -> usize {
        (words + 2 * self.padding + 1).saturating_sub(self.width)
    }
}

struct NGrams {
    windows: Vec<Window>,
    /// `None` asks for as much as each width can use.
    padding: Option<usize>,
    keeps_short_rows: bool,
    separator: Vec<u8>,
    left_pad: Vec<u8>,
    right_pad: Vec<u8>,
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let padding = attrs.int("pad_width")?;
    ensure!(
        padding <= WIDEST,
        "the pad width is {padding}; the limit is {WIDEST}"
    );
    let padding = usize::try_from(padding).ok();
    let window = |&width: &i64| {
        ensure!(
            (1..=WIDEST).contains(&width),
            "the n-gram width {width} is not in [1, {WIDEST}]"
        );
        let width = width as usize;
        let padding = padding.unwrap_or(width).min(width - 1);
        Ok(Window { width, padding })
    };
    let widths = attrs.ints("ngram_widths")?;
    Ok(Box::new(NGrams {
        windows: widths.iter().map(window).collect::<Result<_>>()?,
        padding,
        keeps_short_rows: attrs.bool("preserve_short_sequences")?,
        separator: attrs.bytes("separator")?.to_vec(),
        left_pad: attrs.bytes("left_pad")?.to_vec(),
        right_pad: attrs.bytes("right_pad")?.to_vec(),
    }))
}

impl NGrams {
    /// The windows for a row. One that is too short for all may be kept as a single n-gram.
    fn windows(&self, words: usize) -> impl Iterator<Item = Window> {
        let is_whole = self.keeps_short_rows
            && words > 0
            && self.windows.iter().all(|window| window.count(words) == 0);
        let padding = self.padding.unwrap_or(0);
        let width = words + 2 * padding;
        (self.windows.iter().copied()).chain(is_whole.then_some(Window { width, padding }))
    }

    /// The n-gram that starts at `start` in the padded row.
    fn write(
        &self,
        row: &[TString],
        window: Window,
        start: usize,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let left = window.padding.saturating_sub(start);
        let words = &row[start.saturating_sub(window.padding)..];
        let words = &words[..words.len().min(window.width - left)];
        let pieces = repeat_n(&self.left_pad[..], left)
            .chain(words.iter().map(TString::as_bytes))
            .chain(repeat_n(
                &self.right_pad[..],
                window.width - left - words.len(),
            ));
        put_joined(out, pieces, &self.separator)
    }
}

impl Kernel for NGrams {
    fn run(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
        let [total] = inputs[0].dims("data")?;
        let (words, splits) = (inputs[0].values::<TString>()?, &inputs[1]);
        let nothing = || {
            let splits = cx.zeros(splits.dtype(), splits.shape())?;
            Ok([cx.alloc(DType::String, &[total])?, splits].into())
        };
        if splits.dims("data_splits")? == [0] {
            return nothing();
        }
        let rows = Rows::from_splits(splits, total)?;
        if total == 0 {
            return nothing();
        }
        ensure!(
            !self.keeps_short_rows || self.padding.is_some() || !self.windows.is_empty(),
            "short sequences cannot be padded without a pad width or an n-gram width"
        );
        let mut grams = Rows::with_capacity(rows.count())?;
        for words in rows.iter().map(|row| row.len()) {
            grams.push(self.windows(words).map(|window| window.count(words)).sum())?;
        }
        let mut output = cx.alloc(DType::String, &[grams.total()])?;
        let (mut results, mut text) = (output.values_mut::<TString>()?.iter_mut(), Vec::new());
        for row in rows.iter().map(|row| &words[row]) {
            for window in self.windows(row.len()) {
                for (start, result) in (0..window.count(row.len())).zip(&mut results) {
                    text.clear();
                    self.write(row, window, start, &mut text)?;
                    *result = TString::new(&text)?;
                }
            }
        }
        Ok([output, grams.splits(cx, splits.dtype())?].into())
    }
}
