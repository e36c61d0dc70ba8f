/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef MILLRACE_MODEL_H_
#define MILLRACE_MODEL_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

/**
 * One way to run a model: its named inputs and outputs, each in the order of their names, as `strcmp` gives
 * it. It belongs to the session, and any number of threads may read it.
 */
typedef struct Millrace_Signature Millrace_Signature;

/**
 * One file of a SavedModel, in memory.
 */
typedef struct Millrace_File {
  /**
   * Its name within the model's folder, such as "saved_model.pb" or "variables/variables.index".
   */
  const char *name;
  /**
   * Its contents.
   */
  const void *data;
  /**
   * The number of bytes.
   */
  size_t length;
} Millrace_File;

/**
 * An input or output of a signature. It and all that it points to belong to the session. Later versions may
 * add fields at the end.
 *
 * A sparse tensor "x" appears as "x/dense_shape", "x/indices" and "x/values", and another composite tensor as
 * "x/0", "x/1" and so on.
 */
typedef struct Millrace_TensorInfo {
  /**
   * What the signature calls it.
   */
  const char *name;
  /**
   * Where it is in the session's graph, for `TF_SessionRun`.
   */
  TF_Output tensor;
  /**
   * The type of its elements.
   */
  TF_DataType dtype;
  /**
   * Its rank, or -1 if that is unknown.
   */
  int num_dims;
  /**
   * Its sizes, with -1 for an unknown one.
   */
  const int64_t *dims;
  /**
   * Whether it is an input with a default, which a run may leave out.
   */
  bool is_optional;
} Millrace_TensorInfo;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Sets the most threads that share a run, the caller's included; 0 restores the default. This is the
 * `intra_op_parallelism_threads` of the configuration, so call it after `TF_SetConfig`, which replaces that.
 */
TF_CAPI_EXPORT void Millrace_SessionOptionsSetThreads(TF_SessionOptions *options, int threads, TF_Status *status);

/**
 * Like `Millrace_SessionOptionsSetThreads`, for an eager context. Call it after `TFE_ContextOptionsSetConfig`.
 */
TF_CAPI_EXPORT void Millrace_ContextOptionsSetThreads(TFE_ContextOptions *options, int threads, TF_Status *status);

/**
 * Loads the SavedModel in `export_dir`, a path or URI, as `TF_LoadSessionFromSavedModel` does, into a graph
 * that the session owns. No tags stand for the tag "serve", and `options` may be NULL. Free the session with
 * `TF_DeleteSession`. Returns NULL on failure.
 */
TF_CAPI_EXPORT
TF_Session *Millrace_LoadModel(const char *export_dir,
                               const char *const *tags,
                               int tags_len,
                               const TF_SessionOptions *options,
                               TF_Status *status);

/**
 * Like `Millrace_LoadModel`, for a model whose files are in memory. They are copied, and the caller may free
 * them when this returns. No disk is used. The model's ops find its assets in `ram://`, for as long as the
 * session lives, so it cannot have a remote target.
 */
TF_CAPI_EXPORT
TF_Session *Millrace_LoadModelFromMemory(const struct Millrace_File *files,
                                         int nfiles,
                                         const char *const *tags,
                                         int tags_len,
                                         const TF_SessionOptions *options,
                                         TF_Status *status);

/**
 * The graph that a session runs, which is valid as long as the session is. Do not delete it for this call.
 */
TF_CAPI_EXPORT TF_Graph *Millrace_SessionGraph(TF_Session *session);

/**
 * Runs a signature of the session's model; NULL stands for "serving_default", or else for the only one.
 * Inputs and outputs are named in any order, and only the outputs that are named are computed. Where an array
 * of names is NULL, the values are all of the signature's, in its order.
 *
 * Each input must have the type and shape that the signature states, and must be given unless it has a
 * default. Otherwise the status is `TF_INVALID_ARGUMENT`, and says what is expected.
 *
 * The rest is as in `TF_SessionRun`: any number of threads may call it at once, the inputs stay the caller's,
 * and each of `output_values` is a new tensor to free with `TF_DeleteTensor`, or NULL after a failure.
 */
TF_CAPI_EXPORT
void Millrace_RunSignature(TF_Session *session,
                           const char *signature,
                           const char *const *input_names,
                           TF_Tensor *const *input_values,
                           int ninputs,
                           const char *const *output_names,
                           TF_Tensor **output_values,
                           int noutputs,
                           TF_Status *status);

/**
 * Makes the plan that `Millrace_RunSignature` needs for these names and for inputs of these types and shapes,
 * so that the first run does not have to. The inputs' elements are not used. Nothing runs and no variable
 * changes, but ops without a kernel are reported.
 *
 * Call it for each set of shapes that matters; the 16 most recently used keep their plans. A remote session
 * gives `TF_UNIMPLEMENTED`.
 */
TF_CAPI_EXPORT
void Millrace_PrepareSignature(TF_Session *session,
                               const char *signature,
                               const char *const *input_names,
                               TF_Tensor *const *input_values,
                               int ninputs,
                               const char *const *output_names,
                               int noutputs,
                               TF_Status *status);

/**
 * Like `Millrace_PrepareSignature`, for a `TF_SessionRun` with these arguments in this order.
 */
TF_CAPI_EXPORT
void Millrace_PrepareRun(TF_Session *session,
                         const TF_Output *inputs,
                         TF_Tensor *const *input_values,
                         int ninputs,
                         const TF_Output *outputs,
                         int noutputs,
                         const TF_Operation *const *target_opers,
                         int ntargets,
                         TF_Status *status);

/**
 * How many signatures the session's model has. It may have been loaded by any function, including
 * `TF_LoadSessionFromSavedModel`. A signature that names tensors which the graph lacks is not counted.
 */
TF_CAPI_EXPORT int Millrace_SessionNumSignatures(TF_Session *session);

/**
 * A signature by its place in the order of names, or NULL if there are not so many.
 */
TF_CAPI_EXPORT const struct Millrace_Signature *Millrace_SessionSignature(TF_Session *session, int index);

/**
 * The signature called `name`. NULL stands for "serving_default", or else for the model's only signature. If
 * there is none, returns NULL and sets `TF_NOT_FOUND`, with the names that there are.
 */
TF_CAPI_EXPORT
const struct Millrace_Signature *Millrace_SessionSignatureByName(TF_Session *session,
                                                                 const char *name,
                                                                 TF_Status *status);

/**
 * The signature's name, which it owns.
 */
TF_CAPI_EXPORT const char *Millrace_SignatureName(const struct Millrace_Signature *signature);

/**
 * How many inputs the signature has.
 */
TF_CAPI_EXPORT int Millrace_SignatureNumInputs(const struct Millrace_Signature *signature);

/**
 * An input by its place, or NULL if there are not so many.
 */
TF_CAPI_EXPORT
const struct Millrace_TensorInfo *Millrace_SignatureInput(const struct Millrace_Signature *signature,
                                                          int index);

/**
 * How many outputs the signature has.
 */
TF_CAPI_EXPORT int Millrace_SignatureNumOutputs(const struct Millrace_Signature *signature);

/**
 * An output by its place, or NULL if there are not so many.
 */
TF_CAPI_EXPORT
const struct Millrace_TensorInfo *Millrace_SignatureOutput(const struct Millrace_Signature *signature,
                                                           int index);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MILLRACE_MODEL_H_ */
