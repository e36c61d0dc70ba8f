//! A function's body as a graph, from which further functions are made.

use std::sync::Arc;

use millrace_graph::{Attrs, FunctionBody, FunctionRef, FunctionSpec, Graph, NodeId, Output};
use millrace_tensor::{DType, PartialShape, Result, ResultExt, bail, ensure};
use rustc_hash::FxHashSet;

use super::Nest;
use super::site::{Fact, Form};
use crate::graph::reverse::backpropagate;
use crate::{Argument, Builder, Emitter, Gradient, GraphEmitter, Term, Value};

/// The most results of a function. A few functions that each call the next twice would otherwise
/// take all memory.
const MAX_RESULTS: usize = 1 << 18;

/// The nodes of a function, followed by those that are added to them.
pub(super) struct Body<'a> {
    pub(super) emitter: GraphEmitter<'a>,
    pub(super) arguments: Vec<Value>,
    pub(super) results: Vec<Value>,
    source: FunctionRef,
    /// The nodes that every call runs.
    effects: Vec<NodeId>,
    /// How many nodes and results the function had.
    own_nodes: usize,
    own_results: usize,
    /// Whether it is to be replaced by a copy even if it gains nothing.
    pub(super) needs_copy: bool,
}

/// A function that has been added to the library.
#[derive(Clone)]
pub(super) struct Callee {
    pub(super) function: FunctionRef,
    pub(super) is_stateful: bool,
    pub(super) argument_types: Vec<DType>,
    pub(super) result_types: Vec<DType>,
}

impl Callee {
    /// A function of the emitter's library.
    pub(super) fn find(emitter: &dyn Emitter, function: &FunctionRef) -> Result<Self> {
        let signature = definition(emitter, &function.name)?.signature()?.clone();
        let attrs = signature.complete_attrs(&function.attrs)?;
        Ok(Self {
            function: function.clone(),
            is_stateful: signature.is_stateful,
            argument_types: signature.input_types(&attrs)?.dtypes().to_vec(),
            result_types: signature.output_types(&attrs)?.dtypes().to_vec(),
        })
    }

    /// The op that calls it.
    pub(super) fn op(&self) -> &'static str {
        match self.is_stateful {
            true => "StatefulPartitionedCall",
            false => "PartitionedCall",
        }
    }

    pub(super) fn call<'a>(
        &self,
        builder: &'a Builder<'a>,
        arguments: Vec<Term<'a>>,
    ) -> Vec<Term<'a>> {
        (builder.call(self.op()).list(arguments))
            .attr("f", self.function.clone())
            .attr("Tout", self.result_types.clone())
            .output_list(self.result_types.len())
    }
}

fn definition(emitter: &dyn Emitter, name: &str) -> Result<Arc<millrace_graph::Function>> {
    emitter.functions().require(name).cloned()
}

pub(super) fn instantiate(nest: Nest<'_>, function: &FunctionRef) -> Result<FunctionBody> {
    let outer = nest.outer;
    definition(outer, &function.name)?.instantiate(
        &function.attrs,
        &outer.ops(),
        &outer.functions(),
    )
}

/// The gradients of a body's arguments, from placeholders for those of its results.
pub(super) struct Derivative {
    /// The parts of the results' gradients, in order.
    pub(super) seeds: Vec<Value>,
    pub(super) gradients: Vec<Option<Gradient>>,
}

impl<'a> Body<'a> {
    /// The body of `function` for arguments of which `facts` hold.
    pub(super) fn open(nest: Nest<'a>, function: &FunctionRef, facts: &[Fact]) -> Result<Self> {
        Self::new(nest, function, &instantiate(nest, function)?, facts)
    }

    pub(super) fn new(
        nest: Nest<'a>,
        function: &FunctionRef,
        body: &FunctionBody,
        facts: &[Fact],
    ) -> Result<Self> {
        let takes = (body.arguments.iter()).map(|id| body.nodes[id.index()].output_types()[0]);
        ensure!(
            takes.eq(facts.iter().map(|fact| fact.dtype)),
            "the arguments of function {} do not have the types of its op's inputs",
            function.name
        );
        let facts: Vec<_> = (facts
            .iter()
            .map(|fact| (fact.shape.clone(), fact.contents())))
        .collect();
        let graph = Graph::from_function(nest.outer.ops(), nest.outer.functions(), body, &facts)?;
        let emitter = GraphEmitter::nested(graph, nest);
        Ok(Self {
            arguments: (body.arguments.iter().map(|id| emitter.value(id.output(0)))).collect(),
            results: body
                .results
                .iter()
                .map(|&result| emitter.value(result))
                .collect(),
            source: function.clone(),
            effects: body.control_results.clone(),
            own_nodes: body.nodes.len(),
            own_results: body.results.len(),
            needs_copy: false,
            emitter,
        })
    }

