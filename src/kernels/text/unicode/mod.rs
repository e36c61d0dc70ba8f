//! Strings to and from code points.

mod encoding;
mod script;

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::array::geometry::one;
use millrace_kernels_core::{grow::Grow, shapes, types};
use millrace_tensor::{Error, PartialShape, Result, TString, bail, ensure, error};

use crate::each::{STRING_COST, build, quoted, rewrite};
use crate::rows::{Rows, any_vector, splits_shape};
use encoding::{Source, Target};

pub(crate) fn register(registry: &mut Registry) {
    for op in ["UnicodeDecode", "UnicodeDecodeWithOffsets"] {
        registry
            .op(op)
            .types("Tsplits", types::INDICES)
            .shape(decoded_shapes)
            .kernel(decode);
    }
    registry
        .op("UnicodeEncode")
        .types("Tsplits", types::INDICES)
        .shape(encoded_shape)
        .kernel(encode);
    registry
        .op("UnicodeTranscode")
        .shape(shapes::unchanged)
        .kernel(transcode);
    registry
        .op("UnicodeScript")
        .shape(shapes::unchanged)
        .kernel(script::prepare);
}

/// What becomes of a character that is malformed or unwanted.
#[derive(Clone, Copy)]
struct Policy {
    is_strict: bool,
    /// `None` drops it.
    replacement: Option<u32>,
    /// The code points below this are unwanted.
    lowest: u32,
}

impl Policy {
    fn new(attrs: &Attrs) -> Result<Self> {
        let (errors, replacement) = (attrs.bytes("errors")?, attrs.int("replacement_char")?);
        ensure!(
            (0..=char::MAX as i64).contains(&replacement),
            "the replacement character {replacement} is not a code point"
        );
        let replaces_controls = attrs.bool("replace_control_characters").unwrap_or(false);
        Ok(Self {
            is_strict: errors == b"strict",
            replacement: (errors != b"ignore").then_some(replacement as u32),
            lowest: if replaces_controls { 0x20 } else { 0 },
        })
    }

    #[inline]
    fn accept(self, character: Option<char>) -> Option<u32> {
        character.map(u32::from).filter(|&code| code >= self.lowest)
    }
}

#[cold]
fn malformed(text: &[u8], offset: usize) -> Error {
    let text = quoted(text);
    error!(
        InvalidArgument,
        "Invalid formatting on input string {text}, at byte {offset}"
    )
}

fn decoded_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let mut shapes = vec![any_vector(); cx.output_count()];
    shapes[0] = splits_shape(cx.shape(0).to_shape().map(|shape| shape.elements()));
    Ok(shapes)
}

fn decode(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let source = Source::named(attrs.bytes("input_encoding")?)?;
    let (policy, splits_type) = (Policy::new(attrs)?, attrs.dtype("Tsplits")?);
    let gives_offsets = setup.op() == "UnicodeDecodeWithOffsets";
    kernel(move |cx, inputs| {
        let mut rows = Rows::with_capacity(inputs[0].len())?;
        let (mut codes, mut offsets) = (Vec::new(), Vec::new());
        for text in inputs[0].values::<TString>()?.iter().map(TString::as_bytes) {
            source.read(text, |offset, character| {
                if policy.is_strict && character.is_none() {
                    return Err(malformed(text, offset));
                }
                if let Some(code) = policy.accept(character).or(policy.replacement) {
                    codes.put(code as i32)?;
                    if gives_offsets {
                        offsets.put(offset as i64)?;
                    }
                }
                Ok(())
            })?;
            rows.end_at(codes.len())?;
        }
        let splits = rows.splits(cx, splits_type)?;
        let codes = cx.tensor(&[codes.len()], &codes)?;
        Ok(match gives_offsets {
            true => [splits, codes, cx.tensor(&[offsets.len()], &offsets)?].into(),
            false => [splits, codes].into(),
        })
    })
}

fn transcode(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let source = Source::named(attrs.bytes("input_encoding")?)?;
    let target = Target::named(attrs.bytes("output_encoding")?)?;
    let policy = Policy::new(attrs)?;
    kernel(move |cx, inputs| {
        let converted = rewrite(cx, &inputs[0], 8, |text, out| {
            source.read(text, |offset, character| match policy.accept(character) {
                Some(code) => target.write(out, code),
                None if policy.is_strict => Err(malformed(text, offset)),
                None => (policy.replacement).map_or(Ok(()), |code| target.write(out, code)),
            })
        });
        Ok(converted?.into())
    })
}

fn encoded_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    cx.shape(0).with_rank::<1>()?;
    let [splits] = cx.shape(1).with_rank()?;
    one(&[splits.and_then(|splits| splits.checked_sub(1))])
}

fn encode(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let target = Target::named(setup.attrs().bytes("output_encoding")?)?;
    let policy = Policy::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let [total] = inputs[0].dims("input_values")?;
        inputs[1].dims::<1>("input_splits")?;
        let rows = Rows::from_splits(&inputs[1], total)?;
        let codes = inputs[0].values::<i32>()?;
        let cost = STRING_COST + 4 * total / rows.count().max(1);
        let strings = build(cx, &[rows.count()], cost, |row, out| {
            for &code in &codes[rows.row(row)] {
                match (char::from_u32(code as u32), policy.replacement) {
                    (Some(character), _) => target.write(out, character.into())?,
                    _ if policy.is_strict => {
                        bail!(InvalidArgument, "{code} is not a Unicode character")
                    }
                    (None, Some(replacement)) => target.write(out, replacement)?,
                    (None, None) => {}
                }
            }
            Ok(())
        });
        Ok(strings?.into())
    })
}
