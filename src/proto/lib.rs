//! TensorFlow's wire messages, and their conversion to and from tensors.
//!
//! The files in `schema/` match TensorFlow's on the wire. They differ in two ways: a data type is
//! its number, and a sub-message that is large, recursive or never read is declared as `bytes`.
//! Decoded from a [`Bytes`], such a field is a view of the input, so it costs nothing until it is
//! decoded in its turn, and is written back unchanged.

#![forbid(unsafe_code)]

#[allow(missing_docs, clippy::large_enum_variant)]
mod messages {
    include!(concat!(env!("OUT_DIR"), "/tensorflow.rs"));
}
mod decode;
mod shape;
mod tensor;
mod text;

use millrace_tensor::{Result, error, try_vec};

pub use bytes::Bytes;
pub use decode::{decode, decode_or_default};
pub use messages::*;
pub use prost::Message;
pub use shape::{
    partial_shape_from_proto, partial_shape_to_proto, shape_from_proto, shape_to_proto,
};
pub use tensor::{tensor_from_proto, tensor_header, tensor_to_proto};
pub use text::{from_text, to_text};

/// Copies bytes for a message to hold, or fails if there is no memory for them.
pub fn try_copy(bytes: &[u8]) -> Result<Bytes> {
    let mut copy = try_vec(bytes.len())?;
    copy.extend_from_slice(bytes);
    Ok(copy.into())
}

/// An encoded message without the fields of these numbers. The others, known or not, keep their bytes.
pub fn without_fields(mut encoded: &[u8], numbers: &[u32]) -> Result<Vec<u8>> {
    use prost::encoding::{DecodeContext, decode_key, skip_field};
    let mut kept = try_vec(encoded.len())?;
    while !encoded.is_empty() {
        let start = encoded;
        let number = decode_key(&mut encoded).and_then(|(number, kind)| {
            skip_field(kind, number, &mut encoded, DecodeContext::default()).map(|()| number)
        });
        let number = number.map_err(|cause| error!(InvalidArgument, "Invalid message: {cause}"))?;
        if !numbers.contains(&number) {
            kept.extend_from_slice(&start[..start.len() - encoded.len()]);
        }
    }
    Ok(kept)
}
