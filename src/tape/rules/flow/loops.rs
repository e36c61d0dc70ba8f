//! The gradient of `While`: a loop that runs the gradient of the body as often, last iteration first.

use millrace_graph::{Attrs, FunctionRef, Output};
use millrace_tensor::{DType, PartialShape, Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{Body, Callee, instantiate};
use super::saving::{Saving, origin, origin_in};
use super::site::{Extension, Fact, Form, Question, Slot, Start, no_rows, with_outputs, zeros};
use super::{Nest, Plan, taped};
use crate::graph::paths::{ancestors, dependents};
use crate::{Backward, Builder, Gradient, Term, Value};

pub(super) struct Loop {
    op: String,
    attrs: Attrs,
    condition: FunctionRef,
    body: FunctionRef,
}

/// The loop that gives the gradients. Its variables are the number of iterations left, the
/// gradients of `carried`, the sums for `summed`, and `saved`.
pub(super) struct Reverse {
    condition: Callee,
    body: Callee,
    /// The forward variable that grows by one in each iteration.
    counter: usize,
    state: State,
}

struct State {
    /// The forward variables that change, each with the type of its gradient.
    carried: Vec<(usize, DType)>,
    /// Those that do not, whose gradients add up. Row slices gather in two lists.
    summed: Vec<(usize, Form)>,
    /// Lists of each iteration's values, and values that never change.
    saved: Vec<Slot>,
}

/// An opened loop.
struct Iteration<'a> {
    saving: Saving<'a>,
    is_invariant: Vec<bool>,
}

impl Loop {
    pub(super) fn new(op: &str, attrs: &Attrs) -> Result<Self> {
        Ok(Self {
            op: op.to_owned(),
            attrs: attrs.clone(),
            condition: attrs.function("cond")?.clone(),
            body: attrs.function("body")?.clone(),
        })
    }

