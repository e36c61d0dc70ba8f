/* Ops, values, variables and functions on other tasks, with ops that run at once and with queued ones. */

#include <pthread.h>

#include "millrace/tape.h"
#include "remote.h"

typedef TFE_TensorHandle *Handle;

static TFE_Context *context;
static int is_async;

#define CHECK_ON(handle, device) CHECK_STR(TFE_TensorHandleBackingDeviceName(handle, status), device)

/* The op fails, at once or when it is waited for. */
#define CHECK_FAILS_SOON(op, code, fragment)                \
  do {                                                      \
    Handle output_ = attempt(op);                           \
    if (is_async) TFE_ContextAsyncWait(context, status);    \
    CHECK_STATUS(status, code, fragment);                   \
    TFE_DeleteTensorHandle(output_);                        \
  } while (0)

static Handle copy_to(const char *device, Handle handle) {
  Handle copy = TFE_TensorHandleCopyToDevice(handle, context, device, status);
  CHECK_OK(status);
  CHECK_ON(copy, device);
  TFE_DeleteTensorHandle(handle);
  return copy;
}

static void test_names(void) {
  TF_DeviceList *devices = TFE_ContextListDevices(context, status);
  CHECK_EQ(TF_DeviceListCount(devices), 3);
  CHECK_STR(TF_DeviceListName(devices, 0, status), CLIENT);
  CHECK_STR(TF_DeviceListName(devices, 2, status), WORKER(1));
  TF_DeleteDeviceList(devices);
  TF_Buffer *task = TF_NewBuffer();
  TFE_HostAddressSpace(context, task);
  CHECK(mentions(task, "/job:client/replica:0/task:0"));
  TF_DeleteBuffer(task);
  CHECK(TFE_GetContextId(context) != 0);

  Handle x = int_handle(3), y = run(new_op(context, "Neg", x, NULL));
  CHECK_ON(y, CLIENT);
  CHECK_EQ(take_handle(y), -3);
  CHECK_FAILS(on(WORKER(7), new_op(context, "Neg", x, NULL)), TF_INVALID_ARGUMENT, "task:7");
  TFE_DeleteTensorHandle(x);
}

static void test_values_stay_where_they_are_made(void) {
  Handle x = matrix(2, 2, (float[]){1, 2, 3, 4});
  Handle square = run(on(WORKER(0), new_op(context, "MatMul", x, x)));
  CHECK_ON(square, WORKER(0));
  CHECK_EQ(TFE_TensorHandleNumDims(square, status), 2);
  CHECK_EQ(TFE_TensorHandleDim(square, 1, status), 2);
  /* One input comes from another worker, and one from here. */
  Handle sum = run(on("/job:worker/task:1", new_op(context, "AddV2", square, x)));
  CHECK_ON(sum, WORKER(1));
  CHECK_FLOATS(run(on(WORKER(1), new_op(context, "Sub", sum, square))), 1, 2, 3, 4);
  CHECK_FLOATS(run(new_op(context, "Sub", sum, square)), 1, 2, 3, 4);
  CHECK_FLOATS(sum, 8, 12, 18, 26);
  CHECK_FLOATS(square, 7, 10, 15, 22);
  CHECK_FLOATS(copy_to(CLIENT, copy_to(WORKER(0), copy_to(WORKER(1), x))), 1, 2, 3, 4);
}

static void test_large_empty_and_string_values(void) {
  enum { SIDE = 1500 };
  static float values[SIDE * SIDE];
  for (int i = 0; i < COUNT(values); i++) values[i] = i;
  Handle large = copy_to(WORKER(1), copy_to(WORKER(0), matrix(SIDE, SIDE, values)));
  TF_Tensor *tensor = resolve(large);
  CHECK(!memcmp(TF_TensorData(tensor), values, sizeof values));
  TF_DeleteTensor(tensor);
  TFE_DeleteTensorHandle(large);

  Handle empty = copy_to(CLIENT, copy_to(WORKER(1), copy_to(WORKER(0), matrix(0, 3, values))));
  CHECK_EQ(TFE_TensorHandleDim(empty, 1, status), 3);
  TFE_DeleteTensorHandle(empty);

  Handle number = int_handle(-42), text = run(on(WORKER(0), new_op(context, "AsString", number, NULL)));
  text = copy_to(WORKER(0), copy_to(CLIENT, copy_to(WORKER(1), text)));
  TFE_Op *parse = on(WORKER(0), new_op(context, "StringToNumber", text, NULL));
  TFE_OpSetAttrType(parse, "out_type", TF_INT32);
  CHECK_EQ(take_handle(run(parse)), -42);
  TFE_DeleteTensorHandle(number);
  TFE_DeleteTensorHandle(text);
}

