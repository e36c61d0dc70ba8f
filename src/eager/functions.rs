//! The functions of a context.

use std::sync::Arc;

use millrace_graph::Function;
use millrace_tensor::{Result, error};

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

    /// Adds a function that a tape has made from others.
    pub(crate) fn add_derived_function(&self, function: Arc<Function>) -> Result<()> {
        let name = function.name().clone();
        self.add_function(function)?;
        self.derived_names.lock().push(name);
        Ok(())
    }

    /// Undoes one [`Context::add_function`]. After the last, the name is free for another function.
    pub fn remove_function(&self, name: &str) -> Result<()> {
        if self.cluster().is_some() {
            // A queued op in a cluster looks its function up only when its turn comes. Any error
            // stays with the executor.
            _ = self.executor().wait();
        }
        if self.release(&[name.into()])? {
            // Recorded calls need the functions that were derived for them.
            self.tapes.if_none(|| {
                let derived = std::mem::take(&mut *self.derived_names.lock());
                // This fails only if the caller has removed one of them.
                _ = self.release(&derived);
            });
        }
        Ok(())
    }

    /// Takes one use from each function, and returns whether any has gone.
    fn release(&self, names: &[Arc<str>]) -> Result<bool> {
        let mut uses = self.function_uses.lock();
        let (mut library, before) = (self.engine.runtime.library(), uses.len());
        let mut outcome = Ok(());
        for name in names {
            match uses.get_mut(name) {
                Some(1) => {
                    uses.remove(name);
                    library.remove(name)?;
                    if let Some(cluster) = self.cluster() {
                        cluster.forget_function(name);
                    }
                }
                Some(count) => *count -= 1,
                None => {
                    outcome = Err(error!(
                        InvalidArgument,
                        "there is no function '{name}' to remove"
                    ))
                }
            }
        }
        let any_gone = uses.len() < before;
        if any_gone {
            self.engine.runtime.replace_library(library);
            self.derived.clear();
            // Any plan may have inlined them.
            self.engine.keep_kernels(|kernel| !kernel.is_planned());
        }
        outcome.map(|()| any_gone)
    }

    /// The function called `name`.
    pub fn function(&self, name: &str) -> Result<Arc<Function>> {
        (self.engine.runtime.library().get(name).cloned())
            .ok_or_else(|| error!(NotFound, "the context has no function '{name}'"))
    }
}
