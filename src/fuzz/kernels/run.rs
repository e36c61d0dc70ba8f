//! Running a case in each of the ways in which an op can be used.

use std::sync::Arc;
use std::time::Duration;

use millrace_exec::{Callable, PreparedOp, RunControl, Runtime, RuntimeOptions, Workspace};
use millrace_files::{Access, Confinement};
use millrace_graph::{
    Attrs, FunctionSpec, Graph, ImportOptions, NodeId, NodeSpec, OpSignature, Output,
};
use millrace_kernels::registry;
use millrace_proto::{Bytes, GraphDef, VersionDef};
use millrace_tensor::{PartialShape, Result, Tensor, error};

use crate::Choices;
use crate::case::{Call, Case, FOLDER, Input};

/// A case may rightly loop or wait for ever.
const TIMEOUT: Duration = Duration::from_millis(100);

/// How a case is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Call by call, each prepared for any shapes as an eager context does it.
    Eager,
    /// As a graph, with every node run as written.
    Graph,
    /// As a graph that is folded, specialised and fused.
    OptimisedGraph,
    /// As the body of a function.
    Function,
}

/// A runtime whose ops can reach the sweep's folder and nothing else.
pub(crate) fn runtime(threads: usize, optimize: bool) -> Result<Runtime> {
    let mut folders = Confinement::default();
    folders.allow(FOLDER.as_bytes(), Access::Write)?;
    let runtime = Runtime::new(registry().clone(), RuntimeOptions { threads, optimize });
    Ok(runtime.confined_to(Some(Arc::new(folders))))
}

/// Leaves just these files in the folder.
pub(crate) fn reset_files(files: &[(String, Bytes)]) -> Result<()> {
    if millrace_files::delete_file(FOLDER).is_err() {
        _ = millrace_files::delete_tree(FOLDER);
    }
    millrace_files::create_folder(FOLDER)?;
    (files.iter())
        .try_for_each(|(name, data)| millrace_files::write(format!("{FOLDER}/{name}"), data))
}

fn control() -> RunControl {
    let mut control = RunControl::default();
    control.set_timeout(TIMEOUT);
    control
}

impl Case {
    /// An error says that the call under test, or one that it needs, was refused.
    pub fn run(&self, way: Use, choices: &mut Choices) -> Result<()> {
        reset_files(&self.files)?;
        let runtime = runtime(choices.of([1, 1, 3]), way != Use::Graph)?;
        if way == Use::Eager {
            return self.run_eagerly(&runtime);
        }
        let mut built = Built::new(self, choices)?;
        let values = Vec::from_iter(&built.values);
        if way != Use::Function {
            let Built {
                graph,
                feeds,
                fetches,
                targets,
                ..
            } = &built;
            let callable = Callable::from_graph(&runtime, graph, feeds, fetches, targets)?;
            let (workspace, results) = (&mut Workspace::default(), &mut Vec::new());
            return callable.run(&runtime, &control(), workspace, &values, results);
        }
        let function = Arc::new(built.graph.to_function(&FunctionSpec {
            name: "swept".into(),
            inputs: built.feeds,
            outputs: built.fetches,
            control_outputs: built.targets,
            ..FunctionSpec::default()
        })?);
        built.graph.add_function(&function, None)?;
        runtime.use_library(built.graph.functions());
        execute(&runtime, function.signature()?, &Attrs::default(), &values).map(drop)
    }

    /// The calls after a failed one still run, since it must leave their resources sound.
    fn run_eagerly(&self, runtime: &Runtime) -> Result<()> {
        runtime.use_library(&self.functions);
        let mut results: Vec<Result<Vec<Tensor>>> = Vec::new();
        for call in &self.calls {
            let inputs = (call.inputs.iter().flatten()).map(|input| match *input {
                Input::Value(ref value) => Ok(value),
                Input::Output(call, index) => (results[call].as_ref().map_err(Clone::clone)?)
                    .get(index)
                    .ok_or_else(|| error!(OutOfRange, "no such output")),
            });
            let result = (inputs.collect::<Result<Vec<_>>>())
                .and_then(|inputs| execute(runtime, &call.signature, &call.attrs, &inputs));
            results.push(result);
        }
        results.swap_remove(self.target).map(drop)
    }
}