    /// A body with arguments and no nodes so far.
    pub(super) fn empty(nest: Nest<'a>, name: &str, facts: &[Fact]) -> Result<Self> {
        let mut body = Self::new(nest, &FunctionRef::new(name), &nothing(), &[])?;
        for fact in facts {
            body.add_argument(fact)?;
        }
        Ok(body)
    }

    /// A body that runs one op.
    pub(super) fn of_op(nest: Nest<'a>, op: &str, attrs: &Attrs, facts: &[Fact]) -> Result<Self> {
        let mut body = Self::empty(nest, op, facts)?;
        let signature = nest.outer.ops().signature(op)?;
        let attrs = signature.complete_attrs(attrs)?;
        let mut values = body.arguments.iter().copied();
        let mut inputs = Vec::new();
        for arg in &signature.inputs {
            let list = values
                .by_ref()
                .take(arg.tensor_count(&attrs)?)
                .collect::<crate::Values>();
            inputs.push(match (arg.is_list(), &list[..]) {
                (false, &[one]) => Argument::One(one),
                _ => Argument::List(list),
            });
        }
        let attrs: Vec<_> = attrs
            .iter()
            .map(|(name, value)| (name, value.clone()))
            .collect();
        body.results = body.emitter.emit(op, &inputs, &attrs)?.into_vec();
        let last = body.emitter.graph().nodes().last().map(|node| node.id());
        body.effects.extend(last);
        body.own_nodes = body.emitter.graph().nodes().len();
        body.own_results = body.results.len();
        Ok(body)
    }

    pub(super) fn name(&self) -> &str {
        &self.source.name
    }

    /// Whether a node is one of those that the function had.
    pub(super) fn owns(&self, node: NodeId) -> bool {
        node.index() < self.own_nodes
    }

    pub(super) fn tensors(&self, values: &[Value]) -> Vec<Output> {
        values
            .iter()
            .map(|&value| self.emitter.output(value))
            .collect()
    }

    pub(super) fn result_types(&self) -> Vec<DType> {
        self.results
            .iter()
            .map(|&result| self.emitter.dtype(result))
            .collect()
    }

    pub(super) fn placeholder(&self, fact: &Fact) -> Result<Value> {
        let attrs = [
            ("dtype", fact.dtype.into()),
            ("shape", fact.shape.clone().into()),
        ];
        let value = self.emitter.emit("Placeholder", &[], &attrs)?[0];
        let tensor = self.emitter.output(value);
        self.emitter
            .graph_mut()
            .set_contents(tensor, fact.contents())?;
        Ok(value)
    }

    pub(super) fn add_argument(&mut self, fact: &Fact) -> Result<Value> {
        let argument = self.placeholder(fact)?;
        self.arguments.push(argument);
        Ok(argument)
    }

    /// Adds nodes for the gradients of the `wanted` arguments, given those of some results.
    pub(super) fn differentiate(
        &self,
        given: &[Option<Form>],
        wanted: &[bool],
    ) -> Result<Derivative> {
        ensure!(
            given.len() == self.results.len(),
            "function {} has {} results, but its op has {} outputs",
            self.name(),
            self.results.len(),
            given.len()
        );
        let (mut seeds, mut starts) = (Vec::new(), Vec::new());
        for (&result, form) in self.results.iter().zip(given) {
            let Some(form) = form else { continue };
            let gradient = form.try_map(|dtype| self.placeholder(&Fact::unknown(dtype)))?;
            if let Gradient::Dense(whole) = gradient
                && self.emitter.dtype(result) != DType::Resource
            {
                let (whole, shape) = (self.emitter.output(whole), self.emitter.shape(result));
                self.emitter.graph_mut().refine_shape(whole, &shape)?;
            }
            if let Gradient::Rows { indices, .. } = gradient {
                let (indices, vector) = (self.emitter.output(indices), PartialShape::new([None]));
                self.emitter.graph_mut().refine_shape(indices, &vector)?;
            }
            seeds.extend(gradient.parts());
            starts.push((self.emitter.output(result), gradient));
        }
        let arguments = self.tensors(&self.arguments).into_iter().zip(wanted);
        let sources: Vec<_> = arguments
            .filter(|each| *each.1)
            .map(|each| each.0)
            .collect();
        let mut found = backpropagate(&self.emitter, &starts, &sources)
            .within(|| format!("function {}", self.name()))?
            .into_iter();
        let gradients = wanted
            .iter()
            .map(|&wanted| wanted.then(|| found.next()).flatten().flatten());
        Ok(Derivative {
            seeds,
            gradients: gradients.collect(),
        })
    }

