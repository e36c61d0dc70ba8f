/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef TENSORFLOW_C_EAGER_C_API_H_
#define TENSORFLOW_C_EAGER_C_API_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/c_api.h"

/**
 * What happens when an op's input is on another device. CPUs share memory, so nothing is ever copied.
 */
typedef enum TFE_ContextDevicePlacementPolicy {
  /**
   * The op fails.
   */
  TFE_DEVICE_PLACEMENT_EXPLICIT = 0,
  /**
   * The op runs, and a warning is logged.
   */
  TFE_DEVICE_PLACEMENT_WARN = 1,
  /**
   * The op runs. This is the default.
   */
  TFE_DEVICE_PLACEMENT_SILENT = 2,
  /**
   * The op fails, unless the input is `TF_INT32`.
   */
  TFE_DEVICE_PLACEMENT_SILENT_FOR_INT32 = 3,
} TFE_ContextDevicePlacementPolicy;

/**
 * The devices, functions, variables and prepared kernels that ops share. Any number of threads may use
 * it at once.
 */
typedef struct TFE_Context TFE_Context;

/**
 * The settings of a new context, which takes a copy of them.
 */
typedef struct TFE_ContextOptions TFE_ContextOptions;

/**
 * One call of an op or function that is being described. One thread may use it at a time.
 */
typedef struct TFE_Op TFE_Op;

/**
 * How a tensor is laid out on its device, which on a CPU is as its shape says.
 */
typedef struct TFE_TensorDebugInfo TFE_TensorDebugInfo;

/**
 * A tensor on a device, which a queued op may not have computed yet. Any number of threads may use it
 * at once.
 */
typedef struct TFE_TensorHandle TFE_TensorHandle;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Makes the default settings. Free them with `TFE_DeleteContextOptions`.
 */
TF_CAPI_EXPORT struct TFE_ContextOptions *TFE_NewContextOptions(void);

/**
 * Replaces the configuration with a copy of a serialised `ConfigProto`. A context reads its
 * `intra_op_parallelism_threads`, `device_count`, `allow_soft_placement` and `log_device_placement`.
 */
TF_CAPI_EXPORT
void TFE_ContextOptionsSetConfig(struct TFE_ContextOptions *options,
                                 const void *proto,
                                 size_t proto_len,
                                 TF_Status *status);

/**
 * Unless `enable` is 0, `TFE_Execute` queues ops, on threads that have not chosen an executor.
 */
TF_CAPI_EXPORT void TFE_ContextOptionsSetAsync(struct TFE_ContextOptions *options, unsigned char enable);

/**
 * Sets the policy of threads that have not chosen one. A number that is no policy changes nothing.
 */
TF_CAPI_EXPORT
void TFE_ContextOptionsSetDevicePlacementPolicy(struct TFE_ContextOptions *options,
                                                TFE_ContextDevicePlacementPolicy policy);

/**
 * Frees the settings; contexts made with them are not affected. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_DeleteContextOptions(struct TFE_ContextOptions *options);

/**
 * Makes a context, or returns NULL. Free it with `TFE_DeleteContext`.
 */
TF_CAPI_EXPORT struct TFE_Context *TFE_NewContext(const struct TFE_ContextOptions *opts, TF_Status *status);

/**
 * Frees a context, once its own executor has run what was queued; ops that loop or wait are cancelled.
 * Its handles stay valid, but its `TFE_Op`s may only be deleted. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_DeleteContext(struct TFE_Context *ctx);

/**
 * Makes the context the task that a serialised `ServerDef` names. It starts that task's server, renames its CPUs, waits
 * for the other tasks and gains their devices. Unless `keep_alive_secs` is 0, a task frees the context's values once
 * it has not heard from this process for so long. The context leaves any former cluster, also on failure.
 */
TF_CAPI_EXPORT
void TFE_ContextSetServerDef(struct TFE_Context *ctx,
                             int keep_alive_secs,
                             const void *proto,
                             size_t proto_len,
                             TF_Status *status);

