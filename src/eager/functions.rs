//! The functions of a context.

use std::sync::Arc;

use millrace_graph::Function;
use millrace_tensor::{Result, bail, error};

use crate::Context;

impl Context {
    /// Makes a function callable by its name. The same function may be added again, and must then
    /// be removed as often; a different one of that name is refused.
    pub fn add_function(&self, function: Arc<Function>) -> Result<()> {
        function.signature()?;
        let (runtime, name) = (&self.engine.runtime, function.name().clone());
        let mut uses = self.function_uses.lock();
        let mut library = runtime.library();
        library.add(function, runtime.registry().ops())?;
        runtime.use_library(&library);
        *uses.entry(name).or_default() += 1;
        Ok(())
    }

    /// Undoes one [`Context::add_function`]. After the last, the name is free for another function.
    pub fn remove_function(&self, name: &str) -> Result<()> {
        if self.cluster().is_some() {
            // A queued op in a cluster looks its function up only when its turn comes. Any error
            // stays with the executor.
            _ = self.executor().wait();
        }
        let mut uses = self.function_uses.lock();
        let Some(count) = uses.get_mut(name) else {
            bail!(InvalidArgument, "there is no function '{name}' to remove");
        };
        *count -= 1;
        if *count > 0 {
            return Ok(());
        }
        uses.remove(name);
        let mut library = self.engine.runtime.library();
        library.remove(name)?;
        self.engine.runtime.replace_library(library);
        self.derived.clear();
        if let Some(cluster) = self.cluster() {
            cluster.forget_function(name);
        }
        // Any plan may have inlined it.
        self.engine.keep_kernels(|kernel| !kernel.is_planned());
        Ok(())
    }

    /// The function called `name`.
    pub fn function(&self, name: &str) -> Result<Arc<Function>> {
        (self.engine.runtime.library().get(name).cloned())
            .ok_or_else(|| error!(NotFound, "the context has no function '{name}'"))
    }
}
