/* Which kernel runs, how long its state lives, and what the planner may do with it. */

#include <pthread.h>

#include "kernel_check.h"

#define GIVES(number)                                                  \
  static void give_##number(void *kernel, TF_OpKernelContext *ctx) { \
    (void)kernel;                                                      \
    output_int(ctx, 0, number);                                        \
  }
GIVES(1)
GIVES(2)
GIVES(3)
GIVES(4)

static void offer(const char *op, const char *device, TF_DataType type, const char *label, int priority,
                  Compute *compute) {
  TF_KernelBuilder *builder = TF_NewKernelBuilder(op, device, NULL, compute, NULL);
  TF_KernelBuilder_TypeConstraint(builder, "T", type, status);
  CHECK_OK(status);
  TF_KernelBuilder_Label(builder, label);
  TF_KernelBuilder_Priority(builder, priority);
  register_kernel(builder);
}

static TFE_Op *choice(TFE_Context *context, TF_DataType type, const char *label) {
  TFE_Op *op = new_op(context, "Choice", NULL, NULL);
  TFE_OpSetAttrType(op, "T", type);
  if (label) set_string(op, "_kernel", label);
  return op;
}

static void test_choice(void) {
  TFE_Context *context = new_context();
  offer("Choice", "CPU", TF_FLOAT, "", 0, give_1);
  stateful_op("Choice", "a T: type|o y: int32");
  offer("Choice", "CPU", TF_INT32, "", 0, give_2);
  offer("Choice", "CPU", TF_INT32, "other", 0, give_3);
  offer("Choice", "DEFAULT", TF_INT32, "", 9, give_4);
  offer("Choice", "DEFAULT", TF_BOOL, "", 0, give_4);
  offer("Choice", "GPU", TF_HALF, "", 0, give_4);
  CHECK_EQ(take_handle(run(choice(context, TF_FLOAT, NULL))), 1);
  CHECK_EQ(take_handle(run(choice(context, TF_INT32, NULL))), 2);
  CHECK_EQ(take_handle(run(choice(context, TF_INT32, "other"))), 3);
  CHECK_EQ(take_handle(run(choice(context, TF_BOOL, NULL))), 4);
  CHECK_FAILS(choice(context, TF_FLOAT, "other"), TF_NOT_FOUND, "T=int32 label 'other'");
  CHECK_FAILS(choice(context, TF_HALF, NULL), TF_NOT_FOUND, "device GPU T=half");
  offer("Choice", "CPU", TF_FLOAT, "", 0, give_2);
  CHECK_FAILS(choice(context, TF_FLOAT, NULL), TF_NOT_FOUND, "multiple kernels");
  offer("Choice", "CPU", TF_FLOAT, "", 1, give_3);
  CHECK_EQ(take_handle(run(choice(context, TF_FLOAT, NULL))), 3);

  /* The op Choice, the device CPU and the label "wire". */
  TF_RegisterKernelBuilderWithKernelDef("\n\6Choice\x12\3CPU*\4wire", "test", kernel_for("Ignored", give_1), status);
  CHECK_EQ(take_handle(run(choice(context, TF_HALF, "wire"))), 1);
  CHECK(take_mentions(TF_GetRegisteredKernelsForOp("Choice", status), "other"));
  CHECK(take_mentions(TF_GetAllRegisteredKernels(status), "wire"));
  TF_DeleteKernelBuilder(kernel_for("Ignored", give_1));
  CHECK(!take_mentions(TF_GetAllRegisteredKernels(status), "Ignored"));
  TFE_DeleteContext(context);
}

static void test_refusals(void) {
  TF_RegisterKernelBuilder("idle", kernel_for("Choice", NULL), status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "compute_func");
  TF_RegisterKernelBuilder("router", kernel_for("Switch", give_1), status);
  CHECK_STATUS(status, TF_UNIMPLEMENTED, "Switch");
  TF_RegisterKernelBuilderWithKernelDef("\xff", "garbled", kernel_for("Choice", give_1), status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "KernelDef");
  TF_KernelBuilder *builder = kernel_for("Choice", give_1);
  TF_KernelBuilder_TypeConstraint(builder, "T", (TF_DataType)999, status);
  TF_RegisterKernelBuilder("untyped", builder, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "999");
}

