//! A function's body as a graph, to which nodes can be added.

use std::sync::Arc;

use millrace_tensor::{PartialShape, Result, error};

use super::{Derived, Graph};
use crate::import::apply_recorded_shapes;
use crate::order::body_order;
use crate::{Content, FunctionBody, FunctionLibrary, NodeId, OpRegistry};

impl Graph {
    /// The graph of a body's nodes, which keep their ids. `arguments` has the shape and the contents
    /// of each argument. Shapes that do not fit stay unknown, since that part may never run.
    pub fn from_function(
        ops: Arc<OpRegistry>,
        functions: FunctionLibrary,
        body: &FunctionBody,
        arguments: &[(PartialShape, Vec<Content>)],
    ) -> Result<Graph> {
        let order = body_order(&body.nodes)?;
        let mut graph = Graph::new(ops);
        graph.functions = functions;
        graph.nodes = body.nodes.iter().cloned().map(Arc::new).collect();
        graph.derived = vec![Derived::default(); body.nodes.len()];
        for node in &body.nodes {
            graph.by_name.insert(node.name().clone(), node.id());
            graph.link(node.id());
        }
        if arguments.len() != body.arguments.len() {
            let (takes, given) = (body.arguments.len(), arguments.len());
            return Err(error!(
                InvalidArgument,
                "it takes {takes} arguments, not {given}"
            ));
        }
        for (id, (shape, contents)) in body.arguments.iter().zip(arguments) {
            graph.refine_shape(id.output(0), shape)?;
            graph.set_contents(id.output(0), contents.clone())?;
        }
        for id in order.into_iter().map(NodeId) {
            if id.index() >= arguments.len() {
                graph.infer(id).ok();
            }
            apply_recorded_shapes(&mut graph, id).ok();
        }
        Ok(graph)
    }
}
