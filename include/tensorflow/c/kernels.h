/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef TENSORFLOW_C_KERNELS_H_
#define TENSORFLOW_C_KERNELS_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/c_api.h"
#include "tensorflow/c/experimental/stream_executor/stream_executor.h"
#include "tensorflow/core/common_runtime/next_pluggable_device/c/tf_rendezvous_c_api.h"

/**
 * What an asynchronous kernel passes to `TF_RunAsyncOpKernelDoneCallback` when it has finished.
 */
typedef struct TF_AsyncOpKernelDoneCallback TF_AsyncOpKernelDoneCallback;

/**
 * A kernel, before it is registered.
 */
typedef struct TF_KernelBuilder TF_KernelBuilder;

/**
 * The node that a kernel is created for. It is valid until `create_func` returns. Reading an attribute that it lacks
 * gives `TF_NOT_FOUND`, and reading one as another type `TF_INVALID_ARGUMENT`.
 */
typedef struct TF_OpKernelConstruction TF_OpKernelConstruction;

/**
 * One call of a kernel. Any thread may use it, until the kernel has returned and all its deferred work is done. The
 * strings that it gives are valid as long as the kernel.
 */
typedef struct TF_OpKernelContext TF_OpKernelContext;

/**
 * The answer of `TF_InputRange`.
 */
typedef struct TF_InputRange_Args {
  /**
   * Set it to `TF_InputRange_Args_STRUCT_SIZE`.
   */
  size_t struct_size;
  /**
   * Unused.
   */
  void *priv;
  /**
   * Receives the index of the argument's first tensor.
   */
  int start;
  /**
   * Receives the index after its last.
   */
  int stop;
  /**
   * The caller's status, which is set.
   */
  TF_Status *status;
} TF_InputRange_Args;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * A plugin defines this to register its ops and kernels; `TF_LoadPluggableDeviceLibrary` calls it once.
 */
TF_CAPI_EXPORT void TF_InitKernel(void);

/**
 * Starts to describe a kernel for an op and a type of device. Only "CPU" and "DEFAULT" kernels ever run. Pass the result
 * to `TF_RegisterKernelBuilder` or to `TF_DeleteKernelBuilder`.
 *
 * `create_func` is called once for each node and session, or for each set of attributes in an eager context. What it
 * returns goes to every call of `compute_func`, which several threads may make at once, and in the end to `delete_func`.
 * Only `compute_func` is required.
 */
TF_CAPI_EXPORT
struct TF_KernelBuilder *TF_NewKernelBuilder(const char *op_name,
                                             const char *device_name,
                                             void *(*create_func)(struct TF_OpKernelConstruction *ctx),
                                             void (*compute_func)(void *kernel, struct TF_OpKernelContext *ctx),
                                             void (*delete_func)(void *kernel));

/**
 * The same for a kernel that may return before it has finished, while the rest of the run goes on. Its context stays
 * valid, on any thread, until it passes `done` to `TF_RunAsyncOpKernelDoneCallback`.
 */
TF_CAPI_EXPORT
struct TF_KernelBuilder *TF_NewAsyncKernelBuilder(const char *op_name,
                                                  const char *device_name,
                                                  void *(*create_func)(struct TF_OpKernelConstruction *ctx),
                                                  void (*compute_async_func)(void *kernel,
                                                                             struct TF_OpKernelContext *ctx,
                                                                             struct TF_AsyncOpKernelDoneCallback *done),
                                                  void (*delete_func)(void *kernel));

/**
 * Ends one call of an asynchronous kernel. Call it exactly once, also after a failure.
 */
TF_CAPI_EXPORT void TF_RunAsyncOpKernelDoneCallback(struct TF_AsyncOpKernelDoneCallback *done);

/**
 * Limits the kernel to nodes whose attribute `attr_name` is this type, or a list of only this type.
 */
TF_CAPI_EXPORT
void TF_KernelBuilder_TypeConstraint(struct TF_KernelBuilder *kernel_builder,
                                     const char *attr_name,
                                     TF_DataType type,
                                     TF_Status *status);