fn execute(
    runtime: &Runtime,
    signature: &Arc<OpSignature>,
    attrs: &Attrs,
    inputs: &[&Tensor],
) -> Result<Vec<Tensor>> {
    let types = Vec::from_iter(inputs.iter().map(|input| input.dtype()));
    let op = PreparedOp::new(
        runtime,
        signature,
        &signature.complete_attrs(attrs)?,
        &types,
        false,
    )?;
    let mut results = Vec::new();
    op.run(
        runtime,
        &control(),
        &mut Workspace::default(),
        inputs,
        &mut results,
    )?;
    Ok(results)
}

/// A case as a graph, and the run of it.
struct Built {
    graph: Graph,
    feeds: Vec<Output>,
    values: Vec<Tensor>,
    fetches: Vec<Output>,
    targets: Vec<NodeId>,
}

impl Built {
    fn new(case: &Case, choices: &mut Choices) -> Result<Self> {
        let mut graph = Graph::new(registry().ops().clone());
        if let Some(removed) = (case.calls.iter())
            .filter_map(|call| call.signature.removed_in)
            .min()
        {
            let versions = Some(VersionDef {
                producer: removed - 1,
                ..VersionDef::default()
            });
            let old = GraphDef {
                versions,
                ..GraphDef::default()
            };
            graph.import_graph_def(&old, &ImportOptions::default())?;
        }
        (case.functions.iter()).try_for_each(|function| graph.add_function(function, None))?;
        let mut built = Self {
            graph,
            feeds: Vec::new(),
            values: Vec::new(),
            fetches: Vec::new(),
            targets: Vec::new(),
        };
        let mut nodes = Vec::new();
        for (number, call) in case.calls.iter().enumerate() {
            match built.add_call(call, &nodes, choices) {
                Ok(node) => nodes.push(node),
                Err(_) if number > case.target => break,
                Err(error) => return Err(error),
            }
        }
        // Only what nothing reads is fetched, which leaves the rest free to be fused.
        for node in nodes.into_iter().map(|node| built.graph.node(node)) {
            let outputs = (0..node.output_types().len()).map(|index| node.id().output(index));
            let is_unread = |&output: &Output| built.graph.consumers(output).next().is_none();
            built.fetches.extend(outputs.filter(is_unread));
        }
        Ok(built)
    }

    fn add_call(&mut self, call: &Call, nodes: &[NodeId], choices: &mut Choices) -> Result<NodeId> {
        let mut spec = NodeSpec::new(&call.signature.name, &format!("call{}", nodes.len()));
        spec.attrs = call.attrs.clone();
        for (arg, inputs) in call.signature.inputs.iter().zip(&call.inputs) {
            let tensors = inputs.iter().map(|input| match *input {
                Input::Value(ref value) => self.add_value(value, choices),
                Input::Output(call, index) => Ok(nodes[call].output(index)),
            });
            spec = match &tensors.collect::<Result<Vec<_>>>()?[..] {
                &[only] if !arg.is_list() => spec.input(only),
                list => spec.input_list(list),
            };
        }
        if call.has_effects() {
            spec.control_inputs.extend(self.targets.last());
        }
        let node = self.graph.add_node(spec)?;
        self.targets.extend(call.has_effects().then_some(node));
        Ok(node)
    }

    /// A constant, or a placeholder of whose shape all, some or nothing is known.
    fn add_value(&mut self, value: &Tensor, choices: &mut Choices) -> Result<Output> {
        let name = format!("value{}", self.graph.nodes().len());
        let spec = |op| NodeSpec::new(op, &name).attr("dtype", value.dtype());
        let shape = match choices.below(8) {
            0..=3 => {
                let constant = spec("Const").attr("value", value.clone());
                return Ok(self.graph.add_node(constant)?.output(0));
            }
            4 | 5 => value.shape().into(),
            6 => PartialShape::new(
                value
                    .shape()
                    .iter()
                    .map(|&size| choices.of([Some(size), None])),
            ),
            _ => PartialShape::unknown(),
        };
        let fed = self
            .graph
            .add_node(spec("Placeholder").attr("shape", shape))?
            .output(0);
        self.feeds.push(fed);
        self.values.push(value.clone());
        Ok(fed)
    }
}
