//! Changing finished operations.
//!
//! A session that has already seen an operation keeps its old meaning, and logs one warning.

use std::ffi::c_char;

use millrace_graph::{AttrValue, Consumer, Graph, NodeId};
use millrace_proto::try_copy;
use millrace_tensor::Result;

use super::graph::{TF_Graph, TF_Input, TF_Operation, TF_Output, position};
use crate::boundary::{guard, required, shared, text};
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

/// Calls `change` with the graph, locked, and the node of `op`.
///
/// # Safety
/// `graph` and `op` are NULL or valid.
unsafe fn mutate(
    graph: *mut TF_Graph,
    op: *mut TF_Operation,
    status: Option<&mut TF_Status>,
    change: impl FnOnce(&TF_Graph, &mut Graph, NodeId) -> Result<()>,
) {
    guard(status, || {
        // SAFETY: by the contract.
        let (owner, id) = unsafe {
            let owner = shared(graph, "graph")?;
            (owner, owner.node_id(op)?)
        };
        change(owner, &mut owner.graph().write(), id)
    });
}

/// Makes the input `dst` read `new_src`, whose type and shape must fit the tensor that it read before.
///
/// As with every change to a finished operation, a session that has already seen the operation keeps its
/// old meaning and logs one warning, and the shapes of later operations are not inferred again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_UpdateEdge(
    graph: *mut TF_Graph,
    new_src: TF_Output,
    dst: TF_Input,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a graph and operations.
    unsafe {
        mutate(graph, dst.oper, status, |owner, graph, node| {
            let input = position(dst.index)?;
            graph.update_edge(owner.output(new_src)?, Consumer { node, input })
        });
    }
}

/// Gives the While op `dst` one more input, after its attribute "T" has been made longer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AddWhileInputHack(
    graph: *mut TF_Graph,
    new_src: TF_Output,
    dst: *mut TF_Operation,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a graph and operations.
    unsafe {
        mutate(graph, dst, status, |owner, graph, node| {
            graph.add_while_input(owner.output(new_src)?, node)
        })
    }
}

/// Makes `op` wait until `input` has run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AddOperationControlInput(
    graph: *mut TF_Graph,
    op: *mut TF_Operation,
    input: *mut TF_Operation,
) {
    // SAFETY: the caller passes a graph and operations.
    unsafe {
        mutate(graph, op, None, |owner, graph, node| {
            graph.add_control_input(node, owner.node_id(input)?)
        })
    }
}

/// Removes the control inputs of `op`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_RemoveAllControlInputs(graph: *mut TF_Graph, op: *mut TF_Operation) {
    // SAFETY: the caller passes a graph and an operation.
    unsafe {
        mutate(graph, op, None, |_, graph, node| {
            graph.remove_control_inputs(node)
        })
    }
}

/// Sets an attribute to a serialised `AttrValue`. The value must suit the op and the inputs, and outputs
/// that are in use must keep their types.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttr(
    graph: *mut TF_Graph,
    op: *mut TF_Operation,
    attr_name: *const c_char,
    attr_value_proto: *mut TF_Buffer,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a graph, an operation, a string and a buffer.
    unsafe {
        mutate(graph, op, status, |_, graph, node| {
            let value = AttrValue::decode(try_copy(
                shared(attr_value_proto, "attr_value_proto")?.bytes()?,
            )?)?;
            graph.set_attr(node, text(attr_name, "attr_name")?, Some(value))
        });
    }
}

/// Removes an attribute. One that the op defines takes its default, and cannot be removed if it has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ClearAttr(
    graph: *mut TF_Graph,
    op: *mut TF_Operation,
    attr_name: *const c_char,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a graph, an operation and a string.
    unsafe {
        mutate(graph, op, status, |_, graph, node| {
            graph.set_attr(node, text(attr_name, "attr_name")?, None)
        })
    }
}

/// Sets the `experimental_type` of the operation's `NodeDef` to a serialised `FullTypeDef`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetFullType(
    graph: *mut TF_Graph,
    op: *mut TF_Operation,
    full_type_proto: Option<&TF_Buffer>,
) {
    // SAFETY: the caller passes a graph and an operation.
    unsafe {
        mutate(graph, op, None, |_, graph, node| {
            graph.set_full_type(
                node,
                try_copy(required(full_type_proto, "full_type_proto")?.bytes()?)?,
            )
        });
    }
}

/// Changes the device that `op` asks for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetRequestedDevice(
    graph: *mut TF_Graph,
    op: *mut TF_Operation,
    device: *const c_char,
) {
    // SAFETY: the caller passes a graph, an operation and a string.
    unsafe {
        mutate(graph, op, None, |_, graph, node| {
            graph.set_device(node, text(device, "device")?)
        })
    }
}
