//! Describing and executing an abstract operation.

use std::ffi::{c_char, c_int};
use std::ptr::null_mut;

use millrace_eager::{AbstractOp, Mode, Trace};
use millrace_tensor::Result;

use super::context::TF_ExecutionContext;
use super::tensor::{TF_AbstractTensor, TF_OutputList};
use crate::boundary::{array, delete, guard, required, text};
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;

/// An op or a call, without its inputs. It may be executed many times, by one thread at a time.
pub struct TF_AbstractOp {
    op: AbstractOp,
    ctx: *mut TF_ExecutionContext,
    /// A share in a tracing context, which `TF_FinalizeFunction` may free first.
    trace: Option<Trace>,
}

/// The whole body of a function that works on an op.
fn with(
    op: Option<&mut TF_AbstractOp>,
    status: Option<&mut TF_Status>,
    body: impl FnOnce(&mut AbstractOp, &Mode<'_>) -> Result<()>,
) {
    guard(status, || {
        let TF_AbstractOp { op, ctx, trace } = required(op, "op")?;
        let mode = match trace {
            Some(trace) => Mode::Traced(trace),
            // SAFETY: the API has the caller keep an eager context for as long as it uses the op.
            None => unsafe { TF_ExecutionContext::mode(*ctx) }?,
        };
        body(op, &mode)
    });
}

/// Makes an operation of `ctx`, which has no type yet. Free it with `TF_DeleteAbstractOp`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewAbstractOp(
    ctx: *mut TF_ExecutionContext,
) -> Option<Box<TF_AbstractOp>> {
    guard(None, || {
        // SAFETY: the caller passes a context or NULL.
        let trace = match unsafe { TF_ExecutionContext::mode(ctx) }? {
            Mode::Traced(trace) => Some(trace.clone()),
            Mode::Eager(_) => None,
        };
        let op = AbstractOp::default();
        Ok(Box::new(TF_AbstractOp { op, ctx, trace }))
    })
}

/// Frees an operation, but not what it has traced or returned. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteAbstractOp(op: Option<Box<TF_AbstractOp>>) {
    delete(op);
}

/// Says which op or registered function this is, such as "AddV2", and forgets its attributes. It fails
/// once the operation has a name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AbstractOpSetOpType(
    op: Option<&mut TF_AbstractOp>,
    op_type: *const c_char,
    status: Option<&mut TF_Status>,
) {
    with(op, status, |op, mode| {
        // SAFETY: the caller passes a string or NULL.
        op.set_type(mode, unsafe { text(op_type, "op_type") }?)
    });
}

/// Names a traced operation that has its type; a number is added to make the name unique. The name is
/// optional, and an eager operation cannot have one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AbstractOpSetOpName(
    op: Option<&mut TF_AbstractOp>,
    op_name: *const c_char,
    status: Option<&mut TF_Status>,
) {
    with(op, status, |op, mode| {
        // SAFETY: the caller passes a string or NULL.
        op.set_name(mode, unsafe { text(op_name, "op_name") }?)
    });
}

/// Sets an attribute that holds a type. Those that follow from the inputs need not be set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AbstractOpSetAttrType(
    op: Option<&mut TF_AbstractOp>,
    attr_name: *const c_char,
    value: RawDataType,
    status: Option<&mut TF_Status>,
) {
    with(op, status, |op, _| {
        // SAFETY: the caller passes a string or NULL.
        op.set_type_attr(unsafe { text(attr_name, "attr_name") }?, value.get()?)
    });
}

/// Runs the operation, where tapes see it, or adds it to the function that is being traced. Stateful
/// operations keep their order there. The tensors of a list input come one after another in `inputs`.
///
/// `o` receives the outputs, each of which the caller frees with `TF_DeleteAbstractTensor`. An eager
/// operation needs room for them from `TF_OutputListSetNumOutputs`; places that are left over are NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ExecuteOperation(
    op: Option<&mut TF_AbstractOp>,
    num_inputs: c_int,
    inputs: *const *mut TF_AbstractTensor,
    o: Option<&mut TF_OutputList>,
    status: Option<&mut TF_Status>,
) {
    with(op, status, |op, mode| {
        let list = required(o, "o")?;
        // SAFETY: the caller passes that many tensors.
        let inputs = unsafe { TF_AbstractTensor::share_all(array(inputs, num_inputs, "inputs")?) }?;
        let outputs = op.execute(mode, &inputs, list.room)?;
        list.tensors = outputs.into_iter().map(TF_AbstractTensor::give).collect();
        if let Some(room) = list.room {
            list.tensors.resize(room, null_mut());
        }
        Ok(())
    });
}
