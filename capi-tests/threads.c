/* Sessions run from many threads at once, keep to their thread count, and free lent memory on the caller's thread. */

#include "model.h"
#include "process.h"

enum { CALLERS = 6, ROUNDS = 50, SMALL_STACK = 256 << 10, SIDE = 384 };

static pthread_t main_thread;
static int releases;

static void release(void *data, size_t len, void *arg) {
  (void)len, (void)arg;
  CHECK(pthread_equal(pthread_self(), main_thread));
  free(data);
  releases++;
}

/* Squares a matrix large enough to share out, and returns how many threads the process then has. */
static int threads_after_a_product(char limit, TF_Status *status) {
  /* A ConfigProto: intra_op_parallelism_threads = limit, inter_op_parallelism_threads = 1. */
  const char config[] = {0x10, limit, 0x28, 1};
  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_SetConfig(options, config, sizeof config, status);
  CHECK_OK(status);
  Model model = {.graph = TF_NewGraph()};
  model.session = TF_NewSession(model.graph, options, status);
  TF_DeleteSessionOptions(options);
  TF_Output x = add_placeholder(model, "x", status), square = add_binary(model, "MatMul", "square", x, x, status);

  size_t size = SIDE * SIDE * sizeof(float);
  float *ones = aligned_alloc(TF_TensorDefaultAlignment(), size);
  for (int i = 0; i < SIDE * SIDE; i++) ones[i] = 1;
  releases = 0;
  TF_Tensor *lent = TF_NewTensor(TF_FLOAT, (int64_t[]){SIDE, SIDE}, 2, ones, size, release, NULL);
  TF_Tensor *result = run(model.session, x, lent, square, status);
  CHECK_OK(status);
  CHECK_EQ(releases, 1);
  for (int i = 0; i < SIDE * SIDE; i++) CHECK(((float *)TF_TensorData(result))[i] == SIDE);
  TF_DeleteTensor(result);

  int threads = thread_count();
  unload(model);
  return threads;
}

static void *call(void *shared) {
  Model model = *(Model *)shared;
  TF_Status *status = TF_NewStatus();
  Model own = load(FUNCTIONS, status);
  CHECK_OK(status);
  for (int round = 0; round < ROUNDS; round++) {
    CHECK_SIGNATURE(model, NESTED, POSITIVE);
    CHECK_SIGNATURE(model, LOOP, NEGATIVE);
    CHECK_SIGNATURE(model, BRANCH, NEGATIVE);
    CHECK_SIGNATURE(model, COUNT, POSITIVE);
    CHECK_SIGNATURE(own, BRANCH, POSITIVE);
  }
  unload(own);
  TF_DeleteStatus(status);
  return NULL;
}

static void concurrent_runs(TF_Status *status) {
  Model model = load(FUNCTIONS, status);
  CHECK_OK(status);
  pthread_attr_t attributes;
  CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, SMALL_STACK));
  pthread_t callers[CALLERS];
  for (int i = 0; i < CALLERS; i++) CHECK(!pthread_create(&callers[i], &attributes, call, &model));

  /* Meanwhile the graph grows. */
  TF_Output x = add_placeholder(model, "added", status);
  for (int round = 0; round < ROUNDS; round++) {
    char name[32];
    snprintf(name, sizeof name, "added_%d", round);
    check_run(model.session, x, POSITIVE, add_binary(model, "AddV2", name, x, x, status), COUNT_OF_POSITIVE);
  }
  for (int i = 0; i < CALLERS; i++) CHECK(!pthread_join(callers[i], NULL));

  /* No update of the variable, which was saved as 10, is lost. */
  const float calls = 10 + CALLERS * ROUNDS, scaled[] = {calls / 2, -calls, 2 * calls};
  check_run(model.session, named(model, SCALE_INPUT), POSITIVE, named(model, SCALE_OUTPUT), scaled);
  unload(model);
}

int main(void) {
  TF_Status *status = TF_NewStatus();
  main_thread = pthread_self();
  /* The caller's thread is one of those that work. */
  int before = thread_count();
  CHECK_EQ(threads_after_a_product(1, status), before);
  CHECK_EQ(threads_after_a_product(3, status), before + 2);
  concurrent_runs(status);
  TF_DeleteStatus(status);
  return 0;
}
