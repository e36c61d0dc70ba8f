//! From graphs and functions to programs: pruning, inlining, and reading reference variables.

mod size;

use std::rc::Rc;
use std::sync::Arc;

use millrace_graph as graph;
use millrace_graph::{Attrs, Excerpt, FunctionBody, FunctionLibrary, FunctionRef, Graph, Output};
use millrace_tensor::{DType, PartialShape, Result, ResultExt, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use self::size::check_size;
use super::order::needed;
use super::{Fact, Node, NodeId, Program, Value};
use crate::optimizer::Switches;
use crate::{Flow, Origin, Registry, Runtime};

/// How deep calls, loops and branches are planned together. Deeper calls are made at run time,
/// which bounds the native stack of every pass.
const MAX_NESTING: usize = 24;

/// The program values that stand for the outputs of one graph or function.
type Scope = FxHashMap<Output, Value>;

/// A function, with the nodes that a call of it runs.
struct Instance {
    body: FunctionBody,
    order: Vec<graph::NodeId>,
    is_dataflow: bool,
}

pub(crate) struct Lowering<'a> {
    registry: &'a Registry,
    library: &'a FunctionLibrary,
    plugin_switches: Option<Switches>,
    instances: FxHashMap<FunctionRef, Rc<Instance>>,
    /// The functions being lowered, outermost first.
    active: Vec<Arc<str>>,
    /// The nodes that run those functions.
    callers: Vec<Arc<str>>,
    node_count: usize,
    tensor_count: usize,
    /// What [`Self::inlined_size`] found for a function at a level of nesting.
    sizes: FxHashMap<(FunctionRef, usize), usize>,
    graph_version: i32,
}

impl<'a> Lowering<'a> {
    pub(crate) fn new(runtime: &'a Runtime, library: &'a FunctionLibrary) -> Self {
        Self {
            registry: runtime.registry(),
            library,
            plugin_switches: runtime.plugin_switches(),
            instances: <_>::default(),
            active: Vec::new(),
            callers: Vec::new(),
            node_count: 0,
            tensor_count: 0,
            sizes: <_>::default(),
            graph_version: graph::GRAPH_DEF_VERSION,
        }
    }

    /// The part of a graph that computes `fetches` and runs `targets`, given `feeds`.
    pub(crate) fn graph(
        &mut self,
        graph: &Graph,
        feeds: &[Output],
        fetches: &[Output],
        targets: &[graph::NodeId],
    ) -> Result<Program> {
        let mut program = Program::default();
        let mut scope = Scope::default();
        self.graph_version = graph.versions().producer;
        for &feed in feeds {
            let node = graph.node(feed.node);
            let argument = program.add_argument(&unknown(node.output_type(feed.index)?));
            let repeated = scope.insert(feed, argument).is_some();
            ensure!(
                !repeated,
                "Endpoint \"{}:{}\" fed more than once",
                node.name(),
                feed.index
            );
        }
        for fetch in fetches {
            graph.node(fetch.node).output_type(fetch.index)?;
        }
        let is_fed = |output| scope.contains_key(&output);
        let computed = fetches
            .iter()
            .filter(|&&fetch| !is_fed(fetch))
            .map(|fetch| fetch.node);
        let roots = computed.chain(targets.iter().copied());
        let nodes = needed(
            |id| graph.node(id),
            roots,
            is_fed,
            |node| self.closes_loop(node),
        )?;
        program.is_dataflow = nodes.iter().any(|node| self.flow(node).is_some());
        self.nodes(&mut program, &mut scope, &nodes, targets, &|id| {
            graph.node(id)
        })?;
        let results = (fetches.iter())
            .map(|&fetch| self.read(&mut program, scope[&fetch], graph.node(fetch.node), fetch))
            .collect::<Result<_>>()?;
        program.set_results(results);
        Ok(program)
    }

