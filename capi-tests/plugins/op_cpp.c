/* Calls tensorflow::OpRegistry::Global(), as the macros of the C++ API do. */

#include "constant_op.h"

void *_ZN10tensorflow10OpRegistry6GlobalEv(void);

__attribute__((constructor)) static void initialise(void) { _ZN10tensorflow10OpRegistry6GlobalEv(); }
