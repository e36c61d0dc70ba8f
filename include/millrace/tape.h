/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef MILLRACE_TAPE_H_
#define MILLRACE_TAPE_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/eager/c_api_experimental.h"

/**
 * A record of the ops that one thread runs with `TFE_Execute`, as far as they depend on what the tape
 * watches. Any thread may call its functions.
 */
typedef struct Millrace_Tape Millrace_Tape;

/**
 * A gradient that may be zero but for some rows. The caller frees each handle that is not NULL.
 */
typedef struct Millrace_TapeSlices {
  /**
   * A row for each index, or the whole gradient if `indices` is NULL. NULL if there is no gradient.
   */
  TFE_TensorHandle *values;
  /**
   * An integer vector of row numbers. Rows with the same number add up.
   */
  TFE_TensorHandle *indices;
  /**
   * The shape of the whole gradient, as an integer vector. NULL if `indices` is.
   */
  TFE_TensorHandle *dense_shape;
} Millrace_TapeSlices;

/**
 * What a custom gradient is given. All of it is borrowed until the callback returns.
 */
typedef struct Millrace_TapeBackward {
  /**
   * The tape's context, in which to run the ops of the gradient.
   */
  TFE_Context *ctx;
  /**
   * The name of the op or function. NULL for a region.
   */
  const char *op_name;
  /**
   * Its attributes, for `TFE_OpAddAttrs` or `TFE_OpAttrsSerialize`. NULL for a region.
   */
  const TFE_OpAttrs *attrs;
  /**
   * The inputs of the op or region, with lists flattened.
   */
  TFE_TensorHandle *const *inputs;
  /**
   * For each input, whether its gradient is needed.
   */
  const bool *wanted;
  /**
   * The length of `inputs` and `wanted`.
   */
  int num_inputs;
  /**
   * The outputs of the op or region.
   */
  TFE_TensorHandle *const *outputs;
  /**
   * The dense gradient of each output, or NULL where it is zero. At least one is not NULL.
   */
  TFE_TensorHandle *const *output_gradients;
  /**
   * The length of `outputs` and `output_gradients`.
   */
  int num_outputs;
} Millrace_TapeBackward;

/**
 * A custom gradient. `input_gradients` has a NULL for each input, to be replaced with a handle of that
 * input's type and shape, which the tape takes over; `TFE_TensorHandleCopySharingTensor` makes one from a
 * borrowed handle. An error in `status` ends the call that asked for gradients.
 */
typedef void (*Millrace_TapeBackwardFunc)(void *data,
                                          const struct Millrace_TapeBackward *call,
                                          TFE_TensorHandle **input_gradients,
                                          TF_Status *status);

/**
 * Frees the `data` of a custom gradient. It runs exactly once, as soon as the callback cannot be called any
 * more, also if the function that was given it fails. It may be NULL.
 */
typedef void (*Millrace_TapeDeleter)(void *data);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Makes a tape, which at once records the calling thread. A `persistent` tape can give gradients many times.
 * Any other gives them once, and meanwhile frees each saved tensor as soon as it can. Tapes nest: each records
 * the ops by which the others compute gradients. Free it with `Millrace_DeleteTape`. Returns NULL on failure.
 */
TF_CAPI_EXPORT struct Millrace_Tape *Millrace_NewTape(TFE_Context *ctx, bool persistent, TF_Status *status);

/**
 * Frees a tape and what it has saved. Once its context is deleted, this is all that may be done with it.
 * NULL is ignored.
 */
TF_CAPI_EXPORT void Millrace_DeleteTape(struct Millrace_Tape *tape);

/**
 * Watches a tensor, or the variable that a resource handle stands for, through whichever handle it is then
 * read. A tensor that is not real, complex or a list is accepted, and never gets a gradient.
 */
TF_CAPI_EXPORT void Millrace_TapeWatch(struct Millrace_Tape *tape, TFE_TensorHandle *h, TF_Status *status);

/**
 * Stops watching a tensor or variable, which may be the output of a recorded op. Its trace is freed, back to
 * the tensors that other recorded ops use or that the caller still has handles to.
 */
TF_CAPI_EXPORT void Millrace_TapeUnwatch(struct Millrace_Tape *tape, TFE_TensorHandle *h, TF_Status *status);

/**
 * Whether the tape is recording this thread, and watches one of `inputs` whose type can have a gradient.
 */
TF_CAPI_EXPORT
bool Millrace_TapeWouldRecord(struct Millrace_Tape *tape,
                              TFE_TensorHandle *const *inputs,
                              int num_inputs,
                              TF_Status *status);

/**
 * Stops recording. To the tape, the results of the ops that follow are constants.
 */
TF_CAPI_EXPORT void Millrace_TapePause(struct Millrace_Tape *tape);

/**
 * Records the calling thread, and no other, from now on.
 */
TF_CAPI_EXPORT void Millrace_TapeResume(struct Millrace_Tape *tape);

/**
 * Fills `gradients` with, for each source, the gradient of the sum of `targets`, or NULL if they do not depend
 * on it. The caller frees them. `output_gradients` has the gradient of each target; NULL, for one or for the
 * whole array, means ones. On failure `gradients` is all NULL.
 *
 * An op without a gradient rule is an error only if a gradient reaches it. Asking a tape that is not
 * persistent again gives `TF_FAILED_PRECONDITION`.
 */
TF_CAPI_EXPORT
void Millrace_TapeGradient(struct Millrace_Tape *tape,
                           TFE_TensorHandle *const *targets,
                           int num_targets,
                           TFE_TensorHandle *const *output_gradients,
                           TFE_TensorHandle *const *sources,
                           int num_sources,
                           TFE_TensorHandle **gradients,
                           TF_Status *status);

/**
 * Like `Millrace_TapeGradient`, but a gradient that comes only from gathers stays as row slices, so that it does
 * not cost the size of its table.
 */
TF_CAPI_EXPORT
void Millrace_TapeGradientSlices(struct Millrace_Tape *tape,
                                 TFE_TensorHandle *const *targets,
                                 int num_targets,
                                 TFE_TensorHandle *const *output_gradients,
                                 TFE_TensorHandle *const *sources,
                                 int num_sources,
                                 struct Millrace_TapeSlices *gradients,
                                 TF_Status *status);

/**
 * Records that `outputs` were computed from `inputs`, and that `backward` gives the gradient of that. It takes the
 * place of what was recorded for `outputs`, but not for ops that have used them already, so call it first. It works on
 * a paused tape too. Variables that the region reads belong among its inputs, and no output may be an input. If no
 * input is watched, nothing is recorded.
 */
TF_CAPI_EXPORT
void Millrace_TapeRecordRegion(struct Millrace_Tape *tape,
                               TFE_TensorHandle *const *inputs,
                               int num_inputs,
                               TFE_TensorHandle *const *outputs,
                               int num_outputs,
                               Millrace_TapeBackwardFunc backward,
                               void *data,
                               Millrace_TapeDeleter deleter,
                               TF_Status *status);

/**
 * Makes `backward` the gradient of each op or function of this name that the tape records from now on. With a
 * NULL `backward`, the built-in rule applies again.
 */
TF_CAPI_EXPORT
void Millrace_TapeSetOpGradient(struct Millrace_Tape *tape,
                                const char *op_or_function_name,
                                Millrace_TapeBackwardFunc backward,
                                void *data,
                                Millrace_TapeDeleter deleter,
                                TF_Status *status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MILLRACE_TAPE_H_ */
