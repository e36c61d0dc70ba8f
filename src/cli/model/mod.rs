//! A model's graph and signatures, read without running any of it.

mod find;

use anyhow::{Context, Result, bail};
use millrace_graph::{Graph, ImportOptions, Output};
use millrace_proto::MetaGraphDef;
use millrace_session::{ModelSignature, Port};
use millrace_tensor::DType;

pub use self::find::{Found, find, local_name, read_graph_def};

pub fn tags(meta: &MetaGraphDef) -> &[String] {
    meta.meta_info_def.as_ref().map_or(&[], |info| &info.tags)
}

/// The meta graph that has the `wanted` tags. Without any: the only one, or else that for serving.
pub fn choose<'a>(metas: &'a [MetaGraphDef], wanted: &[String]) -> Result<&'a MetaGraphDef> {
    let serve = ["serve".to_owned()];
    let wanted = match (wanted, metas) {
        ([], [only]) => return Ok(only),
        ([], _) => &serve,
        _ => wanted,
    };
    let matches = |meta: &&MetaGraphDef| {
        let its = tags(meta);
        its.iter().all(|tag| wanted.contains(tag)) && wanted.iter().all(|tag| its.contains(tag))
    };
    match metas.iter().find(matches) {
        Some(meta) => Ok(meta),
        None => {
            let known: Vec<_> = metas.iter().map(|meta| tags(meta).join(",")).collect();
            let (wanted, known) = (wanted.join(","), known.join(" or --tags "));
            bail!("the model has no graph with the tags '{wanted}'. Pass --tags {known}")
        }
    }
}

pub fn import(meta: &MetaGraphDef) -> Result<Graph> {
    let mut graph = Graph::new(millrace_kernels::registry().ops().clone());
    let definition = meta
        .graph_def
        .as_ref()
        .context("the model holds no graph")?;
    graph.import_graph_def(definition, &ImportOptions::default())?;
    Ok(graph)
}

/// A tensor of the graph under its own name, which leaves out `:0`.
pub fn port(graph: &Graph, name: &str) -> Result<Port> {
    Ok(Port::new(
        name.strip_suffix(":0").unwrap_or(name),
        name,
        graph,
    )?)
}

/// A signature for a graph that states none. Its outputs are `wanted`, or else the tensors that
/// nothing reads, and its inputs are the placeholders that those need.
pub fn implied_signature(graph: &Graph, wanted: &[String]) -> Result<ModelSignature> {
    let mut outputs = (wanted.iter().map(|name| port(graph, name))).collect::<Result<Vec<_>>>()?;
    if wanted.is_empty() {
        let (mut ends, is_fed) = (Vec::from_iter(ends(graph)), fed_nodes(graph));
        // Then the others are only a graph's own housekeeping.
        if ends.iter().any(|end| is_fed[end.node.index()]) {
            ends.retain(|end| is_fed[end.node.index()]);
        }
        for output in ends {
            let name = format!("{}:{}", graph.node(output.node).name(), output.index);
            outputs.push(port(graph, &name)?);
        }
    }
    let mut is_needed = vec![false; graph.nodes().len()];
    let mut waiting: Vec<_> = outputs.iter().map(|port| port.output.node).collect();
    while let Some(node) = waiting.pop() {
        if !std::mem::replace(&mut is_needed[node.index()], true) {
            waiting.extend(graph.node(node).sources());
        }
    }
    let inputs = (graph.nodes().iter())
        .filter(|node| is_needed[node.id().index()] && node.op().starts_with("Placeholder"))
        .map(|node| port(graph, node.name()));
    let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
    for ports in [&mut inputs, &mut outputs] {
        ports.sort_by(|a, b| a.name.cmp(&b.name));
    }
    let name = "(implied)".to_owned();
    Ok(ModelSignature {
        name,
        inputs,
        outputs,
    })
}

/// For each node, whether it depends on a placeholder that must be fed.
fn fed_nodes(graph: &Graph) -> Vec<bool> {
    let mut is_fed = vec![false; graph.nodes().len()];
    let placeholders =
        (graph.nodes().iter()).filter(|node| matches!(node.op(), "Placeholder" | "PlaceholderV2"));
    let mut waiting: Vec<_> = placeholders.map(|node| node.id()).collect();
    while let Some(node) = waiting.pop() {
        if !std::mem::replace(&mut is_fed[node.index()], true) {
            let outputs =
                (0..graph.node(node).output_types().len()).map(|index| node.output(index));
            waiting.extend(
                outputs
                    .flat_map(|output| graph.consumers(output))
                    .map(|reader| reader.node),
            );
        }
    }
    is_fed
}

/// The results that no node reads, without the leftovers of loops and savers.
fn ends(graph: &Graph) -> impl Iterator<Item = Output> {
    let unread = graph.nodes().iter().filter(|node| {
        let mut outputs = (0..node.output_types().len()).map(|index| node.id().output(index));
        let is_leftover = node.inputs().is_empty()
            || matches!(node.op(), "Exit" | "Switch" | "Merge")
            || node
                .name()
                .split_once('/')
                .is_some_and(|(scope, _)| scope.split('_').next() == Some("save"));
        !is_leftover
            && graph.control_consumers(node.id()).is_empty()
            && outputs.all(|output| graph.consumers(output).next().is_none())
    });
    unread.flat_map(|node| {
        let is_plain = |&(index, dtype): &(usize, &DType)| {
            !node.output_is_ref(index) && !matches!(dtype, DType::Resource | DType::Variant)
        };
        let outputs = node.output_types().iter().enumerate().filter(is_plain);
        outputs.map(|(index, _)| node.id().output(index))
    })
}
