//! Making, joining, cutting and changing strings of bytes.

mod base64;
mod case;
mod format;
mod join;
mod ngrams;
mod split;
mod substring;

use millrace_exec::Registry;
use millrace_kernels_core::grow::Grow;
use millrace_tensor::{Result, try_vec};

pub(crate) fn register(registry: &mut Registry) {
    base64::register(registry);
    case::register(registry);
    format::register(registry);
    join::register(registry);
    ngrams::register(registry);
    split::register(registry);
    substring::register(registry);
}

/// White space as in C, which unlike Rust counts the vertical tab.
#[inline]
fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

#[inline]
fn trim_start(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|&&byte| is_space(byte)).count()..]
}

/// The text without white space at either end.
#[inline]
pub(crate) fn trim(text: &[u8]) -> &[u8] {
    let text = trim_start(text);
    let spaces = text.iter().rev().take_while(|&&byte| is_space(byte));
    &text[..text.len() - spaces.count()]
}

/// Appends the pieces with `separator` between them.
#[inline]
pub(crate) fn put_joined<'a>(
    out: &mut Vec<u8>,
    pieces: impl Iterator<Item = &'a [u8]>,
    separator: &[u8],
) -> Result<()> {
    for (index, piece) in pieces.enumerate() {
        if index > 0 {
            out.put_all(separator)?;
        }
        out.put_all(piece)?;
    }
    Ok(())
}

/// The flat offsets of a walk over axes with these sizes and strides, the last the fastest.
fn offsets(axes: impl Iterator<Item = (usize, usize)>) -> Result<Vec<usize>> {
    let mut offsets = vec![0];
    for (size, stride) in axes {
        let mut longer = try_vec(offsets.len().saturating_mul(size))?;
        for offset in offsets {
            longer.extend((0..size).map(|index| offset + index * stride));
        }
        offsets = longer;
    }
    Ok(offsets)
}
