/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef MILLRACE_UNTRUSTED_H_
#define MILLRACE_UNTRUSTED_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Says whether sessions distrust their graphs. The ops of such a session may read the folder of the SavedModel that
 * it was loaded from, and use the folders of `Millrace_SessionOptionsAllowFolder`. Any other file, and any target but
 * this process, gives `TF_PERMISSION_DENIED`. With `MILLRACE_UNTRUSTED=1`, every session is so, whatever is set here.
 */
TF_CAPI_EXPORT void Millrace_SessionOptionsSetUntrusted(TF_SessionOptions *options, bool untrusted);

/**
 * Lets an untrusted session read all that is below `folder`, a path or a URI, and change it if `writable`. A local
 * folder must exist by the time that it is used. It does not itself make the session untrusted.
 */
TF_CAPI_EXPORT
void Millrace_SessionOptionsAllowFolder(TF_SessionOptions *options,
                                        const char *folder,
                                        bool writable,
                                        TF_Status *status);

/**
 * Says whether contexts distrust their ops and functions. Those may then use only the folders of
 * `Millrace_ContextOptionsAllowFolder`. Any other file, and joining a cluster, gives `TF_PERMISSION_DENIED`. With
 * `MILLRACE_UNTRUSTED=1`, every context is so, whatever is set here.
 */
TF_CAPI_EXPORT void Millrace_ContextOptionsSetUntrusted(TFE_ContextOptions *options, bool untrusted);

/**
 * Like `Millrace_SessionOptionsAllowFolder`, for contexts.
 */
TF_CAPI_EXPORT
void Millrace_ContextOptionsAllowFolder(TFE_ContextOptions *options,
                                        const char *folder,
                                        bool writable,
                                        TF_Status *status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MILLRACE_UNTRUSTED_H_ */
