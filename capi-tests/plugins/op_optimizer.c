/* Registers an op in each entry point, and then fails as an optimiser. */

#include "constant_op.h"
#include "tensorflow/c/experimental/grappler/grappler.h"

void TF_InitKernel(void) { constant_op("WithKernels", "y: int32"); }

void TF_InitGraph(TP_OptimizerRegistrationParams *params, TF_Status *status) {
  (void)params;
  constant_op("WithOptimizer", "y: int32");
  TF_SetStatus(status, TF_ABORTED, "no ideas");
}
