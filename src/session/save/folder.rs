//! Putting a model in its folder, so that the folder never holds a part of one.

use std::collections::BTreeSet;

use millrace_files::{
    Checkpoint, MergeOptions, Successor, copy, create_folders, delete_file, delete_tree, exchange,
    exists, is_folder, join, list, local_path, name, shown, write,
};
use millrace_proto::{Bytes, MetaGraphDef, SavedModel, decode_or_default};
use millrace_tensor::{Code, Result, bail};
use parking_lot::Mutex;

use super::meta_graph::Export;
use super::source::{EXTRA_ASSETS, KERAS_METADATA, Kept};
use crate::saved_model::{CHECKPOINT, asset_defs, read_model};

const MODEL: &str = "saved_model.pb";
/// It holds a hash of the checkpoint. Loaders do without it.
const FINGERPRINT: &str = "fingerprint.pb";
const TEXT_MODEL: &str = "saved_model.pbtxt";
/// A folder within the model's, where a save works if it cannot work beside it.
const WORKSHOP: &str = ".millrace-save";

/// Ends the listing of a tree whose links form a cycle, which the system would end too.
const MOST_FILES: usize = 1 << 20;

/// Writes the variables as the checkpoint that has the given prefix.
type WriteCheckpoint<'a> = &'a dyn Fn(&[u8]) -> Result<()>;

pub(super) fn replace(
    folder: &[u8],
    export: &Export<'_>,
    write_checkpoint: WriteCheckpoint<'_>,
) -> Result<()> {
    let save = Save {
        folder: name::trimmed(folder),
        export,
        write_checkpoint,
    };
    if let Some(successor) = Successor::begin(folder)? {
        let old = Old::inspect(folder)?;
        save.write_model(&successor.name())?;
        if successor.take_over(&|name| old.owns(name))? {
            // A save in place may have been killed here before.
            _ = delete_tree(join(folder, WORKSHOP));
            return Ok(());
        }
    }
    // Stores have no locks, so only this process's saves can be kept apart.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let old = Old::inspect(folder)?;
    if old.is_model && local_path(folder).is_none() && exchange(folder, folder).is_ok() {
        return save.by_copy_and_exchange(&old);
    }
    save.in_place(&old)
}

/// What a folder holds before the save.
#[derive(Default)]
struct Old {
    is_model: bool,
    /// The model in the binary format, if it can be read.
    file: Option<Bytes>,
    assets: BTreeSet<Vec<u8>>,
}

impl Old {
    /// Fails if the folder is not one to replace.
    fn inspect(folder: &[u8]) -> Result<Self> {
        if !exists(folder)? {
            return Ok(Self::default());
        }
        if !is_folder(folder)? {
            bail!(FailedPrecondition, "it is a file, and not a folder");
        }
        let names = list(folder)?;
        let has = |wanted: &str| names.iter().any(|name| name == wanted.as_bytes());
        if !has(MODEL) && !has(TEXT_MODEL) {
            if !names.is_empty() && !has(WORKSHOP) {
                bail!(
                    FailedPrecondition,
                    "the folder holds no SavedModel but has other files, such as '{}'",
                    shown(&names[0])
                );
            }
            return Ok(Self::default());
        }
        let file = match read_model(folder) {
            Ok((_, file)) => Some(file),
            Err(error) if error.code() == Code::DataLoss => None,
            Err(error) => return Err(error),
        };
        // A damaged model may be replaced too, though its assets then stay.
        let model: SavedModel = decode_or_default(file.clone().unwrap_or_default())?;
        let metas = model.meta_graphs.into_iter().map(decode_or_default);
        let assets = (metas.collect::<Result<Vec<MetaGraphDef>>>()?.iter())
            .flat_map(|meta| asset_defs(meta).unwrap_or_default())
            .map(|asset| join("assets", asset.filename))
            .collect();
        Ok(Self {
            is_model: true,
            file,
            assets,
        })
    }

    /// Whether a file goes with the old model, and so is not one of the user's own.
    fn owns(&self, name: &[u8]) -> bool {
        let is = |own: &str| name == own.as_bytes();
        let of_checkpoint = |rest: &[u8]| rest == b".index" || Checkpoint::is_shard_suffix(rest);
        [MODEL, TEXT_MODEL, FINGERPRINT, KERAS_METADATA]
            .into_iter()
            .any(is)
            || (name.strip_prefix(CHECKPOINT.as_bytes())).is_some_and(of_checkpoint)
            || is_within(WORKSHOP, name)
            || self.assets.contains(name)
    }
}

fn is_within(folder: &str, name: &[u8]) -> bool {
    (name.strip_prefix(folder.as_bytes())).is_some_and(|rest| rest.starts_with(b"/"))
}

struct Save<'a> {
    folder: &'a [u8],
    export: &'a Export<'a>,
    write_checkpoint: WriteCheckpoint<'a>,
}

