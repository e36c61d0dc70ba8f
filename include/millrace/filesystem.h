/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef MILLRACE_FILESYSTEM_H_
#define MILLRACE_FILESYSTEM_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/experimental/filesystem/filesystem_interface.h"

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Does what `TF_RegisterFilesystemPlugin` does, for a plugin that is part of the program and has filled `info`.
 * Whatever the outcome, what `info` points to is freed and `info` is set to zeros.
 */
TF_CAPI_EXPORT void Millrace_RegisterFilesystem(TF_FilesystemPluginInfo *info, TF_Status *status);

/**
 * Fills `info` as a plugin's `TF_InitPlugin` would, with the local file system under `scheme`. Pass it to
 * `Millrace_RegisterFilesystem`, perhaps after replacing some functions, or call them yourself and free it all with
 * `plugin_memory_free`. Called directly, the functions also take the URIs of every registered scheme.
 */
TF_CAPI_EXPORT void Millrace_InitLocalFilesystem(const char *scheme, TF_FilesystemPluginInfo *info, TF_Status *status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MILLRACE_FILESYSTEM_H_ */
