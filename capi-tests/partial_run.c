/* Partial runs, and the deprecated session that names its tensors. */

#include "graph_check.h"

static TF_Status *status;
static TF_Graph *graph;
/* plus = a + 2, and total = plus + b. */
static TF_Output a, b, plus, total;

/* Feeds one input of a partial run and fetches one output, or gives -1. */
static int32_t step(TF_Session *session, const char *handle, TF_Output input, int32_t value, TF_Output output) {
  TF_Tensor *fed = int_scalar(value), *result;
  TF_SessionPRun(session, handle, &input, &fed, 1, &output, &result, 1, NULL, 0, status);
  TF_DeleteTensor(fed);
  return TF_GetCode(status) == TF_OK ? take_int(result) : -1;
}

static const char *set_up(TF_Session *session) {
  const char *handle;
  TF_SessionPRunSetup(session, (TF_Output[]){a, b}, 2, (TF_Output[]){plus, total}, 2, NULL, 0, &handle, status);
  CHECK_OK(status);
  return handle;
}

static void two_partial_runs_go_on_side_by_side(void) {
  TF_Session *session = open_session(graph);
  const char *first = set_up(session), *second = set_up(session);
  CHECK_EQ(step(session, first, a, 1, plus), 3);
  CHECK_EQ(step(session, second, a, 10, plus), 12);
  CHECK_EQ(step(session, first, b, 4, total), 7);
  CHECK_EQ(step(session, second, b, 40, total), 52);
  step(session, first, a, 1, plus);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "'setup'");
  TF_DeletePRunHandle(first);
  TF_DeletePRunHandle(second);
  TF_DeletePRunHandle(NULL);
  end_session(session);
}

static void mistakes_are_refused_and_an_unfinished_run_ends_with_its_session(void) {
  TF_Session *session = open_session(graph);
  const char *handle = set_up(session);
  step(session, handle, a, 1, total);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "can't be computed");
  CHECK_EQ(step(session, handle, a, 1, plus), 3);
  step(session, handle, a, 1, total);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "used already");
  end_session(session);
  TF_DeletePRunHandle(handle);
}

/* Runs the deprecated session with a = 1 and b = 4, or gives -1. */
static int32_t run_by_name(TF_DeprecatedSession *session, const char *fetch) {
  TF_Tensor *fed[] = {int_scalar(1), int_scalar(4)}, *result;
  TF_Run(session, NULL, (const char *[]){"a", "b:0"}, fed, 2, &fetch, &result, 1, NULL, 0, NULL, status);
  for (int i = 0; i < COUNT(fed); i++) TF_DeleteTensor(fed[i]);
  return TF_GetCode(status) == TF_OK ? take_int(result) : -1;
}

static TF_DeprecatedSession *deprecated_session(TF_SessionOptions *options) {
  TF_DeprecatedSession *session = TF_NewDeprecatedSession(options, status);
  TF_Buffer *definition = TF_NewBuffer();
  TF_GraphToGraphDef(graph, definition, status);
  TF_ExtendGraph(session, definition->data, definition->length, status);
  CHECK_OK(status);
  TF_ExtendGraph(session, definition->data, definition->length, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "'a'");
  TF_DeleteBuffer(definition);
  return session;
}

static void the_deprecated_session(void) {
  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_DeprecatedSession *session = deprecated_session(options), *other = deprecated_session(options);
  CHECK_EQ(run_by_name(session, "total:0"), 7);
  run_by_name(session, "absent:0");
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "absent");
  TF_DeviceList *devices = TF_DeprecatedSessionListDevices(session, status);
  CHECK_STR(TF_DeviceListType(devices, 0, status), "CPU");
  TF_DeleteDeviceList(devices);

  const char *handle, *inputs[] = {"a:0", "b:0"}, *outputs[] = {"plus:0", "total:0"};
  TF_PRunSetup(session, inputs, 2, outputs, 2, NULL, 0, &handle, status);
  for (int i = 0; i < 2; i++) {
    TF_Tensor *fed = int_scalar(5), *result;
    TF_PRun(session, handle, &inputs[i], &fed, 1, &outputs[i], &result, 1, NULL, 0, status);
    CHECK_OK(status);
    CHECK_EQ(take_int(result), 7 + 5 * i);
    TF_DeleteTensor(fed);
  }
  TF_DeletePRunHandle(handle);

  TF_CloseDeprecatedSession(session, status);
  run_by_name(session, "total");
  CHECK_STATUS(status, TF_CANCELLED, "closed");
  CHECK_EQ(run_by_name(other, "total"), 7);
  TF_Reset(options, NULL, 0, status);
  CHECK_OK(status);
  run_by_name(other, "total");
  CHECK_STATUS(status, TF_CANCELLED, "closed");
  TF_DeleteDeprecatedSession(session, status);
  TF_DeleteDeprecatedSession(other, status);
  TF_DeleteSessionOptions(options);
}

int main(void) {
  status = TF_NewStatus();
  graph = TF_NewGraph();
  a = placeholder(graph, "a", TF_INT32);
  b = placeholder(graph, "b", TF_INT32);
  plus = apply(graph, "Add", "plus", a, int_constant(graph, "two", 2));
  total = apply(graph, "Add", "total", plus, b);
  two_partial_runs_go_on_side_by_side();
  mistakes_are_refused_and_an_unfinished_run_ends_with_its_session();
  the_deprecated_session();
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
