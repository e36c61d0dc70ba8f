/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef MILLRACE_SAVED_MODEL_H_
#define MILLRACE_SAVED_MODEL_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/c_api.h"

/**
 * What `Millrace_SaveModel` adds to a model. The functions that fill it in copy their arguments, and
 * note operations by name. A mistake in one of them is reported when the options are used.
 */
typedef struct Millrace_SaveOptions Millrace_SaveOptions;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Makes options that add nothing. Free them with `Millrace_DeleteSaveOptions`.
 */
TF_CAPI_EXPORT struct Millrace_SaveOptions *Millrace_NewSaveOptions(void);

/**
 * Frees options. NULL is ignored.
 */
TF_CAPI_EXPORT void Millrace_DeleteSaveOptions(struct Millrace_SaveOptions *options);

/**
 * Adds a tag. Without any, a loaded model keeps its tags and another gets "serve".
 */
TF_CAPI_EXPORT void Millrace_SaveOptionsAddTag(struct Millrace_SaveOptions *options, const char *tag);

/**
 * Makes `tensor` the input `name` of a signature, such as "serving_default". The signature takes the
 * place of a loaded one of its name. A model that is given signatures is saved without its Python
 * objects, since `tf.saved_model.load` would show only theirs.
 */
TF_CAPI_EXPORT
void Millrace_SaveOptionsAddInput(struct Millrace_SaveOptions *options,
                                  const char *signature,
                                  const char *name,
                                  TF_Output tensor);

/**
 * Like `Millrace_SaveOptionsAddInput`, for an output. A signature needs at least one.
 */
TF_CAPI_EXPORT
void Millrace_SaveOptionsAddOutput(struct Millrace_SaveOptions *options,
                                   const char *signature,
                                   const char *name,
                                   TF_Output tensor);

/**
 * Has the file at `path` copied into the model when it is saved. A loader feeds the copy's path to the
 * string `tensor` while it runs the init ops.
 */
TF_CAPI_EXPORT
void Millrace_SaveOptionsAddAsset(struct Millrace_SaveOptions *options,
                                  TF_Output tensor,
                                  const char *path);

/**
 * Adds an operation that a loader runs once it has restored the variables, such as one that fills a
 * table. It should not be the variables' initialiser, which would undo the restoring.
 */
TF_CAPI_EXPORT void Millrace_SaveOptionsAddInitOp(struct Millrace_SaveOptions *options, const TF_Operation *oper);

/**
 * Whether to leave out the operations that were added to the graph, such as gradients and an optimiser's
 * variables, unless a signature, asset or init op needs them. Loaded ones always stay. The default is false.
 */
TF_CAPI_EXPORT void Millrace_SaveOptionsSetPrune(struct Millrace_SaveOptions *options, bool prune);

/**
 * Writes the session's graph, signatures, assets, variables and mutable tables as a SavedModel in
 * `export_dir`, a path or URI. `options` may be NULL. A session that was loaded does not need its source
 * any more, and may be saved over it. Every variable must have a value.
 *
 * After a failure, a kill or a full disk, `export_dir` holds the old model or the new one, whole. Other
 * files in it are kept. `TF_FAILED_PRECONDITION` refuses a folder that has files but no model, and a
 * different model where folders cannot be exchanged, as in an object store.
 *
 * Other threads may go on running the session; each variable is saved as it was at one moment.
 */
TF_CAPI_EXPORT
void Millrace_SaveModel(TF_Session *session,
                        const char *export_dir,
                        const struct Millrace_SaveOptions *options,
                        TF_Status *status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MILLRACE_SAVED_MODEL_H_ */
