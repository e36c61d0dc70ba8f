//! The sorted table that is a checkpoint's index, in LevelDB's format.
//!
//! A footer gives the place of an index block, whose values are the places of the data blocks.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use millrace_tensor::{Result, ResultExt, bail, error, fallibly, try_grow, try_vec};

use super::{put_varint, take, take_varint};
use crate::checksum::Checksum;
use crate::{File, NewFile};

const FOOTER_LEN: usize = 48;
const MAGIC: [u8; 8] = 0xdb47_7524_8b80_fb57_u64.to_le_bytes();

/// A key is stored as what it adds to the one before. Writers spell out every 16th, so real keys
/// take at most 16 times their block; without a bound, a crafted block could take its square.
const MOST_KEY_GROWTH: usize = 64;

/// How often a written key is spelled out.
const RESTART_INTERVAL: usize = 16;

/// A written block ends once it has this many bytes.
const BLOCK_SIZE: usize = 256 << 10;

pub(super) struct Table(HashMap<Vec<u8>, Bytes>);

impl Table {
    /// Decodes a whole file, and verifies the checksum of each block that it reads.
    pub(super) fn read(file: &File) -> Result<Self> {
        Self::parse(file.read_range(0, file.size())?.into()).within(|| file.name())
    }

    fn parse(file: Bytes) -> Result<Self> {
        let footer = file.last_chunk::<FOOTER_LEN>();
        let Some(mut places) = footer.and_then(|footer| footer.strip_suffix(&MAGIC)) else {
            bail!(DataLoss, "the file is cut, or is not a checkpoint's table");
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
                fallibly("the keys of a checkpoint", || entries.try_reserve(1))?;
                let mut owned = try_vec(key.len())?;
                owned.extend_from_slice(key);
                entries.insert(owned, file.slice_ref(value));
                Ok(())
            })
        })?;
        Ok(Self(entries))
    }

    /// The keys and values, in no order.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&[u8], &Bytes)> {
        self.0.iter().map(|(key, value)| (&**key, value))
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<&Bytes> {
        self.0.get(key)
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

#[derive(Default)]
struct BlockBuilder<'a> {
    bytes: Vec<u8>,
    restarts: Vec<u32>,
    count: usize,
    last_key: &'a [u8],
}

impl<'a> BlockBuilder<'a> {
    fn add(&mut self, key: &'a [u8], value: &[u8]) -> Result<()> {
        let mut kept = (key.iter().zip(self.last_key))
            .take_while(|(a, b)| a == b)
            .count();
        if self.count.is_multiple_of(RESTART_INTERVAL) {
            kept = 0;
            self.restarts.push(self.bytes.len() as u32);
        }
        for len in [kept, key.len() - kept, value.len()] {
            put_varint(&mut self.bytes, len);
        }
        let len = key.len() + value.len();
        // With room for what ends the block.
        if len > i32::MAX as usize || try_grow(&mut self.bytes, len + BLOCK_SIZE).is_err() {
            bail!(
                ResourceExhausted,
                "an entry of {len} bytes is too large for a table"
            );
        }
        self.bytes.extend_from_slice(&key[kept..]);
        self.bytes.extend_from_slice(value);
        (self.count, self.last_key) = (self.count + 1, key);
        Ok(())
    }

    /// Writes the block at `offset`, which moves past it, and gives its encoded place.
    fn write(mut self, file: &mut NewFile, offset: &mut usize) -> Result<Vec<u8>> {
        if self.restarts.is_empty() {
            self.restarts.push(0);
        }
        self.restarts.push(self.restarts.len() as u32);
        (self.bytes).extend(self.restarts.iter().flat_map(|word| word.to_le_bytes()));
        let mut place = Vec::new();
        put_varint(&mut place, *offset);
        put_varint(&mut place, self.bytes.len());
        // No compression.
        self.bytes.push(0);
        self.bytes
            .extend(Checksum::of(&self.bytes).masked().to_le_bytes());
        *offset += self.bytes.len();
        file.append(&self.bytes).map(|()| place)
    }
}

/// Writes a table, and leaves it to the caller to give the file its name.
pub(super) fn write(name: &[u8], entries: &BTreeMap<Vec<u8>, Vec<u8>>) -> Result<NewFile> {
    let (mut file, mut offset) = (NewFile::create(name)?, 0);
    let (mut index, mut block) = (BlockBuilder::default(), BlockBuilder::default());
    for (position, (key, value)) in entries.iter().enumerate() {
        block.add(key, value)?;
        if block.bytes.len() >= BLOCK_SIZE || position + 1 == entries.len() {
            index.add(
                key,
                &std::mem::take(&mut block).write(&mut file, &mut offset)?,
            )?;
        }
    }
    let mut footer = BlockBuilder::default().write(&mut file, &mut offset)?;
    footer.extend(index.write(&mut file, &mut offset)?);
    footer.resize(FOOTER_LEN - MAGIC.len(), 0);
    footer.extend(MAGIC);
    file.append(&footer)?;
    file.flush().map(|()| file)
}
