/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef MILLRACE_COORDINATION_H_
#define MILLRACE_COORDINATION_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Asks the coordination service about a task, such as "/job:worker/replica:0/task:1". `state` becomes the error that
 * the task reported, or `TF_UNAVAILABLE` if its heartbeats have stopped, or else `TF_OK`.
 */
TF_CAPI_EXPORT void Millrace_GetTaskState(TFE_Context *ctx, const char *task, TF_Status *state, TF_Status *status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MILLRACE_COORDINATION_H_ */
