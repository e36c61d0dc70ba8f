/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef MILLRACE_PARALLEL_DEVICE_H_
#define MILLRACE_PARALLEL_DEVICE_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Adds a custom device under a full name, such as "/job:localhost/replica:0/task:0/device:CUSTOM:0". An op or
 * function that is placed there runs on all of `components` at once, which are devices that the context has:
 * CPUs, devices of other tasks, or custom devices. If one fails, the others are cancelled and its error is reported.
 *
 * A handle on the device has a value for each component. The op `TPUReplicatedInput` makes one from as many
 * handles, and `TPUReplicatedOutput` takes it apart. Any other input goes to every component.
 */
TF_CAPI_EXPORT
void Millrace_RegisterParallelDevice(TFE_Context *ctx,
                                     const char *device_name,
                                     const char *const *components,
                                     int num_components,
                                     TF_Status *status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MILLRACE_PARALLEL_DEVICE_H_ */