/**
 * The context's CPUs, and then the devices of any other tasks. Free the list with `TF_DeleteDeviceList`.
 */
TF_CAPI_EXPORT TF_DeviceList *TFE_ContextListDevices(struct TFE_Context *ctx, TF_Status *status);

/**
 * Drops the prepared kernels and spare memory. A random op with a seed starts its sequence again.
 */
TF_CAPI_EXPORT void TFE_ContextClearCaches(struct TFE_Context *ctx);

/**
 * Sets the policy of the ops that this thread executes. A number that is no policy changes nothing.
 */
TF_CAPI_EXPORT
void TFE_ContextSetThreadLocalDevicePlacementPolicy(struct TFE_Context *ctx,
                                                    TFE_ContextDevicePlacementPolicy policy);

/**
 * The policy of the ops that this thread executes.
 */
TF_CAPI_EXPORT enum TFE_ContextDevicePlacementPolicy TFE_ContextGetDevicePlacementPolicy(struct TFE_Context *ctx);

/**
 * Starts to gather the time of every op, and the graphs of the functions that are called.
 */
TF_CAPI_EXPORT void TFE_ContextEnableRunMetadata(struct TFE_Context *ctx);

/**
 * Stops gathering. What has been gathered stays until it is exported.
 */
TF_CAPI_EXPORT void TFE_ContextDisableRunMetadata(struct TFE_Context *ctx);

/**
 * Waits for this thread's executor, then moves what has been gathered to the empty buffer `buf`, as a
 * `RunMetadata`.
 */
TF_CAPI_EXPORT void TFE_ContextExportRunMetadata(struct TFE_Context *ctx, TF_Buffer *buf, TF_Status *status);

/**
 * Marks the start of a step, which in TensorFlow bounds the life of tensor arrays and stacks. Here each
 * is freed with its last handle, so ops need no step.
 */
TF_CAPI_EXPORT void TFE_ContextStartStep(struct TFE_Context *_ctx);

/**
 * Marks the end of a step, which leaves nothing to free; see `TFE_ContextStartStep`.
 */
TF_CAPI_EXPORT void TFE_ContextEndStep(struct TFE_Context *_ctx);

/**
 * Like `TFE_ContextAddFunction`, for a serialised `FunctionDef`.
 */
TF_CAPI_EXPORT
void TFE_ContextAddFunctionDef(struct TFE_Context *ctx,
                               const char *serialized_function_def,
                               size_t size,
                               TF_Status *status);

/**
 * Lets `TFE_NewOp` and attributes name a copy of `function`. A call is optimised as a session's run is.
 * The same function may be added again, and must then be removed as often. It fails if the name is that
 * of an op or of a different function.
 */
TF_CAPI_EXPORT void TFE_ContextAddFunction(struct TFE_Context *ctx, TF_Function *function, TF_Status *status);

/**
 * Undoes one addition of a function. After the last, nothing can call it and its name is free.
 */
TF_CAPI_EXPORT void TFE_ContextRemoveFunction(struct TFE_Context *ctx, const char *name, TF_Status *status);

/**
 * 1 if the context has a function called `name`, otherwise 0.
 */
TF_CAPI_EXPORT unsigned char TFE_ContextHasFunction(struct TFE_Context *ctx, const char *name);

/**
 * Makes a handle on the first CPU that shares the elements of `t`, which the caller may delete at once.
 * Free it with `TFE_DeleteTensorHandle`. Returns NULL on failure.
 */
TF_CAPI_EXPORT struct TFE_TensorHandle *TFE_NewTensorHandle(const TF_Tensor *t, TF_Status *status);

/**
 * Frees a handle. Its elements live on while an op, a tensor or another handle has them. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_DeleteTensorHandle(struct TFE_TensorHandle *h);

/**
 * The type of the elements, or 0 for NULL. It does not wait.
 */
TF_CAPI_EXPORT TF_DataType TFE_TensorHandleDataType(struct TFE_TensorHandle *h);

