//! Reading a file from start to end, and unpacking it on the way.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use millrace_tensor::{Error, Result, ResultExt, bail, error, try_grow};

use crate::File;

const BUFFER_BYTES: usize = 1 << 16;

/// How much of a remote file is fetched at a time.
const REMOTE_BYTES: u64 = 4 << 20;

/// The longest string, record or line that compressed data may unpack to. A few kilobytes can stand
/// for any amount.
const MAX_UNPACKED: u64 = 1 << 30;

/// Refuses a string, record or line of compressed data that unpacks to `len` bytes or more.
pub fn check_unpacked(len: u64) -> Result<()> {
    if len > MAX_UNPACKED {
        bail!(
            ResourceExhausted,
            "the decompressed data is too large; the limit is {MAX_UNPACKED} bytes"
        );
    }
    Ok(())
}

/// How a whole file is packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Compression {
    None,
    Zlib,
    Gzip,
}

impl Compression {
    /// Reads a `compression_type` operand.
    pub fn from_name(name: &[u8]) -> Result<Self> {
        Ok(match name {
            b"" => Self::None,
            b"ZLIB" => Self::Zlib,
            b"GZIP" => Self::Gzip,
            _ => bail!(
                InvalidArgument,
                "Unsupported compression_type '{}': it must be GZIP, ZLIB or empty",
                name.escape_ascii()
            ),
        })
    }
}

/// The unpacked bytes of a file, in order.
pub struct Stream {
    reader: BufReader<Box<dyn Read + Send>>,
    name: String,
    position: u64,
    is_packed: bool,
}

impl Stream {
    /// Opens a file at an offset into its unpacked bytes, which may be past their end.
    pub fn open(name: &[u8], compression: Compression, offset: u64) -> Result<Self> {
        let file = File::open(name)?;
        let (name, size) = (file.name().to_owned(), file.size());
        let fetched = match file.is_remote() {
            true => size.clamp(1, REMOTE_BYTES) as usize,
            false => BUFFER_BYTES,
        };
        let is_packed = compression != Compression::None && size > 0;
        let position = if is_packed { 0 } else { offset.min(size) };
        let source = BufReader::with_capacity(fetched, Cursor { file, position });
        let reader: Box<dyn Read + Send> = match compression {
            Compression::Zlib if is_packed => Box::new(ZlibDecoder::new(source)),
            Compression::Gzip if is_packed => Box::new(MultiGzDecoder::new(source)),
            _ => Box::new(source),
        };
        let mut stream = Self {
            reader: BufReader::with_capacity(BUFFER_BYTES, reader),
            name,
            position,
            is_packed,
        };
        stream.pass(offset - position, None)?;
        Ok(stream)
    }

    /// The file's name, for messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The offset of the next byte.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Appends the next `len` bytes to `bytes`, or as many as there are. Memory is taken as they
    /// arrive, so `len` need not be trusted.
    pub fn read(&mut self, len: u64, bytes: &mut Vec<u8>) -> Result<()> {
        self.pass(len, Some(bytes))
    }

    /// Replaces `line` with the next line, without its end or any carriage return. It gives
    /// `false` after the last.
    pub fn read_line(&mut self, line: &mut Vec<u8>) -> Result<bool> {
        line.clear();
        loop {
            let available = self.fill()?;
            let end = available.iter().position(|&byte| byte == b'\n');
            let len = end.map_or(available.len(), |end| end + 1);
            self.read(len as u64, line)?;
            if end.is_some() || len == 0 {
                line.retain(|byte| !b"\r\n".contains(byte));
                return Ok(end.is_some() || !line.is_empty());
            }
        }
    }

    fn pass(&mut self, mut len: u64, mut kept: Option<&mut Vec<u8>>) -> Result<()> {
        while len > 0 {
            let count = len.min(self.fill()?.len() as u64) as usize;
            if count == 0 {
                break;
            }
            if let Some(kept) = &mut kept {
                if self.is_packed {
                    check_unpacked((kept.len() + count) as u64).within(|| &self.name)?;
                }
                try_grow(kept, count).within(|| &self.name)?;
                kept.extend_from_slice(&self.reader.buffer()[..count]);
            }
            self.reader.consume(count);
            self.position += count as u64;
            len -= count as u64;
        }
        Ok(())
    }

    fn fill(&mut self) -> Result<&[u8]> {
        (self.reader.fill_buf()).map_err(|error| read_error(&self.name, error))
    }
}

struct Cursor {
    file: File,
    position: u64,
}

impl Read for Cursor {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        let count = (self.file.read_some(self.position, target)).map_err(io::Error::other)?;
        self.position += count as u64;
        Ok(count)
    }
}

/// An error that is not the file system's comes from unpacking.
fn read_error(name: &str, error: io::Error) -> Error {
    (error.downcast())
        .unwrap_or_else(|error| error!(DataLoss, "{name} cannot be unpacked: {error}"))
}

#[cfg(test)]
mod tests {
    use millrace_tensor::Code;

    use super::*;
    use crate::RecordWriter;

    #[test]
    fn only_what_is_unpacked_has_a_limit() {
        let refusal = Err(Code::ResourceExhausted);
        for (compression, expected) in [
            (Compression::None, Ok(())),
            (Compression::Zlib, refusal),
            (Compression::Gzip, refusal),
        ] {
            let name = b"ram://near-the-limit";
            let mut writer = RecordWriter::create(name, compression).unwrap();
            writer.write(b"record").unwrap();
            writer.finish().unwrap();

            // As if all but four bytes had been read. The pages are never touched.
            let mut bytes = vec![0; MAX_UNPACKED as usize + 1];
            bytes.truncate(MAX_UNPACKED as usize - 4);
            let mut stream = Stream::open(name, compression, 0).unwrap();
            stream.read(4, &mut bytes).unwrap();
            let outcome = stream.read(1, &mut bytes);
            assert_eq!(outcome.map_err(|error| error.code()), expected);
        }
    }
}
