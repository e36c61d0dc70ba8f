//! What can be known of a graph's tensors without running it: shapes, and constant values.

use millrace_tensor::{DType, Dim, MAX_RANK, PartialShape, Result, Tensor, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::node::in_node;
use crate::{AttrValue, Graph, InputFacts, Node, NodeId, Output, ShapeContext, handles};

/// The last GraphDef version that wrote a placeholder of unknown shape as a scalar.
const LAST_VERSION_WITHOUT_SCALAR_PLACEHOLDERS: i32 = 21;

/// The shape of each output of `node`, or none if nothing is known.
pub(crate) fn output_shapes(graph: &Graph, node: &Node) -> Result<Vec<PartialShape>> {
    let attrs = node.attrs();
    let shapes = match (node.op(), attrs.get("value")) {
        ("Const", Some(AttrValue::Tensor(value))) => {
            value.header().map(|(_, shape)| vec![(&shape).into()])
        }
        ("Placeholder", _) => attrs.shape("shape").map(|shape| {
            let is_old = graph.versions.producer <= LAST_VERSION_WITHOUT_SCALAR_PLACEHOLDERS;
            if is_old && shape.rank() == Some(0) {
                Vec::new()
            } else {
                vec![shape]
            }
        }),
        _ => apply_rule(graph, node).map(|shapes| with_read_shapes(graph, node, shapes)),
    };
    shapes.map_err(|error| in_node(error, node.name(), node.op()))
}

/// Adds what the contents of a handle tell, where that agrees with the op's rule.
fn with_read_shapes(
    graph: &Graph,
    node: &Node,
    mut shapes: Vec<PartialShape>,
) -> Vec<PartialShape> {
    if let Some(read) = handles::read_shapes(graph, node) {
        shapes.resize(read.len(), PartialShape::unknown());
        for (shape, read) in shapes.iter_mut().zip(read) {
            if let Ok(merged) = shape.merge(&read) {
                *shape = merged;
            }
        }
    }
    shapes
}

fn apply_rule(graph: &Graph, node: &Node) -> Result<Vec<PartialShape>> {
    let Some(rule) = graph.ops().shape_rule(node.op()) else {
        return Ok(Vec::new());
    };
    let count = node.output_types().len();
    let shapes = rule(&ShapeContext::new(
        node.attrs(),
        &NodeInputs { graph, node },
        count,
    ))
    .map_err(|error| {
        let inputs: Vec<_> = node
            .inputs()
            .iter()
            .map(|&input| graph.shape(input))
            .collect();
        error.within(format_args!("with input shapes {inputs:?}"))
    })?;
    ensure!(
        shapes.len() == count,
        "its shape rule gave {} shapes for {count} outputs",
        shapes.len()
    );
    Ok(shapes)
}

struct NodeInputs<'a> {
    graph: &'a Graph,
    node: &'a Node,
}

impl InputFacts for NodeInputs<'_> {
    fn count(&self) -> usize {
        self.node.inputs().len()
    }

    fn dtype(&self, i: usize) -> DType {
        self.node.input_types()[i]
    }

    fn shape(&self, i: usize) -> &PartialShape {
        self.graph.shape(self.node.inputs()[i])
    }

    fn constant(&self, i: usize) -> Option<Tensor> {
        small_constant(self.graph, self.node.inputs()[i])
    }

    fn as_shape(&self, i: usize) -> Option<PartialShape> {
        as_shape(self.graph, self.node.inputs()[i])
    }
}

pub(crate) fn small_constant(graph: &Graph, output: Output) -> Option<Tensor> {
    // A value that cannot be computed is merely unknown; running the graph reports why.
    evaluate(graph, output, Effort::ShapeArithmetic)
        .ok()
        .flatten()
}

/// The shape that a vector of sizes describes, when only some of them may be known.
pub(crate) fn as_shape(graph: &Graph, vector: Output) -> Option<PartialShape> {
    let [length] = graph.shape(vector).with_rank().ok()?;
    let mut steps_left = 64;
    let sizes = known_sizes(graph, vector, &mut steps_left)?;
    (length == Some(sizes.len()) && sizes.len() <= MAX_RANK).then(|| PartialShape::new(sizes))
}

/// The elements of an integer scalar or vector; negative ones count as unknown. `steps_left`
/// bounds both the time and the recursion.
fn known_sizes(graph: &Graph, output: Output, steps_left: &mut usize) -> Option<Vec<Dim>> {
    *steps_left = steps_left.checked_sub(1)?;
    let shape = graph.shape(output).to_shape()?;
    let count = Some(shape.elements()).filter(|&count| shape.len() <= 1 && count <= MAX_RANK)?;
    if let Some(value) = small_constant(graph, output) {
        return Some(
            value
                .ints()
                .ok()?
                .iter()
                .map(|&size| size.try_into().ok())
                .collect(),
        );
    }
    let node = graph.node(output.node);
    let inputs = node.inputs();
    let mut joined = |parts: &[Output]| {
        let parts = parts
            .iter()
            .map(|&part| known_sizes(graph, part, steps_left));
        parts
            .collect::<Option<Vec<_>>>()
            .map(|parts| parts.concat())
    };
    let sizes = match node.op() {
        "Shape" => graph.shape(inputs[0]).dims().map(<[_]>::to_vec),
        "Identity" | "Pack" => joined(inputs),
        "ConcatV2" => joined(&inputs[..inputs.len() - 1]),
        "StridedSlice" => {
            joined(&inputs[..1]).and_then(|whole| slice_of(graph, node, &whole, count))
        }
        _ => None,
    };
    Some(
        sizes
            .filter(|sizes| sizes.len() == count)
            .unwrap_or_else(|| vec![None; count]),
    )
}