    /// A function as a program of its own.
    pub(crate) fn function(&mut self, function: &FunctionRef) -> Result<Program> {
        let instance = self.instance(function)?;
        let body = &instance.body;
        let mut program = Program::default();
        let arguments: Vec<Value> = (body.arguments.iter())
            .map(|id| program.add_argument(&unknown(body.nodes[id.index()].output_types()[0])))
            .collect();
        let results = if self.can_enter(function) {
            program.is_dataflow = instance.is_dataflow;
            self.inline(&mut program, function, &instance, &arguments)?
        } else {
            let types = (body.results.iter())
                .map(|result| body.nodes[result.node.index()].output_types()[result.index]);
            let mut call = self.late_call(function.name.clone(), function)?;
            (call.inputs, call.outputs) = (arguments.into(), types.map(unknown).collect());
            let count = call.outputs.len();
            let id = self.append(&mut program, call)?;
            (0..count).map(|index| id.output(index)).collect()
        };
        program.set_results(results);
        Ok(program)
    }

    fn instance(&mut self, function: &FunctionRef) -> Result<Rc<Instance>> {
        if let Some(instance) = self.instances.get(function) {
            return Ok(instance.clone());
        }
        let name = &function.name;
        let body = self.library.require(name)?.instantiate(
            &function.attrs,
            self.registry.ops(),
            self.library,
        )?;
        let optimized = self.plugin_switches.and_then(|switches| {
            let excerpt = || Excerpt::of_body(&body, self.registry.ops(), self.library);
            let node_count = body.nodes.len() + body.results.len();
            switches.apply(&format_args!("function {name}"), node_count, &excerpt)
        });
        let body = optimized.map_or(Ok(body), Excerpt::into_body)?;
        let stateful = body
            .nodes
            .iter()
            .filter(|node| node.signature().is_stateful);
        let roots = (body.results.iter().map(|result| result.node))
            .chain(body.control_results.iter().copied())
            .chain(stateful.map(|node| node.id()));
        let nodes = needed(
            |id| &body.nodes[id.index()],
            roots,
            |_| false,
            |n| self.closes_loop(n),
        )
        .within(|| format!("function {name}"))?;
        let is_dataflow = nodes.iter().any(|node| self.flow(node).is_some());
        let order = nodes.iter().map(|node| node.id()).collect();
        let instance = Rc::new(Instance {
            body,
            order,
            is_dataflow,
        });
        self.instances.insert(function.clone(), instance.clone());
        Ok(instance)
    }

    fn can_enter(&self, function: &FunctionRef) -> bool {
        self.active.len() < MAX_NESTING && !self.active.contains(&function.name)
    }

    fn inline(
        &mut self,
        program: &mut Program,
        function: &FunctionRef,
        Instance { body, order, .. }: &Instance,
        arguments: &[Value],
    ) -> Result<Vec<Value>> {
        let node = |id: &graph::NodeId| &body.nodes[id.index()];
        let declared = body.arguments.iter().map(|id| node(id).output_types()[0]);
        let passed = arguments.iter().map(|&argument| program.dtype(argument));
        check_types(function, "arguments", declared, passed)?;
        let mut scope = body
            .arguments
            .iter()
            .map(|id| id.output(0))
            .zip(arguments.to_vec())
            .collect();
        let nodes: Vec<_> = order.iter().map(node).collect();
        if self.active.is_empty() {
            let size = self.inlined_size(function);
            check_size(self.node_count.saturating_add(size))?;
        }
        // A call counts even if its function has no nodes.
        self.node_count += 1;
        check_size(self.node_count)?;
        self.active.push(function.name.clone());
        self.nodes(program, &mut scope, &nodes, &body.control_results, &|id| {
            node(&id)
        })?;
        self.active.pop();
        (body.results.iter())
            .map(|result| self.read(program, scope[result], node(&result.node), *result))
            .collect()
    }

