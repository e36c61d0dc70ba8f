//! The text format of protocol buffers.
//!
//! It needs the name and type of every field, which `schema/` leaves out on purpose. They are in
//! `descriptors.pb`, which is read on first use.

use bytes::Bytes;
use millrace_tensor::{Result, ensure, error};
use once_cell::sync::Lazy;
use prost::Message;
use prost_reflect::text_format::FormatOptions;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};

/// The parser recurses, and callers' threads may have little stack.
const MAX_NESTING: usize = 64;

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
    ensure!(
        nesting(text) <= MAX_NESTING,
        "the text of a {message} nests deeper than {MAX_NESTING} levels"
    );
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

/// How deep the brackets outside strings and comments go.
fn nesting(text: &str) -> usize {
    let (mut depth, mut deepest) = (0usize, 0);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'{' | b'<' => depth += 1,
            b'}' | b'>' => depth = depth.saturating_sub(1),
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
        deepest = deepest.max(depth);
    }
    deepest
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
        assert_eq!(nesting(GRAPH), 1);
    }
}