    /// Whether the function has gained results, or one of its nodes has gained outputs, or it must be copied anyway.
    pub(super) fn has_grown(&self) -> bool {
        self.needs_copy
            || self.results.len() > self.own_results
            || self.emitter.graph().revision().get() > 0
    }

    /// The function as it is now, without the nodes of gradients.
    pub(super) fn forward(&self) -> Result<Callee> {
        let own = self.emitter.graph().nodes()[..self.own_nodes].to_vec();
        let roots = own.iter().map(|node| node.id());
        let mut effects = self.effects.clone();
        effects.sort_unstable();
        effects.dedup();
        self.add_function(FunctionSpec {
            name: format!("{}_forward", self.name()),
            body: Some(self.needed(roots, &self.arguments, &self.results)),
            inputs: self.tensors(&self.arguments),
            outputs: self.tensors(&self.results),
            control_outputs: effects,
            ..FunctionSpec::default()
        })
    }

    /// A function of the nodes that compute `outputs` from `inputs`.
    pub(super) fn extract(
        &self,
        role: &str,
        inputs: &[Value],
        outputs: &[Value],
    ) -> Result<Callee> {
        self.add_function(FunctionSpec {
            name: format!("{}_{role}", self.name()),
            body: Some(self.needed([].into_iter(), inputs, outputs)),
            inputs: self.tensors(inputs),
            outputs: self.tensors(outputs),
            infer_arguments: true,
            ..FunctionSpec::default()
        })
    }

    /// `roots`, and the nodes that they and `outputs` need if `inputs` are given.
    fn needed(
        &self,
        roots: impl Iterator<Item = NodeId>,
        inputs: &[Value],
        outputs: &[Value],
    ) -> Vec<NodeId> {
        let given: FxHashSet<_> = self.tensors(inputs).into_iter().collect();
        let outputs = self.tensors(outputs);
        let maker = |tensor: &Output| (!given.contains(tensor)).then_some(tensor.node);
        let graph = self.emitter.graph();
        let mut pending: Vec<_> = roots.chain(outputs.iter().filter_map(maker)).collect();
        let mut needed = FxHashSet::default();
        while let Some(id) = pending.pop() {
            let node = graph.node(id);
            let is_argument = node.inputs().is_empty() && given.contains(&id.output(0));
            if !is_argument && needed.insert(id) {
                pending.extend(node.inputs().iter().filter_map(maker));
                pending.extend(node.control_inputs());
            }
        }
        // Nodes with effects run in the order of their definition.
        let mut needed: Vec<_> = needed.into_iter().collect();
        needed.sort_unstable();
        needed
    }

    fn add_function(&self, spec: FunctionSpec) -> Result<Callee> {
        let count = spec.outputs.len();
        if count > MAX_RESULTS {
            bail!(
                ResourceExhausted,
                "the gradient of function {} needs more than {MAX_RESULTS} tensors",
                self.name()
            );
        }
        // Names of their own keep results from taking those of nodes, which may name resources.
        let function = self.emitter.graph().to_function(&FunctionSpec {
            append_hash: true,
            output_names: Some((0..count).map(|i| format!("returned_{i}")).collect()),
            ..spec
        })?;
        let reference = FunctionRef::new(function.name());
        self.emitter.add_function(function)?;
        Callee::find(&self.emitter, &reference)
    }
}

/// The body of a function without arguments, nodes or results.
pub(super) fn nothing() -> FunctionBody {
    FunctionBody {
        nodes: Vec::new(),
        arguments: Vec::new(),
        results: Vec::new(),
        control_results: Vec::new(),
    }
}
