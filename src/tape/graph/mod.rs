//! Adding gradients to a graph.

mod emitter;
pub(crate) mod paths;
pub(crate) mod reverse;

use millrace_graph::{Graph, Output};
use millrace_tensor::{Result, bail, ensure};
use rustc_hash::FxHashSet;

use crate::{Builder, Gradient, Term};
pub use emitter::GraphEmitter;

/// Adds nodes for the gradient of the sum of `ys` with respect to each of `xs`. `dys` are the
/// gradients of `ys`, and ones if left out. An `x` that no gradient reaches gets `None`; one from
/// which no `y` is computed is an error. On failure the graph is left as it was.
///
/// The nodes are named under `prefix`, which must be unused, or else under the first unused of
/// `gradients`, `gradients_1` and so on.
pub fn add_gradients(
    graph: &mut Graph,
    prefix: Option<&str>,
    ys: &[Output],
    xs: &[Output],
    dys: Option<&[Output]>,
) -> Result<Vec<Option<Output>>> {
    let whole = |gradient| match gradient {
        Gradient::Dense(whole) => Some(whole),
        Gradient::Rows { .. } => None,
    };
    let gradients = add(graph, prefix, ys, xs, dys, true)?;
    Ok((gradients.into_iter().map(|each| each.and_then(whole))).collect())
}

/// Like [`add_gradients`], but row slices stay row slices.
pub fn add_sliced_gradients(
    graph: &mut Graph,
    prefix: Option<&str>,
    ys: &[Output],
    xs: &[Output],
    dys: Option<&[Output]>,
) -> Result<Vec<Option<Gradient<Output>>>> {
    add(graph, prefix, ys, xs, dys, false)
}

fn add(
    graph: &mut Graph,
    prefix: Option<&str>,
    ys: &[Output],
    xs: &[Output],
    dys: Option<&[Output]>,
    densify: bool,
) -> Result<Vec<Option<Gradient<Output>>>> {
    let scope = scope(graph, prefix)?;
    check(graph, ys, xs, dys)?;
    let first_new = graph.nodes().len();
    graph.all_or_nothing(|graph| {
        let emitter = GraphEmitter::new(graph, &scope);
        let builder = Builder::new(&emitter);
        let term = |tensor| builder.term(emitter.value(tensor));
        let seed = |(i, &y): (usize, &Output)| {
            let dy = dys.map_or_else(|| term(y).map("OnesLike"), |dys| term(dys[i]));
            Ok((y, Gradient::Dense(dy.checked()?)))
        };
        let seeds: Vec<_> = ys.iter().enumerate().map(seed).collect::<Result<_>>()?;

        // Clients expect every result under the prefix.
        let in_scope = |part: Term<'_>| match emitter.output(part.checked()?) {
            tensor if tensor.node.index() >= first_new => Ok(tensor),
            _ => Ok(emitter.output(part.map("Identity").checked()?)),
        };
        let finish = |gradient: Gradient| match gradient.map(|value| builder.term(value)) {
            gradient if densify => in_scope(gradient.dense()).map(Gradient::Dense),
            gradient => gradient.try_map(in_scope),
        };
        let gradients = reverse::backpropagate(&emitter, &seeds, xs)?;
        (gradients.into_iter())
            .map(|gradient| gradient.map(finish).transpose())
            .collect()
    })
}

fn scope(graph: &Graph, prefix: Option<&str>) -> Result<String> {
    const DEFAULT: &str = "gradients";
    let mut names = graph.nodes().iter().map(|node| &**node.name());
    let Some(prefix) = prefix else {
        let taken: FxHashSet<_> = (names.filter(|name| name.starts_with(DEFAULT)))
            .filter_map(|name| name.split('/').next())
            .collect();
        let numbered = (1..).map(|number| format!("{DEFAULT}_{number}"));
        let mut scopes = std::iter::once(DEFAULT.to_owned()).chain(numbered);
        return Ok(scopes
            .find(|scope| !taken.contains(&**scope))
            .unwrap_or_default());
    };
    let is_under = |rest: &str| rest.is_empty() || rest.starts_with('/');
    match names.find(|name| name.strip_prefix(prefix).is_some_and(is_under)) {
        Some(name) => bail!(
            InvalidArgument,
            "prefix [{prefix}] conflicts with existing node in the graph named [{name}]"
        ),
        None => Ok(prefix.to_owned()),
    }
}

fn check(graph: &Graph, ys: &[Output], xs: &[Output], dys: Option<&[Output]>) -> Result<()> {
    for &tensor in ys.iter().chain(xs) {
        graph.output_type(tensor)?;
    }
    // Elsewhere these only stop a gradient, as in Python. As targets they fail in TensorFlow's C API.
    let mut ops = ys.iter().map(|y| graph.node(y.node).op());
    if let Some(op) = ops.find(|op| matches!(*op, "ArgMax" | "ArgMin")) {
        bail!(NotFound, "No gradient defined for op: {op}");
    }
    let dys = dys.unwrap_or(ys);
    ensure!(
        dys.len() == ys.len(),
        "Must specify a gradient input for each output."
    );
    for (i, (&y, &dy)) in ys.iter().zip(dys).enumerate() {
        let (expected, given) = (graph.output_type(y)?, graph.output_type(dy)?);
        ensure!(
            given == expected || expected == millrace_tensor::DType::Resource,
            "the gradient of output {i} must be {expected}, but is {given}"
        );
    }
    // As in TensorFlow, a control edge is a connection too.
    let mut connected = FxHashSet::default();
    let mut pending: Vec<_> = ys.iter().map(|y| y.node).collect();
    while let Some(id) = pending.pop() {
        if connected.insert(id) {
            pending.extend(graph.node(id).sources());
        }
    }
    match xs.iter().find(|x| !connected.contains(&x.node)) {
        Some(x) => bail!(
            InvalidArgument,
            "Cannot compute the partial derivative for node '{}' as it's unreachable from the output node(s).",
            graph.node(x.node).name()
        ),
        None => Ok(()),
    }
}
