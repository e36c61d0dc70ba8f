//! Putting a checkpoint in another's place, so that one of them is whole at every moment.
//!
//! The index is replaced in one step, but the shards that the old one reads must not be. Their names
//! include their number, so a new checkpoint of as many shards first appears with an empty one more.
//! That frees the usual names, and a second index returns to them.

use std::fs;

use millrace_tensor::{Code, Error, Result};

use super::Checkpoint;
use super::bundle::{Bundle, shard_name};
use super::write::Index;
use crate::{Access, confinement, copy, delete_file, list, local_path, name, write};

pub(super) struct Destination<'a> {
    prefix: &'a [u8],
    count: i32,
    /// The number of shards of the checkpoint that is there now, or 0.
    old_count: i32,
}

impl<'a> Destination<'a> {
    pub(super) fn new(prefix: &'a [u8], count: i32) -> Result<Self> {
        let old_count = match Bundle::open(prefix) {
            Ok(old) => old.shard_count,
            // The index may be sound, and then its shards must not be written over.
            Err(error) if may_pass(&error) => return Err(error),
            Err(_) => 0,
        };
        Ok(Self {
            prefix,
            count,
            old_count,
        })
    }

    fn first_count(&self) -> i32 {
        self.count + i32::from(self.count == self.old_count)
    }

    /// Where a shard is to be put. No index reads that file.
    pub(super) fn shard(&self, id: i32) -> Vec<u8> {
        shard_name(self.prefix, id, self.first_count())
    }

    /// Calls `place_shards` once there has been room for the index, and makes them the checkpoint.
    pub(super) fn publish(
        &self,
        index: &Index,
        place_shards: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (prefix, count, first_count) = (self.prefix, self.count, self.first_count());
        let first_index = index.write(prefix, first_count)?;
        place_shards()?;
        if first_count == count {
            first_index.finish()?;
            remove_shards(prefix, self.old_count);
            return Ok(());
        }
        write(self.shard(count), b"")?;
        first_index.finish()?;
        for id in 0..count {
            duplicate(&self.shard(id), &shard_name(prefix, id, count))?;
        }
        index.write(prefix, count)?.finish()?;
        remove_shards(prefix, first_count);
        Ok(())
    }
}

/// Whether a failure to read says nothing about the file.
fn may_pass(error: &Error) -> bool {
    use Code::*;
    matches!(
        error.code(),
        Aborted
            | Cancelled
            | DeadlineExceeded
            | Internal
            | ResourceExhausted
            | Unavailable
            | Unknown
    )
}

/// It stops at the first that is missing, since a damaged index may give any number.
fn remove_shards(prefix: &[u8], count: i32) {
    _ = (0..count).try_for_each(|id| delete_file(shard_name(prefix, id, count)));
}

/// Replaces `to`, which nothing reads. A hard link spares the time and the room of a copy.
fn duplicate(from: &[u8], to: &[u8]) -> Result<()> {
    confinement::check(from, Access::Write).and(confinement::check(to, Access::Write))?;
    if let Some((from, to)) = local_path(from).zip(local_path(to))
        && let Ok(old) = fs::symlink_metadata(to)
        && old.is_file()
    {
        _ = fs::set_permissions(from, old.permissions());
        if (fs::remove_file(to).and_then(|()| fs::hard_link(from, to))).is_ok() {
            return Ok(());
        }
    }
    copy(from, to)
}

impl Checkpoint {
    /// Whether a file that has this after a checkpoint's prefix is a shard.
    pub fn is_shard_suffix(suffix: &[u8]) -> bool {
        let masked = (suffix.iter()).map(|&byte| if byte.is_ascii_digit() { b'0' } else { byte });
        masked.eq(*b".data-00000-of-00000")
    }

    /// Deletes the shards of this prefix that its index does not read, which a killed writer leaves.
    pub fn remove_other_shards(prefix: &[u8]) -> Result<()> {
        let ending = format!("{:05}", Bundle::open(prefix)?.shard_count);
        let folder = name::parent(prefix).unwrap_or(b".");
        let base = prefix.rsplit(|&byte| byte == b'/').next().unwrap_or(prefix);
        (list(folder)?.iter())
            .filter(|file| file.strip_prefix(base).is_some_and(Self::is_shard_suffix))
            .filter(|file| !file.ends_with(ending.as_bytes()))
            .try_for_each(|file| delete_file(name::join(folder, file)))
    }
}
