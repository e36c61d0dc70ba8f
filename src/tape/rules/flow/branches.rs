//! The gradient of a call, an `If` or a `Case`: the same choice among the gradients of its functions.

use millrace_graph::{AttrValue, Attrs, FunctionRef};
use millrace_tensor::{DType, PartialShape, Result, Tensor, ensure};

use super::body::{Body, Callee, Derivative};
use super::saving::Saving;
use super::site::{Extension, Fact, Form, Question, Slot, Start, no_rows, with_outputs, zeros};
use super::{Nest, Plan, taped};
use crate::{Backward, Builder, Emitter, Gradient, Term, Value};

/// How the function that runs is chosen.
#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Only,
    ByTruth,
    ByIndex,
}

impl Choice {
    /// The index of the op's input that is the functions' first argument.
    fn first_argument(self) -> usize {
        usize::from(self != Self::Only)
    }

    /// The attributes that name the functions.
    fn attrs(self, callees: &[Callee]) -> Vec<(&'static str, AttrValue)> {
        let functions = callees.iter().map(|callee| callee.function.clone());
        let names: &[_] = match self {
            Self::Only => &["f"],
            Self::ByTruth => &["then_branch", "else_branch"],
            Self::ByIndex => return vec![("branches", functions.collect::<Vec<_>>().into())],
        };
        names
            .iter()
            .copied()
            .zip(functions.map(AttrValue::from))
            .collect()
    }
}

pub(super) struct Branches {
    op: String,
    attrs: Attrs,
    choice: Choice,
    functions: Vec<FunctionRef>,
}

/// The op that gives the gradients.
pub(super) struct Reverse {
    choice: Choice,
    callees: Vec<Callee>,
    /// What it reads of the forward op, after the gradients of that op's outputs.
    captures: Vec<Slot>,
    /// What it gives for each argument of the forward functions.
    forms: Vec<Option<Form>>,
}

impl Branches {
    pub(super) fn new(op: &str, attrs: &Attrs, functions: Vec<FunctionRef>) -> Self {
        Self {
            op: op.to_owned(),
            attrs: attrs.clone(),
            choice: match op {
                "If" | "StatelessIf" => Choice::ByTruth,
                "Case" | "StatelessCase" => Choice::ByIndex,
                _ => Choice::Only,
            },
            functions,
        }
    }

    pub(super) fn callee(&self) -> Option<&FunctionRef> {
        self.functions
            .first()
            .filter(|_| self.choice == Choice::Only)
    }

    fn open<'a>(&self, nest: Nest<'a>, inputs: &[Fact]) -> Result<Vec<Saving<'a>>> {
        let facts = inputs
            .get(self.choice.first_argument()..)
            .unwrap_or_default();
        let open = |function| Body::open(nest, function, facts).map(Saving::of_branch);
        let branches: Vec<_> = self.functions.iter().map(open).collect::<Result<_>>()?;
        let mut types = branches.iter().map(|branch| branch.body.result_types());
        let first = types.next();
        ensure!(
            first.is_some_and(|first| types.all(|other| other == first)),
            "the branches do not return the same types"
        );
        Ok(branches)
    }

    pub(super) fn plan(&self, nest: Nest<'_>, question: &Question) -> Result<Plan> {
        let first = self.choice.first_argument();
        let mut branches = self.open(nest, &question.inputs)?;
        let derivatives: Vec<_> = (branches.iter())
            .map(|branch| {
                branch
                    .body
                    .differentiate(&question.given, &question.wanted[first..])
            })
            .collect::<Result<_>>()?;
        let forms: Vec<_> = (0..question.inputs.len() - first)
            .map(|argument| common_form(&branches, &derivatives, argument))
            .collect();
        if forms.iter().all(Option::is_none) {
            return Ok(Plan::default());
        }

        // Every gradient function takes what any of them reads.
        let (mut captures, mut capture_types) = (Vec::new(), Vec::new());
        let (mut result_types, mut sketches) = (Vec::new(), Vec::new());
        for (branch, derivative) in branches.iter_mut().zip(&derivatives) {
            let outputs = in_forms(&branch.body, derivative, &forms)?;
            let values = branch.captures(&outputs);
            sketches.push((captures.len(), values.clone(), outputs));
            pad(&mut branch.body, &result_types)?;
            for value in values {
                captures.push(match branch.save(value)? {
                    Slot::Input(argument) => Slot::Input(first + argument),
                    output => output,
                });
                capture_types.push(branch.body.emitter.dtype(value));
            }
            result_types = branch.body.result_types();
        }
        let mut callees = Vec::new();
        for ((branch, derivative), (start, values, outputs)) in
            branches.iter().zip(derivatives).zip(sketches)
        {
            let mut inputs = derivative.seeds;
            for (i, &dtype) in capture_types.iter().enumerate() {
                let own = i.checked_sub(start).and_then(|i| values.get(i).copied());
                inputs
                    .push(own.map_or_else(|| branch.body.placeholder(&Fact::unknown(dtype)), Ok)?);
            }
            callees.push(branch.body.extract("backward", &inputs, &outputs)?);
        }
        Ok(Plan {
            extension: self.extension(&mut branches, &question.inputs, result_types)?,
            reverse: Some(super::Reverse::Branches(Reverse {
                choice: self.choice,
                callees,
                captures,
                forms,
            })),
        })
    }

    /// The op that returns whatever a gradient might read.
    pub(super) fn full_extension(
        &self,
        nest: Nest<'_>,
        inputs: &[Fact],
    ) -> Result<Option<Extension>> {
        let (mut branches, mut result_types) = (self.open(nest, inputs)?, Vec::new());
        for branch in &mut branches {
            pad(&mut branch.body, &result_types)?;
            taped::save_all(branch)?;
            result_types = branch.body.result_types();
        }
        self.extension(&mut branches, inputs, result_types)
    }

    fn extension(
        &self,
        branches: &mut [Saving<'_>],
        inputs: &[Fact],
        result_types: Vec<DType>,
    ) -> Result<Option<Extension>> {
        if !branches.iter().any(|branch| branch.body.has_grown()) {
            return Ok(None);
        }
        let mut callees = Vec::new();
        for branch in branches {
            pad(&mut branch.body, &result_types)?;
            callees.push(branch.body.forward()?);
        }
        let is_called_by_name =
            self.choice == Choice::Only && !self.op.ends_with("PartitionedCall");
        let (op, attrs) = if is_called_by_name {
            let hints = self.attrs.iter().filter(|attr| attr.0.starts_with('_'));
            let hints: Attrs = hints.map(|(name, value)| (name, value.clone())).collect();
            let input_types: Vec<_> = inputs.iter().map(|fact| fact.dtype).collect();
            (callees[0].op(), hints.with("Tin", input_types))
        } else {
            (&*self.op, self.attrs.clone())
        };
        let attrs = (self.choice.attrs(&callees).into_iter())
            .fold(attrs, |attrs, (name, value)| attrs.with(name, value));
        Ok(Some(Extension {
            op: op.to_owned(),
            attrs: with_outputs(&attrs, "Tout", result_types),
            starts: Vec::new(),
        }))
    }
}

