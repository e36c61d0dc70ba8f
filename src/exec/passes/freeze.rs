//! Which variables a program may treat as constants, and whether they still are.

use std::sync::Arc;

use millrace_tensor::DType;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Constant, Handle, Program, Variable};

/// The variables that one program reads and does not write, by address.
#[derive(Default)]
pub(crate) struct Freezer {
    /// `None` if the program may write any variable.
    written: Option<FxHashSet<usize>>,
    frozen: FxHashMap<usize, (Arc<Variable>, Constant)>,
    /// Those that others keep writing, with the version last seen.
    restless: FxHashMap<usize, (Arc<Variable>, u64)>,
}

impl Freezer {
    pub(super) fn new(program: &Program) -> Self {
        let mut written = FxHashSet::default();
        Self {
            written: find_writes(program, &mut written).map(|()| written),
            ..Self::default()
        }
    }

    pub(super) fn freeze(&mut self, handle: &Constant) -> Option<Constant> {
        let (address, variable) = variable_of(handle)?;
        if self.written.as_ref()?.contains(&address) || self.restless.contains_key(&address) {
            return None;
        }
        if let Some((_, constant)) = self.frozen.get(&address) {
            return Some(constant.clone());
        }
        let Some(constant) = variable.freeze() else {
            let version = variable.version();
            self.restless.insert(address, (variable, version));
            return None;
        };
        self.frozen.insert(address, (variable, constant.clone()));
        Some(constant)
    }

    /// Whether every frozen variable still has the value that was planned with.
    pub(crate) fn still_holds(&self) -> bool {
        self.frozen
            .values()
            .all(|(variable, constant)| variable.is_frozen_as(constant))
    }

    /// Whether some variable would have been frozen but for other runs' writes.
    pub(crate) fn has_restless(&self) -> bool {
        !self.restless.is_empty()
    }

    /// Whether those writes have stopped since the last call. If so, planning again freezes them.
    pub(crate) fn has_settled(&mut self) -> bool {
        let mut settled = self.has_restless();
        for (variable, seen) in self.restless.values_mut() {
            let version = variable.version();
            settled &= std::mem::replace(seen, version) == version && variable.is_initialized();
        }
        if settled {
            self.restless
                .values()
                .for_each(|(variable, _)| variable.forgive());
        }
        settled
    }
}

fn variable_of(handle: &Constant) -> Option<(usize, Arc<Variable>)> {
    let variable = handle
        .tensor()
        .ok()?
        .object::<Handle>()
        .ok()?
        .share::<Variable>()?;
    Some((Arc::as_ptr(&variable).addr(), variable))
}

/// Collects the variables that may be written; `None` if they cannot be told.
fn find_writes(program: &Program, written: &mut FxHashSet<usize>) -> Option<()> {
    for (_, node) in program.nodes() {
        if node.has_hidden_calls() {
            return None;
        }
        node.bodies()
            .iter()
            .try_for_each(|body| find_writes(body, written))?;
        if node.bodies().is_empty() && !node.definition().is_some_and(|op| op.spares_variables) {
            for &input in node
                .inputs()
                .iter()
                .filter(|&&v| program.dtype(v) == DType::Resource)
            {
                written.extend(variable_of(program.constant(input)?).map(|(address, _)| address));
            }
        }
    }
    Some(())
}