/**
 * Declares an input or output to be in host memory. All memory is, so this only shows in the lists of kernels and in
 * `TF_IsHostMemoryInput` and `TF_IsHostMemoryOutput`.
 */
TF_CAPI_EXPORT void TF_KernelBuilder_HostMemory(struct TF_KernelBuilder *kernel_builder, const char *arg_name);

/**
 * Of the kernels that fit a node, the one with the highest priority runs. The default is 0, as for built-in kernels,
 * which lose a tie. A tie between plugins' kernels is an error.
 */
TF_CAPI_EXPORT void TF_KernelBuilder_Priority(struct TF_KernelBuilder *kernel_builder, int32_t priority_number);

/**
 * Limits the kernel to nodes whose attribute `_kernel` is this label.
 */
TF_CAPI_EXPORT void TF_KernelBuilder_Label(struct TF_KernelBuilder *kernel_builder, const char *label);

/**
 * Registers the kernel for the life of the process, and frees `builder` in any case. Sessions and eager contexts use it
 * from their next run. Its op may be defined later, and `kernel_name` appears only in messages.
 */
TF_CAPI_EXPORT
void TF_RegisterKernelBuilder(const char *kernel_name,
                              struct TF_KernelBuilder *builder,
                              TF_Status *status);

/**
 * The same, with a serialised `KernelDef`, unless that is NULL, in place of all that `builder` holds but its functions.
 * The message ends at its first zero byte.
 */
TF_CAPI_EXPORT
void TF_RegisterKernelBuilderWithKernelDef(const char *serialized_kernel_def,
                                           const char *name,
                                           struct TF_KernelBuilder *builder,
                                           TF_Status *status);

/**
 * Frees a builder that is not to be registered. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteKernelBuilder(struct TF_KernelBuilder *builder);

/**
 * Refuses the node, with a copy of `status` unless that is OK. `delete_func` is still called.
 */
TF_CAPI_EXPORT void TF_OpKernelConstruction_Failure(struct TF_OpKernelConstruction *ctx, TF_Status *status);

/**
 * The node's name, which is valid as long as the kernel.
 */
TF_CAPI_EXPORT TF_StringView TF_OpKernelConstruction_GetName(struct TF_OpKernelConstruction *ctx);

/**
 * The serialised `NodeDef`. Free it with `TF_DeleteBuffer`.
 */
TF_CAPI_EXPORT TF_Buffer *TF_OpKernelConstruction_GetNodeDef(struct TF_OpKernelConstruction *ctx, TF_Status *status);

/**
 * Whether the node has the attribute.
 */
TF_CAPI_EXPORT
bool TF_OpKernelConstruction_HasAttr(struct TF_OpKernelConstruction *ctx,
                                     const char *attr_name,
                                     TF_Status *status);

/**
 * Gives the length of a list, and the bytes of a string or the rank of a shape, summed over a list of either. Each is -1
 * where it does not apply. A missing attribute gives `TF_INVALID_ARGUMENT`.
 */
TF_CAPI_EXPORT
void TF_OpKernelConstruction_GetAttrSize(struct TF_OpKernelConstruction *ctx,
                                         const char *attr_name,
                                         int32_t *list_size,
                                         int32_t *total_size,
                                         TF_Status *status);

/**
 * Writes an attribute that is a data type to `*val`.
 */
TF_CAPI_EXPORT
void TF_OpKernelConstruction_GetAttrType(struct TF_OpKernelConstruction *ctx,
                                         const char *attr_name,
                                         TF_DataType *val,
                                         TF_Status *status);

/**
 * Writes an attribute that is an integer, and fits 32 bits, to `*val`.
 */
TF_CAPI_EXPORT
void TF_OpKernelConstruction_GetAttrInt32(struct TF_OpKernelConstruction *ctx,
                                          const char *attr_name,
                                          int32_t *val,
                                          TF_Status *status);

/**
 * Writes an attribute that is an integer to `*val`.
 */
TF_CAPI_EXPORT
void TF_OpKernelConstruction_GetAttrInt64(struct TF_OpKernelConstruction *ctx,
                                          const char *attr_name,
                                          int64_t *val,
                                          TF_Status *status);

