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
pub use flow::{FlowCache, forward_form, symbolic_gradient};
pub(crate) use flow::{Nest, repeat_as_while};

/// The rule for an op with these attributes, or the error that names it.
pub fn rule_for(op: &str, attrs: &Attrs, functions: &FunctionLibrary) -> Result<&'static Rule> {
    let own = (rules().get(op)).or_else(|| functions.get(op).map(|_| &flow::CALL));
    // Python marks every call, for a gradient that means the same as ours.
    let custom =
        (attrs.get("_gradient_op_type")).filter(|_| !own.is_some_and(Rule::calls_functions));
    if custom.is_none() {
        return own.ok_or_else(|| error!(NotFound, "No gradient defined for op: {op}"));
    }
    let custom = attrs.string("_gradient_op_type")?;
    let saved = functions.registered_gradient(custom).map(|_| &flow::SAVED);
    saved.or_else(|| rules().get(custom)).ok_or_else(|| {
        error!(
            NotFound,
            "No gradient defined for op: {op}, whose custom gradient {custom} was not saved"
        )
    })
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
