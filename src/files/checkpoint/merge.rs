//! Joining checkpoints that were written apart, without copying their elements.

use millrace_proto::BundleEntryProto;
use millrace_tensor::{Result, bail, ensure};

use super::bundle::{Bundle, index_name, shard_name};
use super::publish::Destination;
use super::write::Index;
use super::{Checkpoint, decode};
use crate::write::create_folders_for;
use crate::{File, delete_file, delete_folder, exists, name, rename};

/// The choices of [`Checkpoint::merge`].
#[derive(Clone, Copy)]
pub struct MergeOptions {
    /// Whether to pass over parts that do not exist.
    pub skip_missing: bool,
    /// Whether to remove the parts' folders if that leaves them empty.
    pub remove_folders: bool,
}

impl Checkpoint {
    /// Makes the shards of `parts` those of a checkpoint with the prefix `whole`. Nothing moves
    /// until every part has been checked, and an older checkpoint stays whole until the new one is.
    pub fn merge(parts: &[&[u8]], whole: &[u8], options: MergeOptions) -> Result<()> {
        let (mut index, mut shards) = (Index::default(), Vec::new());
        for &part in parts {
            if exists(index_name(part))? {
                add_part(part, &mut index, &mut shards)?;
            } else {
                let part = part.escape_ascii();
                ensure!(
                    options.skip_missing,
                    "there is no checkpoint {part} to merge"
                );
            }
        }
        ensure!(
            !shards.is_empty(),
            "none of the checkpoints to merge exists"
        );
        let index_file = index_name(whole);
        create_folders_for(&index_file)?;
        let destination = Destination::new(whole, shards.len() as i32)?;
        destination.publish(&index, || {
            for (id, shard) in (0..).zip(&shards) {
                rename(shard, destination.shard(id))?;
            }
            // The old indexes go first, since the new one may have the name of one of them.
            parts
                .iter()
                .for_each(|part| _ = delete_file(index_name(part)));
            Ok(())
        })?;
        for part in parts.iter().filter(|_| options.remove_folders) {
            _ = name::parent(&index_name(part)).map(delete_folder);
        }
        Ok(())
    }
}

fn add_part(prefix: &[u8], index: &mut Index, shards: &mut Vec<Vec<u8>>) -> Result<()> {
    let (part, first) = (Bundle::open(prefix)?, shards.len() as i32);
    for id in 0..part.shard_count {
        let name = shard_name(prefix, id, part.shard_count);
        ensure!(
            !shards.contains(&name),
            "{} is merged twice",
            prefix.escape_ascii()
        );
        File::open(&name)?;
        shards.push(name);
    }
    for (key, value) in part.index.entries().filter(|(key, _)| !key.is_empty()) {
        let mut entry: BundleEntryProto = decode(value)?;
        if entry.slices.is_empty() {
            if !(0..part.shard_count).contains(&entry.shard_id) {
                let (prefix, id) = (prefix.escape_ascii(), entry.shard_id);
                bail!(
                    DataLoss,
                    "the index of {prefix} names a shard {id} that it lacks"
                );
            }
            entry.shard_id += first;
        }
        index.add(key, entry)?;
    }
    Ok(())
}
