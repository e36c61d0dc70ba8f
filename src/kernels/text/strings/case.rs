//! Lower and upper case.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_kernels_core::{grow::Grow, shapes};
use millrace_tensor::{Result, bail};

use crate::each::{quoted, rewrite};

pub(super) fn register(registry: &mut Registry) {
    for op in ["StringLower", "StringUpper"] {
        registry.op(op).shape(shapes::unchanged).kernel(change_case);
    }
}

fn change_case(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let to_lower = setup.op() == "StringLower";
    let is_unicode = match setup.attrs().bytes("encoding")? {
        b"" => false,
        b"utf-8" => true,
        other => bail!(
            InvalidArgument,
            "the encoding must be '' for ASCII or 'utf-8', but is {}",
            quoted(other)
        ),
    };
    kernel(move |cx, inputs| {
        let changed = rewrite(cx, &inputs[0], 1, |mut text, out| {
            if is_unicode {
                // TensorFlow hands its Unicode library a C string.
                text = &text[..memchr::memchr(0, text).unwrap_or(text.len())];
                if !text.is_ascii() {
                    return change_unicode(text, to_lower, out);
                }
            }
            out.put_all(text)?;
            match to_lower {
                true => out.make_ascii_lowercase(),
                false => out.make_ascii_uppercase(),
            }
            Ok(())
        });
        Ok(changed?.into())
    })
}

fn change_unicode(text: &[u8], to_lower: bool, out: &mut Vec<u8>) -> Result<()> {
    for chunk in text.utf8_chunks() {
        let mut put = |letter: char| out.put_all(letter.encode_utf8(&mut [0; 4]).as_bytes());
        for word in chunk.valid().split_inclusive(' ') {
            let letters = word.chars();
            match to_lower {
                // Only the lower case of sigma depends on the rest of its word.
                true if word.contains('Σ') => word.to_lowercase().chars().try_for_each(&mut put),
                true => letters.flat_map(char::to_lowercase).try_for_each(&mut put),
                false => letters.flat_map(char::to_uppercase).try_for_each(&mut put),
            }?;
        }
        if !chunk.invalid().is_empty() {
            put(char::REPLACEMENT_CHARACTER)?;
        }
    }
    Ok(())
}
