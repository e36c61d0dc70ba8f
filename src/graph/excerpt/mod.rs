//! What one run or one call computes, as a graph of its own that an outside optimiser may replace.

mod properties;

use std::collections::BTreeSet;
use std::sync::Arc;

use millrace_proto::{FunctionDefLibrary, GraphDef, NodeDef};
use millrace_tensor::{Result, ensure, error};
use rustc_hash::FxHashSet;

use crate::names::numbered_name;
use crate::{
    Attrs, FunctionBody, FunctionLibrary, Graph, ImportOptions, Node, NodeId, OpRegistry, Output,
};
pub use properties::{Properties, Values};

/// Where an excerpt meets its user. Any replacement has these under the same names.
#[derive(Clone, Default)]
struct Ends {
    feeds: Vec<Output>,
    fetches: Vec<Output>,
    targets: Vec<NodeId>,
    /// A function's `_Arg` nodes.
    arguments: Vec<NodeId>,
    /// A function's `_Retval` nodes.
    results: Vec<NodeId>,
    is_function: bool,
}

impl Ends {
    fn nodes(&self) -> impl Iterator<Item = NodeId> {
        let tensors = self.feeds.iter().chain(&self.fetches);
        let nodes = [&self.targets, &self.arguments, &self.results];
        (tensors.map(|tensor| tensor.node)).chain(nodes.into_iter().flatten().copied())
    }

    /// The same ends in `graph`. `old` finds the nodes that they mean now.
    fn moved<'a>(&self, old: &dyn Fn(NodeId) -> &'a Node, graph: &Graph) -> Result<Ends> {
        let find = |id: NodeId| {
            let name = old(id).name();
            let found = graph.find(name);
            found.ok_or_else(|| error!(NotFound, "node '{name}' must be preserved, but is missing"))
        };
        let tensor = |&Output { node, index }: &Output| {
            let (moved, dtype) = (find(node)?.output(index), old(node).output_type(index)?);
            ensure!(
                graph.output_type(moved)? == dtype,
                "'{}:{index}' must stay {dtype}",
                old(node).name()
            );
            Ok(moved)
        };
        let port = |&id: &NodeId| {
            let (moved, old) = (find(id)?, old(id));
            let new = graph.node(moved);
            ensure!(
                new.op() == old.op() && new.attrs().get("T") == old.attrs().get("T"),
                "node '{}' must keep its op and its type",
                old.name()
            );
            Ok(moved)
        };
        Ok(Ends {
            feeds: self.feeds.iter().map(tensor).collect::<Result<_>>()?,
            fetches: self.fetches.iter().map(tensor).collect::<Result<_>>()?,
            targets: self
                .targets
                .iter()
                .map(|&id| find(id))
                .collect::<Result<_>>()?,
            arguments: self.arguments.iter().map(port).collect::<Result<_>>()?,
            results: self.results.iter().map(port).collect::<Result<_>>()?,
            is_function: self.is_function,
        })
    }
}

/// A part of a graph, or a function's body.
#[derive(Clone)]
pub struct Excerpt {
    graph: Graph,
    ends: Ends,
}

impl Excerpt {
    /// The feeds, fetches and targets, and all that they depend on.
    pub fn of_graph(
        graph: &Graph,
        feeds: &[Output],
        fetches: &[Output],
        targets: &[NodeId],
    ) -> Result<Excerpt> {
        let ends = Ends {
            feeds: feeds.into(),
            fetches: fetches.into(),
            targets: targets.into(),
            ..Ends::default()
        };
        let (mut reached, mut unvisited) = (BTreeSet::new(), Vec::from_iter(ends.nodes()));
        while let Some(id) = unvisited.pop() {
            if reached.insert(id) {
                let node = graph.checked_node(id)?;
                unvisited.extend(node.inputs().iter().map(|input| input.node));
                unvisited.extend(node.control_inputs());
            }
        }
        let nodes = reached.into_iter().map(|id| graph.to_node_def(id));
        let nodes = nodes.collect::<Result<_>>()?;
        Excerpt::assemble(emptied(graph), nodes, &ends, &|id| graph.node(id))
    }

    /// A function's body, with a `_Retval` node for each result.
    pub fn of_body(
        body: &FunctionBody,
        ops: &Arc<OpRegistry>,
        library: &FunctionLibrary,
    ) -> Result<Excerpt> {
        let names: FxHashSet<&str> = body.nodes.iter().map(|node| &**node.name()).collect();
        let mut nodes = body.nodes.clone();
        for (index, result) in (0i64..).zip(&body.results) {
            let name = numbered_name(&format!("result_{index}"), 0, |name| names.contains(name));
            let dtype = nodes[result.node.index()].output_type(result.index)?;
            let attrs = Attrs::default().with("T", dtype).with("index", index);
            let id = NodeId(nodes.len());
            let mut node = Node::new(id, name.into(), ops.signature("_Retval")?, attrs)?;
            node.inputs.push(*result);
            nodes.push(node);
        }
        let ends = Ends {
            targets: body.control_results.clone(),
            arguments: body.arguments.clone(),
            results: (body.nodes.len()..nodes.len()).map(NodeId).collect(),
            is_function: true,
            ..Ends::default()
        };
        let find = |id: NodeId| &nodes[id.index()];
        let definitions = (nodes.iter()).map(|node| node.to_node_def(node.input_names(find)));
        let mut empty = Graph::new(ops.clone());
        empty.functions = library.clone();
        Excerpt::assemble(empty, definitions.collect::<Result<_>>()?, &ends, &find)
    }

