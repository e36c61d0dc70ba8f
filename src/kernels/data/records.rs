//! The ways to cut a file into records, which datasets and readers share.

use millrace_files::{Compression, Stream};
use millrace_tensor::{Result, Tensor};

/// Gives the next record of one file, after the number that a reader puts into its key.
pub(crate) type Records = Box<dyn FnMut() -> Result<Option<(u64, Tensor)>> + Send>;

/// Lines, numbered from 1.
pub(crate) fn lines(name: &[u8], compression: Compression) -> Result<Records> {
    let (mut stream, mut line, mut number) = (Stream::open(name, compression, 0)?, Vec::new(), 0);
    Ok(Box::new(move || {
        number += 1;
        (stream.read_line(&mut line)?)
            .then(|| Ok((number, Tensor::string(&line)?)))
            .transpose()
    }))
}

/// TFRecords from the offset `start`, numbered by their offsets.
pub(crate) fn tf_records(name: &[u8], compression: Compression, start: u64) -> Result<Records> {
    let (mut stream, mut record) = (Stream::open(name, compression, start)?, Vec::new());
    Ok(Box::new(move || {
        let offset = stream.position();
        (stream.read_record(&mut record)?)
            .then(|| Ok((offset, Tensor::string(&record)?)))
            .transpose()
    }))
}

/// The sizes in bytes of the parts of a file of records of one length.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) header: usize,
    pub(crate) record: usize,
    /// From the start of one record to that of the next; above zero.
    pub(crate) hop: usize,
    pub(crate) footer: usize,
}

impl Layout {
    /// Records, numbered from 0. Bytes are one only if a whole footer could follow them.
    pub(crate) fn records(self, name: &[u8], compression: Compression) -> Result<Records> {
        let mut stream = Stream::open(name, compression, self.header as u64)?;
        let (mut ahead, mut start, mut count) = (Vec::new(), 0usize, 0);
        let span = self.record.saturating_add(self.footer);
        Ok(Box::new(move || {
            if start >= span {
                start -= ahead.drain(..start.min(ahead.len())).len();
            }
            let end = start.saturating_add(span);
            stream.read((end - ahead.len()) as u64, &mut ahead)?;
            if ahead.len() < end {
                return Ok(None);
            }
            let record = Tensor::string(&ahead[start..][..self.record])?;
            (start, count) = (start + self.hop, count + 1);
            Ok(Some((count - 1, record)))
        }))
    }
}
