//! Writing a session as a SavedModel.

mod folder;
mod meta_graph;
mod options;
mod saver;
mod source;
mod wire;

use std::sync::Arc;

use millrace_exec::{Callable, Runtime, Workspace};
use millrace_files::{Access, name};
use millrace_tensor::{Result, ResultExt, Tensor, ensure};

use self::meta_graph::Export;
pub use self::options::{SaveOptions, Signature};
pub(crate) use self::source::Source;
use crate::Session;

impl Session {
    /// Writes the graph as this session has seen it, with the current variables, to `folder`. However
    /// the save ends, the folder holds what it held before or the whole of the new model.
    pub fn save_model(&self, folder: &[u8], options: &SaveOptions) -> Result<()> {
        ensure!(!folder.is_empty(), "the folder's name is empty");
        if self.remote.is_some() {
            millrace_tensor::bail!(Unimplemented, "a remote session cannot be saved as a model");
        }
        self.check_open()?;
        // The saver runs under the folder's lock, so it must not pause for a fork.
        let _inside = millrace_compute::host::enter();
        let graph = self.with_graph(millrace_graph::Graph::fork);
        let export = Export::new(graph, self.source.as_deref(), options)?;
        let write_checkpoint = |prefix: &[u8]| {
            let Some(saver) = &export.saver else {
                return Ok(());
            };
            let (feeds, targets) = ([saver.prefix], [saver.save]);
            let runtime = self.runtime_to_save(prefix)?;
            Callable::from_graph(&runtime, &export.graph, &feeds, &[], &targets)?.run(
                &runtime,
                &Default::default(),
                &mut Workspace::default(),
                &[&Tensor::string(prefix)?],
                &mut Vec::new(),
            )
        };
        folder::replace(folder, &export, &write_checkpoint)
            .within(|| format!("saving to {}", String::from_utf8_lossy(folder)))
    }

    /// The saver is a part of the model. An untrusted one may write only beside its checkpoint.
    fn runtime_to_save(&self, prefix: &[u8]) -> Result<Runtime> {
        let mut folders = self.runtime.confinement().cloned();
        if let Some((folders, beside)) = folders.as_mut().zip(name::parent(prefix)) {
            Arc::make_mut(folders).allow(beside, Access::Write)?;
        }
        Ok(Runtime::clone(&self.runtime).confined_to(folders))
    }
}
