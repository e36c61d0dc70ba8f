//! Reading and writing text in named encodings.

use encoding_rs::{DecoderResult, Encoding};
use millrace_kernels_core::grow::Grow;
use millrace_tensor::{Result, bail};

use crate::each::quoted;

/// An encoding to read.
pub(super) enum Source {
    Utf8,
    /// UTF-16 or UTF-32. Without an order, a byte-order mark tells; the default is big-endian.
    Wide {
        unit: usize,
        is_little: Option<bool>,
    },
    SingleByte(Box<[Option<char>; 256]>),
    MultiByte(&'static Encoding),
}

impl Source {
    pub(super) fn named(name: &[u8]) -> Result<Self> {
        let letters = name.iter().filter(|byte| byte.is_ascii_alphanumeric());
        let plain: String = letters
            .map(|&b| char::from(b.to_ascii_lowercase()))
            .collect();
        let wide = |unit, is_little| Self::Wide { unit, is_little };
        Ok(match plain.as_str() {
            "utf8" => Self::Utf8,
            "utf16" | "ucs2" | "unicode" => wide(2, None),
            "utf16be" => wide(2, Some(false)),
            "utf16le" => wide(2, Some(true)),
            "utf32" | "ucs4" => wide(4, None),
            "utf32be" => wide(4, Some(false)),
            "utf32le" => wide(4, Some(true)),
            "ascii" | "usascii" | "ansix341968" => {
                Self::single_byte(|byte| byte.is_ascii().then_some(byte.into()))
            }
            _ => match [name, plain.as_bytes()]
                .into_iter()
                .find_map(Encoding::for_label_no_replacement)
            {
                Some(encoding) => Self::legacy(encoding, &plain),
                None => bail!(
                    InvalidArgument,
                    "Could not create converter for input encoding {}",
                    quoted(name)
                ),
            },
        })
    }

    fn single_byte(decode: impl Fn(u8) -> Option<char>) -> Self {
        Self::SingleByte(Box::new(std::array::from_fn(|byte| decode(byte as u8))))
    }

    fn legacy(encoding: &'static Encoding, name: &str) -> Self {
        if !encoding.is_single_byte() {
            return Self::MultiByte(encoding);
        }
        // The web reads some ISO encodings as Windows's, which have letters in place of controls.
        let is_iso = (encoding.name().strip_prefix("windows-")).is_some_and(|n| !name.contains(n));
        Self::single_byte(|byte| match byte {
            0x80..0xa0 if is_iso => Some(byte.into()),
            _ => (encoding.decode_without_bom_handling_and_without_replacement(&[byte])?)
                .chars()
                .next(),
        })
    }

    /// Calls `visit` with the offset of each character, and the character unless it is malformed.
    pub(super) fn read(
        &self,
        text: &[u8],
        mut visit: impl FnMut(usize, Option<char>) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Utf8 => {
                let mut start = 0;
                for chunk in text.utf8_chunks() {
                    for (offset, character) in chunk.valid().char_indices() {
                        visit(start + offset, Some(character))?;
                    }
                    start += chunk.valid().len();
                    if !chunk.invalid().is_empty() {
                        visit(start, None)?;
                    }
                    start += chunk.invalid().len();
                }
                Ok(())
            }
            Self::SingleByte(table) => (text.iter().enumerate())
                .try_for_each(|(offset, &byte)| visit(offset, table[usize::from(byte)])),
            &Self::Wide { unit, is_little } => read_wide(text, unit, is_little, &mut visit),
            Self::MultiByte(encoding) => read_multi_byte(text, encoding, &mut visit),
        }
    }
}

type Visit<'a> = &'a mut dyn FnMut(usize, Option<char>) -> Result<()>;

fn read_wide(text: &[u8], unit: usize, is_little: Option<bool>, visit: Visit<'_>) -> Result<()> {
    let unit_at = |at: usize, is_little: bool| {
        let bytes = text.get(at..at + unit)?.iter();
        let append = |code: u32, &byte: &u8| code << 8 | u32::from(byte);
        Some(match is_little {
            true => bytes.rfold(0, append),
            false => bytes.fold(0, append),
        })
    };
    let marked = [false, true]
        .into_iter()
        .find(|&order| is_little.is_none() && unit_at(0, order) == Some(0xfeff));
    let is_little = is_little.or(marked).unwrap_or(false);
    // A mark counts as part of the first character.
    let (mut start, mut next) = (0, if marked.is_some() { unit } else { 0 });
    while next < text.len() {
        let mut code = unit_at(next, is_little);
        next += unit;
        if let (2, Some(high @ 0xd800..0xdc00)) = (unit, code) {
            match unit_at(next, is_little) {
                Some(low @ 0xdc00..0xe000) => {
                    code = Some(0x10000 + ((high & 0x3ff) << 10 | low & 0x3ff));
                    next += unit;
                }
                Some(_) => {}
                None => next = text.len(),
            }
        }
        visit(start, code.and_then(char::from_u32))?;
        start = next;
    }
    Ok(())
}

/// Feeds the decoder single bytes, which is the only way to learn where characters start.
fn read_multi_byte(text: &[u8], encoding: &'static Encoding, visit: Visit<'_>) -> Result<()> {
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let (mut start, mut next, mut units) = (0, 0, [0; 8]);
    loop {
        let byte = &text[next..text.len().min(next + 1)];
        let (outcome, read, written) =
            decoder.decode_to_utf16_without_replacement(byte, &mut units, byte.is_empty());
        next += read;
        for character in char::decode_utf16(units[..written].iter().copied()) {
            visit(start, character.ok())?;
        }
        if written > 0 {
            start = next;
        }
        match outcome {
            DecoderResult::Malformed(_, read_ahead) => {
                visit(start, None)?;
                start = next.saturating_sub(read_ahead.into());
            }
            DecoderResult::InputEmpty if byte.is_empty() => return Ok(()),
            _ => {}
        }
    }
}

/// An encoding to write.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Utf8,
    Utf16,
    Utf32,
}

impl Target {
    pub(super) fn named(name: &[u8]) -> Result<Self> {
        Ok(match name {
            b"UTF-8" => Self::Utf8,
            b"UTF-16-BE" => Self::Utf16,
            b"UTF-32-BE" => Self::Utf32,
            _ => bail!(InvalidArgument, "cannot write {}", quoted(name)),
        })
    }

    /// Appends a code point, which is a surrogate only if that was asked for as the replacement.
    #[inline]
    pub(super) fn write(self, out: &mut Vec<u8>, code: u32) -> Result<()> {
        let character = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
        match self {
            Self::Utf8 if code < 0x80 => out.put(code as u8),
            Self::Utf8 => out.put_all(character.encode_utf8(&mut [0; 4]).as_bytes()),
            Self::Utf16 if code < 0x10000 => out.put_all(&(code as u16).to_be_bytes()),
            Self::Utf16 => (character.encode_utf16(&mut [0; 2]).iter())
                .try_for_each(|unit| out.put_all(&unit.to_be_bytes())),
            Self::Utf32 => out.put_all(&code.to_be_bytes()),
        }
    }
}
