/* Sessions on a cluster of two tasks. The first is a peer, and both are master in turn. */

#include "sessions.h"

static TF_Status *status;
static Pair pair;

static int has_device(TF_Session *session, const char *name) {
  TF_DeviceList *list = TF_SessionListDevices(session, status);
  CHECK_OK(status);
  int found = 0;
  for (int i = 0; i < TF_DeviceListCount(list); i++) found += !strcmp(TF_DeviceListName(list, i, status), name);
  TF_DeleteDeviceList(list);
  return found;
}

static void a_graph_is_split_and_can_grow(const char *target) {
  TF_Graph *graph = TF_NewGraph();
  TF_Session *session = session_at(graph, target, NULL);
  CHECK_EQ(has_device(session, "/job:worker/replica:0/task:0/device:CPU:0"), 1);
  CHECK_EQ(has_device(session, "/job:worker/replica:0/task:1/device:CPU:0"), 1);

  TF_Output x = placeholder(graph, "x", TF_INT32);
  /* Not x * x, which TensorFlow's optimiser replaces even where it is fed. */
  TF_Output square = on(TASK_1, unary(graph, "Square", "square", x));
  TF_Output sum = on(TASK_0, binary(graph, "AddV2", "sum", square, x));
  TF_Output product = on(TASK_1, binary(graph, "Mul", "product", sum, square));
  TF_Output outputs[] = {product, sum, square, sum};
  TF_Tensor *three = int_scalar(3), *results[4];
  Message options = {0};
  put_int(&options, 1, 3); /* trace_level */
  put_int(&options, 5, 1); /* output_partition_graphs */
  TF_Buffer *metadata = TF_NewBuffer(), *traced = TF_NewBufferFromString(options.data, options.length);
  TF_SessionRun(session, traced, &x, &three, 1, outputs, results, 4, NULL, 0, metadata, status);
  CHECK_OK(status);
  for (int i = 0; i < 4; i++) CHECK_EQ(take_int(results[i]), ((int[]){108, 12, 9, 12})[i]);
  CHECK(mentions(metadata, "task:0/device:CPU:0") && mentions(metadata, "task:1/device:CPU:0"));
  CHECK(mentions(metadata, "_Send"));

  TF_Output later = on(TASK_0, unary(graph, "Neg", "later", product));
  TF_SessionRun(session, NULL, &square, &three, 1, &later, results, 1, NULL, 0, NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "'x'");
  TF_SessionRun(session, NULL, (TF_Output[]){square, x}, (TF_Tensor *[]){three, three}, 2, &later, results, 1, NULL, 0,
                NULL, status);
  CHECK_OK(status);
  CHECK_EQ(take_int(results[0]), -18);

  TF_CloseSession(session, status);
  CHECK_OK(status);
  try_int(session, later, status);
  CHECK_STATUS(status, TF_CANCELLED, "closed");
  TF_DeleteBuffer(metadata);
  TF_DeleteBuffer(traced);
  TF_DeleteTensor(three);
  end_session(session);
  TF_DeleteGraph(graph);
}

static void a_large_tensor_goes_round(const char *target) {
  TF_Graph *graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_INT32);
  TF_Output y = on(TASK_0, binary(graph, "Sub", "y", x, on(TASK_1, unary(graph, "Neg", "negated", x))));
  int64_t count = (2 << 20) + 1;
  TF_Tensor *input = TF_AllocateTensor(TF_INT32, &count, 1, count * 4), *result;
  for (int32_t i = 0; i < count; i++) ((int32_t *)TF_TensorData(input))[i] = i;
  TF_Session *session = session_at(graph, target, NULL);
  TF_SessionRun(session, NULL, &x, &input, 1, &y, &result, 1, NULL, 0, NULL, status);
  CHECK_OK(status);
  CHECK_EQ(TF_TensorElementCount(result), count);
  for (int32_t i = 0; i < count; i++) CHECK_EQ(((int32_t *)TF_TensorData(result))[i], 2 * i);
  TF_DeleteTensor(input);
  TF_DeleteTensor(result);
  end_session(session);
  TF_DeleteGraph(graph);
}

/* The counter's value in a new session; -1 if it has none. */
static int32_t count_in_new_session(Counter counter, const char *target, const Message *config) {
  TF_Session *session = session_at(counter.graph, target, config);
  int32_t value = try_int(session, counter.value, status);
  if (value < 0) CHECK_STATUS(status, TF_FAILED_PRECONDITION, "counter");
  end_session(session);
  return value;
}

static void reset(const char *target, const char *container) {
  TF_SessionOptions *options = options_for(target, NULL);
  TF_Reset(options, &container, container != NULL, status);
  CHECK_OK(status);
  TF_DeleteSessionOptions(options);
}