static void test_sessions_that_exist(void) {
  stateful_op("Late", "o y: int32");
  TF_Graph *graph = TF_NewGraph();
  TF_Output late = source(graph, "Late", "late"), ten = int_constant(graph, "ten", 10);
  TF_Output sum = apply(graph, "AddV2", "sum", late, ten), difference = apply(graph, "Sub", "difference", sum, late);
  TF_Session *session = open_session(graph);
  CHECK(!try_fetch(session, late));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "No OpKernel");
  register_kernel(kernel_for("Late", give_1));
  CHECK_EQ(fetch_int(session, late), 1);

  offer("Sub", "CPU", TF_INT32, "", -1, give_2);
  offer("Sub", "CPU", TF_INT64, "", 1, give_3);
  CHECK_EQ(fetch_int(session, difference), 10);
  offer("Sub", "CPU", TF_INT32, "", 1, give_4);
  CHECK_EQ(fetch_int(session, difference), 4);
  end_session(session);
  TF_DeleteGraph(graph);
}

static void give_sevens(void *kernel, TF_OpKernelContext *ctx) {
  (void)kernel;
  TF_Tensor *y = TF_AllocateOutput(ctx, 0, TF_FLOAT, (int64_t[]){1, 1}, 2, 4, inner());
  *(float *)TF_TensorData(y) = 7;
  TF_DeleteTensor(y);
}

/* Built in, the three would be one step. */
static void test_no_fusion(void) {
  offer("Relu", "CPU", TF_FLOAT, "", 1, give_sevens);
  TF_Graph *graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT);
  TF_Output relu = node(unary(graph, "Relu", "relu", apply(graph, "MatMul", "product", x, x)));
  TF_Output y = node(unary(graph, "Neg", "y", relu));
  TF_Session *session = open_session(graph);
  TF_Tensor *result = try_with(session, x, TF_AllocateTensor(TF_FLOAT, (int64_t[]){1, 1}, 2, 4), y);
  CHECK(*(float *)TF_TensorData(result) == -7);
  TF_DeleteTensor(result);
  end_session(session);
  TF_DeleteGraph(graph);
}

static int created, deleted;

static void *new_counter(TF_OpKernelConstruction *ctx) {
  int32_t *counter = malloc(sizeof *counter);
  TF_OpKernelConstruction_GetAttrInt32(ctx, "start", counter, inner());
  if (*counter < 0) TF_SetStatus(inner(), TF_OUT_OF_RANGE, "a negative start");
  TF_OpKernelConstruction_Failure(ctx, inner());
  created++;
  return counter;
}

static void count(void *counter, TF_OpKernelContext *ctx) { output_int(ctx, 0, ++*(int32_t *)counter); }

static void delete_counter(void *counter) {
  deleted++;
  free(counter);
}

static TFE_Op *counter_from(TFE_Context *context, TFE_TensorHandle *x, int start) {
  TFE_Op *op = new_op(context, "Counter", x, NULL);
  TFE_OpSetAttrInt(op, "start", start);
  return op;
}

static void test_state(void) {
  stateful_op("Counter", "a start: int = 0|i x: int32|o y: int32");
  register_kernel(TF_NewKernelBuilder("Counter", "CPU", new_counter, count, delete_counter));
  TF_Graph *graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_INT32), y = node(unary(graph, "Counter", "y", x));
  TF_Output copy = node(unary(graph, "Identity", "copy", y));
  TF_Output of_constant = node(unary(graph, "Counter", "of_constant", int_constant(graph, "zero", 0)));
  TF_Session *session = open_session(graph), *other = open_session(graph);
  /* Other fetches and other shapes get other plans. */
  for (int i = 1; i <= 100; i++) CHECK_EQ(take_int(try_with(session, x, int_range(i % 3), i % 2 ? y : copy)), i);
  CHECK_EQ(take_int(try_with(other, x, int_range(1), y)), 1);
  for (int i = 1; i <= 3; i++) CHECK_EQ(fetch_int(session, of_constant), i);
  CHECK(created == 3 && deleted == 0);
  end_session(session);
  CHECK_EQ(deleted, 2);
  end_session(other);
  TF_DeleteGraph(graph);

  TFE_Context *context = new_context();
  TFE_TensorHandle *zero = int_handle(0);
  graph = TF_NewGraph();
  x = placeholder(graph, "x", TF_INT32);
  define(context, "counts", graph, 1, &x, node(unary(graph, "Counter", "y", x)));
  for (int i = 1; i <= 3; i++) {
    CHECK_EQ(take_handle(run(counter_from(context, zero, 10))), 10 + i);
    CHECK_EQ(take_handle(run(counter_from(context, zero, 20))), 20 + i);
    CHECK_EQ(take_handle(run(new_op(context, "counts", zero, NULL))), i);
    /* A registration makes everything be planned again. */
    register_kernel(kernel_for("Undefined", give_1));
  }
  CHECK_FAILS(counter_from(context, zero, -1), TF_OUT_OF_RANGE, "a negative start");
  CHECK(created == 7 && deleted == 4);
  TFE_ContextClearCaches(context);
  CHECK_EQ(deleted, 7);
  CHECK_EQ(take_handle(run(counter_from(context, zero, 10))), 11);
  TFE_DeleteTensorHandle(zero);
  TFE_DeleteContext(context);
  CHECK(created == 8 && deleted == 8);
}

