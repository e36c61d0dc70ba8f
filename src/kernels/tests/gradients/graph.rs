//! A problem as a graph.

use std::collections::HashSet;

use millrace_exec::{Callable, RunControl, Runtime, RuntimeOptions, Workspace};
use millrace_graph::{Graph, NodeId, NodeSpec, Output};
use millrace_kernels::registry;
use millrace_proto::{GraphDef, VersionDef};
use millrace_tape::{Builder, Emitter, GraphEmitter, add_gradients, is_trainable, rules};
use millrace_tensor::{PartialShape, Result, Tensor};

use crate::problem::{Problem, Tensors};

/// What the graph knows of its inputs.
#[derive(Clone, Copy, PartialEq)]
pub enum Sizes {
    /// Their shapes, and the elements of those that have no gradient.
    Known,
    /// Only their ranks.
    Unknown,
    /// Not even their ranks.
    Unranked,
}

/// The function that a problem differentiates.
pub struct Function {
    graph: Graph,
    sizes: Sizes,
    /// Each placeholder, with the index of its value.
    feeds: Vec<(Output, usize)>,
    initializers: Vec<NodeId>,
    sources: Vec<Output>,
    outputs: Vec<Option<Output>>,
}

impl Function {
    pub fn new(problem: &Problem<'_>, sizes: Sizes) -> Result<Self> {
        let mut this = Self {
            graph: Graph::new(registry().ops().clone()),
            sizes,
            feeds: Vec::new(),
            initializers: Vec::new(),
            sources: Vec::new(),
            outputs: Vec::new(),
        };
        if let Some(producer) = problem.case.graph_version {
            this.graph.extend(&GraphDef {
                versions: Some(VersionDef {
                    producer,
                    ..VersionDef::default()
                }),
                ..GraphDef::default()
            })?;
        }
        let mut inputs = Vec::new();
        for (index, (input, value)) in problem.inputs.iter().enumerate() {
            let is_known = sizes == Sizes::Known && !is_trainable(value.dtype());
            let tensor = match input.is_constant || is_known {
                true => this.constant(value)?,
                false => this.placeholder(index, value)?,
            };
            inputs.push(match input.is_variable {
                true => this.variable(tensor, value, input.is_reference)?,
                false => tensor,
            });
        }
        let own = problem.inner_inputs.unwrap_or(inputs.len());
        let emitter = GraphEmitter::new(&mut this.graph, "case");
        let builder = Builder::new(&emitter);
        let terms = Vec::from_iter(
            inputs[..own]
                .iter()
                .map(|&x| builder.term(emitter.value(x))),
        );
        let outputs = problem.case.emit(&builder, &terms);
        builder.check()?;
        this.outputs = outputs
            .iter()
            .map(|y| Some(emitter.output(y.value()?)))
            .collect();
        if own < inputs.len() {
            this.sources = problem
                .sources()
                .filter(|&i| i < own)
                .map(|i| inputs[i])
                .collect();
            this.differentiate(&inputs[own..])?;
        }
        this.sources = problem.sources().map(|i| inputs[i]).collect();
        Ok(this)
    }

    /// The ops between the sources and the outputs.
    pub fn ops_on_path(&self) -> Vec<String> {
        let stops = |op: &str| {
            rules()
                .get(op)
                .is_some_and(|rule| !rule.is_differentiable())
        };
        let passes = |tensor: &Output| {
            let node = self.graph.node(tensor.node);
            is_trainable(node.output_types()[tensor.index]) && !stops(node.op())
        };
        let leading = self.ancestors(passes);
        let mut reached: HashSet<_> = self.sources.iter().map(|source| source.node).collect();
        let mut ops = Vec::new();
        for node in self.graph.nodes() {
            let is_fed = node
                .inputs()
                .iter()
                .any(|input| reached.contains(&input.node));
            if is_fed && leading.contains(&node.id()) {
                reached.insert(node.id());
                ops.push(node.op().to_owned());
            }
        }
        ops
    }

    /// Computes the outputs at any point, as the graph is written.
    pub fn evaluator(&self) -> Result<impl Fn(&[Tensor]) -> Result<Tensors>> {
        self.planned(false)
    }

    /// The gradient of each source. With known sizes, the planner optimises it.
    pub fn gradients(mut self, problem: &Problem<'_>) -> Result<Tensors> {
        let (mut point, mut weights) = (problem.point(), Vec::new());
        for weight in &problem.weights {
            weights.push(self.placeholder(point.len(), weight)?);
            point.push(weight.clone());
        }
        self.differentiate(&weights)?;
        self.planned(self.sizes == Sizes::Known)?(&point)
    }

