//! The sorted table that is a checkpoint's index, in LevelDB's format.
//!
//! A footer gives the place of an index block, whose values are the places of the data blocks.

use std::collections::HashMap;

use bytes::Bytes;
use millrace_tensor::{Result, bail, error};

use super::checksum::Checksum;
use super::{take, take_varint};

const FOOTER_LEN: usize = 48;
const MAGIC: [u8; 8] = 0xdb47_7524_8b80_fb57_u64.to_le_bytes();

/// A key is stored as what it adds to the one before. Writers spell out every 16th, so real keys
/// take at most 16 times their block; without a bound, a crafted block could take its square.
const MOST_KEY_GROWTH: usize = 64;

pub(super) struct Table(HashMap<Vec<u8>, Bytes>);

impl Table {
    /// Decodes a whole file, and verifies the checksum of each block that it reads.
    pub(super) fn parse(file: Bytes) -> Result<Self> {
        let footer = file.last_chunk::<FOOTER_LEN>();
        let Some(mut places) = footer.and_then(|footer| footer.strip_suffix(&MAGIC)) else {
            bail!(DataLoss, "the file is cut, or is not a checkpoint's index");
        };
        let _filters = take_place(&mut places)?;
        let index = block(&file, take_place(&mut places)?)?;
        let mut entries = HashMap::new();
        let mut end = 0;
        for_each_entry(index, |_, mut place| {
            let (offset, len) = take_place(&mut place)?;
            let data = block(&file, (offset, len))?;
            if offset < end {
                bail!(
                    DataLoss,
                    "the block at offset {offset} overlaps the one before"
                );
            }
            end = offset + len;
            for_each_entry(data, |key, value| {
                entries.insert(key.to_vec(), file.slice_ref(value));
                Ok(())
            })
        })?;
        Ok(Self(entries))
    }

    /// The keys, in no order.
    pub(super) fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.0.keys().map(Vec::as_slice)
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.0.get(key).map(|value| &**value)
    }
}

/// A block's offset and length.
fn take_place(bytes: &mut &[u8]) -> Result<(usize, usize)> {
    Ok((take_varint(bytes)?, take_varint(bytes)?))
}

/// A block is followed by a byte that names its compression, and a checksum of both.
fn block(mut file: &[u8], (offset, len): (usize, usize)) -> Result<&[u8]> {
    take(&mut file, offset)?;
    let block = take(&mut file, len)?;
    let Some(&[compression, crc @ ..]) = file.first_chunk::<5>() else {
        bail!(DataLoss, "the block at offset {offset} is cut");
    };
    let mut checksum = Checksum::of(block);
    checksum.add(&[compression]);
    checksum.verify(u32::from_le_bytes(crc))?;
    if compression != 0 {
        bail!(Unimplemented, "the index is compressed");
    }
    Ok(block)
}

fn for_each_entry<'a>(
    block: &'a [u8],
    mut visit: impl FnMut(&[u8], &'a [u8]) -> Result<()>,
) -> Result<()> {
    // A block ends with a list of 32-bit offsets, which only searching needs, and its length.
    let entries = block.split_last_chunk().and_then(|(rest, &count)| {
        let list = (u32::from_le_bytes(count) as usize).checked_mul(4)?;
        rest.get(..rest.len().checked_sub(list)?)
    });
    let mut entries = entries.ok_or_else(|| error!(DataLoss, "a block is too short"))?;
    let (mut key, mut key_bytes) = (Vec::new(), 0);
    while !entries.is_empty() {
        let kept = take_varint(&mut entries)?;
        let added = take_varint(&mut entries)?;
        let value_len = take_varint(&mut entries)?;
        if kept > key.len() || key_bytes / MOST_KEY_GROWTH > block.len() {
            bail!(DataLoss, "a block's keys are malformed");
        }
        key.truncate(kept);
        key.extend_from_slice(take(&mut entries, added)?);
        key_bytes += key.len();
        visit(&key, take(&mut entries, value_len)?)?;
    }
    Ok(())
}
