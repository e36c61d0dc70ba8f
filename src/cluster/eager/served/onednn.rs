//! Undoing TensorFlow's choice of oneDNN kernels.
//!
//! A client that has oneDNN turned on renames the ops of the components that it sends, whatever
//! their task runs. The new ops mean the same as the old, or as two of them.

use bytes::Bytes;
use millrace_graph::{Attrs, Function, OpRegistry};
use millrace_proto::{Message, NodeDef, decode};
use millrace_tensor::{Result, error};

/// The function, with plain ops. Those that have no plain form stay, and lack a kernel.
pub(super) fn undo(function: Function, ops: &OpRegistry) -> Result<Function> {
    let mut definition = function.definition()?;
    for encoded in std::mem::take(&mut definition.node_def) {
        let node: NodeDef = decode(encoded.clone())?;
        let name = (node.op.strip_prefix("_MklNative")).or(node.op.strip_prefix("_Mkl"));
        match name
            .map(|name| plain(&node, name, ops))
            .transpose()?
            .flatten()
        {
            Some(nodes) => (definition.node_def)
                .extend(nodes.iter().map(|node| Bytes::from(node.encode_to_vec()))),
            None => definition.node_def.push(encoded),
        }
    }
    Function::from_definition(&definition)
}

/// The nodes that do the work of one whose op is `name` after its prefix.
fn plain(original: &NodeDef, name: &str, ops: &OpRegistry) -> Result<Option<Vec<NodeDef>>> {
    let (mut node, mut nodes) = (original.clone(), Vec::new());
    let mut attrs = Attrs::decode(&node.attr)?.without("_kernel");
    // Defaults are left out, and some of these ops have one even for their type.
    if let Ok(signature) = ops.signature(&node.op) {
        attrs = signature.complete_attrs(&attrs)?;
    }
    let mut take_last_input = || {
        let last = node.input.iter().rposition(|input| !input.starts_with('^'));
        (last.filter(|&at| at > 0).map(|at| node.input.remove(at)))
            .ok_or_else(|| error!(InvalidArgument, "node '{}' lacks inputs", original.name))
    };
    if name.starts_with("PadWith") {
        let mut types = Attrs::default().with("T", attrs.dtype("T")?);
        if let Ok(dtype) = attrs.dtype("Tpaddings") {
            types = types.with("Tpaddings", dtype);
        }
        let (paddings, name) = (take_last_input()?, format!("{}/_pad", original.name));
        let input = std::mem::replace(&mut node.input[0], format!("{name}:output:0"));
        nodes.push(NodeDef {
            name,
            op: "Pad".into(),
            input: vec![input, paddings],
            attr: types.encode()?,
            ..NodeDef::default()
        });
    } else if matches!(name, "MaxPoolGrad" | "MaxPool3DGrad") {
        // It is what oneDNN's pooling remembered.
        take_last_input()?;
    }
    let mut name = name.trim_start_matches("PadWith");
    if name == "Conv2DWithBias" {
        let fused_ops = vec![Bytes::from("BiasAdd")];
        attrs = attrs.with("fused_ops", fused_ops).with("num_args", 1_i64);
        name = "FusedConv2D";
    }
    if name == "FusedConv2D" && attrs.get("TArgs").is_none() {
        let count = (attrs.int("num_args")? as usize).min(node.input.len());
        attrs = attrs.with("TArgs", vec![attrs.dtype("T")?; count]);
    }
    let Some(op) = [name.to_owned(), format!("_{name}")]
        .into_iter()
        .find(|op| ops.contains(op))
    else {
        return Ok(None);
    };
    (node.op, node.attr) = (op, attrs.encode()?);
    nodes.push(node);
    Ok(Some(nodes))
}
