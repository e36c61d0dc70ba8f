/* Memory levels off over many loads, over runs that fail, and over shapes that never repeat. */

#include "models/answers.h"
#include "workloads.h"

#define FUNCTIONS "capi-tests/models/functions"

static TF_Graph *graph;
static TF_Session *session;
static TFE_Context *context;

static TF_Output named(const char *name) { return out(TF_GraphOperationByName(graph, name), 0); }

static void load(const char *folder, const char *tag) {
  graph = TF_NewGraph();
  TF_SessionOptions *options = TF_NewSessionOptions();
  session = TF_LoadSessionFromSavedModel(options, NULL, folder, &tag, 1, graph, NULL, status);
  TF_DeleteSessionOptions(options);
}

static void unload(void) {
  end_session(session);
  TF_DeleteGraph(graph);
}

static TF_Tensor *ones(int64_t count) {
  TF_Tensor *tensor = filled(1, count, 1);
  TF_SetShape(tensor, &count, 1);
  return tensor;
}

static void load_run_and_delete(int round) {
  (void)round;
  load(FUNCTIONS, "serve");
  CHECK_OK(status);
  TF_DeleteTensor(feed(session, named(NESTED_INPUT), ones(3), named(NESTED_OUTPUT)));
  CHECK_OK(status);
  unload();
}

static void make_use_and_delete_a_context(int round) {
  TFE_Context *own = configured_context(0, THREADS(1));
  TFE_TensorHandle *variable = run(variable_op(own, "variable"));
  update(own, "AssignVariableOp", variable, round);
  CHECK_EQ(take_handle(run(read_op(own, variable))), round);
  TFE_DeleteContext(own);
  TFE_DeleteTensorHandle(variable);
}

static void fail_to_load(int round) {
  load(round % 2 ? FUNCTIONS : "capi-tests/models/none", "unheard");
  CHECK_STATUS(status, TF_NOT_FOUND, "");
  unload();
}

static TF_Output x, y, loop, unfed;
static Queue queue;

static void fail_to_run(int round) {
  /* In a kernel, with values in flight; in planning; and at the feeds. */
  CHECK(!feed(session, x, filled(2, 3 + round % 40, 1), y));
  CHECK(!feed(session, x, filled(2, 2, 1), unfed));
  CHECK(!feed(session, x, int_scalar(1), y));
  if (round % 10 == 0) {
    const TF_Buffer one_millisecond = {"\x10\x01", 2, NULL};
    TF_Tensor *result;
    TF_SessionRun(session, &one_millisecond, NULL, NULL, 0, round % 20 ? &loop : &queue.pair, &result, 1, NULL, 0, NULL,
                  status);
    CHECK_STATUS(status, TF_DEADLINE_EXCEEDED, "");
  }
  TFE_TensorHandle *wide = wrap(filled(2, 3 + round % 40, 1));
  CHECK_FAILS(new_op(context, "MatMul", wide, wide), TF_INVALID_ARGUMENT, "");
  TFE_DeleteTensorHandle(wide);
}

static TF_Output total;

/* Each shape is new, but the sizes stay in one range. Every hundredth comes often enough to get a plan. */
static void run_a_new_shape(int round) {
  int64_t rows = 1 + round % 97, columns = 1 + round % 101;
  for (int again = 0; again < (round % 100 ? 1 : 20); again++)
    take_filled(feed(session, x, filled(rows, columns, 1), total), 2 * columns);
  TFE_TensorHandle *handle = wrap(filled(rows, columns, 1));
  TFE_DeleteTensorHandle(run(new_op(context, "AddV2", handle, handle)));
  TFE_DeleteTensorHandle(run(new_op(context, "twice", handle, NULL)));
  TFE_DeleteTensorHandle(handle);
}

/* The most that is in use during some rounds, since caches fill and empty. */
static long peak(void (*work)(int), int first, int count) {
  long most = 0;
  for (int round = first; round < first + count; round++) {
    work(round);
    long now = round % 10 ? 0 : bytes_in_use();
    if (now > most) most = now;
  }
  return most;
}

#define CHECK_LEVEL(work, warm_up, rounds, slack)                                         \
  do {                                                                                    \
    long before = peak(work, 0, warm_up), growth = peak(work, warm_up, rounds) - before;  \
    if (growth > slack) FAIL("%d rounds of %s took %ld more bytes", rounds, #work, growth); \
  } while (0)

int main(int argc, char **argv) {
  (void)argc;
  restart_without_malloc_cache(argv);
  status = TF_NewStatus();
  /* The smallest block, lost in each round, would be several times the slack. */
  CHECK_LEVEL(load_run_and_delete, 20, 1000, 8 << 10);
  CHECK_LEVEL(make_use_and_delete_a_context, 20, 1000, 8 << 10);
  CHECK_LEVEL(fail_to_load, 20, 1000, 8 << 10);

  graph = TF_NewGraph();
  x = placeholder(graph, "x", TF_FLOAT);
  TF_Output twice = apply(graph, "AddV2", "twice", x, x);
  y = apply(graph, "MatMul", "y", twice, twice);
  unfed = apply(graph, "AddV2", "unfed", x, placeholder(graph, "missing", TF_FLOAT));
  total = apply(graph, "Sum", "total", twice, int_constant(graph, "axis", 1));
  loop = add_endless_loop(graph, "loop", int_constant(graph, "one", 1));
  queue = add_queue(graph);
  session = open_session(graph);
  context = new_context();
  TF_Graph *body = TF_NewGraph();
  TF_Output argument = placeholder(body, "x", TF_FLOAT);
  define(context, "twice", body, 1, &argument, apply(body, "AddV2", "y", argument, argument));
  CHECK_LEVEL(fail_to_run, 1000, 3000, 16 << 10);
  CHECK_LEVEL(run_a_new_shape, 2500, 7000, 100 << 10);
  unload();
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
  return 0;
}