    fn open<'a>(&self, nest: Nest<'a>, inputs: &[Fact]) -> Result<Iteration<'a>> {
        let body = instantiate(nest, &self.body)?;
        let is_invariant: Vec<_> = (body.arguments.iter().zip(&body.results))
            .map(|(id, &result)| origin(|id| &body.nodes[id.index()], result) == id.output(0))
            .collect();
        let in_every_iteration = |(i, fact): (usize, &Fact)| match is_invariant.get(i) {
            Some(true) => fact.clone(),
            _ => Fact {
                value: (fact.value.as_ref()).map(|value| (value.0, PartialShape::unknown())),
                ..Fact::unknown(fact.dtype)
            },
        };
        let facts: Vec<_> = inputs.iter().enumerate().map(in_every_iteration).collect();
        let body = Body::new(nest, &self.body, &body, &facts)?;
        ensure!(
            body.result_types()
                .into_iter()
                .eq(inputs.iter().map(|fact| fact.dtype)),
            "the loop's body does not return the types that it takes"
        );
        Ok(Iteration {
            saving: Saving::of_loop(body),
            is_invariant,
        })
    }

    pub(super) fn plan(&self, nest: Nest<'_>, question: &Question) -> Result<Plan> {
        let mut iteration = self.open(nest, &question.inputs)?;
        let is_active = iteration.active(question);
        if !is_active.contains(&true) {
            return Ok(Plan::default());
        }
        let variables = || (0..is_active.len()).filter(|&i| is_active[i]);
        let carried: Vec<_> = (variables().filter(|&i| !iteration.is_invariant[i]))
            .map(|i| (i, question.inputs[i].gradient_type()))
            .collect();
        let mut given = vec![None; is_active.len()];
        for &(i, dtype) in &carried {
            given[i] = Some(Gradient::Dense(dtype));
        }

        let body = &iteration.saving.body;
        let derivative = body.differentiate(&given, &is_active)?;
        let builder = Builder::new(&body.emitter);
        let gradient = |i: usize| Some(derivative.gradients[i]?.map(|part| builder.term(part)));
        let (mut outputs, mut summed) = (Vec::new(), Vec::new());
        for &(i, dtype) in &carried {
            let nothing = || zeros(builder.term(body.arguments[i]), dtype);
            outputs.push(gradient(i).map_or_else(nothing, Gradient::dense));
        }
        let invariants = variables().filter(|&i| iteration.is_invariant[i]);
        for (i, gradient) in invariants.clone().filter_map(|i| Some((i, gradient(i)?))) {
            summed.push((i, gradient.map(Term::dtype)));
            outputs.extend(gradient.parts().into_iter().take(2));
        }
        let outputs: Vec<_> = outputs
            .into_iter()
            .map(Term::checked)
            .collect::<Result<_>>()?;

        let captures = iteration.saving.captures(&outputs);
        let step = body.extract(
            "backward",
            &[derivative.seeds, captures.clone()].concat(),
            &outputs,
        )?;
        let mut reads = Vec::new();
        for value in captures {
            let fact = Fact::of(&iteration.saving.body.emitter, value);
            reads.push((iteration.saving.save(value)?, fact));
        }
        let mut seen = FxHashSet::default();
        let slots = reads.iter().map(|read| read.0);
        let state = State {
            carried,
            summed,
            saved: slots.filter(|&slot| seen.insert(slot)).collect(),
        };
        let (condition, body) = state.functions(nest, &step, &reads, &question.inputs)?;
        let reverse = Reverse {
            condition,
            body,
            counter: iteration.counter()?,
            state,
        };
        Ok(Plan {
            extension: self.extension(nest, &iteration.saving, &question.inputs)?,
            reverse: Some(super::Reverse::Loop(reverse)),
        })
    }

    /// The loop that returns whatever a gradient might read.
    pub(super) fn full_extension(
        &self,
        nest: Nest<'_>,
        inputs: &[Fact],
    ) -> Result<Option<Extension>> {
        let mut iteration = self.open(nest, inputs)?;
        taped::save_all(&mut iteration.saving)?;
        iteration.counter()?;
        self.extension(nest, &iteration.saving, inputs)
    }

    fn extension(
        &self,
        nest: Nest<'_>,
        saving: &Saving<'_>,
        inputs: &[Fact],
    ) -> Result<Option<Extension>> {
        if !saving.body.has_grown() {
            return Ok(None);
        }
        let starts = saving.starts.clone().unwrap_or_default();
        let facts: Vec<_> = inputs
            .iter()
            .map(|fact| Fact::unknown(fact.dtype))
            .collect();
        let mut condition = Body::open(nest, &self.condition, &facts)?;
        for start in &starts {
            condition.add_argument(&Fact::unknown(start.dtype()))?;
        }
        let body = saving.body.forward()?;
        let attrs =
            (self.attrs.with("cond", condition.forward()?.function)).with("body", body.function);
        Ok(Some(Extension {
            op: self.op.clone(),
            attrs: with_outputs(&attrs, "T", body.result_types),
            starts,
        }))
    }
}

