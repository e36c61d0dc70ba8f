/* Work that takes threads, never ends or waits, for the tests of reliability. */

#ifndef CAPI_TESTS_WORKLOADS_H_
#define CAPI_TESTS_WORKLOADS_H_

#include "eager_check.h"
#include "process.h"

/* A ConfigProto with this intra_op_parallelism_threads, where 0 leaves the choice, and 1 for inter-op. */
#define THREADS(count) (const char[]){0x10, (char)(count), 0x28, 1}, 4

static inline TF_Session *configured_session(TF_Graph *graph, const char *config, size_t length) {
  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_SetConfig(options, config, length, status);
  CHECK_OK(status);
  TF_Session *session = TF_NewSession(graph, options, status);
  CHECK_OK(status);
  TF_DeleteSessionOptions(options);
  return session;
}

static inline TFE_Context *configured_context(int is_async, const char *config, size_t length) {
  TFE_ContextOptions *options = TFE_NewContextOptions();
  TFE_ContextOptionsSetAsync(options, is_async);
  TFE_ContextOptionsSetConfig(options, config, length, status);
  CHECK_OK(status);
  return context_with(options);
}

/* Computes `y`, with `value` fed to `x` and freed unless it is NULL, and leaves the outcome in `status`. */
static inline TF_Tensor *feed(TF_Session *session, TF_Output x, TF_Tensor *value, TF_Output y) {
  TF_Tensor *result;
  TF_SessionRun(session, NULL, &x, &value, value != NULL, &y, &result, 1, NULL, 0, NULL, status);
  TF_DeleteTensor(value);
  return result;
}

/* The same, to run a node for its effect. */
static inline void perform(TF_Session *session, TF_Output x, TF_Tensor *value, const TF_Operation *target) {
  TF_SessionRun(session, NULL, &x, &value, value != NULL, NULL, NULL, 0, &target, 1, NULL, status);
  TF_DeleteTensor(value);
}

/* A product of this side is shared among three threads, and ends well within the 2 s for which a fork waits. */
#define SIDE sized(256, 96)

static inline TF_Tensor *filled(int64_t rows, int64_t columns, float value) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_FLOAT, (int64_t[]){rows, columns}, 2, rows * columns * sizeof value);
  float *cells = TF_TensorData(tensor);
  for (int64_t i = 0; i < rows * columns; i++) cells[i] = value;
  return tensor;
}

/* Every element of the tensor, which is freed, is `value`. */
static inline void take_filled(TF_Tensor *tensor, float value) {
  CHECK_OK(status);
  const float *cells = TF_TensorData(tensor);
  int64_t count = TF_TensorElementCount(tensor);
  CHECK(count > 0);
  for (int64_t i = 0; i < count; i++)
    if (cells[i] != value) FAIL("element %ld is %g, not %g", (long)i, cells[i], value);
  TF_DeleteTensor(tensor);
}

typedef struct {
  TF_Output x, square;
} Product;

static inline Product add_product(TF_Graph *graph) {
  TF_Output x = placeholder(graph, "matrix", TF_FLOAT);
  return (Product){x, apply(graph, "MatMul", "square", x, x)};
}

static inline void multiply_in_session(TF_Session *session, Product product) {
  take_filled(feed(session, product.x, filled(SIDE, SIDE, 1), product.square), SIDE);
}

static inline void multiply_in_context(TFE_Context *context) {
  TFE_TensorHandle *ones = wrap(filled(SIDE, SIDE, 1)), *square = run(new_op(context, "MatMul", ones, ones));
  take_filled(resolve(square), SIDE);
  TFE_DeleteTensorHandle(ones);
  TFE_DeleteTensorHandle(square);
}

/* An int32 scalar variable, and what reads it, sets it to 0 and adds 1 to it. */
typedef struct {
  TF_Output handle, value;
  TF_Operation *clear, *step;
} Tally;

static inline Tally add_tally(TF_Graph *graph) {
  TF_OperationDescription *desc = TF_NewOperation(graph, "VarHandleOp", "tally");
  TF_SetAttrType(desc, "dtype", TF_INT32);
  TF_SetAttrShape(desc, "shape", NULL, 0);
  TF_Output handle = out(finish(desc), 0);
  desc = unary(graph, "ReadVariableOp", "tally/value", handle);
  TF_SetAttrType(desc, "dtype", TF_INT32);
  return (Tally){handle, out(finish(desc), 0),
                 apply(graph, "AssignVariableOp", "tally/clear", handle, int_constant(graph, "tally/zero", 0)).oper,
                 apply(graph, "AssignAddVariableOp", "tally/step", handle, int_constant(graph, "tally/one", 1)).oper};
}

