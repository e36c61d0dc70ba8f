//! A running kernel's inputs, outputs and temporaries.

use std::ffi::{c_char, c_int, c_void};

use millrace_plugins::Call;
use millrace_tensor::{Result, Tensor};

use super::context::TF_OpKernelContext;
use crate::boundary::{array, out_array, required, text};
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;
use crate::tf_tensor::{TF_AllocatorAttributes, TF_Tensor, read_shape};

/// The answer of `TF_InputRange`.
#[repr(C)]
pub struct TF_InputRange_Args {
    /// Set it to `TF_InputRange_Args_STRUCT_SIZE`.
    struct_size: usize,
    /// Unused.
    r#priv: *mut c_void,
    /// Receives the index of the argument's first tensor.
    start: c_int,
    /// Receives the index after its last.
    stop: c_int,
    /// The caller's status, which is set.
    status: *mut TF_Status,
}

/// Hands the caller a tensor through `out`, which is left alone on failure.
///
/// # Safety
/// `out` is NULL or has room for a pointer.
pub(crate) unsafe fn give(out: *mut *mut TF_Tensor, tensor: Tensor) -> Result<()> {
    // SAFETY: by the contract.
    unsafe { out_array(out, 1, "tensor") }?[0].write(Box::into_raw(TF_Tensor::new(tensor)));
    Ok(())
}

/// # Safety
/// `ctx` is NULL or a context.
unsafe fn tensor_from(
    ctx: *mut TF_OpKernelContext,
    status: Option<&mut TF_Status>,
    make: impl FnOnce(&Call) -> Result<Tensor>,
) -> Option<Box<TF_Tensor>> {
    // SAFETY: by the contract.
    unsafe { TF_OpKernelContext::with(ctx, status, make) }.map(TF_Tensor::new)
}

/// The number of inputs, with each tensor of a list counted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NumInputs(ctx: *mut TF_OpKernelContext) -> c_int {
    // SAFETY: the caller passes a context.
    unsafe { TF_OpKernelContext::read(ctx, |call| call.node().inputs.dtypes().len() as c_int) }
}

/// The number of outputs, all of which the kernel must set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NumOutputs(ctx: *mut TF_OpKernelContext) -> c_int {
    // SAFETY: the caller passes a context.
    unsafe { TF_OpKernelContext::read(ctx, |call| call.node().outputs.dtypes().len() as c_int) }
}

/// The type of an input, or of what it refers to; 0 if there is no such input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_InputDatatype(
    ctx: *mut TF_OpKernelContext,
    index: c_int,
) -> RawDataType {
    // SAFETY: the caller passes a context.
    unsafe {
        TF_OpKernelContext::read(ctx, |call| {
            call.node()
                .input(index)
                .map(|input| input.1.into())
                .unwrap_or_default()
        })
    }
}

/// The type that output `i` must have; 0 if there is no such output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ExpectedOutputDataType(
    ctx: *mut TF_OpKernelContext,
    i: c_int,
) -> RawDataType {
    // SAFETY: the caller passes a context.
    unsafe {
        TF_OpKernelContext::read(ctx, |call| {
            call.node()
                .output(i)
                .map(|output| output.1.into())
                .unwrap_or_default()
        })
    }
}

/// Whether input `i` is a string or a resource, or was named to `TF_KernelBuilder_HostMemory`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_IsHostMemoryInput(
    ctx: *mut TF_OpKernelContext,
    i: c_int,
    status: Option<&mut TF_Status>,
) -> bool {
    // SAFETY: the caller passes a context.
    unsafe { TF_OpKernelContext::with(ctx, status, |call| call.node().is_host_input(i)) }
        .unwrap_or_default()
}

/// The same for output `i`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_IsHostMemoryOutput(
    ctx: *mut TF_OpKernelContext,
    i: c_int,
    status: Option<&mut TF_Status>,
) -> bool {
    // SAFETY: the caller passes a context.
    unsafe { TF_OpKernelContext::with(ctx, status, |call| call.node().is_host_output(i)) }
        .unwrap_or_default()
}

