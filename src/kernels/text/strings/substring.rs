//! The lengths of strings, and parts of them.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::elementwise::broadcasting::{broadcast_dims, broadcast_shapes};
use millrace_kernels_core::{grow::Grow, shapes, types};
use millrace_tensor::{DType, PartialShape, Result, Shape, TString, ensure, error};

use super::{offsets, trim};
use crate::each::{build, cost_of, map, quoted};

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("StringLength")
        .shape(shapes::unchanged)
        .kernel(length);
    registry
        .op("StringStrip")
        .shape(shapes::unchanged)
        .kernel(|_| {
            kernel(|cx, inputs| Ok(map(cx, &inputs[0], 0, |s| TString::new(trim(s)))?.into()))
        });
    registry
        .op("Substr")
        .types("T", types::INDICES)
        .shape(substring_shape)
        .kernel(substring);
}

fn counts_characters(setup: &Setup<'_>) -> Result<bool> {
    Ok(setup.attrs().bytes("unit")? == b"UTF8_CHAR")
}

fn starts_character(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

fn length(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let in_characters = counts_characters(setup)?;
    kernel(move |cx, inputs| {
        let lengths = map(cx, &inputs[0], in_characters.into(), |text| {
            let len = match in_characters {
                true => text.iter().filter(|&&byte| starts_character(byte)).count(),
                false => text.len(),
            };
            i32::try_from(len).map_err(|_| error!(InvalidArgument, "{len} does not fit in int32"))
        });
        Ok(lengths?.into())
    })
}

fn substring_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let ranges = cx.shape(1).merge(cx.shape(2))?;
    Ok(vec![broadcast_shapes(cx.shape(0), &ranges)?])
}

/// For each element of `dims`, which has some, the element of `shape` that is broadcast to it.
fn sources(shape: &Shape, dims: &[usize]) -> Result<Vec<usize>> {
    let added = dims.len() - shape.rank();
    let stride = |axis: usize| match axis.checked_sub(added) {
        Some(axis) if shape[axis] > 1 => shape[axis + 1..].iter().product(),
        _ => 0,
    };
    offsets((0..dims.len()).map(|axis| (dims[axis], stride(axis))))
}

fn substring(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let in_characters = counts_characters(setup)?;
    kernel(move |cx, inputs| {
        let [shape, ranges, len_shape] = [0, 1, 2].map(|input| inputs[input].shape());
        ensure!(
            ranges == len_shape,
            "pos and len must have one shape, but have {ranges} and {len_shape}"
        );
        let dims = broadcast_dims(&[shape, ranges])
            .ok_or_else(|| error!(InvalidArgument, "Incompatible shapes: {shape} vs. {ranges}"))?;
        if Shape::new(&dims)?.elements() == 0 {
            return Ok(cx.alloc(DType::String, &dims)?.into());
        }
        let (which_string, which_range) = (sources(shape, &dims)?, sources(ranges, &dims)?);
        let strings = inputs[0].values::<TString>()?;
        let (starts, lens) = (inputs[1].ints()?, inputs[2].ints()?);
        let parts = build(cx, &dims, cost_of(strings, 1), |index, out| {
            let text = strings[which_string[index]].as_bytes();
            let (start, len) = (starts[which_range[index]], lens[which_range[index]]);
            let part = match in_characters {
                true => characters(text, start, len),
                false => bytes(text, start, len),
            };
            out.put_all(part.ok_or_else(|| {
                let text = quoted(text);
                error!(
                    InvalidArgument,
                    "pos {start} with len {len} is out of range for {text}"
                )
            })?)
        });
        Ok(parts?.into())
    })
}

/// A negative length takes the rest.
fn bytes(text: &[u8], start: i64, len: i64) -> Option<&[u8]> {
    let rest = match usize::try_from(start) {
        Ok(start) => text.get(start..)?,
        Err(_) => &text[text.len().checked_sub(start.unsigned_abs() as usize)?..],
    };
    Some(&rest[..rest.len().min(len.try_into().unwrap_or(usize::MAX))])
}

/// A negative length takes nothing, and does not go with a negative start.
fn characters(text: &[u8], start: i64, len: i64) -> Option<&[u8]> {
    let mut borders =
        (0..=text.len()).filter(|&at| at == 0 || text.get(at).is_none_or(|&b| starts_character(b)));
    let first = match usize::try_from(start) {
        Ok(start) => borders.clone().nth(start)?,
        Err(_) if len < 0 => return None,
        Err(_) => borders.clone().nth_back(start.unsigned_abs() as usize)?,
    };
    borders.find(|&at| at == first);
    let end = match len {
        ..=0 => first,
        _ => borders.nth(len as usize - 1).unwrap_or(text.len()),
    };
    Some(&text[first..end])
}
