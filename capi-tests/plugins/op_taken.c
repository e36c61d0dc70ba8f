/* Its second op is TensorFlow's. */

#include "constant_op.h"

__attribute__((constructor)) static void initialise(void) {
  constant_op("BeforeTaken", "y: int32");
  constant_op("Rank", "y: int32");
}
