/* Registers an op in each of the two ways. */

#include "constant_op.h"

__attribute__((constructor)) static void initialise(void) { constant_op("Early", "y: int32"); }

void TF_InitKernel(void) { constant_op("Entered", "y: int32"); }
