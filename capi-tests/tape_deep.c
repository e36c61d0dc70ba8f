/* A trace of a million ops is differentiated, unwatched and deleted on a small stack. */

#include <pthread.h>

#include "tape_check.h"

enum { OPS = 1000000, STACK_BYTES = 256 << 10 };

static void *long_chain(void *unused) {
  status = TF_NewStatus();
  context = new_context();
  Handle x = number(3), y = TFE_TensorHandleCopySharingTensor(x, status);
  Millrace_Tape *tapes[] = {tape_on(x, false), tape_on(x, false), tape_on(x, false)};
  for (int i = 0; i <= OPS; i++) {
    Handle next = run(new_op(context, "Neg", y, NULL));
    TFE_DeleteTensorHandle(y);
    y = next;
  }
  Millrace_DeleteTape(tapes[0]);
  Millrace_TapeUnwatch(tapes[1], keep(y), status);
  CHECK_OK(status);
  Millrace_DeleteTape(tapes[1]);
  CHECK_FLOATS(gradient(tapes[2], y, x), -1);
  Millrace_DeleteTape(tapes[2]);
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
  return unused;
}

int main(void) {
  pthread_attr_t attributes;
  pthread_t thread;
  CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, STACK_BYTES));
  CHECK(!pthread_create(&thread, &attributes, long_chain, NULL) && !pthread_join(thread, NULL));
  return 0;
}
