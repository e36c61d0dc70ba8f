//! `tensorflow/c/kernels_experimental.h`: variables and variants, for kernels from plugins.

use std::ffi::{c_char, c_int};

use millrace_plugins::{CopyTensor, VariableLock};
use millrace_tensor::{Result, Tensor, ensure};

use crate::boundary::{array, delete, out_array, required, shared, text, write_items};
use crate::c_api::TF_StringView;
use crate::c_api::tensor_shape::c_sizes;
use crate::kernels::construction::TF_OpKernelConstruction;
use crate::kernels::context::TF_OpKernelContext;
use crate::kernels::tensors::give;
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;
use crate::tf_tensor::{TF_Tensor, read_shape};

/// Keeps everyone else from a kernel's variables, until it is released or the step ends.
pub struct TF_VariableInputLockHolder(
    #[expect(dead_code, reason = "held until dropped")] VariableLock,
);

/// A process's link to the coordination service.
pub struct TF_CoordinationServiceAgent(());

/// Fills `dest` from `source`, which has the same type and shape, and frees both with `TF_DeleteTensor`. It is called when
/// a variable's memory is shared and must not be. If it is NULL, and for variants, the library makes the copy.
pub type TF_CopyTensorFunction = Option<
    unsafe extern "C" fn(
        ctx: *mut TF_OpKernelContext,
        source: *mut TF_Tensor,
        dest: *mut TF_Tensor,
    ),
>;

/// A tensor for a callback, which frees it.
fn handed(tensor: &Tensor) -> *mut TF_Tensor {
    Box::into_raw(TF_Tensor::new(tensor.clone()))
}

/// # Safety
/// `function` is a plugin's, and `ctx` its context.
unsafe fn copying<T>(
    ctx: *mut TF_OpKernelContext,
    function: TF_CopyTensorFunction,
    body: impl FnOnce(CopyTensor<'_>) -> Result<T>,
) -> Result<T> {
    match function {
        // SAFETY: by the contract.
        Some(copy) => body(Some(&|from, to| unsafe {
            copy(ctx, handed(from), handed(to))
        })),
        None => body(None),
    }
}

/// Gives the variable of one input the value of another. Its type cannot change, nor its shape if `validate_shape`. An
/// error also fails the step, as it does in the other functions here that write a variable or an output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AssignVariable(
    ctx: *mut TF_OpKernelContext,
    input_index: c_int,
    value_index: c_int,
    validate_shape: bool,
    copy_func: TF_CopyTensorFunction,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and its own function.
    unsafe {
        TF_OpKernelContext::or_fail(ctx, status, |call| {
            copying(ctx, copy_func, |copy| {
                call.assign([input_index, value_index], validate_shape, copy)
            })
        });
    }
}

/// The same for a reference, which is also passed on to an output. Every write locks, whatever `use_locking` says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AssignRefVariable(
    ctx: *mut TF_OpKernelContext,
    input_ref_index: c_int,
    output_ref_index: c_int,
    value_index: c_int,
    _use_locking: bool,
    validate_shape: bool,
    copy_func: TF_CopyTensorFunction,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and its own function.
    unsafe {
        TF_OpKernelContext::or_fail(ctx, status, |call| {
            call.forward_reference(input_ref_index, output_ref_index)?;
            copying(ctx, copy_func, |copy| {
                call.assign([input_ref_index, value_index], validate_shape, copy)
            })
        });
    }
}

/// Locks the variable of one input, and calls `update_func` with its memory, with another input of the same type and shape,
/// and with `op`. That function changes `tensor` in place, and frees both tensors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AssignUpdateVariable(
    ctx: *mut TF_OpKernelContext,
    input_index: c_int,
    value_index: c_int,
    op: c_int,
    _is_variant_type: c_int,
    copy_func: TF_CopyTensorFunction,
    update_func: Option<
        unsafe extern "C" fn(
            ctx: *mut TF_OpKernelContext,
            tensor: *mut TF_Tensor,
            value: *mut TF_Tensor,
            op: c_int,
        ),
    >,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and its own functions.
    unsafe {
        TF_OpKernelContext::or_fail(ctx, status, |call| {
            let update = required(update_func, "update_func")?;
            let change = |tensor, value| update(ctx, handed(&tensor), handed(&value), op);
            copying(ctx, copy_func, |copy| {
                call.update([input_index, value_index], copy, change)
            })
        });
    }
}

