/* Has only a static initialiser. */

#include "constant_op.h"

__attribute__((constructor)) static void initialise(void) { constant_op("Static", "y: int32"); }
