//! A SavedModel whose files are in the caller's memory.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use millrace_files::{delete_tree, join, shown, write};
use millrace_tensor::{Result, ensure};

use crate::Session;

/// A folder of its own in `ram://`, which is deleted when this is dropped.
pub struct MemoryFolder(Vec<u8>);

impl MemoryFolder {
    /// Copies files, each given by its name within the folder and its contents.
    pub fn new(files: &[(&[u8], &[u8])]) -> Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let folder = Self(format!("ram://millrace-model-{}", NEXT.fetch_add(1, Relaxed)).into());
        for (index, &(name, contents)) in files.iter().enumerate() {
            let mut parts = name.split(|&byte| byte == b'/');
            ensure!(
                !parts.any(|part| matches!(part, b"" | b"." | b"..")),
                "'{}' is not a name within a model's folder, such as 'variables/variables.index'",
                shown(name)
            );
            ensure!(
                files[..index].iter().all(|(earlier, _)| *earlier != name),
                "the file '{}' is given twice",
                shown(name)
            );
            write(join(&folder.0, name), contents)?;
        }
        Ok(folder)
    }

    /// Where to load the model from.
    pub fn name(&self) -> &[u8] {
        &self.0
    }

    /// Leaves the assets to the session that was loaded from here, whose ops may read them later.
    pub fn hand_to(self, session: &mut Session) {
        // A model without variables has no such folder.
        _ = delete_tree(join(&self.0, "variables"));
        _ = millrace_files::delete_file(join(&self.0, "saved_model.pb"));
        if let Some(source) = &mut session.source {
            source.folder = Some(self);
        }
    }
}

impl Drop for MemoryFolder {
    fn drop(&mut self) {
        // It fails only if no file was written.
        _ = delete_tree(&self.0);
    }
}
