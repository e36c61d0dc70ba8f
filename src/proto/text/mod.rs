//! The text format of protocol buffers.
//!
//! It needs the name and type of every field, which `schema/` leaves out on purpose. They are in
//! `descriptors.pb`, which is read on first use.

use std::hint::black_box;

use bytes::Bytes;
use millrace_tensor::{Result, ResultExt, ensure, error, try_vec};
use once_cell::sync::Lazy;
use prost::Message;
use prost_reflect::text_format::FormatOptions;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, Value};

/// The parser recurses, and callers' threads may have little stack.
const MAX_NESTING: usize = 64;

/// A string is held once parsed and once encoded.
const COPIES_OF_TEXT: usize = 2;

fn descriptor(message: &str) -> Result<MessageDescriptor> {
    static POOL: Lazy<Option<DescriptorPool>> =
        Lazy::new(|| DescriptorPool::decode(&include_bytes!("descriptors.pb")[..]).ok());
    (POOL.as_ref())
        .and_then(|pool| pool.get_message_by_name(&format!("tensorflow.{message}")))
        .ok_or_else(|| error!(Internal, "there is no descriptor of {message}"))
}

/// Encodes the text form of the TensorFlow message called `message`, such as `GraphDef`.
pub fn from_text(message: &str, text: &[u8]) -> Result<Bytes> {
    let text = str::from_utf8(text).map_err(|cause| {
        error!(
            InvalidArgument,
            "the text of a {message} must be UTF-8: {cause}"
        )
    })?;
    let text = text.trim_start_matches('\u{feff}');
    let outline = Outline::of(text);
    ensure!(
        outline.depth <= MAX_NESTING,
        "the text of a {message} nests deeper than {MAX_NESTING} levels"
    );
    // The parser cannot fail for want of memory, so its need is tried first, on pages never touched.
    let need = outline.parsed_size() + text.len() * COPIES_OF_TEXT;
    black_box(try_vec::<u8>(need).within(|| format!("parsing the text of a {message}"))?);
    let parsed = DynamicMessage::parse_text_format(descriptor(message)?, text)
        .map_err(|cause| error!(InvalidArgument, "Invalid {message} text: {cause}"))?;
    Ok(parsed.encode_to_vec().into())
}

/// The text form of an encoded message.
pub fn to_text(message: &str, encoded: &[u8]) -> Result<String> {
    let decoded = DynamicMessage::decode(descriptor(message)?, encoded)
        .map_err(|cause| error!(InvalidArgument, "Invalid {message}: {cause}"))?;
    Ok(decoded.to_text_format_with_options(&FormatOptions::new().pretty(true)))
}

/// What the punctuation outside strings and comments tells of a text, before it is parsed.
#[derive(Debug, Default, PartialEq)]
struct Outline {
    depth: usize,
    messages: usize,
    /// At least the number of values that are not messages.
    values: usize,
}

impl Outline {
    fn of(text: &str) -> Self {
        let (mut outline, mut depth) = (Self::default(), 0usize);
        let mut bytes = text.bytes();
        while let Some(byte) = bytes.next() {
            match byte {
                b'{' | b'<' => {
                    depth += 1;
                    outline.depth = outline.depth.max(depth);
                    outline.messages += 1;
                }
                b'}' | b'>' => depth = depth.saturating_sub(1),
                b':' | b',' => outline.values += 1,
                b'#' => _ = bytes.find(|&byte| byte == b'\n'),
                b'"' | b'\'' => {
                    while let Some(inner) = bytes.next().filter(|&inner| inner != byte) {
                        if inner == b'\\' {
                            bytes.next();
                        }
                    }
                }
                _ => {}
            }
        }
        outline
    }

    /// Roughly the bytes that the parser takes, apart from strings. A message's fields are in a
    /// B-tree, whose first node has eleven places, and a value may be in a list that has just doubled.
    fn parsed_size(&self) -> usize {
        (self.messages * (11 + 2) + self.values * 2) * size_of::<Value>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{GraphDef, decode};

    const GRAPH: &str = "# {{{ it's a comment\nnode {\n  name: \"a{\\\"\"\n  op: 'NoOp'\n}\n";

    #[test]
    fn text_as_editors_save_it_gives_the_same_message() {
        let encoded = from_text("GraphDef", GRAPH.as_bytes()).unwrap();
        assert_eq!(
            decode::<GraphDef>(encoded.clone()).unwrap().node[0].name,
            "a{\""
        );
        let printed = to_text("GraphDef", &encoded).unwrap();
        for text in [
            format!("\u{feff}{GRAPH}"),
            GRAPH.replace('\n', "\r\n"),
            printed,
        ] {
            assert_eq!(from_text("GraphDef", text.as_bytes()).unwrap(), encoded);
        }
    }

    #[test]
    fn bad_text_is_refused_with_its_cause() {
        let cause = |text: &[u8]| {
            from_text("GraphDef", text)
                .unwrap_err()
                .message()
                .to_owned()
        };
        assert!(cause(b"\xff\xfen\0").contains("UTF-8"));
        assert!(cause(b"nodes {}").contains("nodes"));
        let deep = "node {".to_owned() + &"attr { value { func {".repeat(100_000);
        assert!(cause(deep.as_bytes()).contains("deeper"));
    }

    #[test]
    fn an_outline_skips_strings_and_comments() {
        let expected = Outline {
            depth: 1,
            messages: 1,
            values: 2,
        };
        assert_eq!(Outline::of(GRAPH), expected);
    }
}
