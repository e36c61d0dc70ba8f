/* Makes the library commit the fault that the argument names, to show that valgrind reports it. */

#include "../eager_check.h"

static void keep(void *data, size_t length, void *argument) { (void)data, (void)length, (void)argument; }

int main(int argc, char **argv) {
  CHECK(argc == 2);
  status = TF_NewStatus();
  TFE_Context *context = new_context();
  enum { FLOATS = 64, BYTES = FLOATS * sizeof(float) };
  size_t size = BYTES - (strcmp(argv[1], "overrun") ? 0 : sizeof(float));
  void *lent;
  CHECK(!posix_memalign(&lent, TF_TensorDefaultAlignment(), size));
  memset(lent, 0, size);
  TFE_TensorHandle *x = wrap(TF_NewTensor(TF_FLOAT, (int64_t[]){FLOATS}, 1, lent, BYTES, keep, NULL));
  if (!strcmp(argv[1], "freed")) free(lent), lent = NULL;
  TFE_DeleteTensorHandle(run(new_op(context, "Tanh", x, NULL)));
  for (int i = 0; i < 10 && !strcmp(argv[1], "leak"); i++) int_scalar(i);
  TFE_DeleteTensorHandle(x);
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
  free(lent);
  return 0;
}
