//! What a session keeps of the model that it was loaded from, whose folder may change or vanish.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::sync::Arc;

use millrace_files::{File, NewFile, join, list};
use millrace_graph::{FunctionLibrary, Graph, Node};
use millrace_proto::Bytes;
use millrace_tensor::{Result, ResultExt, bail};
use rustc_hash::FxHasher;

use super::folder::files_below;
use crate::MemoryFolder;

/// Keras 2 needs it to rebuild its layers.
pub(super) const KERAS_METADATA: &str = "keras_metadata.pb";
/// Files that are for a model's users and not for its graph, such as a server's warm-up requests.
pub(super) const EXTRA_ASSETS: &str = "assets.extra";

/// A larger file is not held in memory, and is read in pieces of this size.
const MOST_HELD: u64 = 16 << 20;

pub(crate) struct Source {
    /// `saved_model.pb`, and the part of it that was loaded.
    pub(super) file: Bytes,
    pub(crate) meta_graph: Bytes,
    /// The nodes with which the graph starts, as they were loaded.
    pub(super) nodes: Vec<Arc<Node>>,
    pub(super) functions: FunctionLibrary,
    pub(super) has_checkpoint: bool,
    /// By their names within the folder. Failing to read them fails a save, but not the load.
    pub(super) files: Result<BTreeMap<Vec<u8>, Kept>>,
    /// Keeps the assets of a model that was loaded from memory.
    pub(crate) folder: Option<MemoryFolder>,
}

impl Source {
    /// What is loaded of a graph that was built: nothing.
    pub(super) fn empty() -> Self {
        Self {
            file: Bytes::new(),
            meta_graph: Bytes::new(),
            nodes: Vec::new(),
            functions: FunctionLibrary::default(),
            has_checkpoint: false,
            files: Ok(BTreeMap::new()),
            folder: None,
        }
    }

    pub(crate) fn new(
        folder: &[u8],
        file: Bytes,
        meta_graph: Bytes,
        graph: &Graph,
        has_checkpoint: bool,
    ) -> Self {
        Self {
            file,
            meta_graph,
            nodes: graph.nodes().to_vec(),
            functions: graph.functions().clone(),
            has_checkpoint,
            files: keep_files(folder).within(|| "reading the assets when the model was loaded"),
            folder: None,
        }
    }
}

fn keep_files(folder: &[u8]) -> Result<BTreeMap<Vec<u8>, Kept>> {
    let mut names = list(folder)?;
    let wanted = ["assets", EXTRA_ASSETS, KERAS_METADATA].map(str::as_bytes);
    names.retain(|name| wanted.contains(&&name[..]));
    (files_below(folder, names)?.into_iter())
        .map(|name| Kept::read(&join(folder, &name)).map(|kept| (name, kept)))
        .collect()
}

/// A file's contents as they once were.
#[derive(Clone)]
pub(super) enum Kept {
    Held(Bytes),
    /// An open local file outlives its name. The hash shows whether it has been written since.
    Open(Arc<File>, u64),
}

impl Kept {
    pub(super) fn read(name: &[u8]) -> Result<Self> {
        let file = File::open(name)?;
        if file.size() <= MOST_HELD {
            return Ok(Self::Held(file.read_range(0, file.size())?.into()));
        }
        let hash = read_pieces(&file, |_| Ok(()))?;
        Ok(Self::Open(Arc::new(file), hash))
    }

    /// Makes a file of these contents in a folder that exists.
    pub(super) fn write(&self, name: &[u8]) -> Result<()> {
        let mut copy = NewFile::create(name)?;
        match self {
            Self::Held(bytes) => copy.append(bytes)?,
            Self::Open(file, hash) => {
                if read_pieces(file, |piece| copy.append(piece))? != *hash {
                    let name = file.name();
                    bail!(
                        FailedPrecondition,
                        "the asset {name}, which is too large to be held in memory, has been overwritten"
                    );
                }
            }
        }
        copy.finish()
    }
}

impl PartialEq for Kept {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Held(a), Self::Held(b)) => a == b,
            (Self::Open(_, a), Self::Open(_, b)) => a == b,
            _ => false,
        }
    }
}

/// Returns the file's hash.
fn read_pieces(file: &File, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<u64> {
    let mut hasher = FxHasher::default();
    for offset in (0..file.size()).step_by(MOST_HELD as usize) {
        let piece = file.read_range(offset, MOST_HELD.min(file.size() - offset))?;
        hasher.write(&piece);
        take(&piece)?;
    }
    Ok(hasher.finish())
}
