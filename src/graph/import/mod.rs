//! Adds the contents of a `GraphDef` to a graph.

mod naming;
mod options;

use bytes::Bytes;
use millrace_proto::{GraphDef, NodeDef, VersionDef};
use millrace_tensor::{Result, ResultExt, bail, ensure, error};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::attr::AttrDecoder;
use crate::names::{is_valid_node_name, split_input_name};
use crate::node::in_node;
use crate::order::{is_back_edge, topological_order};
use crate::{
    AttrValue, Attrs, COLOCATION_ATTR, COLOCATION_PREFIX, FunctionLibrary, GRAPH_DEF_VERSION,
    Graph, Node, NodeId, Output,
};
use naming::Naming;
pub use options::{ImportOptions, ImportResults, TensorName};

/// A node's name with the index of an output, or with none for a control edge.
type InputName<'a> = (&'a str, Option<usize>);

impl Graph {
    /// Adds the nodes and functions of `definition`. On failure the graph is left as it was.
    pub fn import_graph_def(
        &mut self,
        definition: &GraphDef,
        options: &ImportOptions,
    ) -> Result<ImportResults> {
        let versions = definition.versions.clone().unwrap_or_default();
        check_versions(&versions)?;
        let mut functions = self.functions().clone();
        if let Some(library) = &definition.library {
            functions.add_proto(library, self.ops())?;
        }
        let import = Import::new(self, &definition.node, options)?;
        let nodes = import.nodes(&functions, versions.producer)?;
        let results = import.results(&nodes)?;

        let merged = merge_versions(&self.versions, &versions);
        let before = std::mem::replace(&mut self.versions, merged);
        if let Err(error) = self.append(nodes, apply_recorded_shapes) {
            self.versions = before;
            return Err(error);
        }
        self.functions = functions;
        Ok(results)
    }

    /// Imports nodes that may read the graph's own by name, as the deprecated sessions allow.
    pub fn extend(&mut self, definition: &GraphDef) -> Result<()> {
        let mut options = ImportOptions {
            allow_unknown_colocation: true,
            ..ImportOptions::default()
        };
        for input in definition.node.iter().flat_map(|node| &node.input) {
            let (name, index) = split_input_name(input);
            match (self.find(name), index) {
                (Some(id), Some(index)) => {
                    _ = options
                        .input_map
                        .insert((name.into(), index), id.output(index))
                }
                (Some(id), None) => _ = options.control_map.insert(name.into(), id),
                (None, _) => {}
            }
        }
        self.import_graph_def(definition, &options).map(drop)
    }
}

fn check_versions(versions: &VersionDef) -> Result<()> {
    let VersionDef {
        producer,
        min_consumer,
        bad_consumers,
    } = versions;
    ensure!(
        *producer >= 0,
        "the GraphDef has the producer version {producer}, which is negative"
    );
    ensure!(
        *min_consumer <= GRAPH_DEF_VERSION,
        "the GraphDef needs a reader of version {min_consumer} or later, and this is {GRAPH_DEF_VERSION}"
    );
    ensure!(
        !bad_consumers.contains(&GRAPH_DEF_VERSION),
        "the GraphDef forbids readers of version {GRAPH_DEF_VERSION}"
    );
    Ok(())
}

fn merge_versions(a: &VersionDef, b: &VersionDef) -> VersionDef {
    let mut bad_consumers = [&a.bad_consumers[..], &b.bad_consumers].concat();
    bad_consumers.sort_unstable();
    bad_consumers.dedup();
    VersionDef {
        producer: a.producer.min(b.producer),
        min_consumer: a.min_consumer.max(b.min_consumer),
        bad_consumers,
    }
}

/// Adds the shapes that the graph's writer knew to those that were inferred.
pub(crate) fn apply_recorded_shapes(graph: &mut Graph, id: NodeId) -> Result<()> {
    let node = graph.node(id).clone();
    let Ok(shapes) = node.attrs().shapes("_output_shapes") else {
        return Ok(());
    };
    let count = node.output_types().len();
    if shapes.len() < count {
        return Err(node.error(format!(
            "_output_shapes has {} shapes for {count} outputs",
            shapes.len()
        )));
    }
    (0..count)
        .try_for_each(|index| graph.refine_shape(id.output(index), &shapes[index]))
        .within(|| "_output_shapes disagrees with the graph")
}

