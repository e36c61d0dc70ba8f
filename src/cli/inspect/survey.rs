//! What one graph offers and needs. Nothing of it is run, not even its restore op.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use millrace_exec::{Callable, Runtime, RuntimeOptions};
use millrace_graph::{Graph, NodeId, split_output_name};
use millrace_kernels::registry;
use millrace_proto::tensor_info::Encoding;
use millrace_proto::{MetaGraphDef, TensorInfo, partial_shape_from_proto};
use millrace_session::{ModelSignature, Port, Signatures, init_op};
use millrace_tensor::{DType, PartialShape};

use super::ops;
use crate::model;

pub const VARIABLE_OPS: [&str; 3] = ["Variable", "VariableV2", "VarHandleOp"];

/// An input, an output or a variable.
pub struct Entry {
    pub name: String,
    pub dtype: &'static str,
    pub shape: PartialShape,
    /// Its name in the graph.
    pub tensor: String,
    pub is_optional: bool,
}

pub struct Signature {
    pub name: String,
    pub inputs: Vec<Entry>,
    pub outputs: Vec<Entry>,
}

pub struct Survey {
    pub tags: Vec<String>,
    pub written_by: Option<String>,
    pub signatures: Vec<Signature>,
    /// How many nodes of each op the signatures and the loading reach.
    pub ops: BTreeMap<String, usize>,
    /// Why it cannot be loaded, or a signature cannot run.
    pub problems: Vec<String>,
    /// Whether it reads variables that nothing restores.
    pub lacks_values: bool,
}

impl Survey {
    pub fn new(meta: &MetaGraphDef, has_checkpoint: bool) -> Result<Self> {
        let definition = meta
            .graph_def
            .as_ref()
            .context("the model holds no graph")?;
        let restore = meta
            .saver_def
            .as_ref()
            .map(|saver| saver.restore_op_name.as_str());
        let loading: Vec<_> = restore.into_iter().chain(init_op(meta)?).collect();
        let (signatures, problems) = match model::import(meta) {
            Ok(graph) => checked(meta, &graph, &loading)?,
            Err(error) => (
                as_stated(meta),
                vec![format!("the graph cannot be imported: {error}")],
            ),
        };
        let tensors = |entries: fn(&Signature) -> &Vec<Entry>| {
            Vec::from_iter(
                signatures
                    .iter()
                    .flat_map(entries)
                    .map(|entry| entry.tensor.as_str()),
            )
        };
        let mut roots = [tensors(|signature| &signature.outputs), loading].concat();
        if signatures.is_empty() {
            roots.extend(definition.node.iter().map(|node| node.name.as_str()));
        }
        // What one signature feeds, another may compute.
        let mut feeds = tensors(|signature| &signature.inputs);
        feeds.retain(|feed| {
            signatures
                .iter()
                .all(|its| its.inputs.iter().any(|input| input.tensor == *feed))
        });
        let ops = ops::reached(definition, roots, &feeds)?;
        let version = meta
            .meta_info_def
            .as_ref()
            .map(|info| info.tensorflow_version.clone());
        Ok(Self {
            tags: model::tags(meta).to_vec(),
            written_by: version.filter(|version| !version.is_empty()),
            lacks_values: !has_checkpoint && VARIABLE_OPS.iter().any(|op| ops.contains_key(*op)),
            ops,
            signatures,
            problems,
        })
    }

    /// The ops that stand in the way. The planner has the last word, since it may drop some.
    pub fn missing_ops(&self) -> Vec<&str> {
        let ops = self.ops.keys().map(String::as_str);
        ops.filter(|op| !self.problems.is_empty() && registry().kernel_defs(op).is_empty())
            .collect()
    }
}

/// The signatures, and what the planner has against them and against the ops for `loading`.
fn checked(
    meta: &MetaGraphDef,
    graph: &Graph,
    loading: &[&str],
) -> Result<(Vec<Signature>, Vec<String>)> {
    let runtime = Runtime::new(registry().clone(), RuntimeOptions::from_environment(1));
    let check = |inputs: &[Port], outputs: &[Port], targets: &[NodeId]| {
        let [feeds, fetches] =
            [inputs, outputs].map(|ports| Vec::from_iter(ports.iter().map(|port| port.output)));
        Callable::from_graph(&runtime, graph, &feeds, &fetches, targets)?.check_kernels()
    };
    let mut problems = Vec::new();
    let filename = meta
        .saver_def
        .iter()
        .filter_map(|saver| model::port(graph, &saver.filename_tensor_name).ok());
    let filename: Vec<_> = filename.collect();
    for target in loading
        .iter()
        .filter_map(|name| graph.find(split_output_name(name).0))
    {
        problems.extend(
            check(&filename, &[], &[target])
                .err()
                .map(|error| format!("loading: {error}")),
        );
    }
    let mut all = Vec::from_iter(Signatures::new(meta, graph).iter().cloned());
    if all.is_empty() {
        all.push(Ok(model::implied_signature(graph, &[])?));
    }
    let mut signatures = Vec::new();
    for signature in all {
        let ModelSignature {
            name,
            inputs,
            outputs,
        } = match signature {
            Ok(signature) => signature,
            Err(error) => {
                problems.push(error.to_string());
                continue;
            }
        };
        problems.extend(
            check(&inputs, &outputs, &[])
                .err()
                .map(|error| format!("the signature '{name}': {error}")),
        );
        let entries = |ports: Vec<Port>, are_inputs: bool| {
            Vec::from_iter(ports.into_iter().map(|port| Entry {
                is_optional: are_inputs && port.is_optional(),
                name: port.name,
                dtype: port.dtype.name(),
                shape: port.shape,
                tensor: port.tensor_name,
            }))
        };
        signatures.push(Signature {
            name,
            inputs: entries(inputs, true),
            outputs: entries(outputs, false),
        });
    }
    Ok((signatures, problems))
}

/// The signatures as the file states them, for a graph that cannot be imported.
fn as_stated(meta: &MetaGraphDef) -> Vec<Signature> {
    let entry = |(name, info): (&String, &TensorInfo)| Entry {
        name: name.clone(),
        dtype: DType::from_number(info.dtype).map_or("unknown", DType::name),
        shape: (info.tensor_shape.as_ref())
            .and_then(|shape| partial_shape_from_proto(shape).ok())
            .unwrap_or(PartialShape::unknown()),
        tensor: match &info.encoding {
            Some(Encoding::Name(tensor)) => tensor.clone(),
            _ => String::new(),
        },
        is_optional: false,
    };
    let public = meta
        .signature_def
        .iter()
        .filter(|(name, _)| !name.starts_with("__saved_model"));
    Vec::from_iter(public.map(|(name, signature)| Signature {
        name: name.clone(),
        inputs: signature.inputs.iter().map(entry).collect(),
        outputs: signature.outputs.iter().map(entry).collect(),
    }))
}
