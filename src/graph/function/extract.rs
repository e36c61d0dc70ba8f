//! Makes a function of a part of a graph.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use millrace_proto::function_def::ArgAttrs;
use millrace_proto::op_def::{ArgDef, AttrDef};
use millrace_proto::{FunctionDef, Message, OpDef};
use millrace_tensor::{DType, Result, ResultExt, bail, ensure, error};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::names::numbered_name;
use crate::{AttrValue, Attrs, Function, Graph, Node, NodeId, Output};

/// Which part of a graph [`Graph::to_function`] takes, and what it calls things.
#[derive(Clone, Debug, Default)]
pub struct FunctionSpec {
    /// The function's name.
    pub name: String,
    /// Whether a hash of the definition follows the name, so that different functions differ in it.
    pub append_hash: bool,
    /// The nodes of the body. `None` is all that do not make one of `inputs`.
    pub body: Option<Vec<NodeId>>,
    /// The tensors that become arguments.
    pub inputs: Vec<Output>,
    /// The tensors that are returned.
    pub outputs: Vec<Output>,
    /// A name for each of `outputs`. `None` derives them from their nodes' names.
    pub output_names: Option<Vec<String>>,
    /// The nodes of the body that every call runs.
    pub control_outputs: Vec<NodeId>,
    /// A name for each of `control_outputs`. `None` uses their nodes' names.
    pub control_output_names: Option<Vec<String>>,
    /// Text for people, kept in the signature.
    pub description: String,
    /// Whether an argument is described by its tensor's inferred shape, and not by the attributes
    /// of the node that makes it.
    pub infer_arguments: bool,
}

impl Graph {
    /// Makes a function of a part of the graph. It is not added to the graph's library.
    pub fn to_function(&self, spec: &FunctionSpec) -> Result<Function> {
        let mut definition =
            Extraction::run(self, spec).within(|| format!("function '{}'", spec.name))?;
        let hash = spec
            .append_hash
            .then(|| FxBuildHasher.hash_one(definition.encode_to_vec()));
        definition.signature.get_or_insert_default().name = match hash {
            Some(hash) => format!("{}_{hash:016x}", spec.name),
            None => spec.name.clone(),
        };
        Function::from_definition(&definition)
    }
}

struct Extraction<'a> {
    graph: &'a Graph,
    signature: OpDef,
    definition: FunctionDef,
    /// Arguments, results and nodes share one set of names.
    taken: FxHashSet<String>,
    /// The argument that stands for each input tensor.
    arguments: BTreeMap<Output, String>,
    /// For each name that was wanted twice, the first number that may be free.
    next_numbers: FxHashMap<String, usize>,
    /// The name of each node of the body.
    body: FxHashMap<NodeId, String>,
}

impl<'a> Extraction<'a> {
    fn run(graph: &'a Graph, spec: &FunctionSpec) -> Result<FunctionDef> {
        let mut this = Extraction {
            graph,
            signature: OpDef {
                description: spec.description.clone(),
                ..OpDef::default()
            },
            definition: FunctionDef::default(),
            taken: FxHashSet::default(),
            arguments: BTreeMap::new(),
            next_numbers: FxHashMap::default(),
            body: FxHashMap::default(),
        };
        // The caller's names come first, so that the derived ones keep clear of them.
        for (i, &output) in spec.outputs.iter().enumerate() {
            let name = spec.output_names.as_ref().and_then(|names| names.get(i));
            this.declare_output(output, name)
                .within(|| format!("output {i}"))?;
        }
        for (i, &input) in spec.inputs.iter().enumerate() {
            this.declare_input(input, spec.infer_arguments)
                .within(|| format!("input {i}"))?;
        }
        let body = spec
            .body
            .clone()
            .map_or_else(|| this.all_but_inputs(), Ok)?;
        for &id in &body {
            let name = graph.checked_node(id)?.name();
            let unique = this.unique_name(name);
            ensure!(
                this.body.insert(id, unique).is_none(),
                "node '{name}' is in the body twice"
            );
        }
        for &id in &body {
            let node = graph.node(id);
            this.add_node(node)
                .within(|| format!("node '{}'", node.name()))?;
        }
        for (arg, &output) in this.signature.output_arg.iter().zip(&spec.outputs) {
            this.definition
                .ret
                .insert(arg.name.clone(), this.tensor_name(output)?);
        }
        for (i, &id) in spec.control_outputs.iter().enumerate() {
            this.add_control_output(
                id,
                spec.control_output_names
                    .as_ref()
                    .and_then(|names| names.get(i)),
            )?;
        }
        Ok(FunctionDef {
            signature: Some(this.signature),
            ..this.definition
        })
    }

    fn unique_name(&mut self, wanted: &str) -> String {
        let is_taken = |name: &str| self.taken.contains(name);
        let name = if is_taken(wanted) {
            let next = self.next_numbers.entry(wanted.to_owned()).or_default();
            *next += 1;
            numbered_name(wanted, *next - 1, is_taken)
        } else {
            wanted.to_owned()
        };
        self.taken.insert(name.clone());
        name
    }

    /// The node and type of a tensor that may cross the function's boundary.
    fn boundary_tensor(&self, tensor: Output) -> Result<(&'a Node, DType)> {
        let dtype = self.graph.output_type(tensor)?;
        let node = self.graph.node(tensor.node);
        ensure!(
            !node.output_is_ref(tensor.index),
            "'{}:{}' is a reference",
            node.name(),
            tensor.index
        );
        Ok((node, dtype))
    }

