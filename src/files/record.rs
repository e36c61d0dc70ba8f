//! TFRecord files. A record is its length, a checksum of that, its bytes and a checksum of them.

use std::io::Write;

use flate2::write::{GzEncoder, ZlibEncoder};
use millrace_tensor::{Result, ResultExt, bail, try_grow};

use crate::checksum::Checksum;
use crate::{Compression, NewFile, Stream, io_error};

const LENGTH_BYTES: usize = size_of::<u64>();
const CHECKSUM_BYTES: usize = size_of::<u32>();

impl Stream {
    /// Replaces `record` with the next record. It gives `false` after the last; as in TensorFlow,
    /// also if the file ends within a length.
    pub fn read_record(&mut self, record: &mut Vec<u8>) -> Result<bool> {
        let start = self.position();
        let outcome = self.read_checked(LENGTH_BYTES as u64, record);
        let outcome = outcome.and_then(|is_whole| match record.first_chunk() {
            Some(&len) if is_whole => self.read_checked(u64::from_le_bytes(len), record).map(Some),
            _ => Ok(None),
        });
        let name = self.name();
        match outcome.within(|| format!("corrupted record at {start} in {name}"))? {
            Some(false) => bail!(DataLoss, "truncated record at {start} in {name}"),
            is_whole => Ok(is_whole.is_some()),
        }
    }

    /// Reads `len` bytes and their checksum, and says whether the file had them all.
    fn read_checked(&mut self, len: u64, bytes: &mut Vec<u8>) -> Result<bool> {
        bytes.clear();
        self.read(len.saturating_add(CHECKSUM_BYTES as u64), bytes)?;
        match bytes.split_last_chunk() {
            Some((data, &stored)) if data.len() as u64 == len => {
                Checksum::of(data).verify(u32::from_le_bytes(stored))?;
                bytes.truncate(data.len());
                Ok(true)
            }
            _ => Ok(false),
        }
    }
}

/// Appends a record to the bytes of a file.
pub fn frame_record(record: &[u8], file: &mut Vec<u8>) -> Result<()> {
    let len = record.len();
    try_grow(file, len + LENGTH_BYTES + 2 * CHECKSUM_BYTES)?;
    for part in [&(len as u64).to_le_bytes(), record] {
        file.extend_from_slice(part);
        file.extend(Checksum::of(part).masked().to_le_bytes());
    }
    Ok(())
}

/// Each packer writes into a buffer, which is emptied into the file.
enum Packer {
    None,
    Zlib(ZlibEncoder<Vec<u8>>),
    Gzip(GzEncoder<Vec<u8>>),
}

/// Writes a file of records, which appears only once it is finished.
pub struct RecordWriter {
    file: NewFile,
    packer: Packer,
    framed: Vec<u8>,
}

impl RecordWriter {
    /// Starts a file.
    pub fn create(name: &[u8], compression: Compression) -> Result<Self> {
        let level = flate2::Compression::default();
        Ok(Self {
            file: NewFile::create(name)?,
            packer: match compression {
                Compression::None => Packer::None,
                Compression::Zlib => Packer::Zlib(ZlibEncoder::new(Vec::new(), level)),
                Compression::Gzip => Packer::Gzip(GzEncoder::new(Vec::new(), level)),
            },
            framed: Vec::new(),
        })
    }

    /// Adds a record.
    pub fn write(&mut self, record: &[u8]) -> Result<()> {
        self.framed.clear();
        frame_record(record, &mut self.framed)?;
        // In pieces, so that the packer's buffer stays small.
        for piece in self.framed.chunks(1 << 20) {
            let (outcome, packed) = match &mut self.packer {
                Packer::None => return self.file.append(&self.framed),
                Packer::Zlib(packer) => (packer.write_all(piece), packer.get_mut()),
                Packer::Gzip(packer) => (packer.write_all(piece), packer.get_mut()),
            };
            outcome.map_err(|error| io_error("packing a record", &error))?;
            self.file.append(packed)?;
            packed.clear();
        }
        Ok(())
    }

    /// Completes the file.
    pub fn finish(mut self) -> Result<()> {
        let rest = match self.packer {
            Packer::None => Ok(Vec::new()),
            Packer::Zlib(packer) => packer.finish(),
            Packer::Gzip(packer) => packer.finish(),
        };
        let rest = rest.map_err(|error| io_error("packing a record", &error))?;
        self.file.append(&rest)?;
        self.file.finish()
    }
}
