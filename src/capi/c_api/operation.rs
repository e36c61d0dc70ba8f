//! Inspecting an operation and its edges.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null;

use millrace_graph::{Graph, Node, NodeId};
use millrace_proto::Message;
use millrace_tensor::{DType, Result, error};

use super::graph::{TF_Input, TF_Operation, TF_Output, position};
use crate::boundary::{guard, required, shared, text, write_items};
use crate::tf_buffer::TF_Buffer;
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;

/// # Safety
/// `oper` is NULL or a valid operation.
unsafe fn label(oper: *mut TF_Operation, pick: fn(&TF_Operation) -> &CStr) -> *const c_char {
    // SAFETY: by the contract.
    unsafe { shared(oper, "oper") }.map_or(null(), |oper| pick(oper).as_ptr())
}

/// The answer of a function that has no status, or zero if its arguments are bad.
///
/// # Safety
/// `oper` is NULL or a valid operation.
unsafe fn ask<T: Default>(
    oper: *mut TF_Operation,
    question: impl FnOnce(&Graph, &Node) -> Result<T>,
) -> T {
    // SAFETY: by the contract.
    guard(None, || unsafe {
        TF_Operation::read(oper, |_, graph, node| question(graph, node))
    })
    .unwrap_or_default()
}

fn item<T: Copy>(items: &[T], index: usize) -> Result<T> {
    items
        .get(index)
        .copied()
        .ok_or_else(|| error!(OutOfRange, "there is no input {index}"))
}

/// TensorFlow numbers a reference to a type 100 above the type.
fn edge_type(dtype: DType, is_ref: bool) -> RawDataType {
    RawDataType(dtype.number() + if is_ref { 100 } else { 0 })
}

/// The operation's name. The string belongs to the operation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationName(oper: *mut TF_Operation) -> *const c_char {
    // SAFETY: the caller passes an operation.
    unsafe { label(oper, |oper| &oper.name) }
}

/// The name of the op, such as "MatMul", or of the function that is called. The string belongs to the
/// operation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationOpType(oper: *mut TF_Operation) -> *const c_char {
    // SAFETY: the caller passes an operation.
    unsafe { label(oper, |oper| &oper.op) }
}

/// The device that the operation asks for, or "". The string belongs to the operation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationDevice(oper: *mut TF_Operation) -> *const c_char {
    // SAFETY: the caller passes an operation.
    unsafe {
        ask(oper, |_, node| {
            Ok(shared(oper, "oper")?.keep_device(node.device()))
        })
    }
}

/// The number of outputs, counting each tensor of a list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationNumOutputs(oper: *mut TF_Operation) -> c_int {
    // SAFETY: the caller passes an operation.
    unsafe { ask(oper, |_, node| Ok(node.output_types().len() as c_int)) }
}

/// The number of inputs, counting each tensor of a list but not control inputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationNumInputs(oper: *mut TF_Operation) -> c_int {
    // SAFETY: the caller passes an operation.
    unsafe { ask(oper, |_, node| Ok(node.inputs().len() as c_int)) }
}

/// The type of an output, plus 100 if it is a reference to a variable; 0 if there is no such output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationOutputType(oper_out: TF_Output) -> RawDataType {
    let dtype = |_: &Graph, node: &Node| {
        let index = position(oper_out.index)?;
        Ok(edge_type(
            node.output_type(index)?,
            node.output_is_ref(index),
        ))
    };
    // SAFETY: the caller passes an operation.
    unsafe { ask(oper_out.oper, dtype) }
}

/// The type of an input, plus 100 if it must be a reference to a variable; 0 if there is no such input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationInputType(oper_in: TF_Input) -> RawDataType {
    let dtype = |_: &Graph, node: &Node| {
        let index = position(oper_in.index)?;
        Ok(edge_type(
            item(node.input_types(), index)?,
            node.input_is_ref(index),
        ))
    };
    // SAFETY: the caller passes an operation.
    unsafe { ask(oper_in.oper, dtype) }
}

/// The number of tensors in the output argument `arg_name`, or -1 on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationOutputListLength(
    oper: *mut TF_Operation,
    arg_name: *const c_char,
    status: Option<&mut TF_Status>,
) -> c_int {
    // SAFETY: the caller passes an operation and a string.
    guard(status, || unsafe {
        TF_Operation::read(oper, |_, _, node| {
            node.output_range(text(arg_name, "arg_name")?)
        })
    })
    .map_or(-1, |outputs| outputs.len() as c_int)
}

/// The number of tensors in the input argument `arg_name`, or -1 on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationInputListLength(
    oper: *mut TF_Operation,
    arg_name: *const c_char,
    status: Option<&mut TF_Status>,
) -> c_int {
    // SAFETY: the caller passes an operation and a string.
    guard(status, || unsafe {
        TF_Operation::read(oper, |_, _, node| {
            node.input_range(text(arg_name, "arg_name")?)
        })
    })
    .map_or(-1, |inputs| inputs.len() as c_int)
}

