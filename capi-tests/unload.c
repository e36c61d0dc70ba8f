/* The library is loaded, used and unloaded again and again, also under threads that have used it.
 *
 * This program is not linked against it. */

#include <dlfcn.h>

#include "process.h"

enum { ROUNDS = 200, SIDE = 256, SLACK = 16 << 10 };

static void *library;

static void (*find(const char *name))(void) {
  void (*function)(void);
  if (!(*(void **)&function = dlsym(library, name))) FAIL("%s", dlerror());
  return function;
}

#define CALL(name) ((__typeof__(name) *)find(#name))

static TF_Output finish(TF_OperationDescription *desc, TF_Status *status) {
  return (TF_Output){CALL(TF_FinishOperation)(desc, status), 0};
}

static void multiply_on_two_threads(void) {
  TF_Status *status = CALL(TF_NewStatus)();
  TF_Graph *graph = CALL(TF_NewGraph)();
  TF_OperationDescription *desc = CALL(TF_NewOperation)(graph, "Placeholder", "x");
  CALL(TF_SetAttrType)(desc, "dtype", TF_FLOAT);
  TF_Output x = finish(desc, status);
  desc = CALL(TF_NewOperation)(graph, "MatMul", "y");
  for (int i = 0; i < 2; i++) CALL(TF_AddInput)(desc, x);
  TF_Output y = finish(desc, status);
  TF_SessionOptions *options = CALL(TF_NewSessionOptions)();
  CALL(TF_SetConfig)(options, "\x10\x02", 2, status);
  TF_Session *session = CALL(TF_NewSession)(graph, options, status);

  TF_Tensor *ones = CALL(TF_AllocateTensor)(TF_FLOAT, (int64_t[]){SIDE, SIDE}, 2, SIDE * SIDE * sizeof(float)), *square;
  float *cells = CALL(TF_TensorData)(ones);
  for (int i = 0; i < SIDE * SIDE; i++) cells[i] = 1;
  CALL(TF_SessionRun)(session, NULL, &x, &ones, 1, &y, &square, 1, NULL, 0, NULL, status);
  CHECK(square && *(float *)CALL(TF_TensorData)(square) == SIDE);

  CALL(TF_DeleteTensor)(ones);
  CALL(TF_DeleteTensor)(square);
  CALL(TF_DeleteSession)(session, status);
  CALL(TF_DeleteSessionOptions)(options);
  CALL(TF_DeleteGraph)(graph);
  CALL(TF_DeleteStatus)(status);
}

static pthread_barrier_t meeting;

/* Its thread-local destructors run after the dlclose. */
static void *outlast_the_library(void *unused) {
  multiply_on_two_threads();
  for (int i = 0; i < 2; i++) pthread_barrier_wait(&meeting);
  return unused;
}

static void do_nothing(void) {}

int main(int argc, char **argv) {
  (void)argc;
  restart_without_malloc_cache(argv);
  CHECK(!dlopen("libtensorflow.so.2", RTLD_NOW | RTLD_NOLOAD));
  CHECK(!pthread_barrier_init(&meeting, NULL, 2));
  int descriptors = descriptor_count();
  long before = 0;
  for (int round = -10; round < ROUNDS; round++) {
    if (round == 0) before = bytes_in_use();
    if (!(library = dlopen("libtensorflow.so.2", RTLD_NOW | (round % 2 ? RTLD_GLOBAL : RTLD_LOCAL)))) FAIL("%s", dlerror());
    pthread_t thread = start_thread(outlast_the_library, NULL);
    pthread_barrier_wait(&meeting);
    CHECK(!dlclose(library));
    pthread_barrier_wait(&meeting);
    join_thread(thread);
  }
  long growth = bytes_in_use() - before;
  if (growth > SLACK) FAIL("%d rounds left %ld more bytes in use", ROUNDS, growth);
  EVENTUALLY(thread_count() == 1);
  CHECK_EQ(descriptor_count(), descriptors);
  /* No fork handler points into unmapped code. */
  IN_CHILD(do_nothing);
  return 0;
}