/* A loop of Switch and Merge that goes on while its value, which never changes, is below 2. */
static inline TF_Output add_endless_loop(TF_Graph *graph, const char *name, TF_Output start) {
  TF_WhileParams loop = TF_NewWhile(graph, &start, 1, status);
  CHECK_OK(status);
  loop.name = name;
  TF_Graph *cond = loop.cond_graph, *body = loop.body_graph;
  loop.cond_output = apply(cond, "Less", "less", loop.cond_inputs[0], int_constant(cond, "two", 2));
  loop.body_outputs[0] = apply(body, "Mul", "same", loop.body_inputs[0], int_constant(body, "one", 1));
  TF_Output last;
  TF_FinishWhile(&loop, status, &last);
  CHECK_OK(status);
  return last;
}

/* The same loop as a While op, whose functions the first call defines. */
static inline TFE_Op *endless_op(TFE_Context *context, TFE_TensorHandle *start) {
  if (!TFE_ContextHasFunction(context, "always")) {
    define_with_constant(context, "always", "Less", 2);
    define_with_constant(context, "same", "Mul", 1);
  }
  return while_op(context, "always", "same", start);
}

/* A queue of int32 scalars. `pair` waits for two, and takes the first as soon as it is there. */
typedef struct {
  TF_Output value, pair, size;
  TF_Operation *enqueue;
} Queue;

static inline Queue add_queue(TF_Graph *graph) {
  TF_DataType type = TF_INT32;
  TF_OperationDescription *desc = TF_NewOperation(graph, "FIFOQueueV2", "queue");
  TF_SetAttrTypeList(desc, "component_types", &type, 1);
  TF_SetAttrShapeList(desc, "shapes", (const int64_t *[]){NULL}, (int[]){0}, 1);
  TF_Output handle = out(finish(desc), 0);
  Queue queue = {.value = placeholder(graph, "queue/value", TF_INT32)};
  desc = unary(graph, "QueueEnqueueV2", "queue/enqueue", handle);
  TF_AddInputList(desc, &queue.value, 1);
  queue.enqueue = finish(desc);
  desc = binary(graph, "QueueDequeueManyV2", "queue/pair", handle, int_constant(graph, "queue/two", 2));
  TF_SetAttrTypeList(desc, "component_types", &type, 1);
  queue.pair = out(finish(desc), 0);
  queue.size = out(finish(unary(graph, "QueueSizeV2", "queue/size", handle)), 0);
  return queue;
}

static inline void enqueue(TF_Session *session, Queue queue, int32_t value) {
  perform(session, queue.value, int_scalar(value), queue.enqueue);
  CHECK_OK(status);
}

/* An eager op that waits for what nobody sends. */
static inline TFE_Op *endless_wait_op(TFE_Context *context) {
  TFE_Op *op = new_op(context, "Recv", NULL, NULL);
  set_string(op, "tensor_name", "never");
  set_string(op, "send_device", CPU(0));
  set_string(op, "recv_device", CPU(0));
  TFE_OpSetAttrInt(op, "send_device_incarnation", 1);
  TFE_OpSetAttrType(op, "tensor_type", TF_INT32);
  return op;
}

/* A run that needs no feed, on a thread of its own. */
typedef struct {
  TF_Session *session;
  TF_Output output;
  pthread_t thread;
  TF_Code code;
} Background;

static inline void *fetch_in_background(void *argument) {
  Background *run = argument;
  status = TF_NewStatus();
  TF_DeleteTensor(feed(run->session, run->output, NULL, run->output));
  run->code = TF_GetCode(status);
  TF_DeleteStatus(status);
  return NULL;
}

static inline void start_run(Background *run, TF_Session *session, TF_Output output) {
  *run = (Background){.session = session, .output = output};
  run->thread = start_thread(fetch_in_background, run);
}

static inline TF_Code end_run(Background *run) {
  join_thread(run->thread);
  return run->code;
}

/* An endless loop that steps the tally first, so that others can tell when it has begun. */
static inline TF_Output add_announced_loop(TF_Graph *graph, Tally tally) {
  TF_OperationDescription *desc = unary(graph, "Identity", "start", int_constant(graph, "start/one", 1));
  TF_AddControlInput(desc, tally.step);
  return add_endless_loop(graph, "announced", out(finish(desc), 0));
}

#endif /* CAPI_TESTS_WORKLOADS_H_ */
