/* Every public struct, enum value and size macro is as in TensorFlow's headers, whose figures are in layouts/. */

#include <stddef.h>

#include "check.h"
#include "layouts/headers.h"

#define SIZE(type, size, alignment) \
  CHECK_EQ(sizeof(type), size);     \
  CHECK_EQ(_Alignof(type), alignment);
#define FIELD(type, name, offset, size)   \
  CHECK_EQ(offsetof(type, name), offset); \
  CHECK_EQ(sizeof(((type *)0)->name), size);
#define VALUE(name, value) CHECK_EQ(name, value);

int main(void) {
#include "layouts/figures.h"
  return 0;
}