impl Iteration<'_> {
    /// For each variable, whether it lies between a wanted input and an output with a gradient.
    fn active(&self, question: &Question) -> Vec<bool> {
        let body = &self.saving.body;
        let (arguments, results) = (body.tensors(&body.arguments), body.tensors(&body.results));
        let graph = body.emitter.graph();
        let picked = |tensors: &[Output], keep: &dyn Fn(usize) -> bool| -> Vec<Output> {
            (0..tensors.len())
                .filter(|&i| keep(i))
                .map(|i| tensors[i])
                .collect()
        };
        let sources = picked(&arguments, &|i| question.wanted[i]);
        let back_edges: Vec<_> = results.iter().copied().zip(arguments.clone()).collect();
        let nodes = ancestors(&graph, results.iter().copied());
        let reached = dependents(&graph, &nodes, &sources, &back_edges);

        let previous: FxHashMap<_, _> = arguments.iter().zip(&results).collect();
        let mut pending = picked(&arguments, &|i| question.given[i].is_some());
        let mut passed = FxHashSet::default();
        while let Some(tensor) = pending.pop() {
            let node = graph.node(tensor.node);
            if reached.contains(&tensor) && passed.insert(tensor.node) {
                pending.extend(previous.get(&tensor).copied());
                pending.extend(node.inputs());
            }
        }
        arguments
            .iter()
            .map(|argument| passed.contains(&argument.node))
            .collect()
    }

    /// A variable that grows by one in each iteration, which is added if there is none.
    fn counter(&mut self) -> Result<usize> {
        let body = &self.saving.body;
        let counts = |(&argument, &result): (&Value, &Value)| {
            let (argument, result) = (body.emitter.output(argument), body.emitter.output(result));
            let graph = body.emitter.graph();
            let node = graph.node(origin_in(&graph, result).node);
            let is_one = |tensor: Output| {
                let step = graph.small_constant(tensor).filter(|step| step.rank() == 0);
                graph.node(tensor.node).op() == "Const"
                    && step.is_some_and(|step| step.int("the step").is_ok_and(|step| step == 1))
            };
            matches!(node.op(), "Add" | "AddV2")
                && node.output_types() == [DType::I32]
                && graph.shape(argument).rank() == Some(0)
                && origin_in(&graph, node.inputs()[0]) == argument
                && is_one(node.inputs()[1])
        };
        if let Some(counter) = body.arguments.iter().zip(&body.results).position(counts) {
            return Ok(counter);
        }
        let (counter, one) = (
            body.arguments.len(),
            Builder::new(&body.emitter).int(1).checked()?,
        );
        self.saving.add_variable(Start::Zero, "AddV2", one)?;
        Ok(counter)
    }
}

impl State {
    /// The condition and the body of the loop that calls `step` with the carried gradients and `reads`.
    fn functions(
        &self,
        nest: Nest<'_>,
        step: &Callee,
        reads: &[(Slot, Fact)],
        inputs: &[Fact],
    ) -> Result<(Callee, Callee)> {
        let mut facts = vec![Fact::new(DType::I32, PartialShape::scalar())];
        facts.extend(self.carried.iter().map(|each| Fact::unknown(each.1)));
        for (_, form) in &self.summed {
            match *form {
                Gradient::Dense(dtype) => facts.push(Fact::unknown(dtype)),
                Gradient::Rows { .. } => facts.extend([DType::Variant; 2].map(Fact::unknown)),
            }
        }
        let first_saved = facts.len();
        facts.extend(self.saved.iter().map(|&slot| match slot {
            Slot::Input(i) => inputs[i].clone(),
            Slot::Output(_) => Fact::unknown(DType::Variant),
        }));

        let body = Body::empty(nest, &step.function.name, &facts)?;
        let builder = Builder::new(&body.emitter);
        let mut state: Vec<_> = body
            .arguments
            .iter()
            .map(|&value| builder.term(value))
            .collect();
        let goes_on = state[0].with("Greater", builder.int(0)).checked()?;
        state[0] = state[0] - 1.0;

        let first_summed = 1 + self.carried.len();
        let mut arguments = state[1..first_summed].to_vec();
        let places: FxHashMap<_, _> = self.saved.iter().zip(first_saved..).collect();
        let mut values = FxHashMap::default();
        for (slot, fact) in reads {
            let variable = &mut state[places[slot]];
            arguments.push(*values.entry(slot).or_insert_with(|| match slot {
                Slot::Input(_) => *variable,
                Slot::Output(_) => pop(variable, fact),
            }));
        }
        let mut results = step.call(&builder, arguments).into_iter().zip(1..);
        for (result, i) in results.by_ref().take(self.carried.len()) {
            state[i] = result;
        }
        for (_, form) in &self.summed {
            let is_dense = matches!(form, Gradient::Dense(_));
            for (part, i) in results.by_ref().take(if is_dense { 1 } else { 2 }) {
                state[i] = match is_dense {
                    true => builder.call("AddN").list([state[i], part]).output(),
                    false => state[i].with("TensorListPushBack", part),
                };
            }
        }
        let next: Vec<_> = state
            .into_iter()
            .map(Term::checked)
            .collect::<Result<_>>()?;
        Ok((
            body.extract("cond", &body.arguments, &[goes_on])?,
            body.extract("body", &body.arguments, &next)?,
        ))
    }
}

