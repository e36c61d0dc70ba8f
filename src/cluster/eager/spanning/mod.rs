//! Functions whose nodes or resources are on several tasks.
//!
//! The caller cuts such a function into parts, each an ordinary function for one task, and calls
//! them in stages. Calls, branches and loops that themselves span tasks are steered from here, so
//! no task needs to know of another's control flow.

mod plan;

use std::sync::Arc;

use millrace_eager::SharedHandle;
use millrace_exec::{Callable, Device};
use millrace_graph::{Attrs, FunctionRef};
use millrace_tensor::{DType, Result, ResultExt, bail, ensure, error};
use parking_lot::Mutex;
use plan::{Part, Plan, Step, Work};
use rustc_hash::FxHashMap;

use super::link::Started;
use super::member::{Call, Run, handles};
use super::value::Away;
use super::view::TaskId;

/// How deep spanning calls may nest. Each level takes native stack.
const DEEPEST_NESTING: usize = 32;

/// Between a function's name and the rest of a part's.
const PART_INFIX: &str = "_task_part";

/// Whether `part` is the name of a part of `function`.
pub(super) fn is_part_of(part: &str, function: &str) -> bool {
    (part.strip_prefix(function)).is_some_and(|rest| rest.starts_with(PART_INFIX))
}

/// A function, the task that it is called on, and the task of each resource among its arguments.
type Key = (FunctionRef, TaskId, Vec<Option<TaskId>>);

#[derive(Default)]
pub(super) struct Plans(Mutex<FxHashMap<Key, Arc<Plan>>>);

impl Plans {
    pub(super) fn clear(&self) {
        self.0.lock().clear();
    }

    fn get(&self, run: &Run<'_>, key: Key) -> Result<Arc<Plan>> {
        if let Some(plan) = self.0.lock().get(&key) {
            return Ok(plan.clone());
        }
        let plan = Arc::new(Plan::new(run, &key)?);
        Ok(self.0.lock().entry(key).or_insert(plan).clone())
    }
}

/// Runs a function, or an op that calls, branches or loops.
pub(super) fn run(
    run: &Run<'_>,
    call: &Call,
    inputs: &[SharedHandle],
    depth: usize,
) -> Result<Vec<SharedHandle>> {
    if depth == DEEPEST_NESTING {
        bail!(
            ResourceExhausted,
            "calls that span tasks nest deeper than {DEEPEST_NESTING} levels"
        );
    }
    let (device, depth) = (call.device, depth + 1);
    let frame = Frame { run, device, depth };
    let attrs = &call.attrs;
    let outputs = match (&*call.name, inputs) {
        _ if call.is_function => {
            let (name, attrs) = (call.name.clone(), attrs.clone());
            frame.run_parts(&FunctionRef { name, attrs }, inputs)?
        }
        ("If" | "StatelessIf", [condition, rest @ ..]) => {
            let chosen = match frame.is_true(condition)? {
                true => "then_branch",
                false => "else_branch",
            };
            frame.call(attrs.function(chosen)?, rest)?
        }
        ("Case" | "StatelessCase", [index, rest @ ..]) => {
            let branches = attrs.require("branches")?.function_refs();
            let index = usize::try_from(index.tensor()?.int("branch_index")?).ok();
            let chosen = (index
                .and_then(|index| branches.get(index))
                .or(branches.last()))
            .ok_or_else(|| error!(InvalidArgument, "there are no branches"))?;
            frame.call(chosen, rest)?
        }
        ("While" | "StatelessWhile", _) => frame.repeat(attrs, inputs.to_vec())?,
        _ => frame.call(attrs.function("f")?, inputs)?,
    };
    let types = outputs.iter().map(|output| output.dtype());
    ensure!(
        types.eq(call.output_types.iter().copied()),
        "the results of {} do not have the types in its attributes",
        call.name
    );
    Ok(outputs)
}

/// One spanning call.
struct Frame<'a> {
    run: &'a Run<'a>,
    device: &'static Device,
    depth: usize,
}