/// The `count` neighbours that a `StridedSlice` takes from a vector.
fn slice_of(graph: &Graph, node: &Node, whole: &[Dim], count: usize) -> Option<Vec<Dim>> {
    let operand = |input: usize| match small_constant(graph, node.inputs()[input])?.ints().ok()?[..]
    {
        [only] => Some(only),
        _ => None,
    };
    let is_set = |mask| node.attrs().int(mask).is_ok_and(|mask| mask & 1 == 1);
    if operand(3)? != 1 || is_set("ellipsis_mask") || is_set("new_axis_mask") {
        return None;
    }
    let begin = if is_set("begin_mask") && !is_set("shrink_axis_mask") {
        0
    } else {
        operand(1)?
    };
    let begin = if begin < 0 {
        (begin + whole.len() as i64).max(0)
    } else {
        begin
    };
    Some(whole.get(begin.try_into().ok()?..)?.get(..count)?.to_vec())
}

impl Graph {
    /// The value of a tensor that depends only on constants and on known shapes.
    pub fn constant(&self, output: Output) -> Result<Option<Tensor>> {
        self.output_type(output)?;
        evaluate(self, output, Effort::Unbounded)
    }

    /// Like [`Graph::constant`] for a value that takes only a few small steps to compute.
    pub fn small_constant(&self, output: Output) -> Option<Tensor> {
        small_constant(self, output)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Effort {
    /// A few small nodes, so that adding a node takes constant time and computes no weights.
    ShapeArithmetic,
    Unbounded,
}

impl Effort {
    fn allows(self, graph: &Graph, node: &Node, steps: usize) -> bool {
        const MAX_STEPS: usize = 256;
        const MAX_ELEMENTS: usize = 4096;
        let is_small = |index| {
            let shape = graph.shape(node.id().output(index)).to_shape();
            shape.is_some_and(|shape| shape.elements() <= MAX_ELEMENTS)
        };
        self == Effort::Unbounded
            || (steps <= MAX_STEPS && (0..node.output_types().len()).all(is_small))
    }
}

fn evaluate(graph: &Graph, wanted: Output, effort: Effort) -> Result<Option<Tensor>> {
    let mut values: FxHashMap<NodeId, Vec<Tensor>> = FxHashMap::default();
    let mut stack = vec![wanted.node];
    let mut expanded = FxHashSet::default();
    let mut steps = 0;
    while let Some(id) = stack.pop() {
        if values.contains_key(&id) {
            continue;
        }
        let node = graph.node(id);
        steps += 1;
        if steps > 1 && !effort.allows(graph, node, steps) {
            return Ok(None);
        }
        if let Some(value) = known_value(graph, node)? {
            values.insert(id, vec![value]);
            continue;
        }
        let evaluator = graph.ops().constant_evaluator();
        let Some(evaluator) =
            evaluator.filter(|_| is_foldable(node) && effort.allows(graph, node, steps))
        else {
            return Ok(None);
        };
        let value_of = |input: &Output| {
            values
                .get(&input.node)
                .map(|outputs| outputs[input.index].clone())
        };
        if let Some(inputs) = node
            .inputs()
            .iter()
            .map(value_of)
            .collect::<Option<Vec<_>>>()
        {
            let outputs = evaluator.evaluate(node, &inputs)?;
            if outputs.len() != node.output_types().len() {
                return Ok(None);
            }
            values.insert(id, outputs);
        } else if !expanded.insert(id) {
            // Changing an edge has made the node depend on itself.
            return Ok(None);
        } else {
            stack.push(id);
            stack.extend(node.inputs().iter().map(|input| input.node));
        }
    }
    Ok(Some(values[&wanted.node][wanted.index].clone()))
}

/// Whether the node's outputs follow from its inputs alone.
fn is_foldable(node: &Node) -> bool {
    let op = node.op().strip_prefix("Ref").unwrap_or(node.op());
    !node.signature().is_stateful
        && !node.inputs().is_empty()
        && node.is_connected()
        && !matches!(
            op,
            "PlaceholderWithDefault" | "Merge" | "Switch" | "Enter" | "Exit" | "NextIteration"
        )
}

/// The only output of a node that needs no kernel and none of its inputs' values.
fn known_value(graph: &Graph, node: &Node) -> Result<Option<Tensor>> {
    let input = || graph.shape(node.inputs()[0]);
    let (dims, sizes) = match node.op() {
        "Const" => return node.attrs().tensor("value").map(Some),
        "Rank" => (Vec::new(), input().rank().map(|rank| vec![rank])),
        "Size" => (
            Vec::new(),
            input().to_shape().map(|shape| vec![shape.elements()]),
        ),
        "Shape" => (
            Vec::from_iter(input().rank()),
            input().to_shape().map(|shape| shape.to_vec()),
        ),
        _ => return Ok(None),
    };
    match (sizes, node.output_types()[0]) {
        (Some(sizes), DType::I32) => integers::<i32>(&dims, &sizes),
        (Some(sizes), DType::I64) => integers::<i64>(&dims, &sizes),
        _ => Ok(None),
    }
}

fn integers<T>(dims: &[usize], sizes: &[usize]) -> Result<Option<Tensor>>
where
    T: millrace_tensor::Element + TryFrom<usize>,
{
    let values: Option<Vec<T>> = sizes.iter().map(|&size| size.try_into().ok()).collect();
    values
        .map(|values| Tensor::from_slice(dims, &values))
        .transpose()
}
