//! The types, shapes and values that an optimiser may rely on.

use millrace_proto::{Message, TensorProperties, partial_shape_to_proto, tensor_to_proto};
use millrace_tensor::Result;
use rustc_hash::FxHashMap;

use super::{Excerpt, emptied, import};
use crate::names::numbered_name;
use crate::{AttrValue, Graph, ImportOptions, NodeSpec, Output};

/// TensorFlow numbers a reference to a type this much above the type.
const REFERENCE_OFFSET: i32 = 100;

/// Which tensors' values are told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Values {
    /// Those of no tensor.
    None,
    /// Those of `Const` nodes.
    Written,
    /// Also the small ones that follow from constants and shapes.
    Computed,
}

/// What is known of each tensor of an [`Excerpt`].
pub struct Properties {
    graph: Graph,
    /// For each feed that is not trusted, a placeholder of which nothing is known.
    stand_ins: FxHashMap<Output, Output>,
}

impl Excerpt {
    /// Infers shapes. Unless `trust_feeds`, what is fed may have any shape and value.
    pub fn properties(&self, trust_feeds: bool) -> Result<Properties> {
        let (mut graph, mut options) = (emptied(&self.graph), ImportOptions::default());
        let untrusted = if trust_feeds { &[] } else { self.request().0 };
        for (number, &feed) in untrusted.iter().enumerate() {
            let is_taken = |name: &str| self.graph.find(name).is_some();
            let name = numbered_name(&format!("feed_{number}"), 0, is_taken);
            let dtype = self.graph.output_type(feed)?;
            let id = graph.add_node(NodeSpec::new("Placeholder", &name).attr("dtype", dtype))?;
            let fed = (self.graph.node(feed.node).name().to_string(), feed.index);
            options.input_map.insert(fed, id.output(0));
        }
        let replaced = options.input_map.clone();
        import(&mut graph, self.node_defs()?, options)?;
        let stand_ins = (replaced.into_iter())
            .filter_map(|((name, index), by)| Some((graph.find(&name)?.output(index), by)))
            .collect();
        Ok(Properties { graph, stand_ins })
    }
}

impl Properties {
    /// The tensors that the node `name` reads, or none if there is no such node.
    pub fn inputs(&self, name: &str) -> Vec<Output> {
        (self.graph.find(name)).map_or(Vec::new(), |id| self.graph.node(id).inputs().into())
    }

    /// The tensors that the node `name` makes, or none if there is no such node.
    pub fn outputs(&self, name: &str) -> Vec<Output> {
        let Some(id) = self.graph.find(name) else {
            return Vec::new();
        };
        let all = (0..self.graph.node(id).output_types().len()).map(|index| id.output(index));
        all.map(|output| *self.stand_ins.get(&output).unwrap_or(&output))
            .collect()
    }

    /// One of those tensors, as an encoded `OpInfo.TensorProperties`.
    pub fn describe(&self, tensor: Output, values: Values) -> Result<Vec<u8>> {
        let (node, shape) = (self.graph.node(tensor.node), self.graph.shape(tensor));
        let value = match (values, node.op(), node.attrs().get("value")) {
            (Values::None, ..) => None,
            (_, "Const", Some(AttrValue::Tensor(value))) => Some(value.encoded()?),
            (Values::Written, ..) => None,
            (Values::Computed, ..) => (self.graph.small_constant(tensor))
                .and_then(|value| Some(tensor_to_proto(&value).ok()?.encode_to_vec().into())),
        };
        let offset = REFERENCE_OFFSET * i32::from(node.output_is_ref(tensor.index));
        let properties = TensorProperties {
            dtype: node.output_type(tensor.index)?.number() + offset,
            shape: (shape.rank() != Some(0)).then(|| partial_shape_to_proto(shape)),
            value,
        };
        Ok(properties.encode_to_vec())
    }
}
