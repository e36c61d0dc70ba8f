//! Turns a function's definition into nodes.

use std::ops::Range;
use std::sync::Arc;

use millrace_proto::{FunctionDef, NodeDef, decode};
use millrace_tensor::{Result, ResultExt, bail, ensure, error};
use rustc_hash::FxHashMap;

use crate::attr::AttrDecoder;
use crate::names::parse_index;
use crate::node::in_node;
use crate::order::body_order;
use crate::{Attrs, Function, FunctionLibrary, Node, NodeId, OpRegistry, OpSignature, Output};

/// A function with values for its attributes. It has been checked like a graph: inputs exist and
/// have the right types, and the only cycles are loops through `NextIteration`.
#[derive(Clone, Debug)]
pub struct FunctionBody {
    /// The arguments, then the nodes in the order of their definition, in which a node may come
    /// before its inputs. A [`NodeId`] indexes this list.
    pub nodes: Vec<Node>,
    /// One `_Arg` node for each tensor that the function takes.
    pub arguments: Vec<NodeId>,
    /// The tensors that the function gives.
    pub results: Vec<Output>,
    /// The nodes that must run even if no result needs them.
    pub control_results: Vec<NodeId>,
}

impl Function {
    /// Builds the body, with `attrs` as the values of the attributes in the function's signature.
    pub fn instantiate(
        &self,
        attrs: &Attrs,
        ops: &OpRegistry,
        library: &FunctionLibrary,
    ) -> Result<FunctionBody> {
        let definition = self.definition()?;
        instantiate(&definition, self.signature()?, attrs, ops, library)
            .within(|| format!("function '{}'", self.name))
    }
}

fn instantiate(
    definition: &FunctionDef,
    signature: &OpSignature,
    attrs: &Attrs,
    ops: &OpRegistry,
    library: &FunctionLibrary,
) -> Result<FunctionBody> {
    let node_defs = definition
        .node_def
        .iter()
        .cloned()
        .map(decode)
        .collect::<Result<Vec<NodeDef>>>()?;
    let capacity = signature.inputs.len() + node_defs.len();
    let mut builder = Builder {
        bindings: signature.complete_attrs(attrs)?,
        decoder: AttrDecoder::default(),
        nodes: Vec::with_capacity(capacity),
        arguments: FxHashMap::default(),
        by_name: FxHashMap::with_capacity_and_hasher(node_defs.len(), Default::default()),
    };
    builder.add_arguments(definition, signature, &ops.signature("_Arg")?)?;
    let argument_count = builder.nodes.len();
    for node in &node_defs {
        (library.signature(&node.op, ops))
            .and_then(|signature| builder.add_node(node, signature))
            .map_err(|error| in_node(error, &node.name, &node.op))?;
    }
    let mut tensors = Vec::new();
    for (index, node) in (argument_count..).zip(&node_defs) {
        builder
            .connect(index, &node.input, &mut tensors)
            .map_err(|error| in_node(error, &node.name, &node.op))?;
    }
    check_edges(&builder.nodes)?;
    Ok(FunctionBody {
        arguments: (0..argument_count).map(NodeId).collect(),
        results: builder.results(definition, signature)?,
        control_results: definition
            .control_ret
            .values()
            .map(|name| builder.find(name))
            .collect::<Result<_>>()?,
        nodes: builder.nodes,
    })
}

struct Builder<'a> {
    bindings: Attrs,
    decoder: AttrDecoder,
    nodes: Vec<Node>,
    /// The `_Arg` nodes of each input argument.
    arguments: FxHashMap<&'a str, Range<usize>>,
    by_name: FxHashMap<&'a str, NodeId>,
}

impl<'a> Builder<'a> {
    fn add_arguments(
        &mut self,
        definition: &FunctionDef,
        signature: &'a OpSignature,
        op: &Arc<OpSignature>,
    ) -> Result<()> {
        let types = signature.input_types(&self.bindings)?;
        for (position, arg) in (0..).zip(&signature.inputs) {
            let recorded = definition
                .arg_attr
                .get(&position)
                .map_or(&[][..], |attrs| &attrs.attr);
            let recorded = self.decoder.decode(recorded)?;
            let first = self.nodes.len();
            let indices = first..first + arg.tensor_count(&self.bindings)?;
            for index in indices.clone() {
                let name = match indices.len() {
                    1 => arg.name.as_str().into(),
                    _ => format!("{}_{}", arg.name, index - first).into(),
                };
                let attrs = recorded.extended([
                    ("T".into(), types.dtypes()[index].into()),
                    ("index".into(), (index as i64).into()),
                ]);
                self.nodes
                    .push(Node::new(NodeId(index), name, op.clone(), attrs)?);
            }
            ensure!(
                self.arguments.insert(&arg.name, indices).is_none(),
                "two arguments are called '{}'",
                arg.name
            );
        }
        Ok(())
    }

