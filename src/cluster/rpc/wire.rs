//! An encoded message as a list of buffers, so that large fields are never moved.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};
use millrace_proto::{Message, decode};
use millrace_tensor::{Result, bail, error, try_vec};
use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

/// Bytes in pieces. Encoded messages merge when they are joined, so a large field can be left out
/// of a schema, attached before sending and detached on arrival.
#[derive(Clone, Default)]
pub struct Wire {
    /// None is empty.
    pieces: VecDeque<Bytes>,
    len: usize,
}

impl Wire {
    /// The number of bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The pieces, in order.
    pub fn pieces(&self) -> impl Iterator<Item = &Bytes> {
        self.pieces.iter()
    }

    /// Adds bytes at the end.
    pub fn push(&mut self, piece: Bytes) {
        if !piece.is_empty() {
            self.len += piece.len();
            self.pieces.push_back(piece);
        }
    }

    /// Adds other bytes at the end.
    pub fn append(&mut self, mut other: Self) {
        self.len += other.len;
        self.pieces.append(&mut other.pieces);
    }

    pub(super) fn pop(&mut self) -> Option<Bytes> {
        (self.pieces.pop_front()).inspect(|piece| self.len -= piece.len())
    }

    /// Removes and returns the first `len` bytes, or all if there are fewer.
    pub fn split_to(&mut self, len: usize) -> Self {
        let mut front = Self::default();
        while front.len < len
            && let Some(mut piece) = self.pop()
        {
            front.push(piece.split_to(piece.len().min(len - front.len)));
            if !piece.is_empty() {
                self.len += piece.len();
                self.pieces.push_front(piece);
            }
        }
        front
    }

    /// The bytes in one piece, which costs a copy if there are several.
    pub fn into_bytes(mut self) -> Result<Bytes> {
        if self.pieces.len() <= 1 {
            return Ok(self.pop().unwrap_or_default());
        }
        let mut whole = try_vec(self.len)?;
        (self.pieces.iter()).for_each(|piece| whole.extend_from_slice(piece));
        Ok(whole.into())
    }

    /// Adds a field of bytes, or an encoded sub-message, to the message that this is.
    pub fn attach(&mut self, number: u32, value: Self) {
        let mut head = Vec::new();
        encode_key(number, WireType::LengthDelimited, &mut head);
        encode_varint(value.len as u64, &mut head);
        self.push(head.into());
        self.append(value);
    }

    /// Takes every value of a field of bytes, or of sub-messages, out of the message that this is.
    pub fn detach(&mut self, number: u32) -> Result<Vec<Self>> {
        let invalid = |cause| error!(InvalidArgument, "Invalid message: {cause}");
        let (mut rest, mut values) = (std::mem::take(self), Vec::new());
        while !rest.is_empty() {
            let (found, kind) = decode_key(&mut rest).map_err(invalid)?;
            let mut head = Vec::new();
            encode_key(found, kind, &mut head);
            let len = match kind {
                WireType::ThirtyTwoBit => 4,
                WireType::SixtyFourBit => 8,
                WireType::Varint | WireType::LengthDelimited => {
                    let value = decode_varint(&mut rest).map_err(invalid)?;
                    encode_varint(value, &mut head);
                    if kind == WireType::Varint { 0 } else { value }
                }
                _ => bail!(InvalidArgument, "Invalid message: it has a group"),
            };
            if len > rest.len as u64 {
                bail!(InvalidArgument, "Invalid message: field {found} is cut");
            }
            let value = rest.split_to(len as usize);
            if (found, kind) == (number, WireType::LengthDelimited) {
                values.push(value);
            } else {
                self.push(head.into());
                self.append(value);
            }
        }
        Ok(values)
    }
}

impl From<Bytes> for Wire {
    fn from(bytes: Bytes) -> Self {
        let mut wire = Self::default();
        wire.push(bytes);
        wire
    }
}

impl Buf for Wire {
    fn remaining(&self) -> usize {
        self.len
    }

    fn chunk(&self) -> &[u8] {
        self.pieces.front().map_or(&[], |piece| piece)
    }

    fn advance(&mut self, mut count: usize) {
        while let Some(piece) = self.pieces.front_mut() {
            if count < piece.len() {
                piece.advance(count);
                self.len -= count;
                return;
            }
            count -= piece.len();
            self.pop();
        }
    }
}

/// A request or a response: a message, or a [`Wire`] that the caller takes apart itself.
pub trait Payload: Sized + Send + 'static {
    /// Encodes it.
    fn to_wire(&self) -> Result<Wire>;

    /// Decodes it. Failure is `InvalidArgument`.
    fn from_wire(wire: Wire) -> Result<Self>;
}

impl Payload for Wire {
    fn to_wire(&self) -> Result<Wire> {
        Ok(self.clone())
    }

    fn from_wire(wire: Wire) -> Result<Self> {
        Ok(wire)
    }
}

impl<M: Message + Default + 'static> Payload for M {
    fn to_wire(&self) -> Result<Wire> {
        let mut encoded = try_vec(self.encoded_len())?;
        self.encode_raw(&mut encoded);
        Ok(Bytes::from(encoded).into())
    }

    fn from_wire(wire: Wire) -> Result<Self> {
        decode(wire.into_bytes()?)
    }
}