    fn assemble<'a>(
        mut graph: Graph,
        nodes: Vec<NodeDef>,
        ends: &Ends,
        old: &dyn Fn(NodeId) -> &'a Node,
    ) -> Result<Excerpt> {
        import(&mut graph, nodes, ImportOptions::default())?;
        let ends = ends.moved(old, &graph)?;
        Ok(Excerpt { graph, ends })
    }

    /// The same computation, as `nodes` do it. They are checked like any import.
    pub fn replaced_by(&self, nodes: Vec<NodeDef>) -> Result<Excerpt> {
        let old = |id| &**self.graph.node(id);
        Excerpt::assemble(emptied(&self.graph), nodes, &self.ends, &old)
    }

    /// The nodes, each placed on `device`, and of each function only its signature.
    pub fn to_graph_def(&self, device: &str) -> Result<GraphDef> {
        let mut node = self.node_defs()?;
        (node.iter_mut()).for_each(|node| device.clone_into(&mut node.device));
        let stubs = self.graph.functions.iter().map(|function| function.stub());
        Ok(GraphDef {
            node,
            library: Some(FunctionDefLibrary {
                function: stubs.collect(),
                ..FunctionDefLibrary::default()
            }),
            versions: Some(self.graph.versions()),
            ..GraphDef::default()
        })
    }

    fn node_defs(&self) -> Result<Vec<NodeDef>> {
        let nodes = self.graph.nodes().iter();
        nodes
            .map(|node| self.graph.to_node_def(node.id()))
            .collect()
    }

    /// The graph.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The feeds, fetches and targets of [`Excerpt::of_graph`], in [`Excerpt::graph`].
    pub fn request(&self) -> (&[Output], &[Output], &[NodeId]) {
        (&self.ends.feeds, &self.ends.fetches, &self.ends.targets)
    }

    /// What is asked for: tensors as `node:index`, and then nodes.
    pub fn fetch_names(&self) -> Vec<String> {
        let name = |id| self.graph.node(id).name();
        let tensors = (self.ends.fetches.iter()).map(|o| format!("{}:{}", name(o.node), o.index));
        let nodes = self.ends.results.iter().chain(&self.ends.targets);
        tensors
            .chain(nodes.map(|&id| name(id).to_string()))
            .collect()
    }

    /// The nodes that a replacement should keep, in the order of their names. Those of a function
    /// include all with effects, which run although nothing asks for them.
    pub fn preserved_names(&self) -> Vec<String> {
        let with_effects = (self.graph.nodes().iter())
            .filter(|node| self.ends.is_function && node.signature().is_stateful)
            .map(|node| node.id());
        let names = (self.ends.nodes().chain(with_effects)).map(|id| self.graph.node(id).name());
        Vec::from_iter(BTreeSet::from_iter(names.map(ToString::to_string)))
    }

    /// The inverse of [`Excerpt::of_body`].
    pub fn into_body(self) -> Result<FunctionBody> {
        let mut nodes = Vec::from_iter(self.graph.nodes().iter().map(|node| Node::clone(node)));
        let identity = self.graph.ops().signature("Identity")?;
        // A body has no `_Retval`, and removing a node would renumber the others.
        for &id in &self.ends.results {
            let old = &nodes[id.index()];
            let attrs = Attrs::default().with("T", old.input_types()[0]);
            let mut new = Node::new(id, old.name().clone(), identity.clone(), attrs)?;
            (new.inputs, new.control_inputs) = (old.inputs.clone(), old.control_inputs.clone());
            nodes[id.index()] = new;
        }
        Ok(FunctionBody {
            nodes,
            arguments: self.ends.arguments,
            results: self.ends.results.iter().map(|id| id.output(0)).collect(),
            control_results: self.ends.targets,
        })
    }
}

/// A graph with the ops, functions and versions of `graph`, and no nodes.
fn emptied(graph: &Graph) -> Graph {
    let mut empty = Graph::new(graph.ops().clone());
    empty.functions = graph.functions.clone();
    empty.versions = graph.versions.clone();
    empty
}

fn import(graph: &mut Graph, node: Vec<NodeDef>, options: ImportOptions) -> Result<()> {
    let definition = GraphDef {
        node,
        versions: Some(graph.versions.clone()),
        ..GraphDef::default()
    };
    let options = ImportOptions {
        allow_unknown_colocation: true,
        allow_any_name: true,
        ..options
    };
    graph.import_graph_def(&definition, &options).map(drop)
}