/**
 * Writes an attribute that is a real number to `*val`.
 */
TF_CAPI_EXPORT
void TF_OpKernelConstruction_GetAttrFloat(struct TF_OpKernelConstruction *ctx,
                                          const char *attr_name,
                                          float *val,
                                          TF_Status *status);

/**
 * Writes an attribute that is a truth value to `*val`.
 */
TF_CAPI_EXPORT
void TF_OpKernelConstruction_GetAttrBool(struct TF_OpKernelConstruction *ctx,
                                         const char *attr_name,
                                         unsigned char *val,
                                         TF_Status *status);

/**
 * Copies at most `max_length` bytes of a string attribute to `val`, and adds no NUL.
 */
TF_CAPI_EXPORT
void TF_OpKernelConstruction_GetAttrString(struct TF_OpKernelConstruction *ctx,
                                           const char *attr_name,
                                           char *val,
                                           size_t max_length,
                                           TF_Status *status);

/**
 * Writes a copy of a tensor attribute to `*val`. Free it with `TF_DeleteTensor`.
 */
TF_CAPI_EXPORT
void TF_OpKernelConstruction_GetAttrTensor(struct TF_OpKernelConstruction *ctx,
                                           const char *attr_name,
                                           TF_Tensor **val,
                                           TF_Status *status);

/**
 * Writes at most `max_vals` items of an attribute that is a list of data types.
 */
TF_CAPI_EXPORT
void TF_OpKernelConstruction_GetAttrTypeList(struct TF_OpKernelConstruction *ctx,
                                             const char *attr_name,
                                             TF_DataType *vals,
                                             int max_vals,
                                             TF_Status *status);

/**
 * Writes at most `max_vals` items of an attribute that is a list of integers that fit 32 bits.
 */
TF_CAPI_EXPORT
void TF_OpKernelConstruction_GetAttrInt32List(struct TF_OpKernelConstruction *ctx,
                                              const char *attr_name,
                                              int32_t *vals,
                                              int max_vals,
                                              TF_Status *status);

/**
 * Writes at most `max_vals` items of an attribute that is a list of integers.
 */
TF_CAPI_EXPORT
void TF_OpKernelConstruction_GetAttrInt64List(struct TF_OpKernelConstruction *ctx,
                                              const char *attr_name,
                                              int64_t *vals,
                                              int max_vals,
                                              TF_Status *status);

/**
 * Writes at most `max_vals` items of an attribute that is a list of real numbers.
 */
TF_CAPI_EXPORT
void TF_OpKernelConstruction_GetAttrFloatList(struct TF_OpKernelConstruction *ctx,
                                              const char *attr_name,
                                              float *vals,
                                              int max_vals,
                                              TF_Status *status);

/**
 * Writes at most `max_vals` items of an attribute that is a list of truth values.
 */
TF_CAPI_EXPORT
void TF_OpKernelConstruction_GetAttrBoolList(struct TF_OpKernelConstruction *ctx,
                                             const char *attr_name,
                                             unsigned char *vals,
                                             int max_vals,
                                             TF_Status *status);

/**
 * Copies at most `max_values` strings of a list to `storage`, without NULs, and writes their places and lengths.
 */
TF_CAPI_EXPORT
void TF_OpKernelConstruction_GetAttrStringList(struct TF_OpKernelConstruction *ctx,
                                               const char *attr_name,
                                               char **values,
                                               size_t *lengths,
                                               int max_values,
                                               void *storage,
                                               size_t storage_size,
                                               TF_Status *status);

/**
 * Writes copies of at most `max_values` tensors of a list. Free each with `TF_DeleteTensor`.
 */
TF_CAPI_EXPORT
void TF_OpKernelConstruction_GetAttrTensorList(struct TF_OpKernelConstruction *ctx,
                                               const char *attr_name,
                                               TF_Tensor **vals,
                                               int max_values,
                                               TF_Status *status);

/**
 * An attribute that is a function, as a serialised `NameAttrList`. Free it with `TF_DeleteBuffer`.
 */