static void test_constant_evaluation(void) {
  register_op(op_with("Pure", "a start: int = 4|i x: int32|o y: int32"));
  register_kernel(TF_NewKernelBuilder("Pure", "CPU", new_counter, count, delete_counter));
  TF_Graph *graph = TF_NewGraph();
  TF_Tensor *value;
  CHECK(TF_TryEvaluateConstant(graph, node(unary(graph, "Pure", "y", int_constant(graph, "x", 0))), &value, status));
  CHECK_EQ(take_int(value), 5);
  CHECK_EQ(created, deleted);
  TF_DeleteGraph(graph);
}

enum { RUNNERS = 4, RUNS = 50 };

static TF_Session *busy_session;
static TF_Output busy_node;

static void *keep_running(void *unused) {
  for (int i = 0; i < RUNS; i++) fetch_int(busy_session, busy_node);
  return unused;
}

static void count_atomically(void *counter, TF_OpKernelContext *ctx) {
  TF_Tensor *y = TF_AllocateOutput(ctx, 0, TF_INT32, NULL, 0, 4, NULL);
  *ints_of(y) = __atomic_add_fetch((int32_t *)counter, 1, __ATOMIC_RELAXED);
  TF_DeleteTensor(y);
}

static void *new_zero(TF_OpKernelConstruction *ctx) {
  (void)ctx;
  created++;
  return calloc(1, sizeof(int32_t));
}

static void test_registering_while_others_run(void) {
  stateful_op("Busy", "o y: int32");
  register_kernel(TF_NewKernelBuilder("Busy", "CPU", new_zero, count_atomically, delete_counter));
  TF_Graph *graph = TF_NewGraph();
  busy_node = source(graph, "Busy", "busy");
  busy_session = open_session(graph);
  created = deleted = 0;
  pthread_t threads[RUNNERS];
  for (int i = 0; i < RUNNERS; i++) CHECK(!pthread_create(&threads[i], NULL, keep_running, NULL));
  for (int i = 0; i < RUNS; i++) {
    register_kernel(kernel_for("Undefined", give_1));
    fetch_int(busy_session, busy_node);
  }
  for (int i = 0; i < RUNNERS; i++) pthread_join(threads[i], NULL);
  CHECK_EQ(fetch_int(busy_session, busy_node), (RUNNERS + 1) * RUNS + 1);
  end_session(busy_session);
  CHECK(created == 1 && deleted == 1);
  TF_DeleteGraph(graph);
}

static int sink_calls;

static void sink(void *kernel, TF_OpKernelContext *ctx) {
  (void)kernel;
  sink_calls += input_int(ctx, 0);
}

static void test_an_op_without_outputs_is_never_folded(void) {
  register_op(op_with("Sink", "i x: int32"));
  register_kernel(kernel_for("Sink", sink));
  TF_Graph *graph = TF_NewGraph();
  TF_Operation *target = finish(unary(graph, "Sink", "sink", int_constant(graph, "one", 1)));
  TF_Session *session = open_session(graph);
  for (int i = 0; i < 3; i++) try_target(session, target);
  CHECK_EQ(sink_calls, 3);
  end_session(session);
  TF_DeleteGraph(graph);
}

int main(void) {
  status = TF_NewStatus();
  test_choice();
  test_refusals();
  test_sessions_that_exist();
  test_no_fusion();
  test_state();
  test_constant_evaluation();
  test_an_op_without_outputs_is_never_folded();
  test_registering_while_others_run();
  TF_DeleteStatus(status);
  return 0;
}
