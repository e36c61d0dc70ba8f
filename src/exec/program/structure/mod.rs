//! From TensorFlow 1's `Switch`, `Merge` and their kin to branches and loops with bodies, which
//! the passes can rewrite and the flat executor can run.
//!
//! It succeeds for what TensorFlow's own `cond` and `while_loop` build, and for most gradients.
//! At anything else each function here gives `None`, and the program stays as it is.

mod build;
mod regions;
mod schedule;

use crate::{Program, Registry};

/// A program that does what a dataflow program does without being one.
pub(crate) fn structured(registry: &Registry, program: &Program) -> Option<Program> {
    let regions = regions::Regions::new(program)?;
    let schedule = schedule::Schedule::new(program, &regions)?;
    build::build(registry, program, &regions, &schedule)
}