TF_CAPI_EXPORT
TF_Buffer *TF_OpKernelConstruction_GetAttrFunction(struct TF_OpKernelConstruction *ctx,
                                                   const char *attr_name,
                                                   TF_Status *status);

/**
 * Fails the step with a copy of `status`, unless that is OK. Only the first failure counts.
 */
TF_CAPI_EXPORT void TF_OpKernelContext_Failure(struct TF_OpKernelContext *ctx, TF_Status *status);

/**
 * Counts a piece of work that goes on after the kernel has returned. The step ends when there is none left.
 */
TF_CAPI_EXPORT void TF_IncNumDeferredOps(struct TF_OpKernelContext *context);

/**
 * Counts one such piece as done.
 */
TF_CAPI_EXPORT void TF_DecNumDeferredOps(struct TF_OpKernelContext *context);

/**
 * Returns NULL with `TF_FAILED_PRECONDITION`, as TensorFlow does on a CPU: only other devices have streams.
 */
TF_CAPI_EXPORT SP_Stream TF_GetStream(struct TF_OpKernelContext *_ctx, TF_Status *status);

/**
 * The run's rendezvous, which `Send` and `Recv` ops use too. It is valid as long as `ctx`.
 */
TF_CAPI_EXPORT TF_RendezvousThunk TF_GetRendezvous(struct TF_OpKernelContext *ctx);

/**
 * The full name of the device, which is the first CPU.
 */
TF_CAPI_EXPORT TF_StringView TF_GetDeviceName(struct TF_OpKernelContext *_ctx);

/**
 * The number at the end of the device's name.
 */
TF_CAPI_EXPORT int TF_GetDeviceId(struct TF_OpKernelContext *_ctx);

/**
 * The container of the resources that name none.
 */
TF_CAPI_EXPORT TF_StringView TF_GetResourceMgrDefaultContainerName(struct TF_OpKernelContext *_ctx);

/**
 * A number that the kernels of one run share, and no other run has.
 */
TF_CAPI_EXPORT int64_t TF_GetStepId(struct TF_OpKernelContext *ctx);

/**
 * The same as `TF_GetStepId`.
 */
TF_CAPI_EXPORT int64_t TF_StepId(struct TF_OpKernelContext *ctx);

/**
 * Tells this execution of the innermost loop from all others in the run; 0 outside loops.
 */
TF_CAPI_EXPORT uint64_t TF_GetFrameId(struct TF_OpKernelContext *ctx);

/**
 * How many passes the innermost loop has made before this one; 0 outside loops.
 */
TF_CAPI_EXPORT int64_t TF_GetIterId(struct TF_OpKernelContext *ctx);

/**
 * The version that produced the node's graph.
 */
TF_CAPI_EXPORT int TF_GetGraphDefVersion(struct TF_OpKernelContext *ctx);

/**
 * The node's name, which in eager mode is its op's.
 */
TF_CAPI_EXPORT TF_StringView TF_GetOpKernelName(struct TF_OpKernelContext *ctx);

/**
 * An input as the `NodeDef` names it; empty if there is none, and in eager mode.
 */
TF_CAPI_EXPORT TF_StringView TF_GetOpKernelRequestedInput(struct TF_OpKernelContext *ctx, size_t index);

/**
 * Fills an empty buffer with the `FunctionDefLibrary` of the graph or the eager context.
 */
TF_CAPI_EXPORT
void TF_GetSerializedFunctionDefLibrary(struct TF_OpKernelContext *ctx,
                                        TF_Buffer *buffer,
                                        TF_Status *status);

/**
 * Fills an empty buffer with the `ConfigProto` of the session or the eager context.
 */
TF_CAPI_EXPORT void TF_GetSerializedConfigProto(struct TF_OpKernelContext *ctx, TF_Buffer *buffer, TF_Status *status);

/**
 * Fills an empty buffer with a `ResourceHandleProto` for input `i`: its device, container and name, and the type and shape of
 * a variable's value.
 */
TF_CAPI_EXPORT
void TF_GetSerializedResourceHandleProto(struct TF_OpKernelContext *ctx,
                                         int i,
                                         TF_Buffer *buffer,
                                         TF_Status *status);

