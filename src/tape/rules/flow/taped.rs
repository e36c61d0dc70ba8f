//! Running functions under a tape, which cannot know yet what their gradients will read.

use std::sync::Arc;

use millrace_graph::{Attrs, Node, Output};
use millrace_tensor::{DType, Result};
use rustc_hash::FxHashSet;

use super::body::Body;
use super::saving::{Saving, is_copied};
use super::site::{Fact, Kind};
use super::{FlowCache, Nest};
use crate::graph::paths::{ancestors, dependents, outputs};
use crate::{Builder, Emitter, Rule, is_trainable, rule_for};

/// The function to run and record in place of an op whose rule [calls functions](Rule::calls_functions).
/// It takes the same inputs, and returns the op's outputs and then whatever a gradient might read.
/// `None` if there is no such function, or the library gives the gradient.
pub fn forward_form(
    emitter: &dyn Emitter,
    op: &str,
    attrs: &Attrs,
    input_types: &[DType],
) -> Result<Option<Arc<str>>> {
    let own_cache = FlowCache::default();
    let nest = Nest::inside(emitter, &own_cache)?;
    let make = || -> Result<_> {
        let facts: Vec<_> = input_types.iter().copied().map(Fact::unknown).collect();
        let kind = Kind::of(nest, op, attrs)?;
        if kind.given_gradient(nest).is_some() {
            return Ok(None);
        }
        let mut saving = Saving::of_branch(match kind.callee() {
            Some(callee) => Body::open(nest, callee, &facts)?,
            None => Body::of_op(nest, op, attrs, &facts)?,
        });
        save_all(&mut saving)?;
        Ok(Some(saving.body.forward()?.function.name))
    };
    // A function without a gradient must still run. Whoever asks for the gradient meets the error again.
    let key = (op.to_owned(), attrs.clone());
    (nest.cache.forward_forms).get_or_make(&key, || Ok(make().unwrap_or(None)))
}

/// Makes a body save all that any rule between its arguments and its results may read.
pub(super) fn save_all(saving: &mut Saving<'_>) -> Result<()> {
    // A copy is named by its hash. The caller's name may mean something else when the gradient is asked for.
    saving.body.needs_copy = true;
    let (mut wholes, mut shapes, mut filled_lists) = (Vec::new(), Vec::new(), FxHashSet::default());
    let body = &saving.body;
    let (sources, between) = between(body);
    for (node, rule) in between {
        let node = match rule.calls_functions() {
            true => extend_fully(body, &node)?,
            false => node,
        };
        // Holding on to a list that is being filled would make each step copy it.
        let fills_list = matches!(node.op(), "TensorListSetItem" | "TensorListPushBack");
        filled_lists.extend(node.inputs().first().filter(|_| fills_list).copied());
        let reads_handles = !fills_list && node.op() != "Identity";
        let count = node.inputs().len();
        let inputs = (0..)
            .zip(node.inputs())
            .map(|(i, &tensor)| (tensor, rule.reads_input(i, count, node.attrs())));
        let outputs = outputs(&node).map(|tensor| (tensor, rule.reads_output(tensor.index)));
        for (position, (tensor, is_read)) in inputs.chain(outputs).enumerate() {
            let is_item = fills_list && position + 1 == count;
            match is_handle(body, tensor) {
                false if !is_read => shapes.push(tensor),
                true if !(is_read || reads_handles || is_item) => {}
                _ => wholes.push(tensor),
            }
        }
    }
    // A loop needs zeros for a variable that an iteration does not use.
    for argument in sources {
        match is_handle(body, argument) {
            false => shapes.push(argument),
            true => wholes.extend((!filled_lists.contains(&argument)).then_some(argument)),
        }
    }

    for tensor in wholes {
        if !is_copied(saving.body.emitter.graph().node(tensor.node)) {
            saving.save(saving.body.emitter.value(tensor))?;
        }
    }
    for tensor in shapes {
        let emitter = &saving.body.emitter;
        let value = emitter.value(tensor);
        if !saving.has(tensor) && emitter.shape(value).to_shape().is_none() {
            let shape = Builder::new(emitter).term(value).map("Shape").checked()?;
            saving.save(shape)?;
        }
    }
    Ok(())
}

fn is_handle(body: &Body<'_>, tensor: Output) -> bool {
    let dtype = body.emitter.dtype(body.emitter.value(tensor));
    matches!(dtype, DType::Resource | DType::Variant)
}

/// The arguments that can have gradients, and the nodes that those may pass.
fn between(body: &Body<'_>) -> (Vec<Output>, Vec<(Arc<Node>, &'static Rule)>) {
    let mut sources = body.tensors(&body.arguments);
    sources.retain(|&source| is_trainable(body.emitter.dtype(body.emitter.value(source))));
    let results = body.tensors(&body.results);
    let graph = body.emitter.graph();
    let nodes = ancestors(&graph, results.into_iter());
    let reached = dependents(&graph, &nodes, &sources, &[]);
    let with_rule = |id| {
        let node = graph.node(id);
        let rule = rule_for(node.op(), node.attrs(), graph.functions()).ok()?;
        let is_between = outputs(node).any(|tensor| reached.contains(&tensor));
        (is_between && rule.is_differentiable()).then(|| (node.clone(), rule))
    };
    (sources, nodes.into_iter().filter_map(with_rule).collect())
}

/// Makes a node that runs functions return whatever its gradient might read.
fn extend_fully(body: &Body<'_>, node: &Node) -> Result<Arc<Node>> {
    let own_cache = FlowCache::default();
    let nest = Nest::inside(&body.emitter, &own_cache)?;
    let key = (node.op().to_owned(), node.attrs().clone());
    let extension = nest.cache.extensions.get_or_make(&key, || {
        let facts: Vec<_> = node
            .input_types()
            .iter()
            .copied()
            .map(Fact::unknown)
            .collect();
        match Kind::of(nest, node.op(), node.attrs())? {
            kind if kind.given_gradient(nest).is_some() => Ok(None),
            Kind::Branches(branches) => branches.full_extension(nest, &facts),
            Kind::Loop(looping) => looping.full_extension(nest, &facts),
        }
    })?;
    if let Some(extension) = extension {
        extension.apply(&body.emitter, body.emitter.value(node.id().output(0)))?;
    }
    Ok(body.emitter.graph().node(node.id()).clone())
}