/**
 * Waits for the value, and returns its number of dimensions; -1 on failure.
 */
TF_CAPI_EXPORT int TFE_TensorHandleNumDims(struct TFE_TensorHandle *h, TF_Status *status);

/**
 * Waits for the value, and returns its number of elements; -1 on failure.
 */
TF_CAPI_EXPORT int64_t TFE_TensorHandleNumElements(struct TFE_TensorHandle *h, TF_Status *status);

/**
 * Waits for the value, and returns the size of one dimension; -1 on failure.
 */
TF_CAPI_EXPORT int64_t TFE_TensorHandleDim(struct TFE_TensorHandle *h, int dim_index, TF_Status *status);

/**
 * The full name of the device of the op or copy that made the handle; NULL on failure. The string is static.
 */
TF_CAPI_EXPORT const char *TFE_TensorHandleDeviceName(struct TFE_TensorHandle *h, TF_Status *status);

/**
 * The full name of the device that has the elements. It differs from `TFE_TensorHandleDeviceName` only for the
 * result of a function that spans tasks, so in a cluster it may wait.
 */
TF_CAPI_EXPORT const char *TFE_TensorHandleBackingDeviceName(struct TFE_TensorHandle *h, TF_Status *status);

/**
 * Another handle to the same value, which may have the same address. Free each with
 * `TFE_DeleteTensorHandle`. Returns NULL on failure.
 */
TF_CAPI_EXPORT
struct TFE_TensorHandle *TFE_TensorHandleCopySharingTensor(struct TFE_TensorHandle *h,
                                                           TF_Status *status);

/**
 * Waits for the value, and returns a tensor that shares its elements. So writing them changes the handle,
 * and any handle or variable that shares them too. Free it with `TF_DeleteTensor`. Returns NULL on failure.
 */
TF_CAPI_EXPORT TF_Tensor *TFE_TensorHandleResolve(struct TFE_TensorHandle *h, TF_Status *status);

/**
 * Makes a handle to the same elements on the first device that matches `device_name`. Free it with
 * `TFE_DeleteTensorHandle`. Returns NULL on failure.
 */
TF_CAPI_EXPORT
struct TFE_TensorHandle *TFE_TensorHandleCopyToDevice(struct TFE_TensorHandle *h,
                                                      struct TFE_Context *ctx,
                                                      const char *device_name,
                                                      TF_Status *status);

/**
 * Waits for the value, and describes its layout. Free the result with `TFE_DeleteTensorDebugInfo`. Returns
 * NULL on failure.
 */
TF_CAPI_EXPORT
struct TFE_TensorDebugInfo *TFE_TensorHandleTensorDebugInfo(struct TFE_TensorHandle *h,
                                                            TF_Status *status);

/**
 * Frees a description. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_DeleteTensorDebugInfo(struct TFE_TensorDebugInfo *debug_info);

/**
 * The number of dimensions on the device, or -1 for NULL.
 */
TF_CAPI_EXPORT int TFE_TensorDebugInfoOnDeviceNumDims(struct TFE_TensorDebugInfo *debug_info);

/**
 * The size of one dimension on the device, or -1 if there is no such dimension.
 */
TF_CAPI_EXPORT int64_t TFE_TensorDebugInfoOnDeviceDim(struct TFE_TensorDebugInfo *debug_info, int dim_index);

/**
 * Starts to describe a call of an op, or of a function of the context. Free it with `TFE_DeleteOp`. An
 * unknown name gives `TF_NOT_FOUND` and NULL.
 */
TF_CAPI_EXPORT struct TFE_Op *TFE_NewOp(struct TFE_Context *ctx, const char *op_or_function_name, TF_Status *status);

/**
 * Frees an op. A call that it queued still runs. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_DeleteOp(struct TFE_Op *op);

/**
 * The name of the op or function, which is valid until `op` is reset or freed.
 */
TF_CAPI_EXPORT const char *TFE_OpGetName(const struct TFE_Op *op, TF_Status *status);

/**
 * The context that the op was made in.
 */