/// Makes output 0 a reference to a new variable called `var_name`, or after the node if that is empty. `plugin_allocator`,
/// unless it is NULL, gets the variable's tensor, which holds zeros, and may fill it or give it other memory with
/// `TF_TensorBitcastFrom`. It does not free it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_TemporaryVariable(
    ctx: *mut TF_OpKernelContext,
    dtype: RawDataType,
    dims: *const i64,
    num_dims: c_int,
    var_name: *mut TF_StringView,
    plugin_allocator: Option<
        unsafe extern "C" fn(
            ctx: *mut TF_OpKernelContext,
            tensor: *mut TF_Tensor,
            dtype: RawDataType,
            dims: *const i64,
            num_dims: c_int,
            status: *mut TF_Status,
        ),
    >,
    tf_status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, that many sizes, a name and its own function.
    unsafe {
        TF_OpKernelContext::or_fail(ctx, tf_status, |call| {
            let (name, shape) = (
                shared(var_name, "var_name")?.text()?,
                read_shape(dims, num_dims)?,
            );
            let mut value = TF_Tensor::new(Tensor::zeros(dtype.get()?, &shape)?);
            if let Some(allocate) = plugin_allocator {
                TF_Status::lend(|status| {
                    allocate(ctx, &raw mut *value, dtype, dims, num_dims, status)
                })?;
            }
            call.create_temporary(name, &shape, value.tensor().clone())
        });
    }
}

/// Moves the value of the temporary variable `var_name`, to which input `index` refers, to output 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DestroyTemporaryVariable(
    ctx: *mut TF_OpKernelContext,
    index: c_int,
    var_name: *mut TF_StringView,
    tf_status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and a name.
    unsafe {
        TF_OpKernelContext::or_fail(ctx, tf_status, |call| {
            call.destroy_temporary(index, shared(var_name, "var_name")?.text()?)
        });
    }
}

/// Locks the variables of these inputs, in an order that cannot deadlock. Free the holder with
/// `TF_ReleaseVariableInputLockHolder`. The lock is always exclusive, and copies wait for `TF_GetInputTensorFromVariable`,
/// so the other arguments change nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_MaybeLockVariableInputMutexesInOrder(
    ctx: *mut TF_OpKernelContext,
    _do_lock: bool,
    _sparse: bool,
    inputs: *const c_int,
    len: usize,
    _copy_func: TF_CopyTensorFunction,
    lock_holder: *mut *mut TF_VariableInputLockHolder,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, that many indices and room for the answer.
    unsafe {
        TF_OpKernelContext::or_fail(ctx, status, |call| {
            let holder = out_array(lock_holder, 1, "lock_holder")?[0].write(std::ptr::null_mut());
            let lock = call.lock_variables(array(inputs, len, "inputs")?)?;
            *holder = Box::into_raw(Box::new(TF_VariableInputLockHolder(lock)));
            Ok(())
        });
    }
}

/// Releases the lock, and frees its holder. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ReleaseVariableInputLockHolder(
    lock_holder: Option<Box<TF_VariableInputLockHolder>>,
) {
    delete(lock_holder);
}