/**
 * The number of inputs, with each tensor of a list counted.
 */
TF_CAPI_EXPORT int TF_NumInputs(struct TF_OpKernelContext *ctx);

/**
 * The number of outputs, all of which the kernel must set.
 */
TF_CAPI_EXPORT int TF_NumOutputs(struct TF_OpKernelContext *ctx);

/**
 * The type of an input, or of what it refers to; 0 if there is no such input.
 */
TF_CAPI_EXPORT TF_DataType TF_InputDatatype(struct TF_OpKernelContext *ctx, int index);

/**
 * The type that output `i` must have; 0 if there is no such output.
 */
TF_CAPI_EXPORT TF_DataType TF_ExpectedOutputDataType(struct TF_OpKernelContext *ctx, int i);

/**
 * Whether input `i` is a string or a resource, or was named to `TF_KernelBuilder_HostMemory`.
 */
TF_CAPI_EXPORT bool TF_IsHostMemoryInput(struct TF_OpKernelContext *ctx, int i, TF_Status *status);

/**
 * The same for output `i`.
 */
TF_CAPI_EXPORT bool TF_IsHostMemoryOutput(struct TF_OpKernelContext *ctx, int i, TF_Status *status);

/**
 * Writes input `i` to `*tensor`, or fails with `TF_OUT_OF_RANGE`. Free it with `TF_DeleteTensor`. It is aligned to
 * `TF_TensorDefaultAlignment`, and must not be written unless the input is a reference.
 */
TF_CAPI_EXPORT void TF_GetInput(struct TF_OpKernelContext *ctx, int i, TF_Tensor **tensor, TF_Status *status);

/**
 * Tells which inputs belong to the op's argument `name`.
 */
TF_CAPI_EXPORT void TF_InputRange(struct TF_OpKernelContext *ctx, const char *name, struct TF_InputRange_Args *args);

/**
 * Makes output `i` share the memory of `tensor`, which the caller still frees. The wrong type also fails the step.
 */
TF_CAPI_EXPORT void TF_SetOutput(struct TF_OpKernelContext *ctx, int i, const TF_Tensor *tensor, TF_Status *status);

/**
 * Output `i`, which must have been set. Free it with `TF_DeleteTensor`.
 */
TF_CAPI_EXPORT TF_Tensor *TF_GetMutableOutput(struct TF_OpKernelContext *ctx, int i, TF_Status *status);

/**
 * Sets an output to a new tensor with arbitrary numbers, and returns it to be filled. Free it with `TF_DeleteTensor`. The
 * wrong type also fails the step. The shape alone gives the size.
 */
TF_CAPI_EXPORT
TF_Tensor *TF_AllocateOutput(struct TF_OpKernelContext *context,
                             int index,
                             TF_DataType dtype,
                             const int64_t *dims,
                             int num_dims,
                             size_t _len,
                             TF_Status *status);

/**
 * Like `TF_AllocateOutput`, but reuses the memory of the first candidate that has the output's type and number of
 * elements and that nothing else reads, not even a `TF_Tensor` of the kernel's. `forwarded_input`, unless it is NULL,
 * receives that input's index, or -1.
 */
TF_CAPI_EXPORT
TF_Tensor *TF_ForwardInputOrAllocateOutput(struct TF_OpKernelContext *context,
                                           const int *candidate_input_indices,
                                           int num_candidate_input_indices,
                                           int output_index,
                                           const int64_t *output_dims,
                                           int output_num_dims,
                                           int *forwarded_input,
                                           TF_Status *status);

/**
 * Makes a tensor with arbitrary numbers, which may also become an output or be kept. Free it with `TF_DeleteTensor`. All
 * memory is the host's, so the attributes change nothing and may be NULL.
 */
TF_CAPI_EXPORT
TF_Tensor *TF_AllocateTemp(struct TF_OpKernelContext *context,
                           TF_DataType dtype,
                           const int64_t *dims,
                           int num_dims,
                           TF_AllocatorAttributes *_alloc_attrs,
                           TF_Status *status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORFLOW_C_KERNELS_H_ */
