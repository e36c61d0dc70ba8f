//! Loops of `Enter`, `Merge`, `Switch`, `NextIteration` and `Exit`, from a condition and a body
//! that were built as graphs of their own.

use std::sync::Arc;

use millrace_tensor::{DType, Result, ensure};

use super::Graph;
use crate::{ImportOptions, NodeId, NodeSpec, Output};

/// A loop's condition or body.
#[derive(Clone, Copy)]
pub struct LoopPart<'a> {
    /// Its nodes.
    pub graph: &'a Graph,
    /// The placeholders that stand for the loop's variables.
    pub inputs: &'a [Output],
    /// Whether to go on, or the variables' next values.
    pub outputs: &'a [Output],
}

impl Graph {
    /// Adds a loop whose nodes are named under `name`, and returns its variables' last values. On
    /// failure the graph is left as it was.
    pub fn add_while_loop(
        &mut self,
        name: &str,
        initial: &[Output],
        condition: LoopPart<'_>,
        body: LoopPart<'_>,
    ) -> Result<Vec<Output>> {
        self.all_or_nothing(|graph| graph.build_loop(name, initial, condition, body))
    }

    fn build_loop(
        &mut self,
        name: &str,
        initial: &[Output],
        condition: LoopPart<'_>,
        body: LoopPart<'_>,
    ) -> Result<Vec<Output>> {
        let enters = self.add_each(name, "Enter", initial, |spec, value| {
            spec.input(value).attr("frame_name", name)
        })?;
        // A variable's shape may change from one iteration to the next.
        for enter in &enters {
            self.derived[enter.node.index()].shapes.clear();
        }
        // The second input becomes the back edge, once that exists.
        let merges = self.add_each(name, "Merge", &enters, |spec, enter| {
            spec.input_list(&[enter, enter])
        })?;

        let go_on = self.copy_part(&format!("{name}/cond"), condition, &merges)?;
        let dtype = self.output_type(go_on[0])?;
        ensure!(
            dtype == DType::Bool,
            "the condition of loop '{name}' must be a bool, not {dtype}"
        );
        let go_on = self.add_each(name, "LoopCond", &go_on, NodeSpec::input)?[0];
        let switches = self.add_each(name, "Switch", &merges, |spec, merge| {
            spec.input(merge).input(go_on)
        })?;

        let current = self.add_each(name, "Identity", &switches, |spec, switch| {
            spec.input(switch.node.output(1))
        })?;
        let next = self.copy_part(&format!("{name}/body"), body, &current)?;
        let back_edges = self.add_each(name, "NextIteration", &next, NodeSpec::input)?;
        for (merge, back_edge) in merges.iter().zip(back_edges) {
            let mut node = self.node(merge.node).as_ref().clone();
            node.inputs[1] = back_edge;
            node.check_inputs(|id| self.node(id))?;
            self.put(Arc::new(node));
        }
        self.add_each(name, "Exit", &switches, NodeSpec::input)
    }

    /// Adds a node for each of `sources`, and returns their first outputs.
    fn add_each(
        &mut self,
        scope: &str,
        op: &str,
        sources: &[Output],
        connect: impl Fn(NodeSpec, Output) -> NodeSpec,
    ) -> Result<Vec<Output>> {
        let add = |(index, &source)| {
            let name = match index {
                0 => format!("{scope}/{op}"),
                _ => format!("{scope}/{op}_{index}"),
            };
            Ok(self
                .add_node(connect(NodeSpec::new(op, &name), source))?
                .output(0))
        };
        sources.iter().enumerate().map(add).collect()
    }

    fn copy_part(
        &mut self,
        prefix: &str,
        part: LoopPart<'_>,
        values: &[Output],
    ) -> Result<Vec<Output>> {
        let name = |id: NodeId| Ok(part.graph.checked_node(id)?.name().to_string());
        let mut options = ImportOptions {
            prefix: prefix.to_owned(),
            // This puts nodes without inputs, such as constants, inside the loop.
            control_dependencies: vec![values[0].node],
            allow_unknown_colocation: true,
            ..ImportOptions::default()
        };
        for (input, &value) in part.inputs.iter().zip(values) {
            options
                .input_map
                .insert((name(input.node)?, input.index), value);
            options.control_map.insert(name(input.node)?, value.node);
        }
        for output in part.outputs {
            options
                .return_outputs
                .push((name(output.node)?, output.index));
        }
        let mut definition = part.graph.to_graph_def()?;
        (definition.node).retain(|node| !options.control_map.contains_key(&node.name));
        Ok(self.import_graph_def(&definition, &options)?.outputs)
    }
}
