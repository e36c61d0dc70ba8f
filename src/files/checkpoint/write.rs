//! Writing the format V2, with one shard.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};

use millrace_proto::{BundleEntryProto, BundleHeaderProto, Message, shape_to_proto};
use millrace_tensor::{DType, Result, Shape, Tensor, bail, ensure};

use super::bundle::index_name;
use super::publish::Destination;
use super::slice::{Region, Slice};
use super::{Checkpoint, SliceSpec, contents, table, version};
use crate::NewFile;
use crate::write::create_folders_for;

/// A tensor to save, or a slice of one.
pub struct Saved<'a> {
    pub(super) name: &'a [u8],
    pub(super) whole: Shape,
    pub(super) slice: Slice,
    pub(super) tensor: &'a Tensor,
}

impl<'a> Saved<'a> {
    /// With a spec, `tensor` is that slice of the tensor that has the name.
    pub fn new(name: &'a [u8], spec: Option<SliceSpec>, tensor: &'a Tensor) -> Result<Self> {
        let (shown, dtype) = (name.escape_ascii(), tensor.dtype());
        // Such keys are the header's and the slices'.
        ensure!(
            name.first().is_some_and(|&byte| byte != 0),
            "a saved tensor cannot have the name '{shown}'"
        );
        if dtype.size().is_none() && dtype != DType::String {
            bail!(
                Unimplemented,
                "the {dtype} tensor '{shown}' cannot be saved"
            );
        }
        let (whole, slice) = match spec {
            Some(spec) => {
                let wanted = spec.slice_shape()?;
                ensure!(
                    wanted == *tensor.shape(),
                    "the slice of '{shown}' has shape {wanted}, but its tensor has shape {}",
                    tensor.shape()
                );
                (spec.shape, spec.slice)
            }
            None => (tensor.shape().clone(), Slice::whole(tensor.rank())),
        };
        Ok(Self {
            name,
            whole,
            slice,
            tensor,
        })
    }
}

/// The entries of an index that is being made.
#[derive(Default)]
pub(super) struct Index(BTreeMap<Vec<u8>, BundleEntryProto>);

impl Index {
    /// A key may come again only to list more slices of its tensor.
    pub(super) fn add(&mut self, key: &[u8], mut entry: BundleEntryProto) -> Result<()> {
        match self.0.entry(key.to_vec()) {
            Vacant(place) => drop(place.insert(entry)),
            Occupied(mut place) => {
                let (old, key) = (place.get_mut(), key.escape_ascii());
                ensure!(
                    !old.slices.is_empty() && !entry.slices.is_empty(),
                    "the key '{key}' would be in the checkpoint twice"
                );
                ensure!(
                    (old.dtype, &old.shape) == (entry.dtype, &entry.shape),
                    "the slices of '{key}' disagree about its type or shape"
                );
                old.slices.append(&mut entry.slices);
            }
        }
        Ok(())
    }

    pub(super) fn write(&self, prefix: &[u8], num_shards: i32) -> Result<NewFile> {
        let header = BundleHeaderProto {
            num_shards,
            version: Some(version()),
            ..BundleHeaderProto::default()
        };
        let entries = (self.0.iter()).map(|(key, entry)| (key.clone(), entry.encode_to_vec()));
        let entries = entries.chain([(Vec::new(), header.encode_to_vec())]);
        table::write(&index_name(prefix), &entries.collect())
    }
}

impl Checkpoint {
    /// Writes a checkpoint, and the folders that it needs. An older one of this prefix stays whole until
    /// the new one is.
    pub fn write(prefix: &[u8], tensors: &[Saved<'_>]) -> Result<()> {
        let destination = Destination::new(prefix, 1)?;
        let name = destination.shard(0);
        create_folders_for(&name)?;
        let (mut shard, mut index, mut offset) = (NewFile::create(name)?, Index::default(), 0);
        for Saved {
            name,
            whole,
            slice,
            tensor,
        } in tensors
        {
            let described = |shape| BundleEntryProto {
                dtype: tensor.dtype().number(),
                shape: Some(shape_to_proto(shape)),
                ..BundleEntryProto::default()
            };
            let (size, checksum) = contents::append(&mut shard, tensor)?;
            let stored = BundleEntryProto {
                offset,
                size: size as i64,
                crc32c: checksum.masked(),
                ..described(tensor.shape())
            };
            offset += stored.size;
            if slice.region(whole)? == Region::whole(whole) {
                index.add(name, stored)?;
            } else {
                let slices = vec![slice.to_proto()];
                index.add(
                    name,
                    BundleEntryProto {
                        slices,
                        ..described(whole)
                    },
                )?;
                index.add(&slice.key(name), stored)?;
            }
        }
        destination.publish(&index, || shard.finish())
    }
}