/// The form in which every branch can give the gradient of an argument.
fn common_form(
    branches: &[Saving<'_>],
    derivatives: &[Derivative],
    argument: usize,
) -> Option<Form> {
    let forms = branches
        .iter()
        .zip(derivatives)
        .filter_map(|(branch, derivative)| {
            Some(derivative.gradients[argument]?.map(|part| branch.body.emitter.dtype(part)))
        });
    forms.reduce(|a, b| match (a, b) {
        _ if a == b => a,
        (Gradient::Dense(dtype), _) | (_, Gradient::Dense(dtype)) => Gradient::Dense(dtype),
        (Gradient::Rows { values, .. }, _) => Gradient::Rows {
            values,
            indices: DType::I64,
            shape: DType::I64,
        },
    })
}

/// The parts of the gradients of a branch, converted to `forms`.
fn in_forms(
    body: &Body<'_>,
    derivative: &Derivative,
    forms: &[Option<Form>],
) -> Result<Vec<Value>> {
    let builder = Builder::new(&body.emitter);
    let mut parts = Vec::new();
    for ((&argument, gradient), form) in body.arguments.iter().zip(&derivative.gradients).zip(forms)
    {
        let argument = builder.term(argument);
        let gradient = gradient.map(|gradient| gradient.map(|part| builder.term(part)));
        match *form {
            None => {}
            Some(Gradient::Dense(dtype)) => {
                parts.push(gradient.map_or_else(|| zeros(argument, dtype), Gradient::dense));
            }
            Some(rows @ Gradient::Rows { values, .. }) => {
                let own =
                    gradient.map_or_else(|| no_rows(argument, values).to_vec(), Gradient::parts);
                parts.extend(
                    own.iter()
                        .zip(rows.parts())
                        .map(|(part, dtype)| part.cast(dtype)),
                );
            }
        }
    }
    parts.into_iter().map(Term::checked).collect()
}

/// Makes a branch return something, which nobody reads, where others return what they save.
fn pad(body: &mut Body<'_>, result_types: &[DType]) -> Result<()> {
    let builder = Builder::new(&body.emitter);
    let is_handle = |&argument: &Value| body.emitter.dtype(argument) == DType::Resource;
    let handle = body.arguments.iter().copied().find(is_handle);
    for &dtype in result_types.iter().skip(body.results.len()) {
        let filler = match (dtype, handle) {
            (DType::Variant, _) => Start::EmptyList(DType::F32).emit(&builder),
            (DType::Resource, Some(handle)) => builder.term(handle),
            (DType::Resource, None) => {
                let call = builder.call("FakeParam").attr("dtype", dtype);
                call.attr("shape", PartialShape::new([Some(0)])).output()
            }
            _ => builder.constant(Tensor::zeros(dtype, &[0])),
        };
        body.results.push(filler.checked()?);
    }
    Ok(())
}

impl Reverse {
    pub(super) fn emit<'a>(&self, op: &Backward<'a>, saved: &dyn Fn(Slot) -> Term<'a>) {
        let given = (0..op.output_count()).filter_map(|i| op.given(i));
        let captures = self.captures.iter().map(|&slot| saved(slot));
        let arguments = given.flat_map(Gradient::parts).chain(captures).collect();
        let is_stateful = self.callees.iter().any(|callee| callee.is_stateful);
        let choose = |name, arguments| {
            let result_types = &self.callees[0].result_types;
            let call = op.call(name).input(op.input(0)).list(arguments);
            (self.choice.attrs(&self.callees).into_iter())
                .fold(call, |call, (name, value)| call.attr(name, value))
                .attr("Tout", result_types.clone())
                .output_list(result_types.len())
        };
        let results = match (self.choice, is_stateful) {
            (Choice::Only, _) => self.callees[0].call(op.builder(), arguments),
            (Choice::ByTruth, true) => choose("If", arguments),
            (Choice::ByTruth, false) => choose("StatelessIf", arguments),
            (Choice::ByIndex, true) => choose("Case", arguments),
            (Choice::ByIndex, false) => choose("StatelessCase", arguments),
        };
        let mut results = results.into_iter();
        for (input, form) in (self.choice.first_argument()..).zip(&self.forms) {
            if let Some(Ok(gradient)) = form.map(|form| form.try_map(|_| results.next().ok_or(())))
            {
                op.give(input, || gradient);
            }
        }
    }
}
