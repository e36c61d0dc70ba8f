//! What a caller adds to a model that is being saved.

use std::collections::{BTreeMap, BTreeSet};

use millrace_graph::{Graph, Output};
use millrace_proto::tensor_info::Encoding;
use millrace_proto::{SignatureDef, TensorInfo, partial_shape_to_proto};
use millrace_tensor::{Result, ResultExt, bail, ensure};
use rustc_hash::FxHashSet;

use crate::saved_model::INIT_SIGNATURE;

/// TensorFlow Serving's name for a signature that is neither a classifier nor a regressor.
const PREDICT: &str = "tensorflow/serving/predict";

/// The choices of [`Session::save_model`](crate::Session::save_model). Nodes and tensors go by name.
#[derive(Clone, Debug, Default)]
pub struct SaveOptions {
    /// The meta graph's tags. Without any it keeps those that it was loaded with, or gets `serve`.
    pub tags: BTreeSet<String>,
    /// Signatures to add, or to put in the place of loaded ones.
    pub signatures: BTreeMap<String, Signature>,
    /// Files to copy into the model, each under the tensor that a loader feeds with the copy's path.
    pub assets: BTreeMap<String, Vec<u8>>,
    /// Nodes that a loader runs once the variables are restored.
    pub init_ops: BTreeSet<String>,
    /// Whether to leave out the nodes that were not loaded, unless one of the above needs them.
    pub prune: bool,
}

/// The tensor behind each name that a model's users see.
#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// What they feed.
    pub inputs: BTreeMap<String, String>,
    /// What they fetch.
    pub outputs: BTreeMap<String, String>,
}

impl SaveOptions {
    /// Whether a loaded model keeps its tags, signatures, assets and init op.
    pub(super) fn adds_nothing(&self) -> bool {
        self.tags.is_empty()
            && self.signatures.is_empty()
            && self.assets.is_empty()
            && self.init_ops.is_empty()
    }

    /// The name of every node or tensor that is mentioned.
    pub(super) fn mentions(&self) -> impl Iterator<Item = &String> {
        (self.signatures.values())
            .flat_map(|signature| signature.inputs.values().chain(signature.outputs.values()))
            .chain(self.assets.keys())
            .chain(&self.init_ops)
    }

    pub(super) fn signature_defs(&self, graph: &Graph) -> Result<BTreeMap<String, SignatureDef>> {
        let define = |(name, signature): (&String, &Signature)| {
            ensure!(
                !name.is_empty() && name != INIT_SIGNATURE,
                "a signature cannot be called '{name}'"
            );
            let definition = (signature.define(graph)).within(|| format!("signature '{name}'"))?;
            Ok((name.clone(), definition))
        };
        self.signatures.iter().map(define).collect()
    }
}

impl Signature {
    fn define(&self, graph: &Graph) -> Result<SignatureDef> {
        ensure!(!self.outputs.is_empty(), "it has no output");
        self.check_fed(graph)?;
        let describe = |tensors: &BTreeMap<String, String>| {
            (tensors.iter())
                .map(|(name, tensor)| {
                    ensure!(!name.is_empty(), "'{tensor}' is given an empty name");
                    Ok((name.clone(), tensor_info(graph, graph.find_output(tensor)?)))
                })
                .collect::<Result<_>>()
        };
        Ok(SignatureDef {
            inputs: describe(&self.inputs)?,
            outputs: describe(&self.outputs)?,
            method_name: PREDICT.into(),
            ..SignatureDef::default()
        })
    }

    /// `tf.saved_model.load` refuses a whole model if one signature leaves a placeholder unfed.
    fn check_fed(&self, graph: &Graph) -> Result<()> {
        let mut fed = FxHashSet::default();
        for tensor in self.inputs.values() {
            let is_new = fed.insert(graph.find_output(tensor)?);
            ensure!(is_new, "'{tensor}' is among its inputs twice");
        }
        let unfed = |tensor: &Output| (!fed.contains(tensor)).then_some(tensor.node);
        let mut pending = Vec::new();
        for tensor in self.outputs.values() {
            pending.extend(unfed(&graph.find_output(tensor)?));
        }
        let mut visited = FxHashSet::default();
        while let Some(id) = pending.pop() {
            let node = graph.node(id);
            if matches!(node.op(), "Placeholder" | "PlaceholderV2") && !fed.contains(&id.output(0))
            {
                bail!(
                    InvalidArgument,
                    "its outputs need the placeholder '{}', which is not among its inputs",
                    node.name()
                );
            }
            if visited.insert(id) {
                pending.extend(node.inputs().iter().filter_map(unfed));
                pending.extend(node.control_inputs());
            }
        }
        Ok(())
    }
}

pub(super) fn tensor_name(graph: &Graph, tensor: Output) -> String {
    format!("{}:{}", graph.node(tensor.node).name(), tensor.index)
}

pub(super) fn tensor_info(graph: &Graph, tensor: Output) -> TensorInfo {
    TensorInfo {
        encoding: Some(Encoding::Name(tensor_name(graph, tensor))),
        dtype: graph.node(tensor.node).output_types()[tensor.index].number(),
        tensor_shape: Some(partial_shape_to_proto(graph.shape(tensor))),
    }
}
