/* Sessions: their lifetime, their options, and runs that go wrong. */

#include "model.h"

static const float doubled[] = {1, -2, 4}, tripled[] = {1.5, -3, 6};

static void the_graph_grows_and_outlives_its_deletion(TF_Status *status) {
  Model model = empty_model(status);
  TF_Output x = add_placeholder(model, "x", status), twice = add_binary(model, "AddV2", "twice", x, x, status);
  check_run(model.session, x, POSITIVE, twice, doubled);
  TF_Output thrice = add_binary(model, "AddV2", "thrice", twice, x, status);
  check_run(model.session, x, POSITIVE, thrice, tripled);

  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_Session *second = TF_NewSession(model.graph, options, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(model.graph);
  TF_DeleteSession(model.session, status);
  CHECK_STR(TF_OperationName(thrice.oper), "thrice");
  TF_Tensor *kept = run(second, x, vector(POSITIVE, 3), thrice, status);
  CHECK_OK(status);
  check_run(second, x, NEGATIVE, twice, COUNT_OF_NEGATIVE);

  TF_CloseSession(second, status);
  CHECK_OK(status);
  TF_CloseSession(second, status);
  CHECK_OK(status);
  run(second, x, vector(POSITIVE, 3), thrice, status);
  CHECK_STATUS(status, TF_CANCELLED, "closed");
  TF_DeleteSession(second, status);
  CHECK_OK(status);
  /* An output outlives later runs and its session. */
  CHECK(!memcmp(TF_TensorData(kept), tripled, sizeof tripled));
  TF_DeleteTensor(kept);
}

static void outputs_are_the_callers_to_write(TF_Status *status) {
  Model model = empty_model(status);
  TF_Tensor *value = vector(POSITIVE, 3);
  TF_OperationDescription *description = TF_NewOperation(model.graph, "Const", "constant");
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_SetAttrTensor(description, "value", value, status);
  TF_Output constant = finish(description, status), x = add_placeholder(model, "x", status);
  for (int round = 0; round < 3; round++) {
    /* One array serves for the input and the output. */
    TF_Tensor *slot = value;
    TF_SessionRun(model.session, NULL, &x, &slot, 1, &constant, &slot, 1, NULL, 0, NULL, status);
    CHECK_OK(status);
    CHECK(!memcmp(TF_TensorData(slot), POSITIVE, sizeof POSITIVE));
    memset(TF_TensorData(slot), 0, sizeof POSITIVE);
    TF_DeleteTensor(slot);
  }
  TF_DeleteTensor(value);
  unload(model);
}

static void a_part_of_a_tensor_comes_out_aligned(TF_Status *status) {
  Model model = empty_model(status);
  TF_Output x = add_placeholder(model, "x", status);
  TF_OperationDescription *description = TF_NewOperation(model.graph, "Unpack", "parts");
  TF_AddInput(description, add_binary(model, "AddV2", "twice", x, x, status));
  TF_SetAttrInt(description, "num", 3);
  TF_Output second = {finish(description, status).oper, 1};
  TF_Tensor *part = run(model.session, x, vector(POSITIVE, 3), second, status);
  CHECK_OK(status);
  CHECK(TF_TensorIsAligned(part) && *(float *)TF_TensorData(part) == 2 * POSITIVE[1]);
  TF_DeleteTensor(part);
  unload(model);
}

static void many_feeds_fetches_and_targets(TF_Status *status) {
  enum { N = 40 };
  Model model = empty_model(status);
  TF_Output inputs[N], outputs[N];
  TF_Tensor *values[N], *results[N];
  for (int i = 0; i < N; i++) {
    char name[16];
    snprintf(name, sizeof name, "x%d", i);
    inputs[i] = add_placeholder(model, name, status);
    values[i] = vector(&(float){i}, 1);
    name[0] = 'y';
    outputs[i] = add_binary(model, "AddV2", name, inputs[i], inputs[i], status);
  }
  outputs[N - 1] = outputs[1];
  TF_Buffer *run_options = TF_NewBuffer(), *metadata = TF_NewBuffer();
  TF_SessionRun(model.session, run_options, inputs, values, N, outputs, results, N, NULL, 0, metadata, status);
  CHECK_OK(status);
  for (int i = 0; i < N; i++) {
    CHECK_EQ(*(float *)TF_TensorData(results[i]), i < N - 1 ? 2 * i : 2);
    TF_DeleteTensor(results[i]);
  }

  const TF_Operation *target = outputs[0].oper;
  TF_SessionRun(model.session, NULL, inputs, values, 1, NULL, NULL, 0, &target, 1, NULL, status);
  CHECK_OK(status);
  TF_SessionRun(model.session, NULL, NULL, NULL, 0, NULL, NULL, 0, &target, 1, NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "x0");
  inputs[1] = inputs[0];
  TF_SessionRun(model.session, NULL, inputs, values, 2, NULL, NULL, 0, &target, 1, NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "x0");

  TF_Buffer rubbish = {"\xff", 1, NULL};
  TF_SessionRun(model.session, &rubbish, inputs, values, 1, NULL, NULL, 0, &target, 1, NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "RunOptions");
  TF_SessionRun(model.session, NULL, inputs, values, 1, NULL, NULL, 0, &target, 1, &rubbish, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "run_metadata");

  for (int i = 0; i < N; i++) TF_DeleteTensor(values[i]);
  TF_DeleteBuffer(run_options);
  TF_DeleteBuffer(metadata);
  unload(model);
}

static void wrong_feeds_leave_the_session_usable(TF_Status *status) {
  Model model = empty_model(status);
  TF_Output a = add_placeholder(model, "a", status), b = add_placeholder(model, "b", status);
  TF_Output sum = add_binary(model, "AddV2", "the_sum", a, b, status);
  TF_Output twice = add_binary(model, "AddV2", "twice", a, a, status);

  TF_Tensor *values[] = {vector(POSITIVE, 3), vector(POSITIVE, 2)}, *result;
  TF_SessionRun(model.session, NULL, (TF_Output[]){a, b}, values, 2, &sum, &result, 1, NULL, 0, NULL, status);
  CHECK(!result);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "the_sum");
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "[3]");
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "[2]");
  TF_DeleteTensor(values[1]);
  run(model.session, a, values[0], sum, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "'b'");
  run(model.session, a, TF_AllocateTensor(TF_INT32, NULL, 0, 4), twice, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "int32");
  run(model.session, a, vector(POSITIVE, 3), (TF_Output){twice.oper, 1}, status);
  CHECK_STATUS(status, TF_OUT_OF_RANGE, "twice");
  check_run(model.session, a, POSITIVE, twice, doubled);
  unload(model);
}

