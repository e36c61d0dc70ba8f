/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef TENSORFLOW_C_EXPERIMENTAL_NEXT_PLUGGABLE_DEVICE_C_API_H_
#define TENSORFLOW_C_EXPERIMENTAL_NEXT_PLUGGABLE_DEVICE_C_API_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/kernels_experimental.h"

/**
 * A device, which plugins can only compare with others.
 */
typedef struct TF_Device TF_Device;

/**
 * One of a kernel's variables. Once it has been locked or used, it stays locked until this is freed or the step ends.
 */
typedef struct TF_VariableInfo TF_VariableInfo;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The device that the kernel runs on. It lasts as long as the process.
 */
TF_CAPI_EXPORT struct TF_Device *TF_GetDevice(TF_OpKernelContext *_ctx);

/**
 * Hands an object to the session or the eager context, which frees it with `delete_func` when it is itself deleted. If the
 * name is taken, the object is freed at once, and the code is `TF_ALREADY_EXISTS`.
 */
TF_CAPI_EXPORT
void TF_CreatePluginResource(TF_OpKernelContext *ctx,
                             const char *container_name,
                             const char *plugin_resource_name,
                             void *plugin_resource,
                             void (*delete_func)(void *resource),
                             TF_Status *status);

/**
 * Writes the object of this name to `*result_plugin_resource`, or NULL on failure. If there is none, it is first made by
 * `create_func(create_func_args)`, once even if several threads ask. It belongs to the session or the eager context.
 */
TF_CAPI_EXPORT
void TF_LookupOrCreatePluginResource(TF_OpKernelContext *ctx,
                                     const char *container_name,
                                     const char *plugin_resource_name,
                                     void **result_plugin_resource,
                                     void *(*create_func)(void *args),
                                     void *create_func_args,
                                     void (*delete_func)(void *resource),
                                     TF_Status *status);

/**
 * The variable of an input, or NULL. Free it with `TF_DeleteVariableInfo`.
 */
TF_CAPI_EXPORT
struct TF_VariableInfo *TF_CreateVariableInfoFromContext(TF_OpKernelContext *ctx,
                                                         int index,
                                                         TF_Status *status);

/**
 * Locks variables of one context, in an order that cannot deadlock. One may be named several times.
 */
TF_CAPI_EXPORT void TF_LockVariableInfos(struct TF_VariableInfo **vars, int num_vars, TF_Status *status);

/**
 * Gives the variable new memory of the same type and shape, with arbitrary numbers, for the kernel to fill.
 */
TF_CAPI_EXPORT
void TF_AllocateTempForVariableInfo(TF_OpKernelContext *ctx,
                                    struct TF_VariableInfo *var_info,
                                    TF_Status *status);

/**
 * The variable's memory, which may be changed in place. Free it with `TF_DeleteTensor`.
 */
TF_CAPI_EXPORT TF_Tensor *TF_GetTensorFromVariableInfo(struct TF_VariableInfo *var_info, TF_Status *status);

/**
 * Frees it, and so lets go of its lock. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteVariableInfo(struct TF_VariableInfo *var_info);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORFLOW_C_EXPERIMENTAL_NEXT_PLUGGABLE_DEVICE_C_API_H_ */