/// Takes the last element off a list.
fn pop<'a>(list: &mut Term<'a>, element: &Fact) -> Term<'a> {
    let builder = list.builder();
    let size = |dim: &Option<usize>| dim.and_then(|size| size.try_into().ok()).unwrap_or(-1);
    let shape = match element.shape.dims() {
        Some(dims) => builder.vector(&dims.iter().map(size).collect::<Vec<i32>>()),
        None => builder.int(-1),
    };
    let call = builder.call("TensorListPopBack").inputs(&[*list, shape]);
    let [rest, last] = call.attr("element_dtype", element.dtype).outputs();
    *list = rest;
    last
}

impl Reverse {
    pub(super) fn emit<'a>(&self, op: &Backward<'a>, saved: &dyn Fn(Slot) -> Term<'a>) {
        let builder = op.builder();
        let State {
            carried, summed, ..
        } = &self.state;
        let mut state = vec![saved(Slot::Output(self.counter)) - saved(Slot::Input(self.counter))];
        for &(i, dtype) in carried {
            state.push((op.given(i)).map_or_else(|| zeros(op.output(i), dtype), Gradient::dense));
        }
        let mut row_shapes = FxHashMap::default();
        for &(i, form) in summed {
            match form {
                Gradient::Dense(dtype) => state.push(zeros(op.input(i), dtype)),
                // A first piece without rows tells their shape, should the loop not run.
                Gradient::Rows {
                    values, indices, ..
                } => {
                    let [no_values, no_indices, shape] = no_rows(op.input(i), values);
                    row_shapes.insert(i, shape);
                    state.extend([no_values, no_indices.cast(indices)].map(|piece| {
                        (Start::EmptyList(piece.dtype()).emit(builder))
                            .with("TensorListPushBack", piece)
                    }));
                }
            }
        }
        state.extend(self.state.saved.iter().map(|&slot| saved(slot)));

        let count = state.len();
        let name = if self.body.is_stateful {
            "While"
        } else {
            "StatelessWhile"
        };
        let last = (op.call(name).list(state))
            .attr("cond", self.condition.function.clone())
            .attr("body", self.body.function.clone())
            .attr("output_shapes", vec![PartialShape::unknown(); count])
            .output_list(count);

        // A variable that does not change passes its output's gradient on.
        let mut parts: Vec<_> = (0..op.input_count())
            .map(|i| Vec::from_iter(op.given(i)))
            .collect();
        for (&(i, _), &gradient) in carried.iter().zip(&last[1..]) {
            parts[i] = vec![gradient.into()];
        }
        let mut place = 1 + carried.len();
        for &(i, form) in summed {
            parts[i].push(match form {
                Gradient::Dense(_) => last[place].into(),
                Gradient::Rows {
                    values, indices, ..
                } => Gradient::Rows {
                    values: joined(last[place], values),
                    indices: joined(last[place + 1], indices),
                    shape: row_shapes[&i],
                },
            });
            place += form.parts().len().min(2);
        }
        for (i, parts) in parts.iter().enumerate().filter(|each| op.wants(each.0)) {
            if let Some(total) = Gradient::sum(builder, parts) {
                op.give(i, || total);
            }
        }
    }
}

/// The elements of a list, joined along their first axis.
fn joined(list: Term<'_>, dtype: DType) -> Term<'_> {
    let builder = list.builder();
    let inputs = [list, builder.int(-1), builder.vector::<i64>(&[])];
    let call = builder.call("TensorListConcatV2").inputs(&inputs);
    call.attr("element_dtype", dtype).output()
}
