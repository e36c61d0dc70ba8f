/* Mistakes that C cannot prevent, and deletes in every order. nulls.c has NULL, and session.c more about runs. */

#include "millrace/tape.h"
#include "workloads.h"

static void count_release(void *data, size_t length, void *count) {
  (void)length;
  free(data);
  ++*(int *)count;
}

static void a_tensor_shorter_than_its_shape(void) {
  const int64_t dims[] = {4, 4};
  int releases = 0;
  CHECK(!TF_AllocateTensor(TF_FLOAT, dims, 2, 63));
  CHECK(!TF_NewTensor(TF_FLOAT, dims, 2, malloc(63), 63, count_release, &releases));
  CHECK_EQ(releases, 1);

  TFE_Context *context = new_context();
  CHECK(!TFE_NewTensorHandleFromDeviceMemory(context, CPU(0), TF_FLOAT, dims, 2, malloc(63), 63, count_release, &releases,
                                             status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "63");
  CHECK_EQ(releases, 2);
  TFE_DeleteContext(context);

  /* Nor can one be stretched afterwards. */
  TF_Tensor *small = filled(2, 2, 1), *view = filled(1, 1, 1);
  TF_SetShape(small, dims, 2);
  CHECK_EQ(TF_TensorElementCount(small), 4);
  TF_TensorBitcastFrom(small, TF_FLOAT, view, dims, 2, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "");
  TF_DeleteTensor(small);
  TF_DeleteTensor(view);
}

static TF_Graph *graph;
static TF_Session *session;
static TF_Output x, y;

static void build(void) {
  graph = TF_NewGraph();
  x = placeholder(graph, "x", TF_INT32);
  y = apply(graph, "AddV2", "y", x, x);
  session = open_session(graph);
}

static void the_same_feed_twice(void) {
  TF_Tensor *one = int_scalar(1), *result;
  TF_Output twice[] = {x, x};
  TF_SessionRun(session, NULL, twice, (TF_Tensor *[]){one, one}, 2, &y, &result, 1, NULL, 0, NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "x");
  const char *handle;
  TF_SessionPRunSetup(session, &x, 1, &y, 1, NULL, 0, &handle, status);
  TF_SessionPRun(session, handle, twice, (TF_Tensor *[]){one, one}, 2, &y, &result, 1, NULL, 0, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "used already");
  TF_DeletePRunHandle(handle);
  TF_DeleteTensor(one);
}

#define REFUSES(call)                                                                         \
  do {                                                                                        \
    call;                                                                                     \
    if (TF_GetCode(status) != TF_INVALID_ARGUMENT && TF_GetCode(status) != TF_OUT_OF_RANGE)   \
      FAIL("for index %d, code %d: %s", bad.index, TF_GetCode(status), TF_Message(status));   \
  } while (0)

/* Everything that takes a graph or a session, and one of its outputs. */
static void an_output_that_the_graph_lacks(TF_Output bad) {
  int operations = count_operations(graph);
  TF_Output made;
  const char *handle;
  REFUSES(feed(session, x, int_scalar(1), bad));
  REFUSES(feed(session, bad, int_scalar(1), y));
  REFUSES(TF_SessionPRunSetup(session, &x, 1, &bad, 1, NULL, 0, &handle, status));
  REFUSES(TF_SessionPRunSetup(session, &bad, 1, &y, 1, NULL, 0, &handle, status));
  REFUSES(TF_FinishOperation(unary(graph, "Neg", "z", bad), status));
  TF_OperationDescription *desc = TF_NewOperation(graph, "AddN", "z");
  TF_AddInputList(desc, (TF_Output[]){x, bad}, 2);
  REFUSES(TF_FinishOperation(desc, status));
  REFUSES(TF_GraphGetTensorNumDims(graph, bad, status));
  REFUSES(TF_GraphGetTensorShape(graph, bad, NULL, 0, status));
  REFUSES(TF_GraphSetTensorShape(graph, bad, NULL, 0, status));
  REFUSES(TF_UpdateEdge(graph, bad, (TF_Input){y.oper, 0}, status));
  REFUSES(TF_UpdateEdge(graph, x, (TF_Input){bad.oper, bad.index}, status));
  REFUSES(TF_TryEvaluateConstant(graph, bad, &(TF_Tensor *){NULL}, status));
  REFUSES(TF_AddGradients(graph, &bad, 1, &x, 1, NULL, status, &made));
  REFUSES(TF_AddGradients(graph, &y, 1, &bad, 1, NULL, status, &made));
  REFUSES(TF_AddGradients(graph, &y, 1, &x, 1, &bad, status, &made));
  REFUSES(TF_GraphToFunction(graph, "f", 0, -1, NULL, 1, &x, 1, &bad, NULL, NULL, NULL, status));
  REFUSES(TF_GraphToFunction(graph, "f", 0, -1, NULL, 1, &bad, 1, &y, NULL, NULL, NULL, status));
  REFUSES(TF_NewWhile(graph, &bad, 1, status));

  TF_Buffer *definition = TF_NewBuffer();
  TF_GraphToGraphDef(graph, definition, status);
  TF_ImportGraphDefOptions *options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsSetPrefix(options, "copy");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, bad);
  REFUSES(TF_GraphImportGraphDef(graph, definition, options, status));
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteBuffer(definition);

  CHECK_EQ(count_operations(graph), operations);
  CHECK_EQ(take_int(feed(session, x, int_scalar(2), y)), 4);
}