    fn declare_output(&mut self, output: Output, name: Option<&String>) -> Result<()> {
        let (node, dtype) = self.boundary_tensor(output)?;
        let name = match name {
            Some(name) => {
                ensure!(
                    self.taken.insert(name.clone()),
                    "two outputs are called '{name}'"
                );
                name.clone()
            }
            None => self.unique_name(&argument_name(node.name())),
        };
        self.signature.output_arg.push(ArgDef {
            name,
            r#type: dtype.number(),
            ..ArgDef::default()
        });
        Ok(())
    }

    fn declare_input(&mut self, input: Output, infer: bool) -> Result<()> {
        let (node, dtype) = self.boundary_tensor(input)?;
        let name = self.unique_name(&argument_name(node.name()));
        let is_new = self.arguments.insert(input, name.clone()).is_none();
        ensure!(
            is_new,
            "'{}:{}' appears more than once among the inputs",
            node.name(),
            input.index
        );

        let hints = node
            .attrs()
            .iter()
            .filter(|(name, _)| name.starts_with('_'));
        let mut hints: Attrs = hints.map(|(name, value)| (name, value.clone())).collect();
        if infer {
            let shape = self.graph.shape(input).clone();
            hints = Attrs::default().with("_output_shapes", vec![shape]);
        } else if let ("Placeholder", Ok(shape)) = (node.op(), node.attrs().shape("shape")) {
            hints = hints.with("_output_shapes", vec![shape]);
        }
        let attr = hints.encode()?;
        if !attr.is_empty() {
            self.definition
                .arg_attr
                .insert(self.signature.input_arg.len() as u32, ArgAttrs { attr });
        }
        self.signature.input_arg.push(ArgDef {
            name,
            r#type: dtype.number(),
            ..ArgDef::default()
        });
        Ok(())
    }

    /// An argument that stands for an output of `node`.
    fn argument_of(&self, node: NodeId) -> Option<&String> {
        self.arguments
            .range(node.output(0)..=node.output(usize::MAX))
            .next()
            .map(|(_, name)| name)
    }

    fn all_but_inputs(&self) -> Result<Vec<NodeId>> {
        for input in self.arguments.keys() {
            let node = self.graph.node(input.node);
            let name = node.name();
            ensure!(
                node.output_types().len() == 1,
                "the input node '{name}' has several outputs, so the body must be listed"
            );
        }
        let all = self.graph.nodes().iter().map(|node| node.id());
        Ok(all.filter(|&id| self.argument_of(id).is_none()).collect())
    }

    /// What the body calls a tensor: `argument`, or `node:output:index`.
    fn tensor_name(&self, tensor: Output) -> Result<String> {
        if let Some(argument) = self.arguments.get(&tensor) {
            return Ok(argument.clone());
        }
        let node = self.graph.node(tensor.node);
        if let Some(name) = self.body.get(&tensor.node) {
            for arg in &node.signature().outputs {
                let outputs = node.output_range(&arg.name)?;
                if outputs.contains(&tensor.index) {
                    return Ok(format!(
                        "{name}:{}:{}",
                        arg.name,
                        tensor.index - outputs.start
                    ));
                }
            }
        }
        bail!(
            InvalidArgument,
            "'{}:{}' is neither an input nor made in the body",
            node.name(),
            tensor.index
        )
    }

    fn control_name(&self, id: NodeId) -> Result<String> {
        match self.body.get(&id).or_else(|| self.argument_of(id)) {
            Some(name) => Ok(format!("^{name}")),
            None => bail!(
                InvalidArgument,
                "its control input '{}' is neither an input nor in the body",
                self.graph.node(id).name()
            ),
        }
    }

    fn add_node(&mut self, node: &Node) -> Result<()> {
        let data = node.inputs().iter().map(|&input| self.tensor_name(input));
        let control = node
            .control_inputs()
            .iter()
            .map(|&id| self.control_name(id));
        let mut definition = node.to_node_def(data.chain(control).collect::<Result<_>>()?)?;
        definition.name.clone_from(&self.body[&node.id()]);
        self.definition
            .node_def
            .push(definition.encode_to_vec().into());
        self.signature.is_stateful |= node.signature().is_stateful;
        self.declare_placeholders(node)
    }

    /// Each placeholder becomes an attribute of the function, with the type of the one it fills.
    fn declare_placeholders(&mut self, node: &Node) -> Result<()> {
        for (name, value) in node.attrs().iter() {
            let AttrValue::Placeholder(placeholder) = value else {
                continue;
            };
            let attr = node.signature().attr(name).ok_or_else(|| {
                error!(
                    Unimplemented,
                    "attr '{name}' is a placeholder, but the op does not define its type"
                )
            })?;
            if !self
                .signature
                .attr
                .iter()
                .any(|known| known.name == **placeholder)
            {
                let (name, r#type) = (placeholder.to_string(), attr.r#type.to_string());
                self.signature.attr.push(AttrDef {
                    name,
                    r#type,
                    ..AttrDef::default()
                });
            }
        }
        Ok(())
    }

    fn add_control_output(&mut self, id: NodeId, name: Option<&String>) -> Result<()> {
        let node_name = self.graph.checked_node(id)?.name();
        let Some(target) = self.body.get(&id) else {
            bail!(
                InvalidArgument,
                "the control output '{node_name}' is not in the body"
            );
        };
        let name = name.map_or_else(|| node_name.to_string(), String::clone);
        let is_new = self
            .definition
            .control_ret
            .insert(name.clone(), target.clone())
            .is_none();
        ensure!(is_new, "two control outputs are called '{name}'");
        self.signature.control_output.push(name);
        Ok(())
    }
}

/// Arguments have stricter names than nodes: a small letter, then small letters, digits and `_`.
fn argument_name(node_name: &str) -> String {
    let from_first_letter = node_name.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    if from_first_letter.is_empty() {
        return "unknown".to_owned();
    }
    from_first_letter
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
        .to_ascii_lowercase()
}
