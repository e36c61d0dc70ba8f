//! Gradient rules and their table.

use millrace_graph::Attrs;
use millrace_tensor::Result;
use rustc_hash::FxHashMap;

use crate::{Backward, Builder, Emitter, Forward, Gradient};

/// Gives the gradients of an op's inputs, by [`Backward::give`].
type Formula = fn(&Backward<'_>) -> Result<()>;

/// Tensors whose elements a rule reads. Of the others a tape keeps only the type and the shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kept {
    /// One input.
    Input(usize),
    /// The last input, which follows a list.
    LastInput,
    /// One input, if this attribute is true.
    InputIf(usize, &'static str),
    /// The first of two lists of inputs that are equally long.
    FirstHalf,
    /// The inputs from this one on.
    InputsFrom(usize),
    /// All inputs but so many at the end.
    InputsButLast(usize),
    /// Every input.
    Inputs,
    /// One output.
    Output(usize),
    /// Every output.
    Outputs,
}

/// How gradients pass through one op.
#[derive(Clone, Copy)]
pub struct Rule {
    kept: &'static [Kept],
    formula: Option<Formula>,
    calls_functions: bool,
    refuses: bool,
}

impl Rule {
    pub(crate) const fn new(kept: &'static [Kept], formula: Formula) -> Self {
        Self {
            kept,
            formula: Some(formula),
            calls_functions: false,
            refuses: false,
        }
    }

    pub(crate) const fn of_functions(kept: &'static [Kept], formula: Formula) -> Self {
        Self {
            calls_functions: true,
            ..Self::new(kept, formula)
        }
    }

    /// Whether its op runs functions, so that a tape must record its [`forward_form`](crate::forward_form).
    pub fn calls_functions(&self) -> bool {
        self.calls_functions
    }

    /// Whether any gradient passes.
    pub fn is_differentiable(&self) -> bool {
        self.formula.is_some()
    }

    /// Whether all it does is to say why there is no gradient.
    pub fn refuses(&self) -> bool {
        self.refuses
    }

    /// Whether it reads the elements of input `i`, of `count`, of an op with these attributes.
    pub fn reads_input(&self, i: usize, count: usize, attrs: &Attrs) -> bool {
        self.kept.iter().any(|&kept| match kept {
            Kept::Input(input) => i == input,
            Kept::LastInput => i + 1 == count,
            Kept::InputIf(input, attr) => i == input && attrs.bool(attr).unwrap_or(false),
            Kept::FirstHalf => i < count / 2,
            Kept::InputsFrom(first) => i >= first,
            Kept::InputsButLast(last) => i + last < count,
            Kept::Inputs => true,
            Kept::Output(_) | Kept::Outputs => false,
        })
    }

    /// Whether it reads the elements of output `i`.
    pub fn reads_output(&self, i: usize) -> bool {
        (self.kept.iter()).any(|&kept| kept == Kept::Outputs || kept == Kept::Output(i))
    }

    /// The gradient of each input of `forward`: none where it is not `wanted` or does not exist.
    /// At least one output must have a gradient.
    pub fn apply(
        &self,
        emitter: &dyn Emitter,
        forward: Forward<'_>,
        output_gradients: &[Option<Gradient>],
        wanted: &[bool],
    ) -> Result<Vec<Option<Gradient>>> {
        let builder = Builder::new(emitter);
        let backward = Backward::new(&builder, forward, output_gradients, wanted);
        let outcome = self.formula.map_or(Ok(()), |formula| formula(&backward));
        // A failure to emit comes first, since the rule may have stumbled over its result.
        (backward.finish().and_then(|all| outcome.map(|()| all)))
            .map_err(|error| error.within(format_args!("the gradient of {}", forward.op)))
    }
}

/// The rules by op.
#[derive(Default)]
pub struct Rules(FxHashMap<&'static str, Rule>);

impl Rules {
    /// The rule for an op, if there is one.
    pub fn get(&self, op: &str) -> Option<&Rule> {
        self.0.get(op)
    }

    /// Every op with its rule, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Rule)> {
        self.0.iter().map(|(&op, rule)| (op, rule))
    }

    /// Adds the rule for an op.
    pub(crate) fn add(&mut self, op: &'static str, kept: &'static [Kept], formula: Formula) {
        self.insert(op, Rule::new(kept, formula));
    }

    /// Adds a rule that always fails, with a better reason than that it is missing.
    pub(crate) fn refuse(&mut self, op: &'static str, formula: Formula) {
        let mut rule = Rule::new(&[], formula);
        rule.refuses = true;
        self.insert(op, rule);
    }

    /// Marks ops through which no gradient passes.
    pub(crate) fn not_differentiable(&mut self, ops: &[&'static str]) {
        let rule = Rule {
            kept: &[],
            formula: None,
            calls_functions: false,
            refuses: false,
        };
        ops.iter().for_each(|op| self.insert(op, rule));
    }

    pub(crate) fn insert(&mut self, op: &'static str, rule: Rule) {
        let earlier = self.0.insert(op, rule);
        debug_assert!(earlier.is_none(), "{op} has two gradient rules");
    }
}
