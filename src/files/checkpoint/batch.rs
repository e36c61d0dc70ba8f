//! Reading many tensors at once.
//!
//! Each read of a remote shard costs a round trip, so small tensors that lie close together there are
//! fetched in one piece.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use millrace_tensor::{Result, Tensor};

use super::bundle::Stored;
use super::{Checkpoint, SliceSpec};
use crate::File;

/// A tensor of this many bytes is worth a read of its own, which needs no second copy.
const LEAST_ALONE: u64 = 8 << 20;

/// The most bytes that are fetched for several tensors.
const LONGEST_SPAN: u64 = 16 << 20;

/// Unwanted bytes between two tensors, up to this many, cost less than another round trip.
const WIDEST_GAP: u64 = 1 << 20;

/// A tensor's name, and the part of it that is wanted.
pub type Wanted<'a> = (&'a [u8], Option<SliceSpec>);

/// Part of a shard.
struct Span {
    file: Arc<File>,
    range: Range<u64>,
}

/// The bytes of a span.
pub(super) struct Fetched<'a> {
    span: &'a Span,
    bytes: Vec<u8>,
}

impl Fetched<'_> {
    pub(super) fn bytes_of(&self, stored: &Stored) -> Option<&[u8]> {
        let start = stored.offset.checked_sub(self.span.range.start)?;
        let rest = self.bytes.get(start as usize..)?;
        (rest.get(..stored.size as usize)).filter(|_| Arc::ptr_eq(&self.span.file, &stored.file))
    }
}

/// The tensors that one task reads, by their positions in the request.
struct Batch {
    members: Vec<usize>,
    span: Option<Span>,
    elements: usize,
}

impl Checkpoint {
    /// Does [`Self::read`] for each tensor. `share` must call its second argument with each number below
    /// its first, and may do that on several threads.
    pub fn read_all(
        &self,
        wanted: &[Wanted<'_>],
        share: impl FnOnce(usize, &(dyn Fn(usize) + Sync)),
    ) -> Result<Vec<Tensor>> {
        let batches = self.batches(wanted)?;
        let (tensors, has_failed) = (vec![OnceLock::new(); wanted.len()], AtomicBool::new(false));
        share(batches.len(), &|task| {
            // A store that is down must not be waited for again and again.
            if !has_failed.load(Relaxed) && !self.read_batch(&batches[task], wanted, &tensors) {
                has_failed.store(true, Relaxed);
            }
        });
        tensors
            .into_iter()
            .filter_map(OnceLock::into_inner)
            .collect()
    }

    /// Stops at the first failure, and says whether there was none.
    fn read_batch(
        &self,
        batch: &Batch,
        wanted: &[Wanted<'_>],
        tensors: &[OnceLock<Result<Tensor>>],
    ) -> bool {
        let fetched = batch.span.as_ref().map(|span| {
            let Range { start, end } = span.range;
            span.file
                .read_range(start, end - start)
                .map(|bytes| Fetched { span, bytes })
        });
        let fetched = fetched.transpose();
        batch.members.iter().all(|&member| {
            let (name, spec) = &wanted[member];
            let read = || match &fetched {
                Ok(fetched) => self.read_part(name, spec.as_ref(), fetched.as_ref()),
                Err(error) => Err(error.clone()),
            };
            let read = || read().map_err(|error| error.within(self.place(name)));
            tensors[member].get_or_init(read).is_ok()
        })
    }

    fn batches(&self, wanted: &[Wanted<'_>]) -> Result<Vec<Batch>> {
        let mut singles = Vec::new();
        for (member, (name, _)) in wanted.iter().enumerate() {
            let elements = self.describe(name)?.1.elements();
            let stored = self
                .format
                .stored_whole(name)
                .map_err(|error| error.within(self.place(name)))?;
            let small =
                stored.filter(|stored| stored.file.is_remote() && stored.size < LEAST_ALONE);
            let span = small.map(
                |Stored {
                     file, offset, size, ..
                 }| Span {
                    file,
                    range: offset..offset + size,
                },
            );
            singles.push(Batch {
                members: vec![member],
                span,
                elements,
            });
        }
        singles.sort_by_key(|single| {
            (single.span.as_ref()).map(|span| (Arc::as_ptr(&span.file), span.range.start))
        });
        let mut batches: Vec<Batch> = Vec::new();
        for single in singles {
            if !batches.last_mut().is_some_and(|last| last.take_in(&single)) {
                batches.push(single);
            }
        }
        // The largest go first, so that no thread is left with one at the end.
        batches.sort_by_key(|batch| Reverse(batch.elements));
        Ok(batches)
    }
}

impl Batch {
    /// Adds a batch that starts no earlier, if it lies close enough.
    fn take_in(&mut self, next: &Self) -> bool {
        let (Some(span), Some(more)) = (&mut self.span, &next.span) else {
            return false;
        };
        let is_close = Arc::ptr_eq(&span.file, &more.file)
            && more.range.start.saturating_sub(span.range.end) <= WIDEST_GAP
            && more.range.end - span.range.start <= LONGEST_SPAN;
        if is_close {
            span.range.end = span.range.end.max(more.range.end);
            self.members.extend(&next.members);
            self.elements += next.elements;
        }
        is_close
    }
}
