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

/**
 * The way to the coordination service, or NULL if the kernel's task has none. It belongs to the session or the eager
 * context.
 */
TF_CAPI_EXPORT TF_CoordinationServiceAgent *TF_GetCoordinationServiceAgent(TF_OpKernelContext *ctx);

/**
 * Whether the agent can be used: it is not NULL, and its task has not left the cluster.
 */
TF_CAPI_EXPORT bool TF_CoordinationServiceIsInitialized(TF_CoordinationServiceAgent *agent);

/**
 * Stores a value under a key, for all tasks. A key that has one gives `TF_ALREADY_EXISTS`.
 */
TF_CAPI_EXPORT
void TF_CoordinationServiceInsertKeyValue(const char *key,
                                          int64_t key_size,
                                          const char *value,
                                          int64_t value_size,
                                          TF_CoordinationServiceAgent *agent,
                                          TF_Status *status);

/**
 * Waits until a key has a value or a task fails. Free the value with `TF_DeleteBuffer`. Returns NULL on failure.
 */
TF_CAPI_EXPORT
TF_Buffer *TF_CoordinationServiceGetKeyValue(const char *key,
                                             int64_t key_size,
                                             TF_CoordinationServiceAgent *agent,
                                             TF_Status *status);

/**
 * Like `TF_CoordinationServiceGetKeyValue`, but gives `TF_DEADLINE_EXCEEDED` after `timeout_seconds`, which must be
 * positive.
 */
TF_CAPI_EXPORT
TF_Buffer *TF_CoordinationServiceGetKeyValueWithTimeout(const char *key,
                                                        int64_t key_size,
                                                        int64_t timeout_seconds,
                                                        TF_CoordinationServiceAgent *agent,
                                                        TF_Status *status);

/**
 * Like `TF_CoordinationServiceGetKeyValue`, but gives `TF_NOT_FOUND` instead of waiting.
 */
TF_CAPI_EXPORT
TF_Buffer *TF_CoordinationServiceTryGetKeyValue(const char *key,
                                                int64_t key_size,
                                                TF_CoordinationServiceAgent *agent,
                                                TF_Status *status);

/**
 * Deletes a key, and every key that starts with it and a slash.
 */
TF_CAPI_EXPORT
void TF_CoordinationServiceDeleteKeyValue(const char *key,
                                          int64_t key_size,
                                          TF_CoordinationServiceAgent *agent,
                                          TF_Status *status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORFLOW_C_EXPERIMENTAL_NEXT_PLUGGABLE_DEVICE_C_API_H_ */
