//! TensorFlow's checkpoint format V2, the "tensor bundle".
//!
//! `PREFIX.index` is a table from each tensor's name to its type, shape, place and checksum, and
//! the shards `PREFIX.data-00000-of-00002` and so on hold the elements. A variable saved in slices
//! has an entry that lists them, and one more entry for each.

mod contents;
mod slice;
mod table;

use std::collections::HashMap;
use std::sync::Arc;

use millrace_proto::{
    BundleEntryProto, BundleHeaderProto, Message, bundle_header_proto::Endianness,
};
use millrace_tensor::{Code, DType, Result, ResultExt, Shape, Tensor, bail, ensure, error};
use parking_lot::Mutex;

pub use self::slice::SliceSpec;
use self::slice::{Region, Slice};
use self::table::Table;
use crate::File;
use crate::checksum;

/// The version of the format that this reader understands.
const VERSION: i32 = 1;

/// An open checkpoint. Threads may read tensors from it at once.
pub struct Checkpoint {
    prefix: Vec<u8>,
    index: Table,
    shard_count: i32,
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
struct Stored {
    dtype: DType,
    shape: Shape,
    file: Arc<File>,
    offset: u64,
    size: u64,
    masked_crc: u32,
}

impl Checkpoint {
    /// Reads and checks the index of the checkpoint whose files start with `prefix`.
    pub fn open(prefix: impl AsRef<[u8]>) -> Result<Self> {
        let prefix = prefix.as_ref().to_vec();
        let file = File::open([&prefix, b".index".as_slice()].concat())?;
        let bytes = file.read_range(0, file.size())?;
        let index = Table::parse(bytes.into()).within(|| file.name())?;
        let shard_count = read_header(&index).within(|| file.name())?;
        Ok(Self {
            prefix,
            index,
            shard_count,
            shards: Mutex::default(),
        })
    }

    /// The name of every tensor, sorted.
    pub fn names(&self) -> Vec<&[u8]> {
        // The header's key is empty, and a slice's starts with a zero.
        let is_name = |key: &&[u8]| key.first().is_some_and(|&byte| byte != 0);
        let mut names: Vec<_> = self.index.keys().filter(is_name).collect();
        names.sort_unstable();
        names
    }

    /// The type and whole shape of a tensor.
    pub fn describe(&self, name: &[u8]) -> Result<(DType, Shape)> {
        let entry = self.entry(name).within(|| self.place(name))?;
        Ok((entry.dtype, entry.shape))
    }

    /// Reads a tensor, or the part of it that `spec` names, and verifies its checksums. The result
    /// does not depend on the files afterwards.
    pub fn read(&self, name: &[u8], spec: Option<&SliceSpec>) -> Result<Tensor> {
        self.read_part(name, spec).within(|| self.place(name))
    }

    fn place(&self, name: &[u8]) -> String {
        let (name, prefix) = (
            String::from_utf8_lossy(name),
            String::from_utf8_lossy(&self.prefix),
        );
        format!("tensor '{name}' of checkpoint {prefix}")
    }

    fn read_part(&self, name: &[u8], spec: Option<&SliceSpec>) -> Result<Tensor> {
        let entry = self.entry(name)?;
        let wanted = match spec {
            Some(SliceSpec { shape, slice }) => {
                ensure!(
                    *shape == entry.shape,
                    "the shape in shape_and_slice, {shape}, does not match the stored shape, {}",
                    entry.shape
                );
                slice.region(shape)?
            }
            None => Region::whole(&entry.shape),
        };
        let dtype = entry.dtype;
        let parts = self.parts(name, entry, &wanted)?;
        if let [(region, stored)] = &parts[..]
            && *region == wanted
        {
            return stored.read();
        }
        wanted.check_tiled_by(parts.iter().map(|(region, _)| region))?;
        let mut tensor = Tensor::zeros(dtype, &wanted.sizes())?;
        for (region, stored) in &parts {
            slice::copy_overlap(&stored.read()?, region, &mut tensor, &wanted)?;
        }
        Ok(tensor)
    }

    /// The stored pieces of a tensor that hold some of `wanted`.
    fn parts(&self, name: &[u8], whole: Entry, wanted: &Region) -> Result<Vec<(Region, Stored)>> {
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
        let proto = BundleEntryProto::decode(value).map_err(|error| error!(DataLoss, "{error}"))?;
        let dims = proto.shape.iter().flat_map(|shape| &shape.dim);
        Ok(Entry {
            dtype: DType::from_number(proto.dtype).map_err(corrupt)?,
            shape: Shape::from_i64(&dims.map(|dim| dim.size).collect::<Vec<_>>())
                .map_err(corrupt)?,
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
        let suffix = format!(".data-{id:05}-of-{count:05}");
        let file = Arc::new(File::open([&self.prefix, suffix.as_bytes()].concat())?);
        shards.insert(id, file.clone());
        Ok(file)
    }
}

/// Checks that the format is one we read, and returns the number of shards.
fn read_header(index: &Table) -> Result<i32> {
    let header = index
        .get(b"")
        .ok_or_else(|| error!(DataLoss, "the index has no header"))?;
    let header = BundleHeaderProto::decode(header).map_err(|error| error!(DataLoss, "{error}"))?;
    if header.endianness != Endianness::Little as i32 {
        bail!(
            Unimplemented,
            "the checkpoint was written on a big-endian machine"
        );
    }
    let version = header.version.unwrap_or_default();
    ensure!(
        version.producer >= 0
            && version.min_consumer <= VERSION
            && !version.bad_consumers.contains(&VERSION),
        "a checkpoint of version {} cannot be read by a reader of version {VERSION}",
        version.producer
    );
    Ok(header.num_shards)
}

/// What would be a bad argument from a caller is lost data in a file.
fn corrupt(error: millrace_tensor::Error) -> millrace_tensor::Error {
    error.with_code(Code::DataLoss)
}

/// Takes a variable-length integer off the front of `bytes`.
fn take_varint(bytes: &mut &[u8]) -> Result<usize> {
    prost::decode_length_delimiter(bytes)
        .map_err(|_| error!(DataLoss, "a length is cut or too long"))
}

/// Takes `len` bytes off the front of `bytes`.
fn take<'a>(bytes: &mut &'a [u8], len: usize) -> Result<&'a [u8]> {
    let left = bytes.len();
    (bytes.split_off(..len))
        .ok_or_else(|| error!(DataLoss, "{len} bytes are needed where {left} are left"))
}

#[cfg(test)]
mod tests;