static void an_index_out_of_range(void) {
  const int indices[] = {-1, 2, INT32_MAX, INT32_MIN};
  for (int i = 0; i < COUNT(indices); i++) {
    TF_Output bad = out(y.oper, indices[i]);
    an_output_that_the_graph_lacks(bad);
    /* These have no status. */
    CHECK_EQ(TF_OperationOutputType(bad), 0);
    CHECK_EQ(TF_OperationOutputNumConsumers(bad), 0);
    CHECK_EQ(TF_OperationInputType((TF_Input){y.oper, bad.index}), 0);
    CHECK(!TF_OperationInput((TF_Input){y.oper, bad.index}).oper);
  }
}

/* The other graph has the same nodes, so only its identity gives it away. */
static void an_op_from_another_graph(void) {
  TF_Graph *other = TF_NewGraph();
  TF_Output its_x = placeholder(other, "x", TF_INT32), bad = apply(other, "AddV2", "y", its_x, its_x);
  an_output_that_the_graph_lacks(bad);
  REFUSES(perform(session, x, int_scalar(1), bad.oper));
  TF_OperationDescription *desc = unary(graph, "Neg", "z", x);
  TF_AddControlInput(desc, bad.oper);
  REFUSES(TF_FinishOperation(desc, status));
  const TF_Operation *body = bad.oper;
  REFUSES(TF_GraphToFunction(graph, "f", 0, 1, &body, 1, &x, 1, &x, NULL, NULL, NULL, status));
  TF_DeleteGraph(other);
}

static void a_run_after_close(void) {
  const char *handle, *later;
  TF_SessionPRunSetup(session, &x, 1, &y, 1, NULL, 0, &handle, status);
  TF_CloseSession(session, status);
  CHECK(!feed(session, x, int_scalar(1), y));
  CHECK_STATUS(status, TF_CANCELLED, "closed");
  TF_SessionPRunSetup(session, &x, 1, &y, 1, NULL, 0, &later, status);
  CHECK_STATUS(status, TF_CANCELLED, "closed");
  TF_Tensor *one = int_scalar(1), *result;
  TF_SessionPRun(session, handle, &x, &one, 1, &y, &result, 1, NULL, 0, status);
  CHECK_STATUS(status, TF_CANCELLED, "closed");
  TF_DeleteTensor(one);
  TF_DeletePRunHandle(handle);
}

/* Deletes in every order. After each delete, whatever is left must still work. */

enum { MOST_OBJECTS = 6 };

static int is_alive[MOST_OBJECTS];

static void in_every_order(int count, void (*make)(void), void (*delete)(int), void (*check)(void)) {
  int orders = 1;
  for (int i = 2; i <= count; i++) orders *= i;
  for (int order = 0; order < orders; order++) {
    make();
    for (int i = 0; i < count; i++) is_alive[i] = 1;
    for (int left = count, rest = order; left > 0; rest /= left--) {
      int which = -1;
      for (int skipped = 0; skipped <= rest % left; skipped += is_alive[which]) which++;
      delete(which);
      is_alive[which] = 0;
      check();
    }
  }
}

