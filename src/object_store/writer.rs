//! Writing an object, which appears whole or not at all.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use object_store::multipart::PartId;
use object_store::path::Path;
use object_store::{MultipartId, ObjectStoreExt};

use crate::bucket::Bucket;
use crate::error::{Error, Result, error};
use crate::reader::Reader;
use crate::runtime::{Task, run, wait};

/// An upload may have 10,000 parts, so their size doubles after each such number of them.
const PARTS_OF_ONE_SIZE: usize = 1000;

/// The largest part that the stores accept.
const LARGEST_PART: usize = 5 << 30;

/// An upload is often given up because the server is gone, so this is not waited for long.
const TIME_TO_ABORT: Duration = Duration::from_secs(1);

/// An upload in parts. Dropped before it is complete, it asks the server to discard them.
struct Upload {
    bucket: Arc<Bucket>,
    key: Path,
    id: MultipartId,
    sent: Vec<PartId>,
    sending: VecDeque<Task<PartId>>,
    is_complete: bool,
}

impl Upload {
    fn start(bucket: &Arc<Bucket>, key: &Path) -> Result<Self> {
        let (client, path) = (bucket.clone(), key.clone());
        Ok(Self {
            id: run(async move { Ok(client.store.create_multipart(&path).await?) })?,
            bucket: bucket.clone(),
            key: key.clone(),
            sent: Vec::new(),
            sending: VecDeque::new(),
            is_complete: false,
        })
    }

    fn part_count(&self) -> usize {
        self.sent.len() + self.sending.len()
    }

    fn handles(&self) -> (Arc<Bucket>, Path, MultipartId) {
        (self.bucket.clone(), self.key.clone(), self.id.clone())
    }

    fn send(&mut self, part: Vec<u8>) -> Result<()> {
        self.wait_until_at_most(self.bucket.limits.parallel - 1)?;
        let ((bucket, key, id), index) = (self.handles(), self.part_count());
        self.sending.push_back(Task::start(async move {
            Ok(bucket.store.put_part(&key, &id, index, part.into()).await?)
        })?);
        Ok(())
    }

    fn wait_until_at_most(&mut self, under_way: usize) -> Result<()> {
        while self.sending.len() > under_way
            && let Some(oldest) = self.sending.pop_front()
        {
            self.sent.push(wait(oldest)?);
        }
        Ok(())
    }

    fn complete(mut self) -> Result<()> {
        self.wait_until_at_most(0)?;
        let ((bucket, key, id), parts) = (self.handles(), take(&mut self.sent));
        run(async move {
            let request = bucket.store.complete_multipart(&key, &id, parts);
            bucket.change(&key, request).await
        })?;
        self.is_complete = true;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if !self.is_complete {
            self.sending.clear();
            let (bucket, key, id) = self.handles();
            _ = run(async move {
                let request = bucket.store.abort_multipart(&key, &id);
                Ok(tokio::time::timeout(TIME_TO_ABORT, request).await)
            });
        }
    }
}

/// The file's contents are those of `earlier`, then of `upload`, then of `buffer`.
pub struct Writer {
    bucket: Arc<Bucket>,
    key: Path,
    /// Objects cannot grow, so one that is added to is read and written again.
    earlier: Option<Reader>,
    upload: Option<Upload>,
    buffer: Vec<u8>,
    length: u64,
    is_published: bool,
    /// Whether what was published is too large to have stayed in the buffer.
    is_only_in_store: bool,
    /// After a failure some bytes are missing, and the object must never appear.
    failure: Option<Error>,
}

impl Writer {
    /// A writer that replaces `key`, or with `earlier` adds to it.
    pub fn new(bucket: Arc<Bucket>, key: Path, earlier: Option<Reader>) -> Self {
        Self {
            bucket,
            key,
            length: earlier.as_ref().map_or(0, Reader::size),
            is_published: earlier.is_some(),
            earlier,
            upload: None,
            buffer: Vec::new(),
            is_only_in_store: false,
            failure: None,
        }
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.attempt(&mut |writer| {
            if bytes.is_empty() {
                return Ok(());
            }
            if take(&mut writer.is_only_in_store) {
                writer.earlier = Some(writer.published()?);
            }
            if let Some(earlier) = writer.earlier.take() {
                earlier.read(0, earlier.size(), &mut |piece| writer.push(piece))?;
            }
            writer.is_published = false;
            writer.length += bytes.len() as u64;
            writer.push(bytes)
        })
    }

    /// Makes all that has been written the object's contents.
    pub fn publish(&mut self) -> Result<()> {
        self.attempt(&mut |writer| {
            if writer.is_published {
                return Ok(());
            }
            if let Some(mut upload) = writer.upload.take() {
                upload.send(take(&mut writer.buffer))?;
                upload.complete()?;
                writer.is_only_in_store = true;
            } else {
                let (bucket, key) = (writer.bucket.clone(), writer.key.clone());
                let contents = Bytes::copy_from_slice(&writer.buffer).into();
                run(async move { bucket.change(&key, bucket.store.put(&key, contents)).await })?;
            }
            writer.is_published = true;
            Ok(())
        })
    }

    fn attempt(&mut self, step: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<()> {
        // It stays if the step panics.
        let unfinished = error!(Internal, "an earlier write did not finish");
        let outcome = match self.failure.replace(unfinished) {
            Some(earlier) => Err(earlier),
            None => step(self),
        };
        self.failure = outcome.clone().err();
        if outcome.is_err() {
            (self.upload, self.buffer) = (None, Vec::new());
        }
        outcome
    }

    fn published(&self) -> Result<Reader> {
        let (bucket, key) = (self.bucket.clone(), self.key.clone());
        let object = run(async move { bucket.head(&key).await })?
            .filter(|object| object.size == self.length)
            .ok_or_else(|| error!(FailedPrecondition, "it was replaced while it was written"))?;
        Ok(Reader::new(self.bucket.clone(), object))
    }

    /// A full part is sent only when more follows, so the last one is never empty.
    fn push(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            if self.buffer.len() == self.part_size() {
                let upload = match &mut self.upload {
                    Some(upload) => upload,
                    none => none.insert(Upload::start(&self.bucket, &self.key)?),
                };
                upload.send(take(&mut self.buffer))?;
            }
            let room = self.part_size() - self.buffer.len();
            let (now, later) = bytes.split_at(room.min(bytes.len()));
            let needed = if self.upload.is_some() {
                room
            } else {
                now.len()
            };
            (self.buffer.try_reserve(needed))
                .map_err(|_| error!(ResourceExhausted, "no memory for {needed} bytes"))?;
            self.buffer.extend_from_slice(now);
            bytes = later;
        }
        Ok(())
    }

    fn part_size(&self) -> usize {
        let doublings = self.upload.as_ref().map_or(0, Upload::part_count) / PARTS_OF_ONE_SIZE;
        (self.bucket.limits.part_size << doublings.min(10)).min(LARGEST_PART)
    }
}
