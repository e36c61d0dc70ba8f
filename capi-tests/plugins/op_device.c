/* Brings a device. */

#include "constant_op.h"

void SE_InitPlugin(SE_PlatformRegistrationParams *params, TF_Status *status) {
  (void)status;
  params->platform->type = "GPU";
}

void TF_InitKernel(void) { constant_op("OnDevice", "y: int32"); }