static void variables_outlive_sessions(const char *target, const char *other_target, const char *device) {
  Counter counter = new_counter(device, ""), boxed = new_counter(device, "box");
  TF_Session *session = session_at(counter.graph, target, NULL);
  run_target(session, counter.set_to_ten);
  run_target(session, counter.add_ten);
  end_session(session);
  CHECK_EQ(count_in_new_session(counter, other_target, NULL), 20);

  Message isolated = {0};
  put_int(&isolated, 15, 1);
  CHECK_EQ(count_in_new_session(counter, target, &isolated), -1);
  session = session_at(counter.graph, target, &isolated);
  run_target(session, counter.set_to_ten);
  CHECK_EQ(fetch_int(session, counter.value), 10);
  end_session(session);

  /* One session sees another's write, although it has been reading a steady value. */
  TF_Session *reader = session_at(counter.graph, other_target, NULL);
  session = session_at(counter.graph, target, NULL);
  CHECK_EQ(fetch_int(reader, counter.value), 20);
  run_target(session, counter.add_ten);
  CHECK_EQ(fetch_int(reader, counter.value), 30);

  TF_Session *boxer = session_at(boxed.graph, target, NULL);
  run_target(boxer, boxed.set_to_ten);
  reset(target, "box");
  try_int(session, counter.value, status);
  CHECK_STATUS(status, TF_ABORTED, "not found");
  CHECK_EQ(count_in_new_session(boxed, target, NULL), -1);
  CHECK_EQ(fetch_int(reader, counter.value), 30);

  /* Another master's session stays open, and uses the variable that comes in the old one's place. */
  reset(target, NULL);
  try_int(reader, counter.value, status);
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "counter");
  end_session(session);
  session = session_at(counter.graph, target, NULL);
  run_target(session, counter.set_to_ten);
  CHECK_EQ(fetch_int(reader, counter.value), 10);
  end_session(session);
  end_session(reader);
  end_session(boxer);
  reset(target, NULL);
  TF_DeleteGraph(counter.graph);
  TF_DeleteGraph(boxed.graph);
}

static void a_run_can_come_in_parts(const char *target) {
  TF_Graph *graph = TF_NewGraph();
  TF_Output feeds[] = {placeholder(graph, "a", TF_INT32), placeholder(graph, "b", TF_INT32)};
  TF_Output square = on(TASK_1, binary(graph, "Mul", "square", feeds[0], feeds[0]));
  TF_Output fetches[] = {square, on(TASK_0, binary(graph, "Sub", "difference", square, feeds[1]))};
  TF_Session *session = session_at(graph, target, NULL);
  TF_Tensor *values[] = {int_scalar(5), int_scalar(3)}, *result;
  const char *handle;
  TF_SessionPRunSetup(session, feeds, 2, fetches, 2, NULL, 0, &handle, status);
  CHECK_OK(status);
  TF_SessionPRun(session, handle, feeds, values, 1, &fetches[1], &result, 1, NULL, 0, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "can't be computed");
  for (int i = 0; i < 2; i++) {
    TF_SessionPRun(session, handle, &feeds[i], &values[i], 1, &fetches[i], &result, 1, NULL, 0, status);
    CHECK_OK(status);
    CHECK_EQ(take_int(result), i ? 22 : 25);
  }
  TF_SessionPRun(session, handle, NULL, NULL, 0, fetches, &result, 1, NULL, 0, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "");
  TF_DeletePRunHandle(handle);

  /* One that is left unfinished does not hold up the session's end. */
  TF_SessionPRunSetup(session, feeds, 2, fetches, 2, NULL, 0, &handle, status);
  TF_SessionPRun(session, handle, feeds, values, 1, fetches, &result, 1, NULL, 0, status);
  CHECK_EQ(take_int(result), 25);
  TF_DeletePRunHandle(handle);
  for (int i = 0; i < 2; i++) TF_DeleteTensor(values[i]);
  end_session(session);
  TF_DeleteGraph(graph);
}

static void errors_come_back_from_any_task(const char *target, const char *failing, const char *waiting) {
  TF_Graph *graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_INT32);
  TF_Output y = on(waiting, unary(graph, "Neg", "y", on(failing, binary(graph, "FloorDiv", "quotient", x, x))));
  TF_Session *session = session_at(graph, target, NULL);
  for (int value = 0; value < 2; value++) {
    TF_Tensor *input = int_scalar(value), *result;
    TF_SessionRun(session, NULL, &x, &input, 1, &y, &result, 1, NULL, 0, NULL, status);
    if (value) CHECK_EQ(take_int(result), -1);
    else CHECK_STATUS(status, TF_INVALID_ARGUMENT, "quotient");
    TF_DeleteTensor(input);
  }
  end_session(session);
  TF_DeleteGraph(graph);
}

