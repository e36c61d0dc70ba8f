//! Reads the messages of an `Example` in place. A generated decoder would allocate for every
//! feature, wanted or not.

use millrace_tensor::{DType, Element, Error, Result, TString, ensure, error};

#[cold]
fn malformed() -> Error {
    error!(InvalidArgument, "the message is cut or malformed")
}

#[inline]
fn varint(rest: &mut &[u8]) -> Result<u64> {
    if let [byte @ ..0x80, after @ ..] = *rest {
        *rest = after;
        return Ok((*byte).into());
    }
    let mut value = 0;
    for (index, &byte) in rest.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *rest = &rest[index + 1..];
            return Ok(value);
        }
    }
    Err(malformed())
}

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

/// The number, wire type and bytes of the next field.
#[inline(always)]
fn field<'a>(rest: &mut &'a [u8]) -> Result<(u64, u64, &'a [u8])> {
    let tag = varint(rest)?;
    let len = match tag & 7 {
        _ if tag < 8 => return Err(malformed()),
        DELIMITED => varint(rest)? as usize,
        VARINT => rest.iter().take_while(|&&byte| byte >= 0x80).count() + 1,
        FIXED_32 => 4,
        FIXED_64 => 8,
        _ => return Err(malformed()),
    };
    let bytes = rest.split_off(..len).ok_or_else(malformed)?;
    Ok((tag >> 3, tag & 7, bytes))
}

/// Calls `visit` with each string or message in the field `number`.
#[inline]
pub(super) fn each<'a>(
    mut message: &'a [u8],
    number: u64,
    mut visit: impl FnMut(&'a [u8]) -> Result<()>,
) -> Result<()> {
    while !message.is_empty() {
        let (found, wire_type, bytes) = field(&mut message)?;
        if (found, wire_type) == (number, DELIMITED) {
            visit(bytes)?;
        }
    }
    Ok(())
}

/// The key and value of a map's entry.
#[inline]
pub(super) fn entry(mut message: &[u8]) -> Result<(&[u8], &[u8])> {
    let (mut key, mut value) = (&[][..], &[][..]);
    while !message.is_empty() {
        match field(&mut message)? {
            (1, DELIMITED, bytes) => key = bytes,
            (2, DELIMITED, bytes) => value = bytes,
            _ => {}
        }
    }
    Ok((key, value))
}

/// An element that features can hold.
pub(super) trait Value: Element {
    /// The field of a `Feature` that holds a list of these.
    const FIELD: u64;
    /// The wire type of a value that is not packed.
    const WIRE_TYPE: u64;

    /// Reads as many of a field's values as `out` holds, and tells how many there are.
    fn read(bytes: &[u8], out: &mut [Self]) -> Result<usize>;
}

impl Value for TString {
    const FIELD: u64 = 1;
    const WIRE_TYPE: u64 = DELIMITED;

    #[inline]
    fn read(bytes: &[u8], out: &mut [Self]) -> Result<usize> {
        if let Some(first) = out.first_mut() {
            *first = Self::new(bytes)?;
        }
        Ok(1)
    }
}

impl Value for f32 {
    const FIELD: u64 = 2;
    const WIRE_TYPE: u64 = FIXED_32;

    #[inline]
    fn read(bytes: &[u8], out: &mut [Self]) -> Result<usize> {
        let (words, []) = bytes.as_chunks() else {
            return Err(malformed());
        };
        for (value, &word) in out.iter_mut().zip(words) {
            *value = Self::from_le_bytes(word);
        }
        Ok(words.len())
    }
}

impl Value for i64 {
    const FIELD: u64 = 3;
    const WIRE_TYPE: u64 = VARINT;

    #[inline]
    fn read(mut bytes: &[u8], out: &mut [Self]) -> Result<usize> {
        let mut count = 0;
        while count < out.len() && !bytes.is_empty() {
            out[count] = varint(&mut bytes)? as Self;
            count += 1;
        }
        match bytes.last() {
            Some(0x80..) => Err(malformed()),
            _ => Ok(count + bytes.iter().filter(|&&byte| byte < 0x80).count()),
        }
    }
}

/// Reads as many of a `Feature`'s values as `out` holds, and tells how many there are.
#[inline]
pub(super) fn values<T: Value>(mut feature: &[u8], out: &mut [T]) -> Result<usize> {
    if feature.is_empty() {
        return Ok(0);
    }
    let (number @ 1..=3, DELIMITED, mut list) = field(&mut feature)? else {
        return Err(malformed());
    };
    ensure!(
        number == T::FIELD,
        "Data types don't match. Expected type: {}, Actual type: {}",
        T::DTYPE,
        [DType::String, DType::F32, DType::I64][number as usize - 1]
    );
    let mut count = 0;
    while !list.is_empty() {
        match field(&mut list)? {
            (1, wire_type, bytes) if wire_type == DELIMITED || wire_type == T::WIRE_TYPE => {
                count += T::read(bytes, out.get_mut(count..).unwrap_or_default())?;
            }
            _ => return Err(malformed()),
        }
    }
    Ok(count)
}
