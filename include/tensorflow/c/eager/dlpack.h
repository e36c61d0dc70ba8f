/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef TENSORFLOW_C_EAGER_DLPACK_H_
#define TENSORFLOW_C_EAGER_DLPACK_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Waits for the value, and returns a `DLManagedTensor` that shares its elements and outlives the handle. Its
 * deleter frees it. Returns NULL on failure, such as a type that DLPack lacks.
 */
TF_CAPI_EXPORT void *TFE_HandleToDLPack(TFE_TensorHandle *h, TF_Status *status);

/**
 * Takes over a `DLManagedTensor`, and returns a handle on the first CPU that shares its elements. They must be
 * in a CPU's memory, dense, row-major and aligned for their type. Otherwise the result is NULL, and `dlm` is
 * still the caller's.
 */
TF_CAPI_EXPORT TFE_TensorHandle *TFE_HandleFromDLPack(void *dlm, TF_Status *status, TFE_Context *ctx);

/**
 * Calls the deleter of a `DLManagedTensor`, if it has one. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_CallDLManagedTensorDeleter(void *dlm_ptr);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORFLOW_C_EAGER_DLPACK_H_ */