static void options_and_devices(TF_Status *status) {
  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_Graph *graph = TF_NewGraph();
  TF_SetConfig(options, "\xff", 1, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "ConfigProto");
  TF_SetConfig(options, "\x52\x01\xff", 3, status); /* graph_options, cut short */
  CHECK(!TF_NewSession(graph, options, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "GraphOptions");
  TF_SetConfig(options, NULL, 0, status);
  CHECK_OK(status);
  TF_SetTarget(options, "unheard");
  CHECK(!TF_NewSession(graph, options, status));
  CHECK_STATUS(status, TF_NOT_FOUND, "unheard");
  TF_SetTarget(options, "");
  Model model = {graph, TF_NewSession(graph, options, status)};
  CHECK_OK(status);
  TF_DeleteSessionOptions(options);

  TF_DeviceList *devices = TF_SessionListDevices(model.session, status);
  CHECK_OK(status);
  unload(model);
  CHECK_EQ(TF_DeviceListCount(devices), 1);
  CHECK_STR(TF_DeviceListName(devices, 0, status), "/job:localhost/replica:0/task:0/device:CPU:0");
  CHECK_STR(TF_DeviceListType(devices, 0, status), "CPU");
  CHECK_EQ(TF_DeviceListMemoryBytes(devices, 0, status), 256 << 20);
  CHECK(TF_DeviceListIncarnation(devices, 0, status) != 0);
  CHECK_OK(status);
  CHECK(!TF_DeviceListName(devices, 1, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "index");
  CHECK_EQ(TF_DeviceListMemoryBytes(devices, -1, status), -1);
  TF_DeleteDeviceList(devices);

  TF_DeleteDeviceList(NULL);
  TF_DeleteSessionOptions(NULL);
  TF_DeleteSession(NULL, status);
  CHECK_OK(status);
}

/* TensorFlow refuses the whole graph; here only a run that needs the node fails. */
static void an_op_without_a_kernel(TF_Status *status) {
  Model model = empty_model(status);
  TF_OperationDescription *description = TF_NewOperation(model.graph, "InfeedDequeue", "from_tpu");
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_SetAttrShape(description, "shape", (int64_t[]){3}, 1);
  TF_Output infeed = finish(description, status), x = add_placeholder(model, "x", status);
  TF_Output twice = add_binary(model, "AddV2", "twice", x, x, status);
  run(model.session, x, NULL, infeed, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "InfeedDequeue");
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "from_tpu");
  check_run(model.session, x, POSITIVE, twice, doubled);
  unload(model);
}

/* TensorFlow crashes on these, or takes a node of the same name. */
static void arguments_that_make_no_sense(TF_Status *status) {
  Model model = empty_model(status), other = empty_model(status);
  TF_Output x = add_placeholder(model, "x", status), foreign = add_placeholder(other, "foreign", status);
  run(NULL, x, vector(POSITIVE, 3), x, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "NULL");
  run(model.session, x, vector(POSITIVE, 3), (TF_Output){NULL, 0}, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "NULL");
  run(model.session, x, vector(POSITIVE, 3), (TF_Output){x.oper, -1}, status);
  CHECK_STATUS(status, TF_OUT_OF_RANGE, "-1");
  run(model.session, x, vector(POSITIVE, 3), foreign, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "foreign");
  TF_Tensor *none = NULL, *result;
  TF_SessionRun(model.session, NULL, &x, &none, 1, &x, &result, 1, NULL, 0, NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "NULL");
  TF_SessionRun(model.session, NULL, &x, &none, -1, &x, &result, 1, NULL, 0, NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "-1");
  CHECK(!TF_NewSession(NULL, NULL, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "NULL");
  unload(load(NULL, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "NULL");
  check_run(model.session, x, POSITIVE, add_binary(model, "AddV2", "twice", x, x, status), doubled);
  unload(model);
  unload(other);
}

int main(void) {
  TF_Status *status = TF_NewStatus();
  the_graph_grows_and_outlives_its_deletion(status);
  outputs_are_the_callers_to_write(status);
  a_part_of_a_tensor_comes_out_aligned(status);
  many_feeds_fetches_and_targets(status);
  wrong_feeds_leave_the_session_usable(status);
  options_and_devices(status);
  an_op_without_a_kernel(status);
  arguments_that_make_no_sense(status);
  TF_DeleteStatus(status);
  return 0;
}