/// Writes to `*out` the memory of an input's variable, to be changed in place. Free it with `TF_DeleteTensor`. If the kernel
/// holds no lock, the variable is locked until the step ends. The library knows what the three flags would tell it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetInputTensorFromVariable(
    ctx: *mut TF_OpKernelContext,
    input: c_int,
    _lock_held: bool,
    _is_variant_type: bool,
    _sparse: bool,
    copy_func: TF_CopyTensorFunction,
    out: *mut *mut TF_Tensor,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, its own function and room for the answer.
    unsafe {
        TF_OpKernelContext::or_fail(ctx, status, |call| {
            give(
                out,
                copying(ctx, copy_func, |copy| call.variable_tensor(input, copy))?,
            )
        });
    }
}

/// Passes a reference on to an output. It does nothing if the input is a resource.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelContext_ForwardRefInputToRefOutput(
    ctx: *mut TF_OpKernelContext,
    input_index: i32,
    output_index: i32,
) {
    // SAFETY: the caller passes a context.
    unsafe {
        TF_OpKernelContext::or_fail(ctx, None, |call| {
            call.forward_reference(input_index, output_index)
        })
    }
}

/// Like `TF_GetInput`, for the op's argument of this name, which must be one tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetInputByName(
    ctx: *mut TF_OpKernelContext,
    input_name: *const c_char,
    tensor: *mut *mut TF_Tensor,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, a name and room for the answer.
    unsafe {
        TF_OpKernelContext::with(ctx, status, |call| {
            give(tensor, call.input_named(text(input_name, "input_name")?)?)
        });
    }
}

/// Whether input `i` is a reference to a variable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_IsRefInput(
    ctx: *mut TF_OpKernelContext,
    i: c_int,
    status: Option<&mut TF_Status>,
) -> bool {
    // SAFETY: the caller passes a context.
    unsafe {
        TF_OpKernelContext::with(ctx, status, |call| {
            Ok(call.node().inputs.is_ref(call.node().input(i)?.0))
        })
    }
    .unwrap_or_default()
}

/// Writes the sizes of a shape attribute, whose rank must be `num_dims`; -1 stands for an unknown size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrTensorShape(
    ctx: *mut TF_OpKernelConstruction,
    attr_name: *const c_char,
    dims: *mut i64,
    num_dims: usize,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, a name and room for the answer.
    unsafe {
        TF_OpKernelConstruction::get(ctx, attr_name, status, |attrs, name| {
            let shape = attrs.shape(name)?;
            ensure!(
                shape.rank() == Some(num_dims),
                "attr '{name}' is {shape}, which does not have rank {num_dims}"
            );
            write_items(dims, num_dims, "dims", c_sizes(&shape))
        });
    }
}

/// Sets output 0 to the sum of the inputs, which are variants such as tensor lists. For each pair of tensors inside them,
/// `binary_add_func` fills `out` and frees all three.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AddNVariant(
    ctx: *mut TF_OpKernelContext,
    binary_add_func: Option<
        unsafe extern "C" fn(
            ctx: *mut TF_OpKernelContext,
            a: *mut TF_Tensor,
            b: *mut TF_Tensor,
            out: *mut TF_Tensor,
        ),
    >,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and its own function.
    unsafe {
        TF_OpKernelContext::or_fail(ctx, status, |call| {
            let add = required(binary_add_func, "binary_add_func")?;
            call.add_variants(&|terms, out| {
                add(ctx, handed(terms[0]), handed(terms[1]), handed(out))
            })
        });
    }
}

/// Sets output 0 to zeros like input 0, which is such a variant. For each tensor inside it, `zeros_like_func` fills `out`
/// and frees both.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ZerosLikeVariant(
    ctx: *mut TF_OpKernelContext,
    zeros_like_func: Option<
        unsafe extern "C" fn(
            ctx: *mut TF_OpKernelContext,
            input: *mut TF_Tensor,
            out: *mut TF_Tensor,
        ),
    >,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and its own function.
    unsafe {
        TF_OpKernelContext::or_fail(ctx, status, |call| {
            let zero = required(zeros_like_func, "zeros_like_func")?;
            call.zero_variant(&|like, out| zero(ctx, handed(like[0]), handed(out)))
        });
    }
}