/// One import, before it changes the graph. A "position" is an index into `definitions`.
struct Import<'a> {
    graph: &'a Graph,
    definitions: &'a [NodeDef],
    options: &'a ImportOptions,
    positions: FxHashMap<&'a str, usize>,
    /// The graph's node that stands in for each mapped input, and its output.
    mappings: FxHashMap<InputName<'a>, (NodeId, Option<usize>)>,
    naming: Naming,
    /// The positions, in the order in which their nodes are added.
    order: Vec<usize>,
    /// The id that the node at each position gets.
    ids: Vec<NodeId>,
}

impl<'a> Import<'a> {
    fn new(
        graph: &'a Graph,
        definitions: &'a [NodeDef],
        options: &'a ImportOptions,
    ) -> Result<Self> {
        let mut positions =
            FxHashMap::with_capacity_and_hasher(definitions.len(), Default::default());
        for (position, NodeDef { name, op, .. }) in definitions.iter().enumerate() {
            ensure!(
                options.allow_any_name || is_valid_node_name(name),
                "'{name}' is not a valid node name"
            );
            ensure!(!op.is_empty(), "node '{name}' names no op");
            ensure!(
                positions.insert(name.as_str(), position).is_none(),
                "Node '{name}' is not unique"
            );
        }
        let tensors = (options.input_map.iter())
            .map(|((name, index), to)| ((name.as_str(), Some(*index)), (to.node, Some(to.index))));
        let controls = options
            .control_map
            .iter()
            .map(|(name, &to)| ((name.as_str(), None), (to, None)));
        let mappings: FxHashMap<_, _> = tensors.chain(controls).collect();
        for &id in mappings
            .values()
            .map(|to| &to.0)
            .chain(&options.control_dependencies)
        {
            graph.checked_node(id)?;
        }
        let naming = Naming::new(graph, definitions, options)?;
        let mut import = Import {
            graph,
            definitions,
            options,
            positions,
            mappings,
            naming,
            order: Vec::new(),
            ids: Vec::new(),
        };
        import.order = import.sorted_positions()?;
        import.ids = vec![NodeId(0); definitions.len()];
        for (rank, &position) in import.order.iter().enumerate() {
            import.ids[position] = NodeId(graph.nodes().len() + rank);
        }
        Ok(import)
    }

    fn sorted_positions(&self) -> Result<Vec<usize>> {
        let mut edges = Vec::new();
        for (to, node) in self.definitions.iter().enumerate() {
            for input in &node.input {
                let name = split_input_name(input);
                if self.mappings.contains_key(&name) {
                    continue;
                }
                let Some(&from) = self.positions.get(name.0) else {
                    bail!(
                        InvalidArgument,
                        "Node '{}': Unknown input node '{input}'",
                        node.name
                    );
                };
                if !is_back_edge(&self.definitions[from].op, &node.op) {
                    edges.push((from, to));
                }
            }
        }
        topological_order(self.definitions.len(), edges).map_err(|position| {
            error!(
                InvalidArgument,
                "node '{}' is in a cycle", self.definitions[position].name
            )
        })
    }

    fn nodes(&self, functions: &FunctionLibrary, producer: i32) -> Result<Vec<Node>> {
        let mut decoder = AttrDecoder::default();
        let mut convert = |position: usize| {
            let definition = &self.definitions[position];
            let signature = functions.signature(&definition.op, self.graph.ops())?;
            let attrs = signature.complete_attrs(&decoder.decode(&definition.attr)?)?;
            signature.check_available(producer)?;
            let attrs = self.rename_in_attrs(&definition.op, attrs)?;
            let name = self.naming.names[position].clone();
            let mut node =
                Node::new(self.ids[position], name, signature, attrs)?.annotated_like(definition);
            if node.device.is_empty() {
                node.device.clone_from(&self.options.default_device);
            }
            self.connect(&mut node, &definition.input)?;
            Ok(node)
        };
        let mut nodes = Vec::with_capacity(self.order.len());
        for &position in &self.order {
            let NodeDef { name, op, .. } = &self.definitions[position];
            nodes.push(convert(position).map_err(|error| in_node(error, name, op))?);
        }
        Ok(nodes)
    }