TF_CAPI_EXPORT struct TFE_Context *TFE_OpGetContext(const struct TFE_Op *op, TF_Status *status);

/**
 * Asks for a device by a full or partial name, such as "/cpu:1". NULL or "" asks for none, which means the
 * first CPU. An op with a resource input runs on that input's device regardless.
 */
TF_CAPI_EXPORT void TFE_OpSetDevice(struct TFE_Op *op, const char *device_name, TF_Status *status);

/**
 * The full name of the device that the op has just run on, or else the one that was asked for, or else "".
 * It is valid until another device is asked for or `op` is freed.
 */
TF_CAPI_EXPORT const char *TFE_OpGetDevice(const struct TFE_Op *op, TF_Status *status);

/**
 * Adds the next input, or the next item of an input that is a list. The attributes that follow from it need
 * not be set. The caller still owns `input`.
 */
TF_CAPI_EXPORT void TFE_OpAddInput(struct TFE_Op *op, struct TFE_TensorHandle *input, TF_Status *status);

/**
 * Adds the next input, which is a list. The attributes that follow from it need not be set. The caller still
 * owns `inputs`.
 */
TF_CAPI_EXPORT
void TFE_OpAddInputList(struct TFE_Op *op,
                        struct TFE_TensorHandle **inputs,
                        int num_inputs,
                        TF_Status *status);

/**
 * The number of tensors that have been added since the op was made or executed; -1 on failure.
 */
TF_CAPI_EXPORT int TFE_OpGetFlatInputCount(const struct TFE_Op *op, TF_Status *status);

/**
 * One of those tensors, or NULL. The handle belongs to the op; `TFE_TensorHandleCopySharingTensor` keeps it.
 */
TF_CAPI_EXPORT struct TFE_TensorHandle *TFE_OpGetFlatInput(const struct TFE_Op *op, int index, TF_Status *status);

/**
 * The type that the op declares for an attribute, or for its items. `*is_list` becomes 1 for a list, otherwise 0.
 */
TF_CAPI_EXPORT
TF_AttrType TFE_OpGetAttrType(struct TFE_Op *op,
                              const char *attr_name,
                              unsigned char *is_list,
                              TF_Status *status);

/**
 * Like `TFE_OpGetAttrType`, without making an op.
 */
TF_CAPI_EXPORT
TF_AttrType TFE_OpNameGetAttrType(struct TFE_Context *ctx,
                                  const char *op_or_function_name,
                                  const char *attr_name,
                                  unsigned char *is_list,
                                  TF_Status *status);

/**
 * The number of tensors in the input called `input_name`, by the attributes known so far; -1 on failure.
 */
TF_CAPI_EXPORT int TFE_OpGetInputLength(struct TFE_Op *op, const char *input_name, TF_Status *status);

/**
 * The number of tensors in the output called `output_name`, by the attributes known so far; -1 on failure.
 */
TF_CAPI_EXPORT int TFE_OpGetOutputLength(struct TFE_Op *op, const char *output_name, TF_Status *status);

/**
 * Runs the op. `retvals` has room for `*num_retvals` handles; on success it holds the outputs, which the
 * caller frees, and `*num_retvals` is their number. A failure changes neither. After a success the op keeps
 * its attributes and device, and can be given new inputs.
 *
 * If this thread's executor is asynchronous, the op is checked and queued. Should it then fail, its outputs
 * and the executor report the error; see `TFE_ExecutorClearError`.
 */
TF_CAPI_EXPORT
void TFE_Execute(struct TFE_Op *op,
                 struct TFE_TensorHandle **retvals,
                 int *num_retvals,
                 TF_Status *status);

/**
 * Sets an attribute to `length` bytes.
 *
 * As with every `TFE_OpSetAttr` function, an attribute keeps its first value, even one that followed from an
 * input, and `TFE_Execute` reports a value that is not valid.
 */
TF_CAPI_EXPORT void TFE_OpSetAttrString(struct TFE_Op *op, const char *attr_name, const void *value, size_t length);