/// Writes input `i` to `*tensor`, or fails with `TF_OUT_OF_RANGE`. Free it with `TF_DeleteTensor`. It is aligned to
/// `TF_TensorDefaultAlignment`, and must not be written unless the input is a reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetInput(
    ctx: *mut TF_OpKernelContext,
    i: c_int,
    tensor: *mut *mut TF_Tensor,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and room for the answer.
    unsafe { TF_OpKernelContext::with(ctx, status, |call| give(tensor, call.input(i)?)) };
}

/// Tells which inputs belong to the op's argument `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_InputRange(
    ctx: *mut TF_OpKernelContext,
    name: *const c_char,
    args: Option<&mut TF_InputRange_Args>,
) {
    let Some(args) = args else {
        return;
    };
    // SAFETY: the caller passes a context, a name and a status.
    let range = unsafe {
        TF_OpKernelContext::with(ctx, args.status.as_mut(), |call| {
            call.node().input_range(text(name, "name")?)
        })
    };
    (args.start, args.stop) =
        range.map_or((-1, -1), |range| (range.start as c_int, range.end as c_int));
}

/// Makes output `i` share the memory of `tensor`, which the caller still frees. The wrong type also fails the step.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetOutput(
    ctx: *mut TF_OpKernelContext,
    i: c_int,
    tensor: Option<&TF_Tensor>,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context.
    unsafe {
        TF_OpKernelContext::with(ctx, status, |call| {
            call.node().output(i)?;
            call.set_output(i, required(tensor, "tensor")?.tensor().clone())
        });
    }
}

/// Output `i`, which must have been set. Free it with `TF_DeleteTensor`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetMutableOutput(
    ctx: *mut TF_OpKernelContext,
    i: c_int,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Tensor>> {
    // SAFETY: the caller passes a context.
    unsafe { tensor_from(ctx, status, |call| call.output(i)) }
}

/// Sets an output to a new tensor with arbitrary numbers, and returns it to be filled. Free it with `TF_DeleteTensor`. The
/// wrong type also fails the step. The shape alone gives the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AllocateOutput(
    context: *mut TF_OpKernelContext,
    index: c_int,
    dtype: RawDataType,
    dims: *const i64,
    num_dims: c_int,
    _len: usize,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Tensor>> {
    // SAFETY: the caller passes a context and that many sizes.
    unsafe {
        tensor_from(context, status, |call| {
            call.allocate_output(index, dtype.get()?, &read_shape(dims, num_dims)?)
        })
    }
}

/// Like `TF_AllocateOutput`, but reuses the memory of the first candidate that has the output's type and number of
/// elements and that nothing else reads, not even a `TF_Tensor` of the kernel's. `forwarded_input`, unless it is NULL,
/// receives that input's index, or -1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ForwardInputOrAllocateOutput(
    context: *mut TF_OpKernelContext,
    candidate_input_indices: *const c_int,
    num_candidate_input_indices: c_int,
    output_index: c_int,
    output_dims: *const i64,
    output_num_dims: c_int,
    forwarded_input: *mut c_int,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Tensor>> {
    // SAFETY: the caller passes a context, that many indices and sizes, and room for the answer or NULL.
    unsafe {
        tensor_from(context, status, |call| {
            let candidates = array(
                candidate_input_indices,
                num_candidate_input_indices,
                "candidate_input_indices",
            )?;
            let shape = read_shape(output_dims, output_num_dims)?;
            let (output, forwarded) = call.forward_or_allocate(candidates, output_index, &shape)?;
            if !forwarded_input.is_null() {
                forwarded_input.write(forwarded.unwrap_or(-1));
            }
            Ok(output)
        })
    }
}

/// Makes a tensor with arbitrary numbers, which may also become an output or be kept. Free it with `TF_DeleteTensor`. All
/// memory is the host's, so the attributes change nothing and may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AllocateTemp(
    context: *mut TF_OpKernelContext,
    dtype: RawDataType,
    dims: *const i64,
    num_dims: c_int,
    _alloc_attrs: *mut TF_AllocatorAttributes,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Tensor>> {
    // SAFETY: the caller passes a context and that many sizes.
    unsafe {
        tensor_from(context, status, |call| {
            call.allocate(dtype.get()?, &read_shape(dims, num_dims)?)
        })
    }
}