    /// Replaces the outputs with the gradients of the sources.
    fn differentiate(&mut self, weights: &[Output]) -> Result<()> {
        let pairs = self.outputs.iter().zip(weights);
        let (ys, dys): (Vec<_>, Vec<_>) = pairs.filter_map(|(&y, &dy)| Some((y?, dy))).unzip();
        // It is an error to ask about the others.
        let connected = self.ancestors(|_| true);
        let is_connected = |x: &Output| connected.contains(&x.node);
        let xs: Vec<_> = self.sources.iter().copied().filter(is_connected).collect();
        let mut found = add_gradients(&mut self.graph, None, &ys, &xs, Some(&dys))?.into_iter();
        let gradient = |x| is_connected(x).then(|| found.next()?)?;
        self.outputs = self.sources.iter().map(gradient).collect();
        Ok(())
    }

    /// The nodes that the outputs come from, by way of tensors that `passes` accepts.
    fn ancestors(&self, passes: impl Fn(&Output) -> bool) -> HashSet<NodeId> {
        let mut pending: Vec<_> = self.outputs.iter().flatten().copied().collect();
        let mut found = HashSet::new();
        while let Some(tensor) = pending.pop() {
            if passes(&tensor) && found.insert(tensor.node) {
                pending.extend(self.graph.node(tensor.node).inputs());
            }
        }
        found
    }

    fn planned(&self, optimize: bool) -> Result<impl Fn(&[Tensor]) -> Result<Tensors>> {
        let runtime = Runtime::new(
            registry().clone(),
            RuntimeOptions {
                threads: 1,
                optimize,
            },
        );
        let feeds: Vec<_> = self.feeds.iter().map(|feed| feed.0).collect();
        let fetches: Vec<_> = self.outputs.iter().flatten().copied().collect();
        let mut runs = Vec::new();
        if !self.initializers.is_empty() {
            runs.push(Callable::from_graph(
                &runtime,
                &self.graph,
                &feeds,
                &[],
                &self.initializers,
            )?);
        }
        runs.push(Callable::from_graph(
            &runtime,
            &self.graph,
            &feeds,
            &fetches,
            &[],
        )?);
        Ok(move |point: &[Tensor]| {
            let values: Vec<_> = self.feeds.iter().map(|feed| &point[feed.1]).collect();
            let (control, mut results) = (RunControl::default(), Vec::new());
            for run in &runs {
                run.run(
                    &runtime,
                    &control,
                    &mut Workspace::default(),
                    &values,
                    &mut results,
                )?;
            }
            let mut results = results.into_iter();
            Ok(Vec::from_iter(
                self.outputs.iter().map(|y| y.and_then(|_| results.next())),
            ))
        })
    }

    fn add(&mut self, op: &str, describe: impl FnOnce(NodeSpec) -> NodeSpec) -> Result<NodeId> {
        let name = format!("{op}_{}", self.graph.nodes().len());
        self.graph.add_node(describe(NodeSpec::new(op, &name)))
    }

    fn constant(&mut self, value: &Tensor) -> Result<Output> {
        let emitter = GraphEmitter::new(&mut self.graph, "input");
        Ok(emitter.output(emitter.constant(value.clone())?))
    }

    /// Adds a placeholder or a variable for tensors like `value`.
    fn declare(&mut self, op: &str, value: &Tensor) -> Result<Output> {
        let shape = match self.sizes {
            Sizes::Known => value.shape().into(),
            Sizes::Unknown => PartialShape::of_rank(value.rank())?,
            Sizes::Unranked => PartialShape::unknown(),
        };
        let node = self.add(op, |it| {
            it.attr("dtype", value.dtype()).attr("shape", shape)
        })?;
        Ok(node.output(0))
    }

    fn placeholder(&mut self, index: usize, value: &Tensor) -> Result<Output> {
        let placeholder = self.declare("Placeholder", value)?;
        self.feeds.push((placeholder, index));
        Ok(placeholder)
    }

    fn variable(&mut self, initial: Output, value: &Tensor, is_reference: bool) -> Result<Output> {
        let (variable, assign) = match is_reference {
            true => ("VariableV2", "Assign"),
            false => ("VarHandleOp", "AssignVariableOp"),
        };
        let handle = self.declare(variable, value)?;
        let assign = self.add(assign, |it| it.input(handle).input(initial))?;
        self.initializers.push(assign);
        Ok(handle)
    }
}