/**
 * Sets an attribute to an integer.
 */
TF_CAPI_EXPORT void TFE_OpSetAttrInt(struct TFE_Op *op, const char *attr_name, int64_t value);

/**
 * Sets an attribute to a float.
 */
TF_CAPI_EXPORT void TFE_OpSetAttrFloat(struct TFE_Op *op, const char *attr_name, float value);

/**
 * Sets an attribute to false if `value` is 0, and otherwise to true.
 */
TF_CAPI_EXPORT void TFE_OpSetAttrBool(struct TFE_Op *op, const char *attr_name, unsigned char value);

/**
 * Sets an attribute to a data type.
 */
TF_CAPI_EXPORT void TFE_OpSetAttrType(struct TFE_Op *op, const char *attr_name, TF_DataType value);

/**
 * Sets an attribute to a shape. A size of -1 is unknown, and so is the rank if `num_dims` is -1.
 */
TF_CAPI_EXPORT
void TFE_OpSetAttrShape(struct TFE_Op *op,
                        const char *attr_name,
                        const int64_t *dims,
                        int num_dims,
                        TF_Status *out_status);

/**
 * Sets an attribute to the function that `value` would call, with the attributes that `value` has.
 */
TF_CAPI_EXPORT void TFE_OpSetAttrFunction(struct TFE_Op *op, const char *attr_name, const struct TFE_Op *value);

/**
 * Sets an attribute to the function whose name is the `length` bytes at `data`.
 */
TF_CAPI_EXPORT
void TFE_OpSetAttrFunctionName(struct TFE_Op *op,
                               const char *attr_name,
                               const char *data,
                               size_t length);

/**
 * Sets an attribute to a copy of a tensor. The caller still owns `tensor`.
 */
TF_CAPI_EXPORT void TFE_OpSetAttrTensor(struct TFE_Op *op, const char *attr_name, TF_Tensor *tensor, TF_Status *status);

/**
 * Sets an attribute to a list of strings, of which `values[i]` has `lengths[i]` bytes.
 */
TF_CAPI_EXPORT
void TFE_OpSetAttrStringList(struct TFE_Op *op,
                             const char *attr_name,
                             const void *const *values,
                             const size_t *lengths,
                             int num_values);

/**
 * Sets an attribute to a list of integers.
 */
TF_CAPI_EXPORT
void TFE_OpSetAttrIntList(struct TFE_Op *op,
                          const char *attr_name,
                          const int64_t *values,
                          int num_values);

/**
 * Sets an attribute to a list of floats.
 */
TF_CAPI_EXPORT
void TFE_OpSetAttrFloatList(struct TFE_Op *op,
                            const char *attr_name,
                            const float *values,
                            int num_values);

/**
 * Sets an attribute to a list of truth values.
 */
TF_CAPI_EXPORT
void TFE_OpSetAttrBoolList(struct TFE_Op *op,
                           const char *attr_name,
                           const unsigned char *values,
                           int num_values);

/**
 * Sets an attribute to a list of data types.
 */
TF_CAPI_EXPORT
void TFE_OpSetAttrTypeList(struct TFE_Op *op,
                           const char *attr_name,
                           const TF_DataType *values,
                           int num_values);

/**
 * Sets an attribute to a list of shapes, each `dims[i]` and `num_dims[i]` as for `TFE_OpSetAttrShape`.
 */
TF_CAPI_EXPORT
void TFE_OpSetAttrShapeList(struct TFE_Op *op,
                            const char *attr_name,
                            const int64_t **dims,
                            const int *num_dims,
                            int num_values,
                            TF_Status *out_status);

/**
 * Sets an attribute to a list of functions, each as for `TFE_OpSetAttrFunction`.
 */
TF_CAPI_EXPORT
void TFE_OpSetAttrFunctionList(struct TFE_Op *op,
                               const char *attr_name,
                               const struct TFE_Op **value,
                               int num_values);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORFLOW_C_EAGER_C_API_H_ */
