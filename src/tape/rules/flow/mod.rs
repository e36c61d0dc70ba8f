//! Calls, branches and loops.
//!
//! The gradient of an op that runs functions is another such op. It needs values from inside the
//! forward run, and computing them again would draw other random numbers, repeat assignments and
//! read variables too late. So the forward op is extended to return them: in a graph when a gradient
//! asks for them, and under a tape before the op runs, by [`forward_form`].

mod body;
mod branches;
mod cache;
mod custom;
mod frames;
mod loops;
mod saving;
mod site;
mod switch;
mod symbolic;
mod taped;

use std::sync::Arc;

use millrace_tensor::Result;

use crate::Kept::{Inputs, Outputs};
use crate::{Backward, Rule, Rules, Term};
pub use cache::FlowCache;
pub(crate) use cache::Nest;
pub(super) use custom::SAVED;
pub(crate) use frames::repeat_as_while;
use site::{Extension, Kind, Question, Slot};
pub use symbolic::symbolic_gradient;
pub use taped::forward_form;

/// The rule of every op that runs functions, a function's own name included.
pub(super) static CALL: Rule = Rule::of_functions(&[Inputs, Outputs], differentiate);

pub(super) fn register(rules: &mut Rules) {
    rules.not_differentiable(&["LoopCond"]);
    for op in [
        "PartitionedCall",
        "StatefulPartitionedCall",
        "If",
        "StatelessIf",
        "Case",
        "StatelessCase",
        "While",
        "StatelessWhile",
        "SymbolicGradient",
    ] {
        rules.insert(op, CALL);
    }
    switch::register(rules);
}

/// The answer to a [`Question`].
#[derive(Default)]
struct Plan {
    /// What the forward op must become first.
    extension: Option<Extension>,
    /// `None` if no gradient passes.
    reverse: Option<Reverse>,
}

enum Reverse {
    Branches(branches::Reverse),
    Loop(loops::Reverse),
}

fn differentiate(op: &Backward<'_>) -> Result<()> {
    let emitter = op.builder().emitter();
    let own_cache = FlowCache::default();
    let nest = Nest::inside(emitter, &own_cache)?;
    let kind = Kind::of(nest, op.name(), op.attrs())?;
    if let Some(gradient) = kind.given_gradient(nest) {
        return custom::call_gradient(op, &gradient);
    }
    let question = Question::new(op);
    let plan = nest.cache.plans.get_or_make(&question, || {
        let plan = match kind {
            Kind::Branches(branches) => branches.plan(nest, &question),
            Kind::Loop(looping) => looping.plan(nest, &question),
        };
        plan.map(Arc::new)
    })?;

    let forward = op.forward();
    let (mut inputs, mut outputs) = (forward.inputs.to_vec(), forward.outputs.to_vec());
    if let Some(extension) = &plan.extension {
        let (more_inputs, all_outputs) = extension.apply(emitter, outputs[0])?;
        inputs.extend(more_inputs);
        outputs = all_outputs.into_vec();
    }
    let saved = |slot| -> Term<'_> {
        op.builder().term(match slot {
            Slot::Input(i) => inputs[i],
            Slot::Output(i) => outputs[i],
        })
    };
    match &plan.reverse {
        Some(Reverse::Branches(reverse)) => reverse.emit(op, &saved),
        Some(Reverse::Loop(reverse)) => reverse.emit(op, &saved),
        None => {}
    }
    Ok(())
}
