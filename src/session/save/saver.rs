//! The nodes that write a graph's state to a checkpoint and read it back.

use millrace_exec::resource_name;
use millrace_graph::{Graph, Node, NodeId, NodeSpec, Output, split_output_name};
use millrace_proto::saver_def::CheckpointFormatVersion;
use millrace_proto::{SaverDef, VariableDef};
use millrace_tensor::{DType, PartialShape, Result, TString, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use super::options::tensor_name;

/// The ends of a graph's saver.
#[derive(Clone, Copy)]
pub(super) struct Saver {
    /// To be fed with the checkpoint's prefix.
    pub(super) prefix: Output,
    pub(super) save: NodeId,
    restore: NodeId,
}

impl Saver {
    /// `None` if the graph lacks one of the nodes, as after a tool has stripped it for serving.
    pub(super) fn find(graph: &Graph, definition: &SaverDef) -> Option<Self> {
        let node = |name| graph.find(split_output_name(name).0);
        Some(Self {
            prefix: graph.find_output(&definition.filename_tensor_name).ok()?,
            save: node(&definition.save_tensor_name)?,
            restore: node(&definition.restore_op_name)?,
        })
    }

    pub(super) fn definition(self, graph: &Graph) -> SaverDef {
        SaverDef {
            filename_tensor_name: tensor_name(graph, self.prefix),
            save_tensor_name: tensor_name(graph, self.save.output(0)),
            restore_op_name: graph.node(self.restore).name().to_string(),
            version: CheckpointFormatVersion::V2.into(),
            ..SaverDef::default()
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Resource,
    Reference,
    Table,
}

/// A variable or a mutable table.
pub(super) struct State {
    node: NodeId,
    kind: Kind,
    /// Whether other nodes stand for it too.
    has_aliases: bool,
}

impl State {
    /// The state that `nodes` stand for, without that of the first `covered` nodes of the graph.
    pub(super) fn all(graph: &Graph, nodes: &[NodeId], covered: usize) -> Vec<Self> {
        let (mut all, mut by_name) = (Vec::<Self>::new(), FxHashMap::default());
        for &node in nodes {
            let Some(identity @ (kind, ..)) = identity(graph.node(node)) else {
                continue;
            };
            let index = *by_name.entry(identity).or_insert(all.len());
            match all.get_mut(index) {
                Some(known) => known.has_aliases = true,
                None => all.push(Self {
                    node,
                    kind,
                    has_aliases: false,
                }),
            }
        }
        all.retain(|state| state.node.index() >= covered);
        all
    }
}

/// Nodes with equal identities stand for the same resource.
fn identity(node: &Node) -> Option<(Kind, &str, &str)> {
    let kind = match node.op() {
        "VarHandleOp" => Kind::Resource,
        "Variable" | "VariableV2" => Kind::Reference,
        op if op.starts_with("Mutable") && op.contains("HashTable") => Kind::Table,
        _ => return None,
    };
    let name = resource_name(node.name(), node.attrs()).ok()??;
    Some((kind, node.attrs().string("container").ok()?, name))
}

/// Adds nodes to a graph under a scope that nothing else uses.
pub(super) struct Scope<'a> {
    graph: &'a mut Graph,
    name: String,
}

impl<'a> Scope<'a> {
    pub(super) fn new(graph: &'a mut Graph) -> Self {
        let taken: FxHashSet<_> = (graph.nodes().iter())
            .filter_map(|node| Some(node.name().split_once('/')?.0))
            .collect();
        let (mut name, mut number) = ("save".to_owned(), 0);
        while taken.contains(name.as_str()) {
            number += 1;
            name = format!("save_{number}");
        }
        Self { graph, name }
    }

    fn add(&mut self, mut spec: NodeSpec) -> Result<NodeId> {
        spec.name = format!("{}/{}_{}", self.name, spec.op, self.graph.nodes().len());
        self.graph.add_node(spec)
    }

    fn value(&mut self, spec: NodeSpec) -> Result<Output> {
        Ok(self.add(spec)?.output(0))
    }

    fn constant(&mut self, value: Tensor) -> Result<Output> {
        let spec = op("Const").attr("dtype", value.dtype());
        self.value(spec.attr("value", value))
    }

    fn strings(&mut self, items: &[String]) -> Result<Output> {
        let items = items.iter().map(|item| TString::new(item.as_bytes()));
        let items = items.collect::<Result<Vec<_>>>()?;
        self.constant(Tensor::from_slice(&[items.len()], &items)?)
    }

    /// A node that runs all of `nodes`.
    pub(super) fn group(&mut self, nodes: Vec<NodeId>) -> Result<NodeId> {
        self.add(NodeSpec {
            control_inputs: nodes,
            ..op("NoOp")
        })
    }

    /// A saver of `states` and of all that `older` saves, and the variables as Python lists them.
    pub(super) fn saver(
        &mut self,
        states: &[State],
        older: Option<Saver>,
    ) -> Result<(Saver, Vec<VariableDef>)> {
        let prefix = match older {
            Some(older) => older.prefix,
            None => {
                let default = self.constant(Tensor::string("model")?)?;
                let spec = op("PlaceholderWithDefault").input(default);
                self.value(spec.attr("shape", PartialShape::new([])))?
            }
        };
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        for state in states {
            for (key, value) in self.read(state)? {
                keys.push(key);
                values.push(value);
            }
        }
        let dtypes = values.iter().map(|&value| self.graph.output_type(value));
        let dtypes = dtypes.collect::<Result<Vec<_>>>()?;
        let (names, slices) = (
            self.strings(&keys)?,
            self.strings(&vec![String::new(); keys.len()])?,
        );
        let access = |name, prefix| op(name).input(prefix).input(names).input(slices);

        let save_to = |prefix| access("SaveV2", prefix).input_list(&values);
        let saved = match older {
            Some(older) => self.save_beside(older, save_to)?,
            None => self.add(save_to(prefix))?,
        };
        let save = self.add(op("Identity").input(prefix).control_input(saved))?;

        let read = self.add(access("RestoreV2", prefix).attr("dtypes", dtypes))?;
        let (mut restores, mut variables, mut first) = (Vec::new(), Vec::new(), 0);
        for state in states {
            let restore = self.assign(state, read.output(first))?;
            variables.extend(self.describe(state, values[first], restore));
            restores.push(restore);
            first += if state.kind == Kind::Table { 2 } else { 1 };
        }
        restores.extend(older.map(|older| older.restore));
        let restore = self.group(restores)?;
        let saver = Saver {
            prefix,
            save,
            restore,
        };
        Ok((saver, variables))
    }

    /// Merges what `older` has written with one more part. The former is moved aside first, because
    /// TensorFlow deletes the index of a part even if it has become that of the whole.
    fn save_beside(
        &mut self,
        older: Saver,
        save_to: impl Fn(Output) -> NodeSpec,
    ) -> Result<NodeId> {
        let mut part = |suffix: &str| {
            let suffix = self.constant(Tensor::string(format!("_{}_{suffix}", self.name))?)?;
            self.value(op("StringJoin").input_list(&[older.prefix, suffix]))
        };
        let (old, new) = (part("loaded")?, part("added")?);
        let added = self.add(save_to(new))?;
        let mut merge = |parts: &[Output], whole, after: Vec<NodeId>| {
            let parts = self.value(op("Pack").input_list(parts))?;
            let spec = op("MergeV2Checkpoints").input(parts).input(whole);
            self.add(NodeSpec {
                control_inputs: after,
                ..spec.attr("delete_old_dirs", false)
            })
        };
        let moved = merge(&[older.prefix], old, vec![older.save])?;
        merge(&[old, new], older.prefix, vec![moved, added])
    }

    /// The tensors that hold a state, each with its key in the checkpoint.
    fn read(&mut self, state: &State) -> Result<Vec<(String, Output)>> {
        let (node, handle) = (self.graph.node(state.node).clone(), state.node.output(0));
        let (name, attrs) = (node.name().to_string(), node.attrs());
        Ok(match state.kind {
            Kind::Resource => {
                let spec = op("ReadVariableOp").attr("dtype", attrs.dtype("dtype")?);
                vec![(name, self.value(spec.input(handle))?)]
            }
            Kind::Reference => vec![(name, self.value(op("Identity").input(handle))?)],
            Kind::Table => {
                let spec = table_op(&node, "LookupTableExport")
                    .attr("Tkeys", attrs.dtype("key_dtype")?)
                    .attr("Tvalues", attrs.dtype("value_dtype")?);
                let export = self.add(spec)?;
                vec![
                    (format!("{name}-keys"), export.output(0)),
                    (format!("{name}-values"), export.output(1)),
                ]
            }
        })
    }

    /// Sets a state from `value`, and a table's values from the output after it.
    fn assign(&mut self, state: &State, value: Output) -> Result<NodeId> {
        let handle = state.node.output(0);
        self.add(match state.kind {
            Kind::Resource => op("AssignVariableOp").input(handle).input(value),
            Kind::Reference => {
                (op("Assign").input(handle).input(value)).attr("validate_shape", false)
            }
            Kind::Table => table_op(self.graph.node(state.node), "LookupTableImport")
                .input(value)
                .input(value.node.output(value.index + 1)),
        })
    }

    /// Python gives a listed variable a new handle, which its aliases would not share.
    fn describe(&self, state: &State, value: Output, restore: NodeId) -> Option<VariableDef> {
        let dtype = self.graph.output_type(value).ok()?;
        (state.kind != Kind::Table && !state.has_aliases).then(|| VariableDef {
            variable_name: tensor_name(self.graph, state.node.output(0)),
            initializer_name: self.graph.node(restore).name().to_string(),
            snapshot_name: tensor_name(self.graph, value),
            is_resource: state.kind == Kind::Resource,
            trainable: matches!(dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64),
        })
    }
}

fn op(name: &str) -> NodeSpec {
    NodeSpec::new(name, "")
}

/// The version of an op that suits `table`, with that as its first input.
fn table_op(table: &Node, name: &str) -> NodeSpec {
    let version = if table.output_is_ref(0) { "" } else { "V2" };
    op(&format!("{name}{version}")).input(table.id().output(0))
}
