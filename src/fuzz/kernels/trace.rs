//! The calls that a recorded scenario makes, with the values that they were given.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use millrace_exec::{Callable, RunControl, Runtime, Workspace};
use millrace_graph::{FunctionLibrary, Graph, ImportOptions, Node, NodeId, Output};
use millrace_kernels::registry;
use millrace_proto::{Bytes, decode, tensor_from_proto};
use millrace_tensor::{DType, Result, TString, Tensor, error};
use serde_json::Value;

use crate::case::{Call, Case, FOLDER, Input};
use crate::run::{reset_files, runtime};

/// How many calls after the one under test a case keeps, and how far its neighbours reach.
const REACH: usize = 6;

struct Step {
    /// Only its handles are outputs of other calls.
    call: Call,
    /// For each input, the step and the output that made it.
    sources: Vec<Option<(usize, usize)>>,
    /// Steps that share handles or files have the same number here.
    group: usize,
}

/// The successful runs of a scenario, one after the other.
pub(crate) struct Trace {
    steps: Vec<Step>,
    functions: FunctionLibrary,
    files: Arc<[(String, Bytes)]>,
}

impl Trace {
    /// Replays a scenario in the format of `kernels/tests/recorded`.
    pub(crate) fn record(scenario: &Value) -> Result<Self> {
        let mut graph = Graph::new(registry().ops().clone());
        graph.import_graph_def(
            &decode(bytes(&scenario["graph"]))?,
            &ImportOptions::default(),
        )?;
        let files = entries(&scenario["files"]).map(|(name, data)| (name.clone(), bytes(data)));
        let mut recorder = Recorder {
            trace: Self {
                steps: Vec::new(),
                functions: graph.functions().clone(),
                files: files.collect(),
            },
            graph: &graph,
            runtime: runtime(1, false)?,
            latest: HashMap::new(),
            file_user: None,
        };
        reset_files(&recorder.trace.files)?;
        for run in items(&scenario["runs"]).filter(|run| run["code"].is_null()) {
            // The values inside TensorFlow 1's loops and branches cannot be fetched.
            _ = recorder.add_run(run);
        }
        Ok(recorder.trace)
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = &Call> {
        self.steps.iter().map(|step| &step.call)
    }

    /// The calls up to `target` with which it shares handles.
    pub(crate) fn history(&self, target: usize) -> impl Iterator<Item = &Call> {
        let group = self.steps[target].group;
        let steps = self.steps[..=target]
            .iter()
            .filter(move |step| step.group == group);
        steps.map(|step| &step.call)
    }

    /// The case for one step. With `neighbours`, it stays connected to the ops around it.
    pub(crate) fn case(&self, target: usize, neighbours: bool) -> Case {
        let mut case = Case {
            functions: self.functions.clone(),
            files: self.files.clone(),
            ..Case::default()
        };
        let (mut places, mut later) = (HashMap::new(), 0);
        for (number, step) in self.steps.iter().enumerate() {
            let is_plain = step.call.values().count() == step.sources.len();
            let is_near = neighbours && is_plain && number.abs_diff(target) < REACH;
            if !is_near && step.group != self.steps[target].group {
                continue;
            }
            later += usize::from(number > target);
            if later > REACH {
                break;
            }
            let mut call = step.call.clone();
            for (input, source) in call.inputs.iter_mut().flatten().zip(&step.sources) {
                if let Some((from, index)) = source
                    && let Some(&place) = places.get(from)
                    && (neighbours || matches!(input, Input::Output(..)))
                {
                    *input = Input::Output(place, *index);
                }
            }
            places.insert(number, case.calls.len());
            case.calls.push(call);
        }
        case.target = places[&target];
        case
    }

    fn join(&mut self, a: usize, b: usize) {
        let (old, new) = (self.steps[a].group, self.steps[b].group);
        let members = self.steps.iter_mut().filter(|step| step.group == old);
        members.for_each(|step| step.group = new);
    }
}

struct Recorder<'a> {
    trace: Trace,
    graph: &'a Graph,
    runtime: Runtime,
    /// The last step of each node.
    latest: HashMap<NodeId, usize>,
    /// A step that was given a name in the folder.
    file_user: Option<usize>,
}

fn takes_handle(node: &Node, input: usize) -> bool {
    node.input_is_ref(input)
        || matches!(node.input_types()[input], DType::Resource | DType::Variant)
}

