//! Which ops a model's runs can reach. It reads the encoded graph, which may have unknown ops.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use millrace_graph::{AttrValue, Attrs, Function, split_output_name};
use millrace_proto::{GraphDef, NodeDef, decode};

/// How many nodes of each op `roots` depend on, short of `feeds`. A function's nodes count once.
pub fn reached<'a>(
    graph: &GraphDef,
    roots: impl IntoIterator<Item = &'a str>,
    feeds: &[&str],
) -> Result<BTreeMap<String, usize>> {
    let node_of = |tensor: &str| {
        split_output_name(tensor.trim_start_matches('^'))
            .0
            .to_owned()
    };
    let mut nodes: HashMap<_, _> = graph
        .node
        .iter()
        .map(|node| (node.name.clone(), node))
        .collect();
    feeds
        .iter()
        .for_each(|feed| _ = nodes.remove(&node_of(feed)));
    let mut functions = HashMap::new();
    for encoded in graph.library.iter().flat_map(|library| &library.function) {
        let function = Function::from_encoded(encoded.clone())?;
        functions.insert(function.name().to_string(), Some(function));
    }

    let mut found: Vec<NodeDef> = Vec::new();
    let mut waiting: Vec<_> = roots.into_iter().map(node_of).collect();
    while let Some(name) = waiting.pop() {
        if let Some(node) = nodes.remove(&name) {
            waiting.extend(node.input.iter().map(|input| node_of(input)));
            found.push(node.clone());
        }
    }
    let mut counts = BTreeMap::new();
    while let Some(node) = found.pop() {
        let mut callees = vec![node.op.clone()];
        // An attribute such as `_gradient` names a function that the node does not call.
        for (_, value) in Attrs::decode(&node.attr)?
            .iter()
            .filter(|(name, _)| !name.starts_with('_'))
        {
            match value {
                AttrValue::Function(callee) => callees.push(callee.name.to_string()),
                AttrValue::Functions(all) => {
                    callees.extend(all.iter().map(|callee| callee.name.to_string()))
                }
                _ => {}
            }
        }
        for function in callees
            .iter()
            .filter_map(|name| functions.get_mut(name)?.take())
        {
            for encoded in function.definition()?.node_def {
                found.push(decode(encoded)?);
            }
        }
        if !functions.contains_key(&node.op) {
            *counts.entry(node.op).or_default() += 1;
        }
    }
    Ok(counts)
}