enum { GRAPH, SESSION, OUTPUT, FUNCTION, DEVICES, GRAPH_OBJECTS };

static TF_Tensor *output;
static TF_Function *function;
static TF_DeviceList *devices;

static void make_graph_objects(void) {
  build();
  output = feed(session, x, int_scalar(2), y);
  function = TF_GraphToFunction(graph, "f", 0, -1, NULL, 1, &x, 1, &y, NULL, NULL, NULL, status);
  devices = TF_SessionListDevices(session, status);
}

static void delete_graph_object(int which) {
  if (which == GRAPH) TF_DeleteGraph(graph);
  if (which == SESSION) end_session(session);
  if (which == OUTPUT) TF_DeleteTensor(output);
  if (which == FUNCTION) TF_DeleteFunction(function);
  if (which == DEVICES) TF_DeleteDeviceList(devices);
}

static void check_graph_objects(void) {
  if (is_alive[GRAPH] || is_alive[SESSION]) CHECK_STR(TF_OperationName(TF_OperationInput((TF_Input){y.oper, 0}).oper), "x");
  if (is_alive[SESSION]) CHECK_EQ(take_int(feed(session, x, int_scalar(3), y)), 6);
  if (is_alive[OUTPUT]) CHECK_EQ(*(int32_t *)TF_TensorData(output), 4);
  if (is_alive[FUNCTION]) CHECK_STR(TF_FunctionName(function), "f");
  if (is_alive[DEVICES]) CHECK_STR(TF_DeviceListType(devices, 0, status), "CPU");
}

/* A garbage collector finalises these in any order. */
enum { CONTEXT, EXECUTOR, RESULT, VARIABLE, OP, TAPE, EAGER_OBJECTS };

static TFE_Context *context;
static TFE_Executor *executor;
static TFE_TensorHandle *result, *variable;
static TFE_Op *op;
static Millrace_Tape *tape;

static void make_eager_objects(void) {
  static int count;
  context = configured_context(0, THREADS(1));
  executor = TFE_NewExecutor(count++ % 7 == 0, false, 0);
  TFE_ContextSetExecutorForThread(context, executor);
  variable = run(variable_op(context, "cd2c89b7-88b7-44c8-ad83-06c2a9158347"));
  update(context, "AssignVariableOp", variable, 5);
  TFE_TensorHandle *three = matrix(1, 1, &(float){3});
  tape = Millrace_NewTape(context, true, status);
  Millrace_TapeWatch(tape, three, status);
  CHECK_OK(status);
  result = run(new_op(context, "Square", three, NULL));
  TFE_DeleteTensorHandle(three);
  op = read_op(context, variable);
}

static void delete_eager_object(int which) {
  if (which == CONTEXT) TFE_DeleteContext(context);
  if (which == EXECUTOR) TFE_DeleteExecutor(executor);
  if (which == RESULT) TFE_DeleteTensorHandle(result);
  if (which == VARIABLE) TFE_DeleteTensorHandle(variable);
  if (which == OP) TFE_DeleteOp(op);
  if (which == TAPE) Millrace_DeleteTape(tape);
}

static void check_eager_objects(void) {
  if (is_alive[RESULT]) take_filled(resolve(result), 9);
  if (is_alive[VARIABLE]) CHECK_STR(TFE_TensorHandleDeviceName(variable, status), CPU(0));
  if (is_alive[VARIABLE] && is_alive[CONTEXT]) CHECK_EQ(take_handle(run(read_op(context, variable))), 5);
  if (is_alive[EXECUTOR]) TFE_ExecutorWaitForAllPendingNodes(executor, status);
  CHECK_OK(status);
}

int main(void) {
  status = TF_NewStatus();
  a_tensor_shorter_than_its_shape();
  build();
  the_same_feed_twice();
  an_index_out_of_range();
  an_op_from_another_graph();
  a_run_after_close();
  end_session(session);
  TF_DeleteGraph(graph);
  in_every_order(GRAPH_OBJECTS, make_graph_objects, delete_graph_object, check_graph_objects);
  in_every_order(EAGER_OBJECTS, make_eager_objects, delete_eager_object, check_eager_objects);
  TF_DeleteStatus(status);
  return 0;
}