impl Recorder<'_> {
    fn add_run(&mut self, run: &Value) -> Result<()> {
        let graph = self.graph;
        let mut values = HashMap::from([(graph.find_output("folder:0")?, Tensor::string(FOLDER)?)]);
        for (name, value) in entries(&run["feeds"]) {
            values.insert(
                graph.find_output(name)?,
                tensor_from_proto(&decode(bytes(value))?)?,
            );
        }
        let roots = items(&run["fetches"]).chain(items(&run["targets"]));
        let roots = roots.filter_map(|name| graph.find(name.as_str()?.split(':').next()?));
        let (mut pending, mut nodes) = (Vec::from_iter(roots), BTreeSet::new());
        while let Some(id) = pending.pop() {
            let node = graph.node(id);
            if node.op() == "Const" {
                values.insert(id.output(0), node.attrs().tensor("value")?);
            } else if !values.contains_key(&id.output(0)) && nodes.insert(id) {
                pending.extend(node.sources());
            }
        }
        self.compute_inputs(&nodes, &mut values)?;
        (nodes.into_iter()).try_for_each(|id| self.add_step(graph.node(id), &values))
    }

    /// Runs `nodes`, and adds to `values` what they were given.
    fn compute_inputs(
        &self,
        nodes: &BTreeSet<NodeId>,
        values: &mut HashMap<Output, Tensor>,
    ) -> Result<()> {
        let (mut wanted, mut effects) = (Vec::new(), Vec::new());
        for node in nodes.iter().map(|&id| self.graph.node(id)) {
            let plain =
                (node.inputs().iter().enumerate()).filter(|&(at, _)| !takes_handle(node, at));
            wanted.extend(
                plain
                    .map(|(_, &input)| input)
                    .filter(|input| !values.contains_key(input)),
            );
            effects.extend(
                (node.signature().is_stateful || node.input_is_ref(0)).then_some(node.id()),
            );
        }
        if wanted.is_empty() && effects.is_empty() {
            return Ok(());
        }
        let is_fed = |output: &Output| self.graph.node(output.node).op() != "Const";
        let (feeds, fed): (Vec<Output>, Vec<_>) = values.iter().filter(|fed| is_fed(fed.0)).unzip();
        let (mut control, mut results) = (RunControl::default(), Vec::new());
        control.set_timeout(Duration::from_secs(5));
        let callable = Callable::from_graph(&self.runtime, self.graph, &feeds, &wanted, &effects)?;
        callable.run(
            &self.runtime,
            &control,
            &mut Workspace::default(),
            &fed,
            &mut results,
        )?;
        values.extend(wanted.into_iter().zip(results));
        Ok(())
    }

    fn add_step(&mut self, node: &Node, values: &HashMap<Output, Tensor>) -> Result<()> {
        let makes_handle = node.output_is_ref(0) || node.output_types() == [DType::Resource];
        if makes_handle && node.inputs().is_empty() && self.latest.contains_key(&node.id()) {
            return Ok(());
        }
        let source = |input: &Output| Some((*self.latest.get(&input.node)?, input.index));
        let sources = Vec::from_iter(node.inputs().iter().map(source));
        let input = |at: usize| match sources[at].filter(|_| takes_handle(node, at)) {
            Some((step, index)) => Ok(Input::Output(step, index)),
            None => (values.get(&node.inputs()[at]).cloned().map(Input::Value))
                .ok_or_else(|| error!(NotFound, "an input was not recorded")),
        };
        let inputs = (node.signature().inputs.iter())
            .map(|arg| node.input_range(&arg.name)?.map(input).collect());
        let call = Call {
            signature: node.signature().clone(),
            attrs: node.attrs().clone(),
            inputs: inputs.collect::<Result<_>>()?,
        };
        let number = self.trace.steps.len();
        let mut linked = Vec::from_iter(call.inputs.iter().flatten().filter_map(
            |input| match *input {
                Input::Output(step, _) => Some(step),
                Input::Value(_) => None,
            },
        ));
        if node.op() != "StringJoin" && call.values().any(names_a_file) {
            linked.extend(self.file_user.replace(number));
        }
        self.trace.steps.push(Step {
            call,
            sources,
            group: number,
        });
        linked
            .into_iter()
            .for_each(|step| self.trace.join(number, step));
        self.latest.insert(node.id(), number);
        Ok(())
    }
}

fn names_a_file(value: &Tensor) -> bool {
    let names = value.values::<TString>().unwrap_or_default();
    (names.iter()).any(|name| name.as_bytes().starts_with(FOLDER.as_bytes()))
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn bytes(value: &Value) -> Bytes {
    let text = value.as_str().unwrap_or_default();
    BASE64_STANDARD.decode(text).unwrap_or_default().into()
}
