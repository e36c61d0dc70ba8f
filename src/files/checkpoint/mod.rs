//! TensorFlow's checkpoints, in both of their formats.

mod batch;
mod bundle;
mod contents;
mod merge;
mod publish;
mod slice;
mod table;
mod v1;
mod write;

use millrace_proto::{Bytes, Message, TensorShapeProto, VersionDef};
use millrace_tensor::{Code, DType, Result, ResultExt, Shape, Tensor, ensure, error};

use self::batch::Fetched;
pub use self::batch::Wanted;
use self::bundle::{Bundle, Stored};
pub use self::merge::MergeOptions;
use self::slice::Region;
pub use self::slice::SliceSpec;
use self::v1::SliceTables;
pub use self::write::Saved;
use crate::matching;

/// The version that both formats have had so far.
const VERSION: i32 = 1;

/// An open checkpoint. Threads may read tensors from it at once.
pub struct Checkpoint {
    prefix: Vec<u8>,
    format: Box<dyn Format>,
}

trait Format: Send + Sync {
    fn names(&self) -> Vec<&[u8]>;

    fn describe(&self, name: &[u8]) -> Result<(DType, Shape)>;

    /// The stored pieces of a tensor that hold some of `wanted`.
    fn parts(&self, name: &[u8], wanted: &Region) -> Result<Vec<Part<'_>>>;

    /// Where a tensor lies in a shard, if it does so in one piece.
    fn stored_whole(&self, _name: &[u8]) -> Result<Option<Stored>> {
        Ok(None)
    }
}

/// A piece of a tensor, whose file was found to be large enough to hold it.
struct Part<'a> {
    region: Region,
    read: Box<ReadPart<'a>>,
}

/// It takes the bytes from those already fetched, if they are among them.
type ReadPart<'a> = dyn Fn(Option<&Fetched<'_>>) -> Result<Tensor> + 'a;

impl Checkpoint {
    /// Reads and checks the index of the checkpoint whose files start with `prefix`. Failing an
    /// index, `prefix` is a pattern for the files of a checkpoint in the format V1.
    pub fn open(prefix: impl AsRef<[u8]>) -> Result<Self> {
        let prefix = prefix.as_ref().to_vec();
        let format: Box<dyn Format> = match Bundle::open(&prefix) {
            Ok(bundle) => Box::new(bundle),
            Err(error) if error.code() == Code::NotFound => match matching(&prefix) {
                Ok(files) if !files.is_empty() => Box::new(SliceTables::open(&files)?),
                _ => return Err(error),
            },
            Err(error) => return Err(error),
        };
        Ok(Self { prefix, format })
    }

    /// The name of every tensor, sorted.
    pub fn names(&self) -> Vec<&[u8]> {
        let mut names = self.format.names();
        names.sort_unstable();
        names
    }

    /// The type and whole shape of a tensor.
    pub fn describe(&self, name: &[u8]) -> Result<(DType, Shape)> {
        self.format.describe(name).within(|| self.place(name))
    }

    /// Reads a tensor, or the part of it that `spec` names, and verifies its checksums. The result
    /// does not depend on the files afterwards.
    pub fn read(&self, name: &[u8], spec: Option<&SliceSpec>) -> Result<Tensor> {
        self.read_part(name, spec, None).within(|| self.place(name))
    }

    fn place(&self, name: &[u8]) -> String {
        let (name, prefix) = (
            String::from_utf8_lossy(name),
            String::from_utf8_lossy(&self.prefix),
        );
        format!("tensor '{name}' of checkpoint {prefix}")
    }

    fn read_part(
        &self,
        name: &[u8],
        spec: Option<&SliceSpec>,
        fetched: Option<&Fetched<'_>>,
    ) -> Result<Tensor> {
        let (dtype, whole) = self.format.describe(name)?;
        let wanted = match spec {
            Some(SliceSpec { shape, slice }) => {
                ensure!(
                    *shape == whole,
                    "the shape in shape_and_slice, {shape}, does not match the stored shape, {whole}"
                );
                slice.region(shape)?
            }
            None => Region::whole(&whole),
        };
        let parts = self.format.parts(name, &wanted)?;
        if let [only] = &parts[..]
            && only.region == wanted
        {
            return (only.read)(fetched);
        }
        wanted.check_tiled_by(parts.iter().map(|part| &part.region))?;
        let mut tensor = Tensor::zeros(dtype, &wanted.sizes())?;
        for Part { region, read } in &parts {
            slice::copy_overlap(&read(fetched)?, region, &mut tensor, &wanted)?;
        }
        Ok(tensor)
    }
}

/// What a writer of this library states.
fn version() -> VersionDef {
    VersionDef {
        producer: VERSION,
        ..VersionDef::default()
    }
}

fn check_version(version: Option<VersionDef>) -> Result<()> {
    let version = version.unwrap_or_default();
    ensure!(
        version.producer >= 0
            && version.min_consumer <= VERSION
            && !version.bad_consumers.contains(&VERSION),
        "a checkpoint of version {} cannot be read by a reader of version {VERSION}",
        version.producer
    );
    Ok(())
}

/// A tensor's type and shape, as a file states them.
fn header_of(dtype: i32, shape: Option<&TensorShapeProto>) -> Result<(DType, Shape)> {
    let dims = shape.iter().flat_map(|shape| &shape.dim);
    let shape = Shape::from_i64(&dims.map(|dim| dim.size).collect::<Vec<_>>());
    Ok((
        DType::from_number(dtype).map_err(corrupt)?,
        shape.map_err(corrupt)?,
    ))
}

/// What would be a bad argument from a caller is lost data in a file.
fn corrupt(error: millrace_tensor::Error) -> millrace_tensor::Error {
    error.with_code(Code::DataLoss)
}

/// Decodes a value of a table, under the memory budget.
fn decode<M: Message + Default>(value: &Bytes) -> Result<M> {
    millrace_proto::decode(value.clone()).map_err(corrupt)
}

/// Takes a variable-length integer off the front of `bytes`.
fn take_varint(bytes: &mut &[u8]) -> Result<usize> {
    prost::decode_length_delimiter(bytes)
        .map_err(|_| error!(DataLoss, "a length is cut or too long"))
}

fn put_varint(bytes: &mut Vec<u8>, value: usize) {
    prost::encoding::encode_varint(value as u64, bytes);
}

/// Takes `len` bytes off the front of `bytes`.
fn take<'a>(bytes: &mut &'a [u8], len: usize) -> Result<&'a [u8]> {
    let left = bytes.len();
    (bytes.split_off(..len))
        .ok_or_else(|| error!(DataLoss, "{len} bytes are needed where {left} are left"))
}

#[cfg(test)]
mod tests;
