/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef MILLRACE_MILLRACE_H_
#define MILLRACE_MILLRACE_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Millrace's own version, such as "0.1.0". The string is static.
 */
TF_CAPI_EXPORT const char *Millrace_Version(void);

/**
 * Limits the memory that the library holds in this process, for all sessions and contexts together. A call that
 * would pass the limit fails with `TF_RESOURCE_EXHAUSTED`. Zero removes the limit. It may be changed at any time,
 * and takes the place of the variable `MILLRACE_MEMORY_BUDGET`.
 */
TF_CAPI_EXPORT void Millrace_SetMemoryBudget(size_t bytes);

/**
 * The bytes that count against the memory budget now, whether or not one is set: those of tensors and of other large
 * blocks, and those of the long strings that were made while one was set.
 */
TF_CAPI_EXPORT size_t Millrace_MemoryInUse(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MILLRACE_MILLRACE_H_ */