/* Gives 7 if a node can be placed on `device`, and -1 if it is refused. */
static int32_t run_on(const char *device, const char *target, const Message *config) {
  TF_Graph *graph = TF_NewGraph();
  TF_Output placed = on(device, unary(graph, "Neg", "placed", int_constant(graph, "seven", -7)));
  TF_Session *session = session_at(graph, target, config);
  int32_t value = try_int(session, placed, status);
  if (value != 7) CHECK_STATUS(status, TF_INVALID_ARGUMENT, "Cannot assign a device for operation");
  end_session(session);
  TF_DeleteGraph(graph);
  return value;
}

static void devices_are_chosen_as_configured(const char *target, const char *own_task, const char *other_task) {
  char missing[80];
  sprintf(missing, "%s/device:CPU:5", own_task);
  Message config = {0};
  put_text(&config, 4, own_task); /* device_filters */
  CHECK_EQ(run_on(own_task, target, &config), 7);
  CHECK_EQ(run_on(other_task, target, &config), -1);
  CHECK_EQ(run_on(missing, target, &config), -1);
  put_int(&config, 7, 1); /* allow_soft_placement */
  CHECK_EQ(run_on(missing, target, &config), 7);
  CHECK_EQ(run_on(other_task, target, &config), -1);
}

static void a_session_can_bring_its_own_cluster(const char *target) {
  char renamed[80];
  sprintf(renamed, "left=localhost:%d;right=localhost:%d", pair.ports[0], pair.ports[1]);
  Message config = {0}, cluster = cluster_def(renamed);
  put_message(&config, 14, &cluster);
  Counter counter = new_counter("/job:left", "");
  TF_Output right = on("/job:right", unary(counter.graph, "Square", "right", counter.value));
  TF_Output left = on("/job:left", binary(counter.graph, "AddV2", "left", right, counter.value));
  TF_Session *session = session_at(counter.graph, target, &config);
  CHECK_EQ(has_device(session, "/job:right/replica:0/task:0/device:CPU:0"), 1);
  run_target(session, counter.set_to_ten);
  CHECK_EQ(fetch_int(session, left), 110);
  CHECK_EQ(count_in_new_session(counter, target, &config), -1);
  end_session(session);
  TF_DeleteGraph(counter.graph);
}

static void waiting_ends_with_a_timeout_or_the_session(const char *target, const char *device) {
  TF_Graph *graph = TF_NewGraph();
  TF_Output size, never = endless_wait(graph, device, &size);
  TF_Session *session = session_at(graph, target, NULL);
  /* The queue has no shared name, so it is this session's alone. */
  CHECK_EQ(fetch_int(session, size), 0);
  Waiter waiter;
  TF_Status *outcome = TF_NewStatus();
  start_waiting(&waiter, session, never, size, outcome);

  Message options = {0};
  put_int(&options, 2, 200); /* timeout_in_ms */
  TF_Buffer *brief = TF_NewBufferFromString(options.data, options.length);
  TF_Tensor *result;
  TF_SessionRun(session, brief, NULL, NULL, 0, &never, &result, 1, NULL, 0, NULL, status);
  CHECK_STATUS(status, TF_DEADLINE_EXCEEDED, "");

  TF_CloseSession(session, status);
  finish_waiting(&waiter);
  CHECK_STATUS(outcome, TF_CANCELLED, "");
  TF_DeleteStatus(outcome);
  TF_DeleteBuffer(brief);
  end_session(session);
  TF_DeleteGraph(graph);
}

int main(void) {
  status = TF_NewStatus();
  pair = new_pair();
  pid_t servers[] = {start_peer(pair.cluster, "worker", 0), start_server(pair.cluster, "worker", 1)};
  const char *tasks[] = {TASK_0, TASK_1};
  for (int master = 0; master < 2; master++) {
    const char *target = pair.targets[master];
    a_graph_is_split_and_can_grow(target);
    a_large_tensor_goes_round(target);
    a_run_can_come_in_parts(target);
    devices_are_chosen_as_configured(target, tasks[master], tasks[!master]);
    a_session_can_bring_its_own_cluster(target);
    for (int task = 0; task < 2; task++) {
      variables_outlive_sessions(target, pair.targets[!master], tasks[task]);
      errors_come_back_from_any_task(target, tasks[task], tasks[!task]);
      waiting_ends_with_a_timeout_or_the_session(target, tasks[task]);
    }
  }
  for (int i = 0; i < 2; i++) kill_process(servers[i]);
  TF_DeleteStatus(status);
  return 0;
}
