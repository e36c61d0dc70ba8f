//! The reverse pass over a graph.

use millrace_graph::{Node, Output};
use millrace_tensor::{DType, Result, ResultExt, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use super::GraphEmitter;
use super::paths::{ancestors, dependents, outputs};
use crate::rules::repeat_as_while;
use crate::{Builder, Forward, Gradient, rule_for};

/// The gradient of each of `sources`, given the gradients of some tensors that depend on them.
pub(crate) fn backpropagate(
    emitter: &GraphEmitter<'_>,
    seeds: &[(Output, Gradient)],
    sources: &[Output],
) -> Result<Vec<Option<Gradient>>> {
    let order = ancestors(&emitter.graph(), seeds.iter().map(|seed| seed.0));
    let wanted = dependents(&emitter.graph(), &order, sources, &[]);
    let mut pass = Pass {
        emitter,
        first_new: emitter.graph().nodes().len(),
        wanted,
        parts: FxHashMap::default(),
        totals: sources.iter().map(|&source| (source, None)).collect(),
    };
    for &(tensor, gradient) in seeds {
        pass.receive(tensor, gradient);
    }
    for &id in order.iter().rev() {
        let node = emitter.graph().node(id).clone();
        pass.visit(&node)
            .within(|| format!("node '{}'", node.name()))?;
    }
    let late = pass.parts.keys().min().map(|tensor| tensor.node);
    let late = late.map(|id| emitter.graph().node(id).name().clone());
    ensure!(
        late.is_none(),
        "node '{}' depends on itself",
        late.unwrap_or_default()
    );
    Ok(sources.iter().map(|source| pass.totals[source]).collect())
}

struct Pass<'a, 'g> {
    emitter: &'a GraphEmitter<'g>,
    /// The index of the first node that the pass adds.
    first_new: usize,
    wanted: FxHashSet<Output>,
    /// What has arrived at the tensors whose nodes are still to be visited.
    parts: FxHashMap<Output, Vec<Gradient>>,
    /// The gradients of the sources.
    totals: FxHashMap<Output, Option<Gradient>>,
}

impl Pass<'_, '_> {
    fn receive(&mut self, tensor: Output, gradient: Gradient) {
        if self.wanted.contains(&tensor) {
            self.parts.entry(tensor).or_default().push(gradient);
        }
    }

    fn visit(&mut self, node: &Node) -> Result<()> {
        let gradients: Vec<_> =
            (outputs(node).map(|tensor| self.total(tensor))).collect::<Result<_>>()?;
        let wanted: Vec<_> = (node
            .inputs()
            .iter()
            .map(|input| self.wanted.contains(input)))
        .collect();
        if !wanted.contains(&true) || gradients.iter().all(Option::is_none) {
            return Ok(());
        }
        let emitter = self.emitter;
        if let ("Exit", &[Some(gradient)]) = (node.op(), &gradients[..]) {
            return self.pass_loop(node, gradient);
        }
        let rule = rule_for(node.op(), node.attrs(), emitter.graph().functions())?;
        let inputs: Vec<_> = node.inputs().iter().map(|&t| emitter.value(t)).collect();
        let outputs: Vec<_> = outputs(node).map(|t| emitter.value(t)).collect();
        let forward = Forward {
            op: node.op(),
            attrs: node.attrs(),
            inputs: &inputs,
            outputs: &outputs,
        };
        let passed = rule.apply(emitter, forward, &gradients, &wanted)?;
        for (&input, gradient) in node.inputs().iter().zip(passed) {
            if let Some(gradient) = gradient {
                self.receive(input, gradient);
            }
        }
        Ok(())
    }

    /// Takes a gradient from the exit of a TensorFlow 1 loop straight to the loop's inputs.
    fn pass_loop(&mut self, exit: &Node, gradient: Gradient) -> Result<()> {
        let sources = self.totals.keys().map(|source| source.node).collect();
        let last = repeat_as_while(self.emitter, exit, &sources)?;
        self.parts.insert(last, vec![gradient]);
        let copy = self.emitter.graph().node(last.node).clone();
        self.visit(&copy)
    }

    /// Sums what has arrived at a tensor.
    fn total(&mut self, tensor: Output) -> Result<Option<Gradient>> {
        let Some(parts) = self.parts.remove(&tensor) else {
            return Ok(None);
        };
        let builder = Builder::new(self.emitter);
        let parts: Vec<_> = (parts
            .iter()
            .map(|part| part.map(|value| builder.term(value))))
        .collect();
        let total = Gradient::sum(&builder, &parts).and_then(Gradient::values);
        builder.check()?;
        if let Some(Gradient::Dense(value)) = total {
            self.copy_shape(tensor, self.emitter.output(value));
        }
        self.totals.entry(tensor).and_modify(|slot| *slot = total);
        Ok(total)
    }

    /// A gradient has the shape of its tensor, which inference often cannot see.
    fn copy_shape(&self, tensor: Output, gradient: Output) {
        let mut graph = self.emitter.graph_mut();
        let shape = match graph.output_type(tensor) {
            Ok(DType::Resource) => graph.contents(tensor).first().map(|value| &value.shape),
            _ => Some(graph.shape(tensor)),
        };
        if let Some(shape) = shape.cloned()
            && gradient.node.index() >= self.first_new
        {
            // If the caller's gradients have other shapes, the ops that meet them will say so.
            graph.refine_shape(gradient, &shape).ok();
        }
    }
}
