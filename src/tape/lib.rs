//! Gradient rules, and their use on graphs and tapes.
//!
//! Each op has one [`Rule`], a formula over [`Term`]s. Terms hand their ops to an [`Emitter`],
//! which either adds them to a graph or runs them, so the same rule serves both.

#![forbid(unsafe_code)]

mod axes;
mod backward;
mod builder;
mod emitter;
mod gradient;
mod graph;
mod rule;
mod rules;
mod term;
mod trace;

pub use backward::{Backward, Forward};
pub use builder::{Builder, Call};
pub use emitter::{Argument, Emitter, Value, Values};
pub use gradient::{Gradient, is_trainable};
pub use graph::{GraphEmitter, add_gradients, add_sliced_gradients};
pub use rule::{Kept, Rule, Rules};
pub use rules::{FlowCache, forward_form, rule_for, rules, symbolic_gradient};
pub use term::Term;
pub use trace::{Differentiate, Reversal, StepId, TensorKey, Trace};
