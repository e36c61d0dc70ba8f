//! Reading the format V2, the "tensor bundle".
//!
//! `PREFIX.index` is a table from each tensor's name to its type, shape, place and checksum, and
//! the shards `PREFIX.data-00000-of-00002` and so on hold the elements. A variable saved in slices
//! has an entry that lists them, and one more entry for each.

use std::collections::HashMap;
use std::sync::Arc;

use millrace_proto::{BundleEntryProto, BundleHeaderProto, bundle_header_proto::Endianness};
use millrace_tensor::{DType, Result, ResultExt, Shape, bail, error};
use parking_lot::Mutex;

use super::slice::{Region, Slice};
use super::table::Table;
use super::{Format, Part, check_version, corrupt, decode, header_of};
use crate::File;

pub(super) struct Bundle {
    prefix: Vec<u8>,
    pub(super) index: Table,
    pub(super) shard_count: i32,
    /// Opened on first use.
    shards: Mutex<HashMap<i32, Arc<File>>>,
}

/// An entry of the index.
struct Entry {
    dtype: DType,
    shape: Shape,
    proto: BundleEntryProto,
}

/// Elements that lie together in a shard, which was found to be long enough for them.
pub(super) struct Stored {
    pub(super) dtype: DType,
    pub(super) shape: Shape,
    pub(super) file: Arc<File>,
    pub(super) offset: u64,
    pub(super) size: u64,
    pub(super) masked_crc: u32,
}

pub(super) fn index_name(prefix: &[u8]) -> Vec<u8> {
    [prefix, b".index"].concat()
}

pub(super) fn shard_name(prefix: &[u8], id: i32, count: i32) -> Vec<u8> {
    [prefix, format!(".data-{id:05}-of-{count:05}").as_bytes()].concat()
}

impl Format for Bundle {
    fn names(&self) -> Vec<&[u8]> {
        // The header's key is empty, and a slice's starts with a zero.
        let is_name = |key: &&[u8]| key.first().is_some_and(|&byte| byte != 0);
        self.index
            .entries()
            .map(|(key, _)| key)
            .filter(is_name)
            .collect()
    }

    fn describe(&self, name: &[u8]) -> Result<(DType, Shape)> {
        self.entry(name).map(|entry| (entry.dtype, entry.shape))
    }

    fn parts(&self, name: &[u8], wanted: &Region) -> Result<Vec<Part<'_>>> {
        let parts = self.stored_parts(name, self.entry(name)?, wanted)?;
        let part = |(region, stored): (Region, Stored)| Part {
            region,
            read: Box::new(move |fetched| stored.read(fetched)),
        };
        Ok(parts.into_iter().map(part).collect())
    }

    fn stored_whole(&self, name: &[u8]) -> Result<Option<Stored>> {
        let entry = self.entry(name)?;
        let is_whole = entry.proto.slices.is_empty();
        is_whole.then(|| self.locate(entry)).transpose()
    }
}

impl Bundle {
    pub(super) fn open(prefix: &[u8]) -> Result<Self> {
        let file = File::open(index_name(prefix))?;
        let index = Table::read(&file)?;
        let shard_count = read_header(&index).within(|| file.name())?;
        Ok(Self {
            prefix: prefix.to_vec(),
            index,
            shard_count,
            shards: Mutex::default(),
        })
    }

    /// The stored pieces of a tensor that hold some of `wanted`.
    fn stored_parts(
        &self,
        name: &[u8],
        whole: Entry,
        wanted: &Region,
    ) -> Result<Vec<(Region, Stored)>> {
        if whole.proto.slices.is_empty() {
            return Ok(vec![(Region::whole(&whole.shape), self.locate(whole)?)]);
        }
        let mut parts = Vec::new();
        for proto in &whole.proto.slices {
            let slice = Slice::from_proto(proto).map_err(corrupt)?;
            let region = slice.region(&whole.shape).map_err(corrupt)?;
            if region.overlap(wanted).is_empty() {
                continue;
            }
            let entry = self
                .entry(&slice.key(name))
                .within(|| format!("slice {region}"))?;
            if entry.dtype != whole.dtype || *entry.shape != *region.sizes() {
                bail!(
                    DataLoss,
                    "the slice {region} is stored as {} {}",
                    entry.dtype,
                    entry.shape
                );
            }
            parts.push((region, self.locate(entry)?));
        }
        Ok(parts)
    }

    fn entry(&self, key: &[u8]) -> Result<Entry> {
        // The empty key is the header's.
        let value = self.index.get(key).filter(|_| !key.is_empty());
        let value = value.ok_or_else(|| error!(NotFound, "key not found in checkpoint"))?;
        let proto: BundleEntryProto = decode(value)?;
        let (dtype, shape) = header_of(proto.dtype, proto.shape.as_ref())?;
        Ok(Entry {
            dtype,
            shape,
            proto,
        })
    }

    /// Checks an entry against its shard, so that no more is allocated than the file can fill.
    fn locate(
        &self,
        Entry {
            dtype,
            shape,
            proto,
        }: Entry,
    ) -> Result<Stored> {
        let (Ok(offset), Ok(size)) = (u64::try_from(proto.offset), u64::try_from(proto.size))
        else {
            bail!(DataLoss, "the index gives a negative offset or size");
        };
        let elements = shape.elements() as u64;
        let plausible = match (dtype, dtype.size()) {
            (_, Some(width)) => elements.checked_mul(width as u64) == Some(size),
            // Each string's length takes a byte or more.
            (DType::String, _) => elements <= size,
            _ => bail!(Unimplemented, "{dtype} tensors cannot be restored"),
        };
        if !plausible {
            bail!(
                DataLoss,
                "the index gives {size} bytes for a {dtype} tensor of shape {shape}"
            );
        }
        let file = self.shard(proto.shard_id)?;
        file.check_range(offset, size)?;
        Ok(Stored {
            dtype,
            shape,
            file,
            offset,
            size,
            masked_crc: proto.crc32c,
        })
    }

    fn shard(&self, id: i32) -> Result<Arc<File>> {
        let count = self.shard_count;
        if !(0..count).contains(&id) {
            bail!(DataLoss, "the index names shard {id} of {count}");
        }
        let mut shards = self.shards.lock();
        if let Some(file) = shards.get(&id) {
            return Ok(file.clone());
        }
        let file = Arc::new(File::open(shard_name(&self.prefix, id, count))?);
        shards.insert(id, file.clone());
        Ok(file)
    }
}

/// Checks that the format is one we read, and returns the number of shards.
fn read_header(index: &Table) -> Result<i32> {
    let header = index
        .get(b"")
        .ok_or_else(|| error!(DataLoss, "the index has no header"))?;
    let header: BundleHeaderProto = decode(header)?;
    if header.endianness != Endianness::Little as i32 {
        bail!(
            Unimplemented,
            "the checkpoint was written on a big-endian machine"
        );
    }
    check_version(header.version)?;
    Ok(header.num_shards)
}
