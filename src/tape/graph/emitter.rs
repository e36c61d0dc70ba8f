//! Emitting ops as nodes of a graph.

use std::cell::{Ref, RefCell, RefMut};
use std::sync::Arc;

use millrace_graph::{
    ArgInput, AttrValue, Attrs, Content, Function, FunctionLibrary, Graph, NodeId, NodeSpec,
    OpRegistry, Output,
};
use millrace_tensor::{DType, PartialShape, Result, Tensor};
use rustc_hash::FxHashMap;

use crate::rules::Nest;
use crate::{Argument, Emitter, FlowCache, Value, Values};

/// The low bits of a value are the index of the output, and the others that of the node.
const INDEX_BITS: u32 = usize::BITS / 2;

enum Home<'a> {
    /// A caller's graph.
    Borrowed(&'a mut Graph),
    /// The body of a function.
    Owned(Box<Graph>),
}

/// Adds nodes called `scope/Op`, `scope/Op_1` and so on.
pub struct GraphEmitter<'a> {
    graph: RefCell<Home<'a>>,
    /// For the body of a function, where the library is.
    nest: Option<Nest<'a>>,
    cache: FlowCache,
    scope: String,
    /// How many names each op has tried.
    counts: RefCell<FxHashMap<String, usize>>,
}

impl<'a> GraphEmitter<'a> {
    /// An emitter that adds to `graph`, under a `scope` that may be empty.
    pub fn new(graph: &'a mut Graph, scope: &str) -> Self {
        Self::at(Home::Borrowed(graph), None, scope)
    }

    /// An emitter that adds to the body of a function.
    pub(crate) fn nested(body: Graph, nest: Nest<'a>) -> Self {
        Self::at(Home::Owned(body.into()), Some(nest), "gradients")
    }

    fn at(graph: Home<'a>, nest: Option<Nest<'a>>, scope: &str) -> Self {
        Self {
            graph: graph.into(),
            nest,
            cache: FlowCache::default(),
            scope: match scope {
                "" => String::new(),
                _ => format!("{scope}/"),
            },
            counts: RefCell::default(),
        }
    }

    /// The value that stands for a tensor of the graph.
    pub fn value(&self, output: Output) -> Value {
        Value((output.node.index() << INDEX_BITS) | output.index)
    }

    /// The tensor that a value stands for.
    pub fn output(&self, Value(number): Value) -> Output {
        let node = self.graph().nodes()[number >> INDEX_BITS].id();
        node.output(number & ((1 << INDEX_BITS) - 1))
    }

    /// The graph. Let go of it before emitting.
    pub(crate) fn graph(&self) -> Ref<'_, Graph> {
        Ref::map(self.graph.borrow(), |home| match home {
            Home::Borrowed(graph) => &**graph,
            Home::Owned(graph) => graph,
        })
    }

    pub(crate) fn graph_mut(&self) -> RefMut<'_, Graph> {
        RefMut::map(self.graph.borrow_mut(), |home| match home {
            Home::Borrowed(graph) => &mut **graph,
            Home::Owned(graph) => graph,
        })
    }

    fn outputs(&self, id: NodeId) -> Values {
        let count = self.graph().node(id).output_types().len();
        (0..count).map(|i| self.value(id.output(i))).collect()
    }

    fn free_name(&self, op: &str) -> String {
        let mut counts = self.counts.borrow_mut();
        let count = counts.entry(op.to_owned()).or_default();
        // A function's name may start with an underscore, which a node's may not.
        let base = format!("{}{}", self.scope, op.trim_start_matches('_'));
        loop {
            let name = match *count {
                0 => base.clone(),
                _ => format!("{base}_{count}"),
            };
            *count += 1;
            if self.graph().find(&name).is_none() {
                return name;
            }
        }
    }
}

impl Emitter for GraphEmitter<'_> {
    fn emit(&self, op: &str, inputs: &[Argument], attrs: &[(&str, AttrValue)]) -> Result<Values> {
        let input = |argument: &Argument| match argument {
            Argument::One(value) => ArgInput::One(self.output(*value)),
            Argument::List(list) => ArgInput::List(list.iter().map(|&v| self.output(v)).collect()),
        };
        let spec = NodeSpec {
            inputs: inputs.iter().map(input).collect(),
            attrs: attrs.iter().cloned().collect(),
            ..NodeSpec::new(op, &self.free_name(op))
        };
        let id = self.graph_mut().add_node(spec)?;
        Ok(self.outputs(id))
    }

    fn constant(&self, tensor: Tensor) -> Result<Value> {
        let attrs = [("dtype", tensor.dtype().into()), ("value", tensor.into())];
        Ok(self.emit("Const", &[], &attrs)?[0])
    }

    fn dtype(&self, value: Value) -> DType {
        let Output { node, index } = self.output(value);
        self.graph().node(node).output_types()[index]
    }

    fn shape(&self, value: Value) -> PartialShape {
        self.graph().shape(self.output(value)).clone()
    }

    fn known(&self, value: Value) -> Option<Tensor> {
        self.graph().small_constant(self.output(value))
    }

    fn contents(&self, value: Value) -> Vec<Content> {
        self.graph().contents(self.output(value)).to_vec()
    }

    fn pass_name(&self) -> String {
        match &self.nest {
            Some(nest) => nest.outer.pass_name(),
            None => self.scope.clone(),
        }
    }

    fn ops(&self) -> Arc<OpRegistry> {
        self.graph().ops().clone()
    }

    fn functions(&self) -> FunctionLibrary {
        match self.nest {
            Some(nest) => nest.outer.functions(),
            None => self.graph().functions().clone(),
        }
    }

    fn add_function(&self, function: Function) -> Result<()> {
        match self.nest {
            Some(nest) => nest.outer.add_function(function),
            None => self.graph_mut().add_function(&Arc::new(function), None),
        }
    }

    fn cache(&self) -> Option<&FlowCache> {
        Some(self.nest.map_or(&self.cache, |nest| nest.cache))
    }

    fn nesting(&self) -> Option<usize> {
        Some(self.nest.map_or(0, |nest| nest.depth))
    }

    fn extend(&self, output: Value, op: &str, attrs: &Attrs, inputs: &[Value]) -> Result<Values> {
        let id = self.output(output).node;
        let inputs: Vec<_> = inputs.iter().map(|&input| self.output(input)).collect();
        self.graph_mut().extend_node(id, op, attrs, &inputs)?;
        Ok(self.outputs(id))
    }
}