static void test_variables(void) {
  Handle variable = variable_on(context, WORKER(1), 5);
  for (int i = 0; i < 3000; i++) update(context, "AssignAddVariableOp", variable, 1);
  /* An op goes to its resource, whatever it asks for. */
  Handle value = run(on(WORKER(0), read_op(context, variable)));
  CHECK_ON(value, WORKER(1));
  CHECK_EQ(take_handle(value), 3005);
  CHECK(!TFE_TensorHandleResolve(variable, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "cannot be copied");
  TFE_DeleteTensorHandle(variable);
}

static void test_errors(void) {
  Handle row = matrix(1, 2, (float[]){1, 2}), kept = run(on(WORKER(0), new_op(context, "Neg", row, NULL)));
  CHECK_FAILS_SOON(on(WORKER(0), new_op(context, "MatMul", row, row)), TF_INVALID_ARGUMENT, WORKER_TASK(0));
  /* An op without outputs reports its own error, too. */
  Handle variable = variable_on(context, WORKER(0), 1);
  CHECK_FAILS_SOON(new_op(context, "AssignVariableOp", variable, row), TF_INVALID_ARGUMENT, "");
  CHECK_EQ(value_of(context, variable), 1);
  CHECK_FLOATS(kept, -1, -2);
  TFE_DeleteTensorHandle(variable);
  TFE_DeleteTensorHandle(row);
}

static void *enqueue_seven(void *queue) {
  status = TF_NewStatus();
  TFE_Executor *executor = TFE_NewExecutor(false, true, 0);
  TFE_ContextSetExecutorForThread(context, executor);
  Handle seven = int_handle(7);
  TFE_Op *op = new_op(context, "QueueEnqueueV2", queue, NULL);
  TFE_OpAddInputList(op, &seven, 1, status);
  run(op);
  TFE_DeleteTensorHandle(seven);
  TFE_DeleteExecutor(executor);
  TF_DeleteStatus(status);
  return NULL;
}

static void test_a_waiting_op_holds_up_no_other_thread(void) {
  Handle queue = queue_on(context, WORKER(0));
  TFE_ContextAsyncWait(context, status);
  pthread_t thread;
  pthread_create(&thread, NULL, enqueue_seven, queue);
  CHECK_EQ(take_handle(run(dequeue_op(context, queue))), 7);
  pthread_join(thread, NULL);
  TFE_DeleteTensorHandle(queue);
}

static Handle call(const char *function, const char *device, Handle x, Handle y) {
  return run(on(device, new_op(context, function, x, y)));
}

static void test_functions(void) {
  Handle x = int_handle(10);
  define_with_constant(context, "change", "AddV2", 1);
  Handle y = call("change", WORKER(0), x, NULL);
  CHECK_ON(y, WORKER(0));
  Handle earlier = call("change", WORKER(1), y, NULL);
  TFE_ContextRemoveFunction(context, "change", status);
  define_with_constant(context, "change", "Mul", 3);
  CHECK_EQ(take_handle(earlier), 12);
  CHECK_EQ(take_handle(call("change", WORKER(0), y, NULL)), 33);
  CHECK_EQ(take_handle(call("change", "", y, NULL)), 33);

  define_with_constant(context, "is_small", "Less", 1000);
  CHECK_EQ(take_handle(run(on(WORKER(1), while_op(context, "is_small", "change", x)))), 2430);
  TFE_DeleteTensorHandle(x);
  TFE_DeleteTensorHandle(y);
}

static TF_Output placed(const char *device, TF_OperationDescription *desc) {
  TF_SetDevice(desc, device);
  return out(finish(desc), 0);
}

/* Defines `name(x)` as 2x on worker 0, plus x on worker 1, plus x where it is called. */
static void define_relay(const char *name, const char *second) {
  TF_Graph *body = TF_NewGraph();
  TF_Output x = placeholder(body, "x", TF_INT32), twice = placed(WORKER(0), binary(body, "AddV2", "twice", x, x));
  TF_Output thrice = placed(second, binary(body, "AddV2", "thrice", twice, x));
  define(context, name, body, 1, &x, apply(body, "AddV2", "sum", thrice, x));
}

static void test_functions_that_span_tasks(void) {
  Handle x = int_handle(1);
  define_relay("relay", "/job:worker/task:1");
  const char *devices[] = {CLIENT, WORKER(0), WORKER(1)};
  for (int i = 0; i < COUNT(devices); i++) {
    Handle y = call("relay", devices[i], x, NULL);
    CHECK_ON(y, devices[i]);
    CHECK_EQ(take_handle(y), 4);
  }
  define_with_constant(context, "is_small", "Less", 1000);
  CHECK_EQ(take_handle(run(while_op(context, "is_small", "relay", x))), 1024);

  define_with_constant(context, "next", "AddV2", 1);
  for (int truth = 0; truth < 2; truth++) {
    Handle condition = copy_to(WORKER(1), int_handle(truth));
    TFE_Op *branch = new_op(context, "If", condition, NULL);
    TFE_OpAddInputList(branch, &x, 1, status);
    TFE_OpSetAttrTypeList(branch, "Tout", (TF_DataType[]){TF_INT32}, 1);
    TFE_OpSetAttrFunctionName(branch, "then_branch", "relay", 5);
    TFE_OpSetAttrFunctionName(branch, "else_branch", "next", 4);
    CHECK_EQ(take_handle(run(branch)), truth ? 4 : 2);
    TFE_DeleteTensorHandle(condition);
  }

  define_relay("astray", WORKER(7));
  CHECK_FAILS_SOON(new_op(context, "astray", x, NULL), TF_INVALID_ARGUMENT, "task:7");
  TFE_DeleteTensorHandle(x);
}

static TF_Output read_node(TF_Graph *graph, const char *name, TF_Output variable, TF_Operation *after) {
  TF_OperationDescription *desc = unary(graph, "ReadVariableOp", name, variable);
  TF_SetAttrType(desc, "dtype", TF_INT32);
  if (after) TF_AddControlInput(desc, after);
  return out(finish(desc), 0);
}

static void test_functions_follow_their_variables(void) {
  /* pour(a, b) adds a to b, and then returns b. */
  TF_Graph *body = TF_NewGraph();
  TF_Output both[] = {placeholder(body, "a", TF_RESOURCE), placeholder(body, "b", TF_RESOURCE)};
  TF_Output added = apply(body, "AssignAddVariableOp", "add", both[1], read_node(body, "from", both[0], NULL));
  define(context, "pour", body, 2, both, read_node(body, "to", both[1], added.oper));

  const char *devices[] = {CLIENT, WORKER(0), WORKER(1)};
  for (int i = 0; i < 27; i++) {
    Handle a = variable_on(context, devices[i % 3], 1), b = variable_on(context, devices[i / 3 % 3], 10);
    Handle sum = call("pour", devices[i / 9], a, b);
    CHECK_STR(TFE_TensorHandleDeviceName(sum, status), devices[i / 9]);
    CHECK_ON(sum, devices[i / 3 % 3]);
    CHECK_EQ(take_handle(sum), 11);
    CHECK_EQ(take_handle(call("pour", devices[i / 9], b, a)), 12);
    CHECK_EQ(value_of(context, b), 11);
    TFE_DeleteTensorHandle(a);
    TFE_DeleteTensorHandle(b);
  }
}

static void test_gradient_of_a_remote_variable(void) {
  TFE_Op *op = on(WORKER(0), new_op(context, "VarHandleOp", NULL, NULL));
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  TFE_OpSetAttrShape(op, "shape", (int64_t[]){1, 2}, 2, status);
  set_string(op, "shared_name", "weights");
  Handle variable = run(op), start = matrix(1, 2, (float[]){3, 4}), gradient;
  run(new_op(context, "AssignVariableOp", variable, start));

  Millrace_Tape *tape = Millrace_NewTape(context, false, status);
  Millrace_TapeWatch(tape, variable, status);
  CHECK_OK(status);
  op = new_op(context, "ReadVariableOp", variable, NULL);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  Handle value = run(op), square = run(on(WORKER(1), new_op(context, "Square", value, NULL)));
  Millrace_TapeGradient(tape, &square, 1, NULL, &variable, 1, &gradient, status);
  CHECK_OK(status);
  CHECK_FLOATS(gradient, 6, 8);
  Millrace_DeleteTape(tape);
  Handle all[] = {variable, start, value, square};
  for (int i = 0; i < COUNT(all); i++) TFE_DeleteTensorHandle(all[i]);
}

static void test_handles_outlive_their_context(void) {
  TFE_Context *other = join(0);
  Handle x = int_handle(2), read = run(on(WORKER(0), new_op(other, "Neg", x, NULL)));
  Handle unread = run(on(WORKER(0), new_op(other, "Neg", x, NULL)));
  CHECK_EQ(take_handle(call("Neg", WORKER(1), read, NULL)), 2);
  TFE_DeleteContext(other);
  CHECK_EQ(take_handle(read), -2);
  CHECK(!TFE_TensorHandleResolve(unread, status));
  CHECK_STATUS(status, TF_CANCELLED, "left the cluster");
  TFE_DeleteTensorHandle(unread);
  TFE_DeleteTensorHandle(x);
}

/* Named variables belong to the server, unless a context asks to be isolated. */
static void test_shared_and_isolated_state(void) {
  Handle own = run(on(WORKER(0), variable_op(context, "shared")));
  update(context, "AssignVariableOp", own, 9);
  TFE_ContextAsyncWait(context, status);
  for (int is_isolated = 0; is_isolated < 2; is_isolated++) {
    TFE_Context *other = new_context();
    Message def = server_def(layout(), "client", 0), config = {0};
    put_int(&config, 15, is_isolated);
    put_message(&def, 4, &config);
    TFE_ContextSetServerDef(other, 0, def.data, def.length, status);
    CHECK_OK(status);
    Handle theirs = run(on(WORKER(0), variable_op(other, "shared")));
    if (is_isolated) CHECK_FAILS(read_op(other, theirs), TF_FAILED_PRECONDITION, "shared");
    if (!is_isolated) CHECK_EQ(value_of(other, theirs), 9);
    TFE_DeleteTensorHandle(theirs);
    TFE_DeleteContext(other);
  }
  TFE_DeleteTensorHandle(own);
}

int main(void) {
  void (*const tests[])(void) = {
      test_names,
      test_values_stay_where_they_are_made,
      test_large_empty_and_string_values,
      test_variables,
      test_errors,
      test_a_waiting_op_holds_up_no_other_thread,
      test_functions,
      test_functions_that_span_tasks,
      test_functions_follow_their_variables,
      test_gradient_of_a_remote_variable,
      test_handles_outlive_their_context,
      test_shared_and_isolated_state,
  };
  status = TF_NewStatus();
  /* In the run with TensorFlow, values pass between its server and ours. */
  start_worker(start_peer, 0);
  start_worker(start_server, 1);
  for (int i = 0; i < 2 * COUNT(tests); i++) {
    context = join(is_async = i >= COUNT(tests));
    tests[i % COUNT(tests)]();
    TFE_ContextAsyncWait(context, status);
    CHECK_OK(status);
    TFE_DeleteContext(context);
  }
  remove_worker(0);
  remove_worker(1);
  TF_DeleteStatus(status);
}
