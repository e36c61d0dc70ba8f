//! Changing parts of an encoded meta graph, while all else keeps its bytes.

use std::collections::BTreeMap;

use millrace_proto::{Bytes, Message, NodeDef, decode, without_fields};
use millrace_tensor::Result;
use rustc_hash::FxHashMap;

/// The field `graph_def` of a `MetaGraphDef`, which has several parts if it has been added to.
#[derive(Message)]
struct GraphParts {
    #[prost(bytes = "bytes", repeated, tag = "2")]
    parts: Vec<Bytes>,
}

/// The field `node` of a `GraphDef`.
#[derive(Message)]
struct Nodes {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    nodes: Vec<Bytes>,
}

/// The field `signature_def` of a `MetaGraphDef`.
#[derive(Message)]
struct Signatures {
    #[prost(btree_map = "string, bytes", tag = "5")]
    by_name: BTreeMap<String, Vec<u8>>,
}

pub(super) fn without_signature(meta_graph: &Bytes, name: &str) -> Result<Bytes> {
    let mut signatures: Signatures = decode(meta_graph.clone())?;
    signatures.by_name.remove(name);
    Ok([
        without_fields(meta_graph, &[5])?,
        signatures.encode_to_vec(),
    ]
    .concat()
    .into())
}

/// `meta_graph` with each of `new` in the place of the node that has its name.
pub(super) fn replace_nodes(meta_graph: &Bytes, new: &[NodeDef]) -> Result<Bytes> {
    if new.is_empty() {
        return Ok(meta_graph.clone());
    }
    let new: FxHashMap<_, _> = new.iter().map(|node| (&node.name, node)).collect();
    let mut graph: GraphParts = decode(meta_graph.clone())?;
    for part in &mut graph.parts {
        let mut all: Nodes = decode(part.clone())?;
        for encoded in &mut all.nodes {
            if let Some(node) = new.get(&decode::<NodeDef>(encoded.clone())?.name) {
                *encoded = node.encode_to_vec().into();
            }
        }
        *part = [all.encode_to_vec(), without_fields(part, &[1])?]
            .concat()
            .into();
    }
    Ok([without_fields(meta_graph, &[2])?, graph.encode_to_vec()]
        .concat()
        .into())
}