/// The tensor that an input reads. Its `oper` is NULL if there is no such input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationInput(oper_in: TF_Input) -> TF_Output {
    // SAFETY: the caller passes an operation.
    guard(None, || unsafe {
        TF_Operation::read(oper_in.oper, |owner, graph, node| {
            Ok(owner.tensor(graph, item(node.inputs(), position(oper_in.index)?)?))
        })
    })
    .unwrap_or(TF_Output {
        index: -1,
        ..TF_Output::default()
    })
}

/// Writes the tensors that the operation reads to `inputs`, at most `max_inputs` of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationAllInputs(
    oper: *mut TF_Operation,
    inputs: *mut TF_Output,
    max_inputs: c_int,
) {
    // SAFETY: the caller passes an operation, and an array with that much room.
    guard(None, || unsafe {
        TF_Operation::read(oper, |owner, graph, node| {
            let tensors = node
                .inputs()
                .iter()
                .map(|&input| owner.tensor(graph, input));
            write_items(inputs, max_inputs, "inputs", tensors)
        })
    });
}

/// The number of inputs that read this tensor now. It grows as operations are added.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationOutputNumConsumers(oper_out: TF_Output) -> c_int {
    // SAFETY: the caller passes an operation, and nothing is written.
    unsafe { TF_OperationOutputConsumers(oper_out, std::ptr::null_mut(), 0) }
}

/// Writes the inputs that read this tensor to `consumers`, at most `max_consumers` of them, and returns
/// how many there are in all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationOutputConsumers(
    oper_out: TF_Output,
    consumers: *mut TF_Input,
    max_consumers: c_int,
) -> c_int {
    // SAFETY: the caller passes an operation, and an array with that much room.
    guard(None, || unsafe {
        TF_Operation::read(oper_out.oper, |owner, graph, node| {
            let output = node.id().output(position(oper_out.index)?);
            let inputs = graph.consumers(output).map(|consumer| TF_Input {
                oper: owner.operation(graph.node(consumer.node)),
                index: consumer.input as c_int,
            });
            write_items(consumers, max_consumers, "consumers", inputs)?;
            Ok(graph.consumers(output).count() as c_int)
        })
    })
    .unwrap_or_default()
}

/// Writes up to `max` of the operations that `pick` lists, and returns how many it lists.
///
/// # Safety
/// `oper` is NULL or a valid operation, and `out` has room for `max` items.
unsafe fn list_operations(
    oper: *mut TF_Operation,
    out: *mut *mut TF_Operation,
    max: c_int,
    pick: for<'a> fn(&'a Graph, &'a Node) -> &'a [NodeId],
) -> c_int {
    // SAFETY: by the contract.
    guard(None, || unsafe {
        TF_Operation::read(oper, |owner, graph, node| {
            let ids = pick(graph, node);
            write_items(
                out,
                max,
                "operations",
                ids.iter().map(|&id| owner.operation(graph.node(id))),
            )?;
            Ok(ids.len() as c_int)
        })
    })
    .unwrap_or_default()
}

/// The number of operations that this one waits for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationNumControlInputs(oper: *mut TF_Operation) -> c_int {
    // SAFETY: the caller passes an operation.
    unsafe { ask(oper, |_, node| Ok(node.control_inputs().len() as c_int)) }
}

/// Writes the operations that this one waits for to `control_inputs`, at most `max_control_inputs` of
/// them, and returns how many there are in all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetControlInputs(
    oper: *mut TF_Operation,
    control_inputs: *mut *mut TF_Operation,
    max_control_inputs: c_int,
) -> c_int {
    // SAFETY: the caller passes an operation, and an array with that much room.
    unsafe {
        list_operations(oper, control_inputs, max_control_inputs, |_, node| {
            node.control_inputs()
        })
    }
}

/// The number of operations that wait for this one now. It grows as operations are added.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationNumControlOutputs(oper: *mut TF_Operation) -> c_int {
    // SAFETY: the caller passes an operation.
    unsafe {
        ask(oper, |graph, node| {
            Ok(graph.control_consumers(node.id()).len() as c_int)
        })
    }
}

/// Writes the operations that wait for this one to `control_outputs`, at most `max_control_outputs` of
/// them, and returns how many there are in all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetControlOutputs(
    oper: *mut TF_Operation,
    control_outputs: *mut *mut TF_Operation,
    max_control_outputs: c_int,
) -> c_int {
    // SAFETY: the caller passes an operation, and an array with that much room.
    unsafe {
        list_operations(oper, control_outputs, max_control_outputs, |graph, node| {
            graph.control_consumers(node.id())
        })
    }
}

/// Fills the empty buffer `output_node_def` with the operation as a `NodeDef`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationToNodeDef(
    oper: *mut TF_Operation,
    output_node_def: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes an operation.
        let definition =
            unsafe { TF_Operation::read(oper, |_, graph, node| graph.to_node_def(node.id())) }?;
        required(output_node_def, "output_node_def")?.fill(&definition.encode_to_vec())
    });
}
