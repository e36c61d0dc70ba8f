/* An optimiser plugin that leaves everything to a function of the test. */

#include "tensorflow/c/experimental/grappler/grappler.h"

void (*describe_optimizer)(TP_OptimizerRegistrationParams *, TF_Status *);

void TF_InitGraph(TP_OptimizerRegistrationParams *params, TF_Status *status) { describe_optimizer(params, status); }
