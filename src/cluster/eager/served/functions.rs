//! The functions that a client registers and removes.

use std::sync::Arc;

use millrace_graph::Function;
use millrace_tensor::{Result, bail};

use super::{Served, onednn};
use crate::messages::eager::RegisterFunctionOp;

impl Served {
    pub(super) fn register(&self, registration: &RegisterFunctionOp) -> Result<()> {
        let ops = self.runtime.registry().ops();
        let mut function = Function::from_encoded(registration.function_def.clone())?;
        if registration.is_component_function {
            function = onednn::undo(function, ops)?;
        }
        function.signature()?;
        let name = function.name().clone();
        let mut uses = self.function_uses.lock();
        let mut library = self.runtime.library();
        // Those that only came along with another have no claim to their names.
        let is_replaced = !uses.contains_key(&name) && library.remove(&name).is_ok();
        library.add(Arc::new(function), ops)?;
        // A component brings optimised forms of the functions that it calls, under their old names.
        for encoded in registration.library.iter().flat_map(|each| &each.function) {
            let called = Function::from_encoded(encoded.clone())?;
            if library.get(called.name()).is_none() {
                library.add(Arc::new(called), ops)?;
            }
        }
        *uses.entry(name.clone()).or_default() += 1;
        if is_replaced {
            self.runtime.replace_library(library);
            self.member.forget_function(&name);
        } else {
            self.runtime.use_library(&library);
            self.member.closures.clear();
        }
        Ok(())
    }

    pub(super) fn remove(&self, name: &str) -> Result<()> {
        let mut uses = self.function_uses.lock();
        let Some(count) = uses.get_mut(name) else {
            bail!(InvalidArgument, "there is no function '{name}' to remove");
        };
        *count -= 1;
        if *count == 0 {
            uses.remove(name);
            let mut library = self.runtime.library();
            library.remove(name)?;
            self.runtime.replace_library(library);
            self.member.forget_function(name);
        }
        Ok(())
    }
}
