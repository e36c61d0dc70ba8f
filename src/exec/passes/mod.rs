//! The pass driver, and the passes that know no particular op.

mod editor;
mod freeze;
mod simplify;

use std::cell::RefCell;

pub use editor::Editor;
pub(crate) use freeze::Freezer;
use millrace_tensor::Result;

use crate::{Program, Runtime, Value, Workspace};

/// Looks at the editor's current node, and may change it. An error fails the run, so a rule that
/// meets something invalid should leave it for the kernel to report.
pub type Rule = fn(&mut Editor<'_>) -> Result<()>;

/// The order in which a rewrite visits nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sweep {
    /// Producers first: for a rule that grows a fused node by one consumer at a time.
    Forward,
    /// Consumers first: for a rule that takes the largest pattern that ends at a node.
    Backward,
}

/// A rule that is tried on every node, after simplifying and once the fed shapes are known.
#[derive(Clone, Copy)]
pub struct Rewrite {
    /// The order of the visits.
    pub sweep: Sweep,
    /// What is tried.
    pub rule: Rule,
}

/// What the passes over one program and its bodies share.
pub(crate) struct Planner<'a> {
    runtime: &'a Runtime,
    /// For the kernels that fold constants.
    workspace: Workspace,
    freezer: Option<RefCell<Freezer>>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(runtime: &'a Runtime) -> Self {
        Self {
            runtime,
            workspace: Workspace::default(),
            freezer: None,
        }
    }

    /// Infers shapes, applies each op's own rule and folds constants.
    pub(crate) fn simplify(&self, program: &mut Program) -> Result<()> {
        self.sweep(program, Sweep::Forward, simplify::simplify)
    }

    /// Simplifies again, with the variables that the program does not write as constants.
    /// Its handles must have been folded already, so that its writes can be told apart.
    pub(crate) fn freeze(mut self, program: &mut Program) -> Result<Freezer> {
        self.freezer = Some(RefCell::new(Freezer::new(program)));
        self.simplify(program)?;
        Ok(self.freezer.map(RefCell::into_inner).unwrap_or_default())
    }

    /// Applies the registered rewrites, to a program before its bodies.
    pub(crate) fn rewrite(&self, program: &mut Program) -> Result<()> {
        for rewrite in self.runtime.registry().rewrites() {
            self.sweep(program, rewrite.sweep, rewrite.rule)?;
        }
        for id in program.order.clone() {
            program
                .node_mut(id)
                .bodies
                .iter_mut()
                .try_for_each(|body| self.rewrite(body))?;
        }
        Ok(())
    }

    pub(crate) fn sweep(
        &self,
        program: &mut Program,
        sweep: Sweep,
        mut rule: impl FnMut(&mut Editor<'_>) -> Result<()>,
    ) -> Result<()> {
        if program.is_dataflow {
            return Ok(());
        }
        let backward = sweep == Sweep::Backward;
        let mut visits = program.order.clone();
        if backward {
            visits.reverse();
        }
        let mut order = Vec::with_capacity(visits.len());
        for id in visits {
            follow_replacements(program, id);
            program.collect(id);
            let first = order.len();
            if program.node(id).is_step() {
                rule(&mut Editor::new(self, program, id, &mut order))?;
            }
            order.push(id);
            // What a rule added and then did not use goes at once, to keep use counts true.
            order[first..]
                .iter()
                .rev()
                .for_each(|&id| program.collect(id));
            if backward {
                order[first..].reverse();
            }
        }
        order.retain(|&id| !program.node(id).is_removed());
        if backward {
            order.reverse();
            order
                .iter()
                .for_each(|&id| follow_replacements(program, id));
        }
        program.order = order;
        program.results = program
            .results
            .iter()
            .map(|&result| resolve(program, result))
            .collect();
        Ok(())
    }
}

fn resolve(program: &Program, mut value: Value) -> Value {
    while let Some(replacement) = program.fact(value).replacement {
        value = replacement;
    }
    value
}

fn follow_replacements(program: &mut Program, id: crate::NodeId) {
    for position in 0..program.node(id).inputs.len() {
        program.node_mut(id).inputs[position] = resolve(program, program.node(id).inputs[position]);
    }
}
