//! What is known of the tensors behind resource and variant handles.
//!
//! It is what the graph's author declared, and an assignment may contradict it. So it informs the
//! shapes that a graph reports, and the planner never sees it.

use millrace_proto::{HandleData, handle_data, partial_shape_from_proto, partial_shape_to_proto};
use millrace_tensor::{DType, MAX_RANK, PartialShape, Result};

use crate::inference::{as_shape, small_constant};
use crate::{Graph, Node};

/// The type and shape of one tensor behind a handle.
#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    /// Its type, if that is known.
    pub dtype: Option<DType>,
    /// Its shape.
    pub shape: PartialShape,
    /// An encoded `FullTypeDef`, which is only passed on.
    pub full_type: Option<millrace_proto::Bytes>,
}

impl Content {
    /// Content of this type and shape.
    pub fn new(dtype: DType, shape: PartialShape) -> Self {
        Self {
            dtype: Some(dtype),
            shape,
            full_type: None,
        }
    }

    /// The contents that a message lists.
    pub fn from_proto(data: HandleData) -> Result<Vec<Self>> {
        let convert = |item: handle_data::ShapeAndType| {
            Ok(Self {
                dtype: (item.dtype != 0)
                    .then(|| DType::from_number(item.dtype))
                    .transpose()?,
                shape: partial_shape_from_proto(&item.shape.unwrap_or_default())?,
                full_type: item.full_type,
            })
        };
        data.shape_and_type.into_iter().map(convert).collect()
    }

    /// The message that lists `contents`.
    pub fn to_proto(contents: &[Self]) -> HandleData {
        let convert = |content: &Self| handle_data::ShapeAndType {
            shape: Some(partial_shape_to_proto(&content.shape)),
            dtype: content.dtype.map_or(0, DType::number),
            full_type: content.full_type.clone(),
        };
        HandleData {
            is_set: !contents.is_empty(),
            shape_and_type: contents.iter().map(convert).collect(),
        }
    }
}

/// What is behind the first output of a new node.
pub(crate) fn first_output(graph: &Graph, node: &Node) -> Vec<Content> {
    let attrs = node.attrs();
    let declared = |types, shapes| {
        let (types, shapes) = (attrs.dtypes(types).ok()?, attrs.shapes(shapes).ok()?);
        let pairs = types.iter().zip(shapes);
        Some(
            pairs
                .map(|(&dtype, shape)| Content::new(dtype, shape.clone()))
                .collect(),
        )
    };
    let one = |dtype, shape: Option<PartialShape>| {
        Some(vec![Content::new(attrs.dtype(dtype).ok()?, shape?)])
    };
    let inherited = || Some(graph.contents(*node.inputs().first()?).to_vec());
    let contents = match node.op() {
        "VarHandleOp" => one("dtype", attrs.shape("shape").ok()),
        "Placeholder" => declared("_handle_dtypes", "_handle_shapes"),
        "FIFOQueueV2" | "PaddingFIFOQueueV2" | "RandomShuffleQueueV2" => {
            declared("component_types", "shapes")
        }
        "EmptyTensorList" | "TensorListReserve" | "TensorListFromTensor" => {
            let shape = node
                .input_range("element_shape")
                .ok()
                .and_then(|range| as_shape(graph, node.inputs()[range.start]));
            one(
                "element_dtype",
                Some(shape.unwrap_or_else(PartialShape::unknown)),
            )
        }
        "HashTableV2"
        | "MutableHashTableV2"
        | "MutableHashTableOfTensorsV2"
        | "MutableDenseHashTableV2"
        | "AnonymousHashTable"
        | "AnonymousMutableHashTable"
        | "AnonymousMutableHashTableOfTensors"
        | "AnonymousMutableDenseHashTable" => {
            let empty_key = node.inputs().first().map(|&key| graph.shape(key).clone());
            let [key, value] = [empty_key, attrs.shape("value_shape").ok()]
                .map(|shape| shape.or(Some(PartialShape::scalar())));
            (one("key_dtype", key).zip(one("value_dtype", value)))
                .map(|(key, value)| [key, value].concat())
        }
        "TensorArrayV3" => one("dtype", attrs.shape("element_shape").ok()),
        "Identity" | "Enter" | "Exit" | "Switch" | "TensorListSetItem" | "TensorListPushBack"
        | "TensorListPopBack" | "TensorListResize" => inherited(),
        _ => None,
    };
    contents.unwrap_or_default()
}

/// The shapes of an op that reads through a handle, from those of the handle's contents.
pub(crate) fn read_shapes(graph: &Graph, node: &Node) -> Option<Vec<PartialShape>> {
    let contents = graph.contents(*node.inputs().first()?);
    let first = &contents.first()?.shape;
    let shapes: Vec<_> = match node.op() {
        "ReadVariableOp" | "TensorListGetItem" | "TensorArrayReadV3" => vec![first.clone()],
        "QueueDequeueV2" => contents
            .iter()
            .map(|content| content.shape.clone())
            .collect(),
        "QueueDequeueManyV2" | "QueueDequeueUpToV2" => {
            let count = (node.op() == "QueueDequeueManyV2")
                .then(|| {
                    small_constant(graph, node.inputs()[1])?
                        .int("n")
                        .ok()?
                        .try_into()
                        .ok()
                })
                .flatten();
            let batch = |content: &Content| match content.shape.dims() {
                Some(dims) => PartialShape::new([count].into_iter().chain(dims.iter().copied())),
                None => PartialShape::unknown(),
            };
            contents.iter().map(batch).collect()
        }
        "VariableShape" => vec![PartialShape::new([first.rank()])],
        "TensorListStack" | "TensorListGather" | "TensorArrayGatherV3" => vec![PartialShape::new(
            [None].into_iter().chain(first.dims()?.iter().copied()),
        )],
        "LookupTableFindV2" => {
            let keys = graph.shape(node.inputs()[1]).dims()?;
            let batch = &keys[..keys.len().checked_sub(first.rank()?)?];
            let value = contents.get(1)?.shape.dims()?;
            vec![PartialShape::new(batch.iter().chain(value).copied())]
        }
        "ResourceGather" => {
            let batch_rank = usize::try_from(node.attrs().int("batch_dims").ok()?).ok()?;
            let row = first.dims()?.get(batch_rank + 1..)?;
            vec![PartialShape::new(
                graph
                    .shape(node.inputs()[1])
                    .dims()?
                    .iter()
                    .chain(row)
                    .copied(),
            )]
        }
        _ => return None,
    };
    let fits = |shape: &PartialShape| shape.rank().is_none_or(|rank| rank <= MAX_RANK);
    (shapes.len() == node.output_types().len() && shapes.iter().all(fits)).then_some(shapes)
}