    /// Appends `nodes`, which are in running order. `find` also knows those that were pruned.
    fn nodes<'n>(
        &mut self,
        program: &mut Program,
        scope: &mut Scope,
        nodes: &[&graph::Node],
        targets: &[graph::NodeId],
        find: &dyn Fn(graph::NodeId) -> &'n graph::Node,
    ) -> Result<()> {
        let controls = nodes.iter().flat_map(|node| node.control_inputs());
        let awaited: FxHashSet<_> = controls.chain(targets).collect();
        let mut references = FxHashSet::default();
        let mut lowered = FxHashMap::default();
        let mut back_edges = Vec::new();
        scope.reserve(nodes.len());

        for &source in nodes {
            ensure!(
                source.is_connected(),
                "node '{}' lacks some of its inputs",
                source.name()
            );
            let outputs = (0..source.output_types().len()).map(|index| source.id().output(index));
            let is_supplied = outputs.len() > 0 && outputs.clone().all(|o| scope.contains_key(&o));
            if is_supplied && source.inputs().is_empty() {
                continue;
            }
            let mut after = Vec::new();
            if program.is_dataflow {
                after.extend(
                    source
                        .control_inputs()
                        .iter()
                        .filter_map(|id| lowered.get(id)),
                );
            }
            let mut inputs = Vec::with_capacity(source.inputs().len());
            let mut late_inputs = Vec::new();
            for (position, input) in source.inputs().iter().enumerate() {
                match scope.get(input) {
                    Some(&handle)
                        if references.contains(input) && !source.input_is_ref(position) =>
                    {
                        let dtype = source.input_types()[position];
                        inputs.push(self.dereference(program, handle, dtype, after.clone())?);
                    }
                    Some(&value) => inputs.push(value),
                    None => late_inputs.push((position, *input)),
                }
            }
            ensure!(
                late_inputs.is_empty() || self.flow(source) == Some(Flow::Merge),
                "node '{}' reads a value of the next iteration, which only a merge may do",
                source.name()
            );

            let must_run = awaited.contains(&source.id());
            let values = match self.try_inline(program, source, &inputs)? {
                Some(results) => results,
                None => {
                    let mut node = self.node(source)?;
                    (node.inputs, node.after) = (inputs.into(), after);
                    node.must_run |= must_run;
                    node.set_origin(|| Origin {
                        inputs: source.input_names(find),
                        device: source.device().to_owned(),
                        graph_version: self.graph_version,
                    });
                    let id = self.append(program, node)?;
                    if program.is_dataflow {
                        lowered.insert(source.id(), id);
                        back_edges.extend(late_inputs.into_iter().map(|edge| (id, edge)));
                    }
                    (0..outputs.len()).map(|index| id.output(index)).collect()
                }
            };
            for (output, value) in outputs.zip(values) {
                if *scope.entry(output).or_insert(value) == value
                    && source.output_is_ref(output.index)
                {
                    references.insert(output);
                }
            }
        }

        for (id, (position, input)) in back_edges {
            program.fact_mut(scope[&input]).uses += 1;
            program.node_mut(id).inputs.insert(position, scope[&input]);
        }
        Ok(())
    }

    /// The results of a call node, if its function can become part of `program`.
    fn try_inline(
        &mut self,
        program: &mut Program,
        source: &graph::Node,
        inputs: &[Value],
    ) -> Result<Option<Vec<Value>>> {
        let Some(callee) = self.callee(source)? else {
            return Ok(None);
        };
        let instance = self
            .instance(&callee)
            .within(|| format!("node '{}'", source.name()))?;
        // A dead input must skip the whole of a call, so dataflow and inlining do not mix.
        if program.is_dataflow || instance.is_dataflow || !self.can_enter(&callee) {
            return Ok(None);
        }
        self.callers.push(source.name().clone());
        let results = self.inline(program, &callee, &instance, inputs)?;
        self.callers.pop();
        let returned = results.iter().map(|&result| program.dtype(result));
        check_types(
            &callee,
            "results",
            returned,
            source.output_types().iter().copied(),
        )?;
        Ok(Some(results))
    }

    /// The counterpart of a graph node, without its inputs.
    fn node(&mut self, source: &graph::Node) -> Result<Node> {
        let mut node = match self.callee(source)? {
            Some(callee) => self.late_call(source.name().clone(), &callee)?,
            None => {
                let (name, attrs) = (source.name().clone(), source.attrs().clone());
                Node::written(self.registry, name, source.signature().clone(), attrs)
            }
        };
        node.outputs.extend(
            source
                .output_types()
                .iter()
                .enumerate()
                .map(|(index, &dtype)| {
                    unknown(if source.output_is_ref(index) {
                        DType::Resource
                    } else {
                        dtype
                    })
                }),
        );
        node.on_references = (0..source.inputs().len()).any(|index| source.input_is_ref(index))
            || (0..node.outputs.len()).any(|index| source.output_is_ref(index));
        if node.flow() == Some(Flow::Irregular) {
            node.device = Some(source.device().into());
        }
        if node.on_references {
            node.set_stateful();
        }
        if (node.is_stateful || node.is_plugin()) && !self.active.is_empty() {
            node.scope = Some([&*self.callers, &*self.active].concat().join(" ").into());
        }
        for &attr in node
            .definition()
            .map_or(&[][..], |definition| definition.bodies)
        {
            for function in source.attrs().require(attr)?.function_refs() {
                self.callers.push(source.name().clone());
                node.add_body(self.function(function)?);
                self.callers.pop();
            }
        }
        Ok(node)
    }

    /// A node that calls `function` at run time.
    fn late_call(&self, name: Arc<str>, function: &FunctionRef) -> Result<Node> {
        let signature = self.registry.ops().signature("StatefulPartitionedCall")?;
        let attrs = Attrs::default().with("f", function.clone());
        Ok(Node::named(self.registry, name, signature, attrs))
    }

    /// The value of a result, which is read first if it is a reference.
    fn read(
        &mut self,
        program: &mut Program,
        value: Value,
        source: &graph::Node,
        output: Output,
    ) -> Result<Value> {
        let dtype = source.output_types()[output.index];
        if program.dtype(value) == dtype {
            return Ok(value);
        }
        self.dereference(program, value, dtype, Vec::new())
    }

    /// A reference is a variable's handle, so an op that wants the value needs a read before it.
    fn dereference(
        &mut self,
        program: &mut Program,
        handle: Value,
        dtype: DType,
        after: Vec<NodeId>,
    ) -> Result<Value> {
        let signature = self.registry.ops().signature("ReadVariableOp")?;
        let name = program.node(handle.node).name.clone();
        let mut node = Node::named(
            self.registry,
            name,
            signature,
            Attrs::default().with("dtype", dtype),
        );
        node.inputs.push(handle);
        node.outputs.push(unknown(dtype));
        node.after = after;
        Ok(self.append(program, node)?.output(0))
    }

    fn append(&mut self, program: &mut Program, node: Node) -> Result<NodeId> {
        self.node_count += 1;
        check_size(self.node_count)?;
        self.tensor_count += node.outputs.len();
        graph::check_tensor_count(self.tensor_count)?;
        let id = program.insert(node);
        program.order.push(id);
        Ok(id)
    }

    fn callee(&self, node: &graph::Node) -> Result<Option<FunctionRef>> {
        if self.library.get(node.op()).is_some() {
            return Ok(Some(FunctionRef {
                name: node.op().into(),
                attrs: node.attrs().clone(),
            }));
        }
        let attr = self
            .registry
            .choose(node.op(), node.attrs())
            .and_then(|definition| definition.callee);
        attr.map(|attr| node.attrs().function(attr).cloned())
            .transpose()
    }

    fn flow(&self, node: &graph::Node) -> Option<Flow> {
        self.registry.choose(node.op(), node.attrs())?.flow
    }

    fn closes_loop(&self, node: &graph::Node) -> bool {
        self.flow(node) == Some(Flow::NextIteration)
    }
}

fn unknown(dtype: DType) -> Fact {
    Fact::new(dtype, PartialShape::unknown())
}

fn check_types(
    function: &FunctionRef,
    what: &str,
    its: impl Iterator<Item = DType> + Clone,
    callers: impl Iterator<Item = DType> + Clone,
) -> Result<()> {
    ensure!(
        its.clone().eq(callers.clone()),
        "the {what} of function {} have types {:?}, but the call has {:?}",
        function.name,
        its.map(DType::name).collect::<Vec<_>>(),
        callers.map(DType::name).collect::<Vec<_>>()
    );
    Ok(())
}