impl Save<'_> {
    /// Writes every file. The one that makes the folder a model comes last.
    fn write_model(&self, place: &[u8]) -> Result<()> {
        self.write_files(place)?;
        create_folders(join(place, "variables"))?;
        (self.write_checkpoint)(&join(place, CHECKPOINT))?;
        write(join(place, MODEL), &self.export.encoded)
    }

    fn write_files(&self, place: &[u8]) -> Result<()> {
        for (name, contents) in &self.export.files {
            // An extra file that the folder has already is the user's.
            if !(is_within(EXTRA_ASSETS, name) && exists(join(self.folder, name))?) {
                let name = join(place, name);
                name::parent(&name).map_or(Ok(()), create_folders)?;
                contents.write(&name)?;
            }
        }
        Ok(())
    }

    /// For a file system that has no links, but can exchange.
    fn by_copy_and_exchange(&self, old: &Old) -> Result<()> {
        let new = name::temporary_beside(self.folder);
        let saved = self.write_model(&new).and_then(|()| {
            for name in files_below(self.folder, list(self.folder)?)? {
                let (from, to) = (join(self.folder, &name), join(&new, &name));
                if !old.owns(&name) && !exists(&to)? {
                    name::parent(&to).map_or(Ok(()), create_folders)?;
                    copy(from, to)?;
                }
            }
            exchange(&new, self.folder)
        });
        _ = delete_tree(new);
        saved
    }

    /// Where only single files can be replaced in one step.
    fn in_place(&self, old: &Old) -> Result<()> {
        let workshop = join(self.folder, WORKSHOP);
        if old.is_model {
            self.check_same_model(old)?;
            let updated = self.update_variables(&workshop);
            _ = delete_tree(workshop);
            return updated;
        }
        // The workshop tells a later save that these files are a killed one's, and not a user's.
        let clear = || self.clear_unfinished();
        clear()?;
        write(join(&workshop, "started"), b"")?;
        let written = self.write_model(self.folder);
        // A store may have taken the last file although its answer was lost.
        if written.is_ok() || exists(join(self.folder, MODEL)) != Ok(false) || clear().is_ok() {
            _ = delete_tree(workshop);
        }
        written
    }

    /// Empties a folder that has no `saved_model.pb` of what a save writes before that.
    fn clear_unfinished(&self) -> Result<()> {
        for name in ["variables", "assets", KERAS_METADATA] {
            remove(&join(self.folder, name))?;
        }
        remove_temporaries(self.folder)
    }

    /// The checkpoint and the graph cannot change at once, so only one of them may matter.
    fn check_same_model(&self, old: &Old) -> Result<()> {
        let Export {
            encoded,
            equivalent,
            files,
            ..
        } = self.export;
        let mut is_same =
            (old.file.as_deref()).is_some_and(|old| old == encoded || Some(old) == *equivalent);
        for (name, contents) in files.iter().filter(|file| is_within("assets", file.0)) {
            let name = join(self.folder, name);
            is_same = is_same && exists(&name)? && Kept::read(&name)? == *contents;
        }
        if !is_same {
            bail!(
                FailedPrecondition,
                "the folder holds a different model, which cannot be replaced in one step there: \
                 save to a new folder, or delete that one first"
            );
        }
        Ok(())
    }

    fn update_variables(&self, workshop: &[u8]) -> Result<()> {
        remove(workshop)?;
        remove_temporaries(self.folder)?;
        if self.export.saver.is_some() {
            let (new, variables) = (join(workshop, "variables"), join(self.folder, "variables"));
            create_folders(workshop)?;
            (self.write_checkpoint)(&new)?;
            remove(&join(self.folder, FINGERPRINT))?;
            let options = MergeOptions {
                skip_missing: false,
                remove_folders: false,
            };
            let prefix = join(self.folder, CHECKPOINT);
            Checkpoint::merge(&[&new], &prefix, options)?;
            _ = remove_temporaries(&variables);
            _ = Checkpoint::remove_other_shards(&prefix);
        }
        write(join(self.folder, MODEL), &self.export.encoded)?;
        _ = delete_file(join(self.folder, TEXT_MODEL));
        Ok(())
    }
}

/// Deletes a file or a tree, if it is there.
fn remove(name: &[u8]) -> Result<()> {
    match delete_tree(name) {
        Err(undeleted) if undeleted.error.code() != Code::NotFound => Err(undeleted.error),
        _ => Ok(()),
    }
}

/// Deletes the files that a killed process had not finished.
fn remove_temporaries(folder: &[u8]) -> Result<()> {
    if !is_folder(folder)? {
        return Ok(());
    }
    (list(folder)?.iter())
        .filter(|name| name.starts_with(b".millrace-") && name.ends_with(b".tmp"))
        .try_for_each(|name| delete_file(join(folder, name)))
}

/// The files that are among these names within `folder`, or below one of them.
pub(super) fn files_below(folder: &[u8], mut pending: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
    let mut files = Vec::new();
    for _ in 0..MOST_FILES {
        let Some(name) = pending.pop() else {
            return Ok(files);
        };
        let whole = join(folder, &name);
        match is_folder(&whole)? {
            true => pending.extend(list(whole)?.iter().map(|child| join(&name, child))),
            false => files.push(name),
        }
    }
    bail!(
        ResourceExhausted,
        "{} holds more than {MOST_FILES} files",
        shown(folder)
    )
}
