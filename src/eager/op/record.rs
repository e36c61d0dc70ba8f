//! An op's name and attributes, as the bytes that were appended for each call that set one.
//!
//! The record is the key to the op's prepared kernel, so it is decoded only when there is none yet.

use millrace_graph::AttrValue;
use millrace_proto::try_copy;
use millrace_tensor::{DType, Result, error};
use smallvec::SmallVec;

/// An attribute's value, borrowed from the caller.
#[derive(Clone, Copy)]
pub enum Attr<'a> {
    /// An integer.
    Int(i64),
    /// A real number.
    Float(f32),
    /// A truth value.
    Bool(bool),
    /// A data type.
    Type(DType),
    /// Any bytes.
    String(&'a [u8]),
    /// A list of integers.
    Ints(&'a [i64]),
    /// Anything else, which costs an encoding.
    Other(&'a AttrValue),
}

impl<'a> From<&'a AttrValue> for Attr<'a> {
    fn from(value: &'a AttrValue) -> Self {
        match value {
            &AttrValue::Int(value) => Self::Int(value),
            &AttrValue::Float(value) => Self::Float(value),
            &AttrValue::Bool(value) => Self::Bool(value),
            &AttrValue::DType(value) => Self::Type(value),
            AttrValue::String(value) => Self::String(value),
            AttrValue::Ints(values) => Self::Ints(values),
            other => Self::Other(other),
        }
    }
}

const INT: u8 = 0;
const FLOAT: u8 = 1;
const BOOL: u8 = 2;
const TYPE: u8 = 3;
const STRING: u8 = 4;
const INTS: u8 = 5;
/// An `AttrValue` message.
const ENCODED: u8 = 6;
/// Starts no entry, so whatever follows it in a key cannot be mistaken for one.
pub(super) const END: u8 = u8::MAX;

/// One of the kinds above, then the entry's `after`, and the lengths of its name and its value.
const HEADER: usize = 1 + 3 * size_of::<u32>();

/// The op's name, a NUL, then a header, a name and a value for each attribute.
#[derive(Clone)]
pub(super) struct Record {
    bytes: SmallVec<[u8; 256]>,
    name_len: usize,
}

/// One call that set an attribute.
pub(super) struct Entry<'a> {
    /// How many input arguments had been added before it.
    pub(super) after: usize,
    pub(super) name: &'a str,
    pub(super) value: AttrValue,
}

impl Record {
    #[inline]
    pub(super) fn new(op: &str) -> Self {
        let mut bytes = SmallVec::from_slice(op.as_bytes());
        bytes.push(0);
        Self {
            bytes,
            name_len: op.len(),
        }
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn op(&self) -> &str {
        str::from_utf8(&self.bytes[..self.name_len]).unwrap_or_default()
    }

    #[inline]
    pub(super) fn push(&mut self, after: usize, name: &str, value: Attr<'_>) -> Result<()> {
        let mut whole = |kind, value: &[u8]| {
            self.begin(kind, after, name, value.len())?;
            self.bytes.extend_from_slice(value);
            Ok(())
        };
        match value {
            Attr::Int(value) => whole(INT, &value.to_ne_bytes()),
            Attr::Float(value) => whole(FLOAT, &value.to_ne_bytes()),
            Attr::Bool(value) => whole(BOOL, &[value.into()]),
            Attr::Type(value) => whole(TYPE, &[value as u8]),
            Attr::String(value) => whole(STRING, value),
            Attr::Other(value) => whole(ENCODED, &value.encode()?),
            Attr::Ints(values) => {
                self.begin(INTS, after, name, size_of_val(values))?;
                let bytes = values.iter().flat_map(|value| value.to_ne_bytes());
                self.bytes.extend(bytes);
                Ok(())
            }
        }
    }

    /// Writes an entry up to its value, and makes room for that.
    fn begin(&mut self, kind: u8, after: usize, name: &str, value_len: usize) -> Result<()> {
        let too_large = || {
            error!(
                ResourceExhausted,
                "no room for a value of {value_len} bytes"
            )
        };
        let mut header = [kind; HEADER];
        let fields = header[1..].as_chunks_mut().0;
        for (field, number) in fields.iter_mut().zip([after, name.len(), value_len]) {
            *field = u32::try_from(number)
                .map_err(|_| too_large())?
                .to_ne_bytes();
        }
        (self.bytes.try_reserve(HEADER + name.len() + value_len)).map_err(|_| too_large())?;
        self.bytes.extend_from_slice(&header);
        self.bytes.extend_from_slice(name.as_bytes());
        Ok(())
    }

    /// The attributes, in the order in which they were set.
    pub(super) fn entries(&self) -> Result<Vec<Entry<'_>>> {
        let (mut rest, mut entries) = (&self.bytes[self.name_len + 1..], Vec::new());
        while let Some((header, body)) = rest.split_first_chunk::<HEADER>() {
            let fields = header[1..].as_chunks().0;
            let [after, name_len, value_len] =
                std::array::from_fn(|index| u32::from_ne_bytes(fields[index]) as usize);
            let (name, body) = body.split_at(name_len);
            let (value, next) = body.split_at(value_len);
            entries.push(Entry {
                after,
                name: str::from_utf8(name).unwrap_or_default(),
                value: decode(header[0], value)?,
            });
            rest = next;
        }
        Ok(entries)
    }
}

fn decode(kind: u8, value: &[u8]) -> Result<AttrValue> {
    let ints = || -> Vec<i64> {
        let words = value.as_chunks().0.iter();
        words.map(|&word| i64::from_ne_bytes(word)).collect()
    };
    Ok(match kind {
        INT => ints()[0].into(),
        FLOAT => f32::from_ne_bytes(value.as_chunks().0[0]).into(),
        BOOL => (value[0] != 0).into(),
        TYPE => DType::from_number(value[0].into())?.into(),
        STRING => try_copy(value)?.into(),
        INTS => ints().into(),
        _ => AttrValue::decode(try_copy(value)?)?,
    })
}
