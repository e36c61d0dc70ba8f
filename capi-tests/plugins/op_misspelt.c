/* Its entry point registers an op with a bad spec. */

#include "constant_op.h"

__attribute__((constructor)) static void initialise(void) { constant_op("BeforeMisspelt", "y: int32"); }

void TF_InitKernel(void) {
  constant_op("Misspelt", "y int32");
  constant_op("AfterMisspelt", "y: int32");
}