impl Frame<'_> {
    /// Calls a function, which need not span tasks.
    fn call(&self, function: &FunctionRef, inputs: &[SharedHandle]) -> Result<Vec<SharedHandle>> {
        let runtime = self.run.runtime;
        let signature = (runtime.library()).signature(&function.name, runtime.registry().ops())?;
        let attrs = signature.complete_attrs(&function.attrs)?;
        let call = Call::new(runtime, &signature, attrs, self.device)?;
        self.run.execute(&call, inputs, self.depth)
    }

    fn repeat(&self, attrs: &Attrs, mut state: Vec<SharedHandle>) -> Result<Vec<SharedHandle>> {
        let (condition, body) = (attrs.function("cond")?, attrs.function("body")?);
        loop {
            self.run.limits.check()?;
            self.run.runtime.cancellation().check()?;
            let [goes_on] = &self.call(condition, &state)?[..] else {
                bail!(
                    InvalidArgument,
                    "the loop's condition must return one tensor"
                );
            };
            if !self.is_true(goes_on)? {
                return Ok(state);
            }
            state = self.call(body, &state)?;
        }
    }

    fn is_true(&self, condition: &SharedHandle) -> Result<bool> {
        let attrs = Attrs::default().with("T", condition.dtype());
        let call = Call::primitive("ToBool", attrs, self.run.view.local[0], &[DType::Bool]);
        let truth = (self.run).execute(&call, std::slice::from_ref(condition), self.depth)?;
        Ok(truth[0].tensor()?.bytes()? != [0])
    }

    fn run_parts(
        &self,
        function: &FunctionRef,
        inputs: &[SharedHandle],
    ) -> Result<Vec<SharedHandle>> {
        let view = &self.run.view;
        let home = |input: &SharedHandle| match input.dtype() {
            DType::Resource => view.locate(input).map(|(task, _)| Some(task)),
            _ => Ok(None),
        };
        let homes = inputs.iter().map(home).collect::<Result<_>>()?;
        let key = (function.clone(), view.task_of(self.device), homes);
        let in_function = || format!("function {}", function.name);
        let plan = view.plans.get(self.run, key).within(in_function)?;
        let types = inputs.iter().map(|input| input.dtype());
        ensure!(
            types.eq(plan.argument_types.iter().copied()),
            "the arguments of function {} must have the types {:?}",
            function.name,
            plan.argument_types
        );

        let mut slots = Slots(inputs.iter().cloned().map(Some).collect());
        slots.0.resize(plan.slot_count, None);
        for stage in &plan.stages {
            (self.run_stage(&stage.steps, &mut slots)).within(in_function)?;
            stage.spent.iter().for_each(|&slot| slots.0[slot] = None);
        }
        slots.read(&plan.results)
    }

    /// The other tasks work on their parts while this one does the rest.
    fn run_stage(&self, steps: &[Step], slots: &mut Slots) -> Result<()> {
        self.run.limits.check()?;
        let (mut started, mut rest) = (Vec::new(), Vec::new());
        for step in steps {
            match self.start(step, slots)? {
                Some(part) => started.push((step, part)),
                None => rest.push(step),
            }
        }
        for step in rest {
            let inputs = slots.read(&step.inputs)?;
            let outputs = match &step.work {
                Work::Part(part) => self.run_here(part, &inputs)?,
                Work::Single(call) => self.run.execute(call, &inputs, self.depth)?,
                Work::PassOn => inputs,
            };
            slots.write(step, outputs);
        }
        for (step, part) in started {
            let outputs = part.finish(self.run.limits)?.into_iter();
            slots.write(step, outputs.map(Away::into_handle).collect());
        }
        Ok(())
    }

    /// Sends a step, if it is a part for another task.
    fn start(&self, step: &Step, slots: &Slots) -> Result<Option<Started>> {
        let Work::Part(part) = &step.work else {
            return Ok(None);
        };
        let Some(link) = self.run.view.link(part.task) else {
            return Ok(None);
        };
        (link.functions).provide(link, &part.closure, self.run.limits)?;
        let items = self.run.inputs_on(link, &slots.read(&step.inputs)?, 0)?;
        link.start(&part.call, items).map(Some)
    }

    fn run_here(&self, part: &Part, inputs: &[SharedHandle]) -> Result<Vec<SharedHandle>> {
        let runtime = self.run.runtime;
        let known = (part.planned.lock().clone()).filter(|known| known.is_current(runtime));
        let callable = known.map_or_else(|| plan_here(self.run, part), Ok)?;
        let tensors = self.run.tensors(inputs)?;
        let (tensors, mut results) = (Vec::from_iter(&tensors), Vec::new());
        (self.run.member.kernels.workspaces).with(|workspace| {
            callable.run(
                runtime,
                &self.run.control(),
                workspace,
                &tensors,
                &mut results,
            )
        })?;
        // Callers write to results, which must not change a constant or a variable.
        for result in results
            .iter_mut()
            .filter(|each| each.dtype() != DType::Resource)
        {
            result.make_unique()?;
        }
        Ok(handles(results, part.call.device))
    }
}

fn plan_here(run: &Run<'_>, part: &Part) -> Result<Arc<Callable>> {
    let mut library = run.runtime.library();
    library.add(part.function.clone(), run.runtime.registry().ops())?;
    let function = FunctionRef::new(part.function.name());
    let callable = Arc::new(Callable::from_function(run.runtime, &library, &function)?);
    *part.planned.lock() = Some(callable.clone());
    Ok(callable)
}

/// The values between the steps of one call.
struct Slots(Vec<Option<SharedHandle>>);

impl Slots {
    fn read(&self, slots: &[usize]) -> Result<Vec<SharedHandle>> {
        let values: Option<_> = slots.iter().map(|&slot| self.0[slot].clone()).collect();
        values.ok_or_else(|| error!(Internal, "a step needs a value that has not been made"))
    }

    fn write(&mut self, step: &Step, outputs: Vec<SharedHandle>) {
        for (slot, output) in self.0[step.first_output..].iter_mut().zip(outputs) {
            *slot = Some(output);
        }
    }
}
