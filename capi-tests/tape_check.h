/* Formulas on float handles, for the tests of the tape. */

#ifndef CAPI_TESTS_TAPE_CHECK_H_
#define CAPI_TESTS_TAPE_CHECK_H_

#include "eager_check.h"
#include "millrace/tape.h"

typedef TFE_TensorHandle *Handle;

static TFE_Context *context;

/* The handles that last until the end of a test, so that formulas can nest. */
static Handle kept[256];
static int kept_count;

static inline Handle keep(Handle handle) {
  CHECK(kept_count < COUNT(kept));
  return kept[kept_count++] = handle;
}

/* Runs each test in a new context, and again in one that queues its ops. */
static inline void run_tests(void (*const *tests)(void), int count) {
  status = TF_NewStatus();
  for (int i = 0; i < 2 * count; i++) {
    TFE_ContextOptions *options = TFE_NewContextOptions();
    TFE_ContextOptionsSetAsync(options, i >= count);
    context = context_with(options);
    tests[i % count]();
    while (kept_count > 0) TFE_DeleteTensorHandle(kept[--kept_count]);
    TFE_DeleteContext(context);
  }
  TF_DeleteStatus(status);
}

static inline void wait_for_ops(void) {
  TFE_ContextAsyncWait(context, status);
  CHECK_OK(status);
}

static inline Handle shaped(TF_DataType type, const int64_t *dims, int rank, const void *values) {
  size_t bytes = TF_DataTypeSize(type);
  for (int axis = 0; axis < rank; axis++) bytes *= dims[axis];
  TF_Tensor *tensor = TF_AllocateTensor(type, dims, rank, bytes);
  memcpy(TF_TensorData(tensor), values, bytes);
  return keep(wrap(tensor));
}

static inline Handle number(float value) { return shaped(TF_FLOAT, NULL, 0, &value); }

#define VECTOR(dtype, type, ...) shaped(dtype, (int64_t[]){COUNT(((type[]){__VA_ARGS__}))}, 1, (type[]){__VA_ARGS__})
#define FLOATS(...) VECTOR(TF_FLOAT, float, __VA_ARGS__)
#define INTS(...) VECTOR(TF_INT32, int32_t, __VA_ARGS__)

/* Runs an op with one or two inputs. */
static inline Handle calc(const char *name, Handle x, Handle y) { return keep(run(new_op(context, name, x, y))); }

static inline Handle times(Handle x, Handle y) { return calc("Mul", x, y); }

static inline Handle variable_handle(const char *name) {
  TFE_Op *op = new_op(context, "VarHandleOp", NULL, NULL);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  TFE_OpSetAttrShape(op, "shape", NULL, -1, status);
  set_string(op, "shared_name", name);
  return keep(run(op));
}

static inline Handle new_variable(const char *name, Handle value) {
  Handle variable = variable_handle(name);
  calc("AssignVariableOp", variable, value);
  return variable;
}

/* Runs ReadVariableOp, or ResourceGather with `indices`. */
static inline Handle read_floats(Handle variable, Handle indices) {
  TFE_Op *op = new_op(context, indices ? "ResourceGather" : "ReadVariableOp", variable, indices);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  return keep(run(op));
}

static inline void watch(Millrace_Tape *tape, Handle handle) {
  Millrace_TapeWatch(tape, handle, status);
  CHECK_OK(status);
}

static inline Millrace_Tape *tape_on(Handle source, bool persistent) {
  Millrace_Tape *tape = Millrace_NewTape(context, persistent, status);
  CHECK_OK(status);
  watch(tape, source);
  return tape;
}

/* Leaves the outcome in `status`. The caller frees the result. */
static inline Handle try_gradient(Millrace_Tape *tape, Handle target, Handle source) {
  Handle result = target;
  Millrace_TapeGradient(tape, &target, 1, NULL, &source, 1, &result, status);
  return result;
}

static inline Handle gradient(Millrace_Tape *tape, Handle target, Handle source) {
  Handle result = try_gradient(tape, target, source);
  CHECK_OK(status);
  return result;
}

#define CHECK_NO_GRADIENT(tape, target, source, code, fragment) \
  do {                                                          \
    CHECK(!try_gradient(tape, target, source));                 \
    CHECK_STATUS(status, code, fragment);                       \
  } while (0)

static inline bool would_record(Millrace_Tape *tape, Handle input) {
  bool answer = Millrace_TapeWouldRecord(tape, &input, 1, status);
  CHECK_OK(status);
  return answer;
}

#endif /* CAPI_TESTS_TAPE_CHECK_H_ */
