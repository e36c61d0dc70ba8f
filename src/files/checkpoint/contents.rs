//! How a shard holds one tensor's elements.

use std::borrow::Cow;

use millrace_tensor::{DType, Result, ResultExt, TString, Tensor, bail, try_vec};

use super::batch::Fetched;
use super::bundle::Stored;
use super::{put_varint, take, take_varint};
use crate::NewFile;
use crate::checksum::Checksum;

/// Local numbers are read in pieces that are still in the L2 cache when they are checksummed.
const PIECE: usize = 256 << 10;

impl Stored {
    pub(super) fn read(&self, fetched: Option<&Fetched<'_>>) -> Result<Tensor> {
        let fetched = fetched.and_then(|fetched| fetched.bytes_of(self));
        let mut tensor = Tensor::zeros(self.dtype, &self.shape)?;
        let checksum = if self.dtype == DType::String {
            let bytes = match fetched {
                Some(bytes) => Cow::Borrowed(bytes),
                None => self.file.read_range(self.offset, self.size)?.into(),
            };
            decode_strings(&bytes, tensor.values_mut()?).within(|| self.file.name())?
        } else if let Some(bytes) = fetched {
            tensor.bytes_mut()?.copy_from_slice(bytes);
            Checksum::of(bytes)
        } else {
            self.read_numbers(tensor.bytes_mut()?)?
        };
        checksum
            .verify(self.masked_crc)
            .within(|| self.file.name())?;
        Ok(tensor)
    }

    fn read_numbers(&self, bytes: &mut [u8]) -> Result<Checksum> {
        let mut checksum = Checksum::default();
        let step = if self.file.is_remote() {
            bytes.len().max(1)
        } else {
            PIECE
        };
        for (offset, piece) in (self.offset..).step_by(step).zip(bytes.chunks_mut(step)) {
            self.file.read_at(offset, piece)?;
            checksum.add(piece);
        }
        Ok(checksum)
    }
}

/// The layout is every length as a varint, four bytes that checksum the lengths, then every
/// string.
fn decode_strings(mut bytes: &[u8], strings: &mut [TString]) -> Result<Checksum> {
    let mut checksum = Checksum::default();
    let mut lengths = try_vec(strings.len())?;
    for _ in 0..strings.len() {
        let len = take_varint(&mut bytes)?;
        add_length(&mut checksum, len);
        lengths.push(len);
    }
    // The tensor's own checksum covers the lengths too, so theirs needs no check of its own.
    checksum.add(bytes);
    take(&mut bytes, size_of::<u32>())?;
    for (string, len) in strings.iter_mut().zip(lengths) {
        *string = TString::new(take(&mut bytes, len)?)?;
    }
    if !bytes.is_empty() {
        bail!(DataLoss, "{} bytes follow the last string", bytes.len());
    }
    Ok(checksum)
}

/// A checksum sees a length as a 32-bit integer, or a 64-bit one if it needs that.
fn add_length(checksum: &mut Checksum, len: usize) {
    match u32::try_from(len) {
        Ok(short) => checksum.add(&short.to_le_bytes()),
        Err(_) => checksum.add(&(len as u64).to_le_bytes()),
    }
}

/// Appends a tensor's elements, and gives their size and checksum.
pub(super) fn append(shard: &mut NewFile, tensor: &Tensor) -> Result<(usize, Checksum)> {
    let (mut size, mut checksum) = (0, Checksum::default());
    let mut write = |bytes: &[u8]| {
        size += bytes.len();
        shard.append(bytes)
    };
    if tensor.dtype() == DType::String {
        let (strings, mut varint) = (tensor.values()?.iter().map(TString::as_bytes), Vec::new());
        for string in strings.clone() {
            varint.clear();
            put_varint(&mut varint, string.len());
            add_length(&mut checksum, string.len());
            write(&varint)?;
        }
        let of_lengths = checksum.masked().to_le_bytes();
        checksum.add(&of_lengths);
        write(&of_lengths)?;
        for string in strings {
            checksum.add(string);
            write(string)?;
        }
    } else {
        for piece in tensor.bytes()?.chunks(PIECE) {
            checksum.add(piece);
            write(piece)?;
        }
    }
    Ok((size, checksum))
}