    fn add_node(&mut self, definition: &'a NodeDef, signature: Arc<OpSignature>) -> Result<()> {
        let id = NodeId(self.nodes.len());
        ensure!(
            self.by_name.insert(&definition.name, id).is_none(),
            "its name is not unique"
        );
        let attrs = self
            .decoder
            .decode(&definition.attr)?
            .substitute(&self.bindings)?;
        let attrs = signature.complete_attrs(&attrs)?;
        let node = Node::new(id, definition.name.as_str().into(), signature, attrs)?;
        self.nodes.push(node.annotated_like(definition));
        Ok(())
    }

    /// Gives node `index` its edges. `tensors` is scratch space.
    fn connect(
        &mut self,
        index: usize,
        inputs: &[String],
        tensors: &mut Vec<Output>,
    ) -> Result<()> {
        for input in inputs {
            if let Some(name) = input.strip_prefix('^') {
                let sources = match self.arguments.get(name) {
                    Some(indices) if !self.by_name.contains_key(name) => indices.clone(),
                    _ => self.find(name).map(|id| id.index()..id.index() + 1)?,
                };
                self.nodes[index].control_inputs.extend(sources.map(NodeId));
            } else {
                self.resolve(input, tensors)?;
                for tensor in tensors.drain(..) {
                    self.nodes[index].push_input(tensor.node, Some(tensor.index))?;
                }
            }
        }
        self.nodes[index].dedup_control_inputs();
        Ok(())
    }

    fn find(&self, name: &str) -> Result<NodeId> {
        self.by_name
            .get(name)
            .copied()
            .ok_or_else(|| error!(InvalidArgument, "there is no node '{name}'"))
    }

    /// Appends the tensors that `name` stands for: all of `argument` or of `node:output`, or the
    /// one that a further `:index` picks.
    fn resolve(&self, name: &str, tensors: &mut Vec<Output>) -> Result<()> {
        let (list, item) = match name
            .rsplit_once(':')
            .map(|(list, item)| (list, parse_index(item)))
        {
            Some((list, Some(item))) => (list, Some(item)),
            _ => (name, None),
        };
        let pick = |all: Range<usize>| match item {
            None => Ok(all),
            Some(item) if item < all.len() => Ok(all.start + item..all.start + item + 1),
            Some(_) => bail!(
                InvalidArgument,
                "there is no '{name}': '{list}' has {} tensors",
                all.len()
            ),
        };
        if let Some((node, output)) = list.split_once(':') {
            let node = self.find(node)?;
            tensors.extend(
                pick(self.nodes[node.index()].output_range(output)?)?
                    .map(|index| node.output(index)),
            );
        } else if let Some(indices) = self.arguments.get(list) {
            tensors.extend(pick(indices.clone())?.map(|index| NodeId(index).output(0)));
        } else {
            bail!(InvalidArgument, "there is no argument '{list}'");
        }
        Ok(())
    }

    fn results(&self, definition: &FunctionDef, signature: &OpSignature) -> Result<Vec<Output>> {
        let mut results = Vec::new();
        for arg in &signature.outputs {
            let Some(source) = definition.ret.get(&arg.name) else {
                bail!(InvalidArgument, "nothing is returned as '{}'", arg.name);
            };
            self.resolve(source, &mut results)
                .within(|| format!("result '{}'", arg.name))?;
        }
        let declared = signature.output_types(&self.bindings)?;
        let declared = declared.dtypes();
        let returned: Vec<_> = results
            .iter()
            .map(|result| self.nodes[result.node.index()].output_types()[result.index])
            .collect();
        ensure!(
            returned == declared,
            "it returns {returned:?}, but declares {declared:?}"
        );
        Ok(results)
    }
}

fn check_edges(nodes: &[Node]) -> Result<()> {
    for node in nodes {
        node.check_inputs(|id| &nodes[id.index()])?;
    }
    body_order(nodes).map(drop)
}
