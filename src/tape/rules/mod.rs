//! The rule of every built-in op, a file for each family.

mod array;
mod containers;
mod flow;
mod image;
mod linalg;
mod marks;
mod math;
mod nn;
mod ragged;
mod random;
mod signal;
mod sizes;
mod sparse;

use millrace_graph::{Attrs, FunctionLibrary};
use millrace_tensor::{Result, error};
use once_cell::sync::Lazy;

use crate::{Rule, Rules};

/// The rule for an op with these attributes, or the error that names it.
pub fn rule_for(op: &str, _attrs: &Attrs, _functions: &FunctionLibrary) -> Result<&'static Rule> {
    (rules().get(op)).ok_or_else(|| error!(NotFound, "No gradient defined for op: {op}"))
}

/// The rules of the built-in ops.
pub fn rules() -> &'static Rules {
    static RULES: Lazy<Rules> = Lazy::new(|| {
        let mut rules = Rules::default();
        array::register(&mut rules);
        containers::register(&mut rules);
        flow::register(&mut rules);
        image::register(&mut rules);
        linalg::register(&mut rules);
        marks::register(&mut rules);
        math::register(&mut rules);
        nn::register(&mut rules);
        ragged::register(&mut rules);
        random::register(&mut rules);
        signal::register(&mut rules);
        sparse::register(&mut rules);
        rules
    });
    &RULES
}
