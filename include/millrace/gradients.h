/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef MILLRACE_GRADIENTS_H_
#define MILLRACE_GRADIENTS_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/c_api.h"

/**
 * A gradient in a graph: whole, row slices, or none. What it lacks has a NULL operation.
 */
typedef struct Millrace_GraphGradient {
  /**
   * The whole gradient, or one row for each of `indices`.
   */
  TF_Output values;
  /**
   * For row slices, a vector of row numbers. Rows with the same number add up, and all others
   * are zero.
   */
  TF_Output indices;
  /**
   * For row slices, the shape of the whole gradient.
   */
  TF_Output shape;
} Millrace_GraphGradient;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Like `TF_AddGradientsWithPrefix`, but the gradient of a tensor or variable from which rows are
 * gathered stays those rows, so that it does not cost the size of the table.
 */
TF_CAPI_EXPORT
void Millrace_AddGradients(TF_Graph *g,
                           const char *prefix,
                           const TF_Output *y,
                           int ny,
                           const TF_Output *x,
                           int nx,
                           const TF_Output *dx,
                           TF_Status *status,
                           struct Millrace_GraphGradient *dy);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MILLRACE_GRADIENTS_H_ */