    /// The node, old or new, that an input name stands for, and its output.
    fn resolve(&self, name: InputName<'_>) -> Option<(NodeId, Option<usize>)> {
        let mapped = self.mappings.get(&name).copied();
        mapped.or_else(|| Some((self.ids[*self.positions.get(name.0)?], name.1)))
    }

    fn connect(&self, node: &mut Node, inputs: &[String]) -> Result<()> {
        let earlier_imports = NodeId(self.graph.nodes().len())..node.id();
        let mut inherits_dependencies = false;
        // Sorting has already refused the names that stand for nothing.
        for (source, index) in inputs
            .iter()
            .filter_map(|input| self.resolve(split_input_name(input)))
        {
            inherits_dependencies |= earlier_imports.contains(&source);
            node.push_input(source, index)?;
        }
        if !inherits_dependencies {
            node.control_inputs
                .extend(&self.options.control_dependencies);
        }
        node.dedup_control_inputs();
        Ok(())
    }

    /// Updates the attributes that hold names of nodes or of loops.
    fn rename_in_attrs(&self, op: &str, mut attrs: Attrs) -> Result<Attrs> {
        if let Some(AttrValue::Strings(groups)) = attrs.get(COLOCATION_ATTR) {
            let groups: Result<Vec<Bytes>> = groups
                .iter()
                .map(|group| self.rename_colocation(group))
                .collect();
            attrs = attrs.with(COLOCATION_ATTR, groups?);
        }
        if matches!(op, "Enter" | "RefEnter") {
            let frame = [self.naming.prefix.as_bytes(), attrs.bytes("frame_name")?].concat();
            attrs = attrs.with("frame_name", Bytes::from(frame));
        }
        Ok(attrs)
    }

    fn rename_colocation(&self, group: &Bytes) -> Result<Bytes> {
        let name = str::from_utf8(group)
            .ok()
            .and_then(|group| group.strip_prefix(COLOCATION_PREFIX));
        match name.map(|name| (name, self.positions.get(name))) {
            Some((_, Some(&position))) => {
                Ok(format!("{COLOCATION_PREFIX}{}", self.naming.names[position]).into())
            }
            Some((name, None)) if !self.options.allow_unknown_colocation => {
                bail!(
                    InvalidArgument,
                    "it expects to be colocated with unknown node '{name}'"
                )
            }
            _ => Ok(group.clone()),
        }
    }

    fn results(&self, nodes: &[Node]) -> Result<ImportResults> {
        let defined = |name: &str| {
            let position = *self.positions.get(name)?;
            Some(&nodes[self.ids[position].index() - self.graph.nodes().len()])
        };
        let has_output = |node: &Node, index: usize| index < node.output_types().len();
        let output = |key @ (name, index): &TensorName| -> Result<Output> {
            match (self.options.input_map.get(key), defined(name)) {
                (Some(&mapped), _) => Ok(mapped),
                (None, Some(node)) if has_output(node, *index) => Ok(node.id().output(*index)),
                _ => bail!(
                    InvalidArgument,
                    "the GraphDef has no tensor '{name}:{index}' to return"
                ),
            }
        };
        let node = |name: &String| {
            defined(name).map(Node::id).ok_or_else(|| {
                error!(
                    InvalidArgument,
                    "the GraphDef has no node '{name}' to return"
                )
            })
        };
        let mut missing: FxHashSet<InputName<'_>> = (self.mappings.keys().copied())
            .filter(|&(name, index)| {
                !defined(name).is_some_and(|node| index.is_none_or(|index| has_output(node, index)))
            })
            .collect();
        if !missing.is_empty() {
            for input in self.definitions.iter().flat_map(|node| &node.input) {
                missing.remove(&split_input_name(input));
            }
        }
        let mut missing: Vec<_> = missing
            .into_iter()
            .map(|(name, index)| (name.to_owned(), index))
            .collect();
        missing.sort_unstable();
        Ok(ImportResults {
            outputs: self
                .options
                .return_outputs
                .iter()
                .map(output)
                .collect::<Result<_>>()?,
            nodes: self
                .options
                .return_nodes
                .iter()
                .map(node)
                .collect::<Result<_>>()?,
            missing_unused_mappings: missing,
        })
    }
}
