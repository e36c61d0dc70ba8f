//! What a graph knows of its tensors before it runs.

use std::ffi::{c_int, c_uchar, c_void};
use std::ptr::null_mut;

use millrace_graph::Content;
use millrace_proto::{Message, decode};
use millrace_tensor::{PartialShape, Result, ensure};

use super::graph::{TF_Graph, TF_Output};
use crate::boundary::{array, copy_bytes, guard, shared, write_items};
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;
use crate::tf_tensor::TF_Tensor;

/// Reads a shape in which -1 is an unknown size, and a negative `num_dims` an unknown rank.
///
/// # Safety
/// `dims` is NULL or holds `num_dims` values.
pub unsafe fn read_partial_shape(dims: *const i64, num_dims: c_int) -> Result<PartialShape> {
    if num_dims < 0 {
        return Ok(PartialShape::unknown());
    }
    // SAFETY: by the contract.
    PartialShape::from_i64(unsafe { array(dims, num_dims, "dims") }?)
}

/// The rank as C is told it: -1 if unknown.
pub fn c_rank(shape: &PartialShape) -> c_int {
    shape.rank().map_or(-1, |rank| rank as c_int)
}

/// The sizes as C is told them: -1 if unknown.
pub fn c_sizes(shape: &PartialShape) -> impl Iterator<Item = i64> {
    shape
        .dims()
        .unwrap_or_default()
        .iter()
        .map(|size| size.map_or(-1, |size| size as i64))
}

/// # Safety
/// `graph` and `output.oper` are NULL or valid.
unsafe fn shape_of(graph: *mut TF_Graph, output: TF_Output) -> Result<PartialShape> {
    // SAFETY: by the contract.
    let (owner, output) = unsafe { TF_Graph::with_output(graph, output) }?;
    let graph = owner.graph().read();
    graph.output_type(output)?;
    Ok(graph.shape(output).clone())
}

impl TF_Graph {
    /// # Safety
    /// `graph` and `output.oper` are NULL or valid for `'a`.
    unsafe fn with_output<'a>(
        graph: *mut TF_Graph,
        output: TF_Output,
    ) -> Result<(&'a TF_Graph, millrace_graph::Output)> {
        // SAFETY: by the contract.
        unsafe {
            let owner = shared(graph, "graph")?;
            Ok((owner, owner.output(output)?))
        }
    }
}

/// Adds to what is known of a tensor's shape, and fails if that contradicts it. A size of -1 is unknown,
/// and so is the rank if `num_dims` is -1. Only operations added later see the change.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphSetTensorShape(
    graph: *mut TF_Graph,
    output: TF_Output,
    dims: *const i64,
    num_dims: c_int,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a graph, an operation and that many sizes.
        let ((owner, output), shape) = unsafe {
            (
                TF_Graph::with_output(graph, output)?,
                read_partial_shape(dims, num_dims)?,
            )
        };
        owner.graph().write().refine_shape(output, &shape)
    });
}

/// The rank of a tensor, or -1 if it is unknown or the call fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphGetTensorNumDims(
    graph: *mut TF_Graph,
    output: TF_Output,
    status: Option<&mut TF_Status>,
) -> c_int {
    // SAFETY: the caller passes a graph and an operation.
    guard(status, || unsafe { shape_of(graph, output) }).map_or(-1, |shape| c_rank(&shape))
}

/// Writes a tensor's sizes to `dims`, with -1 for an unknown one. `num_dims` must be what
/// `TF_GraphGetTensorNumDims` returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphGetTensorShape(
    graph: *mut TF_Graph,
    output: TF_Output,
    dims: *mut i64,
    num_dims: c_int,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a graph and an operation.
        let shape = unsafe { shape_of(graph, output) }?;
        let rank = c_rank(&shape);
        ensure!(
            rank == num_dims,
            "`num_dims` is {num_dims}, but the tensor has rank {rank}"
        );
        // SAFETY: the caller passes room for that many sizes.
        unsafe { write_items(dims, rank.max(0), "dims", c_sizes(&shape)) }
    });
}

/// If a tensor depends only on constants and known shapes, computes it, sets `*result` to a tensor that
/// the caller frees with `TF_DeleteTensor`, and returns 1. Otherwise sets `*result` to NULL and returns 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_TryEvaluateConstant(
    graph: *mut TF_Graph,
    output: TF_Output,
    result: *mut *mut TF_Tensor,
    status: Option<&mut TF_Status>,
) -> c_uchar {
    // SAFETY: the caller passes a graph, an operation and room for a pointer.
    guard(status, || unsafe {
        write_items(result, 1, "result", [null_mut()])?;
        let (owner, output) = TF_Graph::with_output(graph, output)?;
        let Some(value) = owner.graph().read().constant(output)? else {
            return Ok(0);
        };
        // The caller may write to it, and the graph keeps the original.
        result.write(Box::into_raw(TF_Tensor::new(value.copy()?)));
        Ok(1)
    })
    .unwrap_or_default()
}

/// What is known to be behind a resource or variant tensor, as a serialised
/// `CppShapeInferenceResult.HandleData`, or NULL if nothing is. Free it with `TF_DeleteBuffer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetHandleShapeAndType(
    graph: *mut TF_Graph,
    output: TF_Output,
) -> Option<Box<TF_Buffer>> {
    guard(None, || {
        // SAFETY: the caller passes a graph and an operation.
        let (owner, output) = unsafe { TF_Graph::with_output(graph, output) }?;
        let data = Content::to_proto(owner.graph().read().contents(output));
        (data
            .is_set
            .then(|| TF_Buffer::holding(&data.encode_to_vec())))
        .transpose()
    })
    .flatten()
}

/// Says what is behind a resource or variant tensor, for the shapes of the operations that are added
/// from now on. `proto` is a serialised `CppShapeInferenceResult.HandleData`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetHandleShapeAndType(
    graph: *mut TF_Graph,
    output: TF_Output,
    proto: *const c_void,
    proto_len: usize,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a graph, an operation and that many bytes.
        let ((owner, output), proto) = unsafe {
            (
                TF_Graph::with_output(graph, output)?,
                copy_bytes(proto, proto_len, "proto")?,
            )
        };
        let contents = Content::from_proto(decode(proto)?)?;
        owner.graph().write().set_contents(output, contents)
    });
}

/// Changes nothing: the outputs of an op without a shape rule are always accepted, with unknown shapes.
#[unsafe(no_mangle)]
pub extern "C" fn TF_SetRequireShapeInferenceFns(_graph: *mut TF_Graph, _require: bool) {}
