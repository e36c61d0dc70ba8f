//! Cutting strings into tokens, which make the rows of a sparse matrix.

use memchr::memmem;
use millrace_exec::{Context, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::grow::Grow;
use millrace_tensor::{DType, PartialShape, Result, TString, Tensor, try_vec};

use super::{is_space, trim_start};
use crate::each::{STRING_COST, fill_rows};
use crate::rows::{Rows, sparse_shapes};

pub(super) fn register(registry: &mut Registry) {
    registry.op("StringSplit").shape(shapes).kernel(at_bytes);
    registry
        .op("StringSplitV2")
        .shape(shapes)
        .kernel(at_separator);
}

fn shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    cx.shape(0).with_rank::<1>()?;
    cx.shape(1).with_rank::<0>()?;
    Ok(sparse_shapes(Some(2)).into())
}

/// The outputs, given a function that appends the tokens of one string.
fn split<'a>(
    cx: &Context<'_>,
    input: &'a Tensor,
    tokenize: impl Fn(&'a [u8], &mut Vec<&'a [u8]>) -> Result<()>,
) -> Result<Outputs> {
    let [count] = input.dims("input")?;
    let (mut rows, mut tokens) = (Rows::with_capacity(count)?, try_vec(count)?);
    for string in input.values::<TString>()? {
        tokenize(string.as_bytes(), &mut tokens)?;
        rows.end_at(tokens.len())?;
    }
    Ok(rows.sparse(cx, to_tensor(cx, &tokens)?)?.into())
}

fn to_tensor(cx: &Context<'_>, tokens: &[&[u8]]) -> Result<Tensor> {
    let mut values = cx.alloc(DType::String, &[tokens.len()])?;
    fill_rows(cx, values.values_mut()?, 1, STRING_COST, &|range, part| {
        for (value, token) in part.iter_mut().zip(&tokens[range]) {
            *value = TString::new(token)?;
        }
        Ok(())
    })?;
    Ok(values)
}

/// Each byte of the delimiter separates. Without any, each byte of the text is a token.
fn at_bytes(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let skip_empty = setup.attrs().bool("skip_empty")?;
    kernel(move |cx, inputs| {
        let delimiters = inputs[1].text("delimiter")?;
        let mut separates = [false; 256];
        for &byte in delimiters {
            separates[usize::from(byte)] = true;
        }
        split(cx, &inputs[0], |text, tokens| {
            if delimiters.is_empty() || text.is_empty() {
                return text.chunks(1).try_for_each(|byte| tokens.put(byte));
            }
            text.split(|&byte| separates[usize::from(byte)])
                .filter(|token| !(skip_empty && token.is_empty()))
                .try_for_each(|token| tokens.put(token))
        })
    })
}

/// The whole separator separates. Without one, runs of white space do.
fn at_separator(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let most = usize::try_from(setup.attrs().int("maxsplit")?).unwrap_or(usize::MAX);
    kernel(move |cx, inputs| {
        let separator = inputs[1].text("sep")?;
        if separator.is_empty() && most > 0 {
            return split(cx, &inputs[0], |text, tokens| words(text, most, tokens));
        }
        if let (&[separator], usize::MAX) = (separator, most) {
            // Tokens are short, so a plain loop beats starting a vector search for each.
            return split(cx, &inputs[0], |text, tokens| {
                (text.split(|&byte| byte == separator)).try_for_each(|token| tokens.put(token))
            });
        }
        let finder = memmem::Finder::new(separator);
        split(cx, &inputs[0], |text, tokens| {
            let mut start = 0;
            for end in finder.find_iter(text).take(most) {
                tokens.put(&text[start..end])?;
                start = end + separator.len();
            }
            tokens.put(&text[start..])
        })
    })
}

fn words<'a>(text: &'a [u8], most: usize, tokens: &mut Vec<&'a [u8]>) -> Result<()> {
    let mut rest = trim_start(text);
    for _ in 0..most {
        if rest.is_empty() {
            return Ok(());
        }
        let (word, after) = rest.split_at(rest.iter().take_while(|&&b| !is_space(b)).count());
        tokens.put(word)?;
        rest = trim_start(after);
    }
    tokens.put(rest)
}
