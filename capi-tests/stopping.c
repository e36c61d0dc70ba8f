/* A timeout, a cancellation or a close ends each kind of work that would never end by itself. */

#include "workloads.h"

/* RunOptions with timeout_in_ms: 20, and a ConfigProto with operation_timeout_in_ms: 20. */
static const TF_Buffer IMPATIENT_RUN = {"\x10\x14", 2, NULL};
#define IMPATIENT_SESSION "\x58\x14", 2

static TF_Graph *graph;
static TF_Output one;

static void add_function(const char *name, TF_Graph *body, TF_Output x, TF_Output y) {
  TF_Function *function = TF_GraphToFunction(body, name, 0, -1, NULL, 1, &x, 1, &y, NULL, NULL, NULL, status);
  CHECK_OK(status);
  TF_GraphCopyFunction(graph, function, NULL, status);
  CHECK_OK(status);
  TF_DeleteFunction(function);
  TF_DeleteGraph(body);
}

static void set_function(TF_OperationDescription *desc, const char *attr, const char *name) {
  TF_SetAttrFuncName(desc, attr, name, strlen(name));
}

/* Its inputs are constant and it has no effects, so the planner is tempted to run it. */
static TF_Output stateless_while(void) {
  TF_Graph *body = TF_NewGraph();
  TF_Output x = placeholder(body, "x", TF_INT32);
  add_function("always", body, x, apply(body, "Less", "y", x, int_constant(body, "two", 2)));
  body = TF_NewGraph();
  x = placeholder(body, "x", TF_INT32);
  add_function("same", body, x, out(finish(unary(body, "Square", "y", x)), 0));
  TF_OperationDescription *desc = TF_NewOperation(graph, "StatelessWhile", "stateless");
  TF_AddInputList(desc, &one, 1);
  set_function(desc, "cond", "always");
  set_function(desc, "body", "same");
  return out(finish(desc), 0);
}

/* Shape inference wants the value of the loop. */
static TF_Output loop_as_a_size(TF_Output loop) {
  TF_OperationDescription *desc = TF_NewOperation(graph, "Pack", "dims");
  TF_AddInputList(desc, &loop, 1);
  return apply(graph, "Fill", "fill", out(finish(desc), 0), one);
}

static TF_Output dataset_op(TF_OperationDescription *desc) {
  TF_SetAttrTypeList(desc, "output_types", &(TF_DataType){TF_INT32}, 1);
  TF_SetAttrShapeList(desc, "output_shapes", (const int64_t *[]){NULL}, (int[]){0}, 1);
  return out(finish(desc), 0);
}

/* The first element that a filter lets through, of endless repeats of one that it does not. */
static TF_Output fruitless_search(void) {
  TF_Graph *body = TF_NewGraph();
  TF_Output x = placeholder(body, "x", TF_INT32);
  add_function("never", body, x, apply(body, "Less", "y", x, x));
  TF_OperationDescription *desc = TF_NewOperation(graph, "TensorDataset", "single");
  TF_AddInputList(desc, &one, 1);
  TF_SetAttrShapeList(desc, "output_shapes", (const int64_t *[]){NULL}, (int[]){0}, 1);
  TF_Output single = out(finish(desc), 0);
  desc = unary(graph, "Cast", "for_ever", int_constant(graph, "minus_one", -1));
  TF_SetAttrType(desc, "DstT", TF_INT64);
  TF_Output repeats = dataset_op(binary(graph, "RepeatDataset", "repeats", single, out(finish(desc), 0)));
  desc = unary(graph, "FilterDataset", "filter", repeats);
  TF_AddInputList(desc, NULL, 0);
  set_function(desc, "predicate", "never");
  TF_Output filtered = dataset_op(desc);
  return dataset_op(unary(graph, "DatasetToSingleElement", "first", filtered));
}

static void a_run_is_stopped(TF_Output endless) {
  TF_Session *session = open_session(graph), *impatient = configured_session(graph, IMPATIENT_SESSION);
  TF_Tensor *result;
  TF_SessionRun(session, &IMPATIENT_RUN, NULL, NULL, 0, &endless, &result, 1, NULL, 0, NULL, status);
  CHECK_STATUS(status, TF_DEADLINE_EXCEEDED, "timeout");
  CHECK_EQ(fetch_int(session, one), 1);
  CHECK(!feed(impatient, endless, NULL, endless));
  CHECK_STATUS(status, TF_DEADLINE_EXCEEDED, "timeout");

  /* Whether the close finds the run under way or yet to start, the outcome is the same. */
  Background run;
  start_run(&run, session, endless);
  usleep(10000);
  TF_CloseSession(session, status);
  CHECK_OK(status);
  CHECK_EQ(end_run(&run), TF_CANCELLED);
  end_session(session);
  end_session(impatient);
}

static void a_partial_run_is_stopped(TF_Output endless) {
  TF_Session *session = open_session(graph), *impatient = configured_session(graph, IMPATIENT_SESSION);
  const char *handles[2];
  TF_SessionPRunSetup(impatient, NULL, 0, &endless, 1, NULL, 0, &handles[0], status);
  CHECK_OK(status);
  TF_Tensor *result;
  TF_SessionPRun(impatient, handles[0], NULL, NULL, 0, &endless, &result, 1, NULL, 0, status);
  CHECK_STATUS(status, TF_DEADLINE_EXCEEDED, "timeout");
  TF_SessionPRunSetup(session, NULL, 0, &endless, 1, NULL, 0, &handles[1], status);
  CHECK_OK(status);
  end_session(session);
  end_session(impatient);
  for (int i = 0; i < COUNT(handles); i++) TF_DeletePRunHandle(handles[i]);
}

static void *cancel_soon(void *manager) {
  usleep(10000);
  TFE_CancellationManagerStartCancel(manager);
  return NULL;
}

/* eager_async.c has the ops that are queued. */
static void an_op_is_cancelled(TFE_Op *op) {
  TFE_CancellationManager *manager = TFE_NewCancellationManager();
  TFE_OpSetCancellationManager(op, manager, status);
  pthread_t thread = start_thread(cancel_soon, manager);
  CHECK_FAILS(op, TF_CANCELLED, "cancelled");
  join_thread(thread);
  TFE_DeleteCancellationManager(manager);
}

int main(void) {
  alarm(PATIENCE);
  status = TF_NewStatus();
  graph = TF_NewGraph();
  one = int_constant(graph, "one", 1);
  TF_Output loop = stateless_while();
  TF_Output endless[] = {loop, loop_as_a_size(loop), add_endless_loop(graph, "frames", one), add_queue(graph).pair,
                         fruitless_search()};
  for (int optimize = 0; optimize < 2; optimize++) {
    setenv("MILLRACE_OPTIMIZE", optimize ? "1" : "0", 1);
    for (int i = 0; i < COUNT(endless); i++) {
      a_run_is_stopped(endless[i]);
      a_partial_run_is_stopped(endless[i]);
    }
  }
  TF_DeleteGraph(graph);

  TFE_Context *context = new_context();
  TFE_TensorHandle *start = int_handle(1);
  an_op_is_cancelled(endless_op(context, start));
  an_op_is_cancelled(endless_wait_op(context));
  multiply_in_context(context);
  TFE_DeleteTensorHandle(start);
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
  return 0;
}
