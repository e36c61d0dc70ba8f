//! Reading one version of an object, in blocks that are fetched in parallel and ahead of need.

use std::collections::VecDeque;
use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::Shared;
use futures_util::{FutureExt, TryStreamExt};
use lru::LruCache;
use object_store::{GetOptions, ObjectMeta};
use parking_lot::Mutex;

use crate::bucket::Bucket;
use crate::error::{Result, error};
use crate::runtime::{Task, wait};

/// A range of bytes, in the pieces in which it arrives.
type Fetch = Shared<Task<Arc<[Bytes]>>>;

struct State {
    /// By their number.
    blocks: LruCache<u64, Fetch>,
    /// The stretch that the latest reads have covered, one after another.
    streak: Range<u64>,
}

/// Any number of threads may read at once.
pub struct Reader {
    bucket: Arc<Bucket>,
    object: ObjectMeta,
    state: Mutex<State>,
}

impl Reader {
    pub fn new(bucket: Arc<Bucket>, object: ObjectMeta) -> Self {
        // Those under way, and as many that have been read.
        let kept = NonZero::new(2 * bucket.limits.parallel).unwrap_or(NonZero::<usize>::MIN);
        let state = State {
            blocks: LruCache::new(kept),
            streak: 0..0,
        };
        Self {
            bucket,
            object,
            state: Mutex::new(state),
        }
    }

    pub fn size(&self) -> u64 {
        self.object.size
    }

    /// Hands `sink` the bytes from `offset` on, in order: `count` of them unless the object ends.
    pub fn read(
        &self,
        offset: u64,
        count: u64,
        sink: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let wanted = offset..offset.saturating_add(count).min(self.size());
        if wanted.is_empty() {
            return Ok(());
        }
        let size = self.bucket.limits.block_size;
        let Some(horizon) = self.horizon(&wanted) else {
            return (wait(self.fetch(wanted)?)?.iter()).try_for_each(|piece| sink(piece));
        };
        // Held here too, so that other threads' reads cannot cancel them.
        let (mut window, mut unstarted) =
            (VecDeque::new(), wanted.start / size..horizon.div_ceil(size));
        for number in wanted.start / size..wanted.end.div_ceil(size) {
            for later in (&mut unstarted).take(self.bucket.limits.parallel - window.len()) {
                window.push_back(self.block(later)?);
            }
            let Some(block) = window.pop_front() else {
                unreachable!("the horizon is not before the end");
            };
            // The others have probably failed too, and a later read should try afresh.
            let pieces = wait(block).inspect_err(|_| self.state.lock().blocks.clear())?;
            let mut start = number * size;
            for piece in pieces.iter() {
                let within =
                    |place: u64| place.saturating_sub(start).min(piece.len() as u64) as usize;
                sink(&piece[within(wanted.start)..within(wanted.end)])?;
                start += piece.len() as u64;
            }
        }
        Ok(())
    }

    pub fn read_all(&self) -> Result<Vec<u8>> {
        let (size, mut contents) = (self.size(), Vec::new());
        (contents.try_reserve_exact(size as usize))
            .map_err(|_| error!(ResourceExhausted, "no memory for {size} bytes"))?;
        self.read(0, size, &mut |piece| {
            contents.extend_from_slice(piece);
            Ok(())
        })?;
        Ok(contents)
    }

    /// Notes a read, and says up to where blocks are worth fetching: as far ahead as the streak
    /// is long. For a small read at a new place none is, since the next may be anywhere.
    fn horizon(&self, wanted: &Range<u64>) -> Option<u64> {
        let size = self.bucket.limits.block_size;
        let State { blocks, streak } = &mut *self.state.lock();
        let follows = (wanted.start.checked_sub(streak.end)).is_some_and(|gap| gap < size / 4);
        let ahead = if follows {
            wanted.start - streak.start
        } else {
            0
        };
        *streak = wanted.start - ahead..wanted.end;
        let is_worth_it =
            follows || wanted.end - wanted.start >= size || blocks.contains(&(wanted.start / size));
        is_worth_it.then(|| wanted.end.saturating_add(ahead).min(self.size()))
    }

    fn block(&self, number: u64) -> Result<Fetch> {
        let size = self.bucket.limits.block_size;
        let range = number * size..(number * size).saturating_add(size).min(self.size());
        let blocks = &mut self.state.lock().blocks;
        blocks
            .try_get_or_insert(number, || self.fetch(range))
            .cloned()
    }

    fn fetch(&self, range: Range<u64>) -> Result<Fetch> {
        let (bucket, key) = (self.bucket.clone(), self.object.location.clone());
        let expected = range.end - range.start;
        let options = GetOptions {
            range: Some(range.into()),
            // Blocks of two versions must never be mixed.
            if_match: self.object.e_tag.clone(),
            ..GetOptions::default()
        };
        let task = Task::start(async move {
            let body = bucket.store.get_opts(&key, options).await?.into_stream();
            let pieces: Vec<Bytes> = body.try_collect().await?;
            match pieces.iter().map(|piece| piece.len() as u64).sum::<u64>() {
                count if count == expected => Ok(pieces.into()),
                count => Err(error!(
                    DataLoss,
                    "the server sent {count} bytes, not {expected}"
                )),
            }
        });
        Ok(task?.shared())
    }
}
