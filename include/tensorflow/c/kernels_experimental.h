/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef TENSORFLOW_C_KERNELS_EXPERIMENTAL_H_
#define TENSORFLOW_C_KERNELS_EXPERIMENTAL_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/kernels.h"

/**
 * A process's link to the coordination service.
 */
typedef struct TF_CoordinationServiceAgent TF_CoordinationServiceAgent;

/**
 * Keeps everyone else from a kernel's variables, until it is released or the step ends.
 */
typedef struct TF_VariableInputLockHolder TF_VariableInputLockHolder;

/**
 * Fills `dest` from `source`, which has the same type and shape, and frees both with `TF_DeleteTensor`. It is called when
 * a variable's memory is shared and must not be. If it is NULL, and for variants, the library makes the copy.
 */
typedef void (*TF_CopyTensorFunction)(TF_OpKernelContext *ctx, TF_Tensor *source, TF_Tensor *dest);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Gives the variable of one input the value of another. Its type cannot change, nor its shape if `validate_shape`. An
 * error also fails the step, as it does in the other functions here that write a variable or an output.
 */
TF_CAPI_EXPORT
void TF_AssignVariable(TF_OpKernelContext *ctx,
                       int input_index,
                       int value_index,
                       bool validate_shape,
                       TF_CopyTensorFunction copy_func,
                       TF_Status *status);

/**
 * The same for a reference, which is also passed on to an output. Every write locks, whatever `use_locking` says.
 */
TF_CAPI_EXPORT
void TF_AssignRefVariable(TF_OpKernelContext *ctx,
                          int input_ref_index,
                          int output_ref_index,
                          int value_index,
                          bool _use_locking,
                          bool validate_shape,
                          TF_CopyTensorFunction copy_func,
                          TF_Status *status);

/**
 * Locks the variable of one input, and calls `update_func` with its memory, with another input of the same type and shape,
 * and with `op`. That function changes `tensor` in place, and frees both tensors.
 */
TF_CAPI_EXPORT
void TF_AssignUpdateVariable(TF_OpKernelContext *ctx,
                             int input_index,
                             int value_index,
                             int op,
                             int _is_variant_type,
                             TF_CopyTensorFunction copy_func,
                             void (*update_func)(TF_OpKernelContext *ctx, TF_Tensor *tensor, TF_Tensor *value, int op),
                             TF_Status *status);

/**
 * Makes output 0 a reference to a new variable called `var_name`, or after the node if that is empty. `plugin_allocator`,
 * unless it is NULL, gets the variable's tensor, which holds zeros, and may fill it or give it other memory with
 * `TF_TensorBitcastFrom`. It does not free it.
 */
TF_CAPI_EXPORT
void TF_TemporaryVariable(TF_OpKernelContext *ctx,
                          TF_DataType dtype,
                          const int64_t *dims,
                          int num_dims,
                          TF_StringView *var_name,
                          void (*plugin_allocator)(TF_OpKernelContext *ctx,
                                                   TF_Tensor *tensor,
                                                   TF_DataType dtype,
                                                   const int64_t *dims,
                                                   int num_dims,
                                                   TF_Status *status),
                          TF_Status *tf_status);

/**
 * Moves the value of the temporary variable `var_name`, to which input `index` refers, to output 0.
 */
TF_CAPI_EXPORT
void TF_DestroyTemporaryVariable(TF_OpKernelContext *ctx,
                                 int index,
                                 TF_StringView *var_name,
                                 TF_Status *tf_status);

/**
 * Locks the variables of these inputs, in an order that cannot deadlock. Free the holder with
 * `TF_ReleaseVariableInputLockHolder`. The lock is always exclusive, and copies wait for `TF_GetInputTensorFromVariable`,
 * so the other arguments change nothing.
 */
TF_CAPI_EXPORT
void TF_MaybeLockVariableInputMutexesInOrder(TF_OpKernelContext *ctx,
                                             bool _do_lock,
                                             bool _sparse,
                                             const int *inputs,
                                             size_t len,
                                             TF_CopyTensorFunction _copy_func,
                                             struct TF_VariableInputLockHolder **lock_holder,
                                             TF_Status *status);

/**
 * Releases the lock, and frees its holder. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_ReleaseVariableInputLockHolder(struct TF_VariableInputLockHolder *lock_holder);

/**
 * Writes to `*out` the memory of an input's variable, to be changed in place. Free it with `TF_DeleteTensor`. If the kernel
 * holds no lock, the variable is locked until the step ends. The library knows what the three flags would tell it.
 */
TF_CAPI_EXPORT
void TF_GetInputTensorFromVariable(TF_OpKernelContext *ctx,
                                   int input,
                                   bool _lock_held,
                                   bool _is_variant_type,
                                   bool _sparse,
                                   TF_CopyTensorFunction copy_func,
                                   TF_Tensor **out,
                                   TF_Status *status);

/**
 * Passes a reference on to an output. It does nothing if the input is a resource.
 */
TF_CAPI_EXPORT
void TF_OpKernelContext_ForwardRefInputToRefOutput(TF_OpKernelContext *ctx,
                                                   int32_t input_index,
                                                   int32_t output_index);

/**
 * Like `TF_GetInput`, for the op's argument of this name, which must be one tensor.
 */
TF_CAPI_EXPORT
void TF_GetInputByName(TF_OpKernelContext *ctx,
                       const char *input_name,
                       TF_Tensor **tensor,
                       TF_Status *status);

/**
 * Whether input `i` is a reference to a variable.
 */
TF_CAPI_EXPORT bool TF_IsRefInput(TF_OpKernelContext *ctx, int i, TF_Status *status);

/**
 * Writes the sizes of a shape attribute, whose rank must be `num_dims`; -1 stands for an unknown size.
 */
TF_CAPI_EXPORT
void TF_OpKernelConstruction_GetAttrTensorShape(TF_OpKernelConstruction *ctx,
                                                const char *attr_name,
                                                int64_t *dims,
                                                size_t num_dims,
                                                TF_Status *status);

/**
 * Sets output 0 to the sum of the inputs, which are variants such as tensor lists. For each pair of tensors inside them,
 * `binary_add_func` fills `out` and frees all three.
 */
TF_CAPI_EXPORT
void TF_AddNVariant(TF_OpKernelContext *ctx,
                    void (*binary_add_func)(TF_OpKernelContext *ctx, TF_Tensor *a, TF_Tensor *b, TF_Tensor *out),
                    TF_Status *status);

/**
 * Sets output 0 to zeros like input 0, which is such a variant. For each tensor inside it, `zeros_like_func` fills `out`
 * and frees both.
 */
TF_CAPI_EXPORT
void TF_ZerosLikeVariant(TF_OpKernelContext *ctx,
                         void (*zeros_like_func)(TF_OpKernelContext *ctx, TF_Tensor *input, TF_Tensor *out),
                         TF_Status *status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORFLOW_C_KERNELS_EXPERIMENTAL_H_ */
